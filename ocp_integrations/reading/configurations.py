"""Which runs may be pooled as one configuration."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ocp_integrations.document.configuration_id import canonical_setting, configuration_id
from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.records import Attempt

_SHAPE_HASH = re.compile(r"-[0-9a-f]{8}$")


class Configuration(msgspec.Struct, frozen=True):
    """What a run declared. Runs that declare the same share this object: do not change it.

    Attributes:
        id: Recomputed from the document. Where that cannot be done, `unverified_` and a hash.
        stated_id: The id that the document gives.
        workflow: As written; empty unless it is inline and readable.
        settings: Each piece's harness, model, effort, context policy and options.

    Examples:
        >>> read_run(path).configuration.models
    """

    id: str
    stated_id: str | None
    workflow: Json
    settings: dict[str, Json]
    name: str | None

    @property
    def models(self) -> list[str]:
        return sorted({str(setting["model"]) for setting in self.settings.values() if setting["model"]})

    @property
    def family(self) -> str:
        """The workflow's name without the hash of its shape."""
        return _SHAPE_HASH.sub("", self.name or "")

    @property
    def settings_in_words(self) -> list[str]:
        words = []
        for piece, setting in self.settings.items():
            declared = (setting[field] for field in ("model", "effort"))
            if model := " ".join(text_of(each) for each in declared if each and each != "default"):
                words.append(f"{piece}: {model}")
            if isinstance(options := setting["options"], dict):
                words += (f"{name}={text_of(value)}" for name, value in options.items())
        return list(dict.fromkeys(words))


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
    """The fields that users of `Configuration.workflow` rely on, checked before it is kept."""

    pieces: list[_Piece]
    edges: list[tuple[str, str]] | None = None
    control: _Control | None = None


@lru_cache(maxsize=512)
def configuration_from(raw: bytes) -> Configuration | None:
    """Decode a configuration. `1.0` is read as `1`, unless the document's own id was made with `1.0`."""
    try:
        as_written = _configuration(msgspec.json.decode(raw, type=Json))
        if as_written is None or as_written.id == as_written.stated_id:
            return as_written
        return _configuration(msgspec.json.Decoder(Json, float_hook=_whole_if_possible).decode(raw))
    except ValueError:
        return None


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _configuration(stated: Json) -> Configuration | None:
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
        own_id, workflow = f"unverified_{digest(_words([stated_id, workflow, settings]), 12)}", {}
    return Configuration(own_id, stated_id, workflow, settings, str(name) if name else None)


def setup_of(configuration: Configuration, attempts: list[Attempt]) -> Setup:
    uses = (_use(configuration.settings, each) for each in attempts if each.model or each.setting)
    return Setup(configuration.id, frozenset(uses))


def pool_names(setups: Iterable[Setup]) -> dict[Setup, str]:
    """Name the groups that `--by configuration` makes.

    Args:
        setups: The `setup` of each run.

    Returns:
        For each, its configuration's id, with `+` and a hash where its attempts' own settings differ.

    Examples:
        >>> pool_names(run.setup for run in Corpus() if run.setup)
    """
    return {
        setup: f"{setup.id}+{digest(_words(uses), 6)}" if uses else setup.id
        for pool, uses in _pools(setups)
        for setup in pool
    }


def departures(setups: Iterable[Setup]) -> dict[Setup, list[Use]]:
    """For each setup, the settings that its pool ran with and that its configuration id does not show."""
    told: dict[Setup, list[Use]] = {}
    for pool, uses in _pools(setups):
        mixed = (use for step in _by_step(pool).values() if len(_union(step)) > 1 for use in _union(step))
        overriding = (use for setup in pool for use in setup.uses if use.overrides)
        told |= dict.fromkeys(pool, sorted({*uses, *overriding, *(use for use in mixed if use.setting)}))
    return told


def _pools(setups: Iterable[Setup]) -> Iterator[tuple[list[Setup], list[Use]]]:
    by_id = defaultdict(list)
    for setup in set(setups):
        by_id[setup.id].append(setup)
    for pool in by_id.values():
        yield from _split(pool)


def _split(pool: list[Setup]) -> Iterator[tuple[list[Setup], list[Use]]]:
    """Divide runs by the settings of the steps that all of them ran. Each pool comes with what sets it apart.

    A step that some runs never reached divides nothing. Those runs would form a pool of their own that is
    cheap only because of its route.
    """
    shared = {step: uses for step, uses in _by_step(pool).items() if len(uses) == len(pool)}
    sides = {step: _sides(uses.values()) for step, uses in shared.items()}
    dividing = {step: side for step, side in sides.items() if len(set(side.values())) > 1}
    if not dividing:
        everywhere = (frozenset.intersection(*uses.values()) for uses in shared.values())
        yield pool, sorted(use for uses in everywhere for use in uses if use.overrides)
        return
    parts = defaultdict(list)
    for setup in pool:
        key = frozenset[Use]().union(*(side[min(shared[step][setup])] for step, side in dividing.items()))
        parts[key].append(setup)
    for key, part in parts.items():
        for runs, uses in _split(part):
            yield runs, sorted({*uses, *(use for use in key if use.setting)})


def _by_step(pool: list[Setup]) -> dict[str, dict[Setup, frozenset[Use]]]:
    by_step: dict[str, dict[Setup, frozenset[Use]]] = defaultdict(dict)
    for setup in pool:
        for use in setup.uses:
            by_step[use.step][setup] = by_step[use.step].get(setup, frozenset()) | {use}
    return by_step


def _union(uses: dict[Setup, frozenset[Use]]) -> frozenset[Use]:
    return frozenset[Use]().union(*uses.values())


def _sides(groups: Iterable[frozenset[Use]]) -> dict[Use, frozenset[Use]]:
    """Group the settings that any run used together, as when a retry takes a stronger model."""
    sides: dict[Use, frozenset[Use]] = {}
    for group in set(groups):
        side = group.union(*(sides.get(use, ()) for use in group))
        sides |= dict.fromkeys(side, side)
    return sides


def telling_settings(configurations: Sequence[Configuration]) -> dict[str, list[str]]:
    """By id, the declared settings that not every configuration of the same workflow has."""
    shared: dict[str, set[str]] = {}
    for each in configurations:
        own = set(each.settings_in_words)
        shared[each.family] = shared.get(each.family, own) & own
    return {
        each.id: [words for words in each.settings_in_words if words not in shared[each.family]]
        for each in configurations
    }


def _use(settings: dict[str, Json], attempt: Attempt) -> Use:
    nested = attempt.node.startswith(f"{attempt.vertex}/")
    step = attempt.node if nested or attempt.node in settings else attempt.vertex or attempt.node
    if not attempt.setting:
        return Use(step, "", False)
    declared = settings.get(step) or canonical_setting({})
    own = canonical_setting(attempt.setting)
    changed = {
        field: own[field] for field in own if attempt.setting.get(field) and own[field] != declared[field]
    }
    words = ", ".join(f"{field} {text_of(value)}" for field, value in changed.items())
    return Use(step, words, bool(words and declared["model"]))


def text_of(value: object) -> str:
    return value if isinstance(value, str) else _words(value)


def _words(value: object) -> str:
    return json.dumps(value, sort_keys=True)
