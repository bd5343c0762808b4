"""Which runs may be pooled as one configuration."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ocp_integrations.document.configuration_id import canonical_setting, configuration_id
from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.records import Attempt

_DEEPEST_SETTING = 100  # comparing, printing and pickling all recurse


class Configuration(msgspec.Struct, frozen=True):
    """What a run declared. Runs that declare the same share this object: do not change it."""

    id: str  # recomputed; where that cannot be done, "unverified_" and a hash of what is there
    stated_id: str | None
    workflow: Json  # as written; empty when it is not a readable, inline one
    settings: dict[str, Json]  # canonical: harness, model, effort, context_policy, options
    name: str | None

    @property
    def models(self) -> list[str]:
        return sorted({str(setting["model"]) for setting in self.settings.values() if setting["model"]})


class Use(NamedTuple):
    """A setting that a step ran with, in words; empty for the declared one."""

    step: str
    setting: str
    overrides: bool  # it contradicts the declared setting, and does not merely fill in an undeclared model

    def __str__(self) -> str:
        return f"{self.step} ran with {self.setting}"


class Setup(NamedTuple):
    """A run's configuration id and the settings that its attempts really had."""

    id: str
    uses: frozenset[Use]


class _Piece(msgspec.Struct):
    id: str


class _Control(msgspec.Struct):
    gates: list[str] | None = None
    repair: dict[str, str] | None = None


class _Shape(msgspec.Struct):
    """What those who use a `Configuration.workflow` may count on."""

    pieces: list[_Piece]
    edges: list[tuple[str, str]] | None = None
    control: _Control | None = None


@lru_cache(maxsize=512)
def configuration_from(raw: bytes) -> Configuration | None:
    try:
        stated = msgspec.json.decode(raw, type=Json)
    except (ValueError, RecursionError):
        return None
    if _too_deep(stated):
        return Configuration(_unverified_id(raw.decode()), None, {}, {}, None)
    workflow, given = stated.get("workflow"), stated.get("settings")
    if not (workflow or given or stated.get("id")):
        return None
    pieces = given.items() if isinstance(given, dict) else ()
    settings = {piece: canonical_setting(each if isinstance(each, dict) else {}) for piece, each in pieces}
    workflow = workflow if isinstance(workflow, dict) else {}
    stated_id = str(stated["id"]) if stated.get("id") else None
    name = workflow.get("id") or workflow.get("ref")
    try:
        msgspec.convert(workflow, _Shape)
        own_id = configuration_id(workflow, settings)
    except (LookupError, TypeError, AttributeError, ValueError):  # a workflow by reference, or misshapen
        own_id, workflow = _unverified_id(_words([stated_id, workflow, settings])), {}
    return Configuration(own_id, stated_id, workflow, settings, str(name) if name else None)


def setup_of(configuration: Configuration, attempts: list[Attempt]) -> Setup:
    uses = (_use(configuration.settings, each) for each in attempts if each.model or each.setting)
    return Setup(configuration.id, frozenset(uses))


def pool_names(setups: Iterable[Setup]) -> dict[Setup, str]:
    """The pool of each setup: its id, plus "+" and a hash where attempts' own settings set it apart.

    A model that was never declared sets runs apart only if they disagree on it. Otherwise runs would
    be pooled by the route that they took, and those that needed a repair would form a pool of their own.
    """
    return {
        setup: f"{setup.id}+{digest(_words(uses), 6)}" if uses else setup.id
        for setup, uses in departures(setups).items()
    }


def departures(setups: Iterable[Setup]) -> dict[Setup, list[Use]]:
    """For each setup, the settings that keep it out of its id's plain pool."""
    distinct = set(setups)
    seen: dict[tuple[str, str], set[frozenset[str]]] = defaultdict(set)
    for setup in distinct:
        by_step = defaultdict(set)
        for use in setup.uses:
            by_step[use.step].add(use.setting)
        for step, settings in by_step.items():
            seen[setup.id, step].add(frozenset(settings))
    return {
        setup: sorted(
            use for use in setup.uses if use.overrides or (use.setting and len(seen[setup.id, use.step]) > 1)
        )
        for setup in distinct
    }


def _use(settings: dict[str, Json], attempt: Attempt) -> Use:
    nested = attempt.node.startswith(f"{attempt.vertex}/")
    step = attempt.node if nested or attempt.node in settings else attempt.vertex or attempt.node
    if not attempt.setting:
        return Use(step, "", False)
    if _too_deep(attempt.setting):
        return Use(step, "a setting nested too deeply to read", True)
    declared = settings.get(step) or canonical_setting({})
    own = canonical_setting(attempt.setting)
    changed = {
        field: own[field] for field in own if attempt.setting.get(field) and own[field] != declared[field]
    }
    words = ", ".join(f"{field} {text_of(value)}" for field, value in changed.items())
    return Use(step, words, bool(words and declared["model"]))


def _unverified_id(content: str) -> str:
    return f"unverified_{digest(content, 12)}"


def _too_deep(value: object, levels: int = _DEEPEST_SETTING) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_too_deep(child, levels - 1) for child in children)


def text_of(value: object) -> str:
    return value if isinstance(value, str) else _words(value)


def _words(value: object) -> str:
    return json.dumps(value, sort_keys=True)
