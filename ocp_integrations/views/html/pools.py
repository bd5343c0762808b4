"""Configurations as the page lists them: numbered, and named by what sets each apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.configurations import (
    Configuration,
    configuration_from,
    departures,
    pool_names,
    telling_settings,
)
from ocp_integrations.reading.flat import setup_from
from ocp_integrations.reading.rows import Columns

_LONG_SETTING = 40
_LEAST_SHARED = 12
_SETTING = re.compile(r"(.*?(?:: |=| ran with model ))(.*)", re.DOTALL)
_WORD_END = re.compile(r"(?<=[\W_])")


@dataclass
class _Tally:
    runs: int = 0
    decided: int = 0
    usd: float = 0.0
    workflows: set[str] = field(default_factory=set)


class Pools:
    """Numbers the setups as runs are read, and pools them at the end, when all are known."""

    def __init__(self) -> None:
        self._numbers: dict[str | None, int] = {}
        self._configurations: dict[str, Configuration | None] = {}
        self._counted: dict[str | None, _Tally] = defaultdict(_Tally)

    def note(self, columns: Columns, configurations: Mapping[str, bytes], group: Json | None) -> int:
        """Register the setup in `columns`, and return its number. Give `group` only once for any run."""
        setup = columns["setup"]
        if setup and setup not in self._numbers:
            self._configurations[setup] = configuration_from(configurations[setup_from(setup).id])
        if group:
            tally = self._counted[setup]
            tally.runs += group["runs"]
            tally.decided += group["decided"]
            tally.usd += group["runCost"][0] or 0.0
            tally.workflows.update(filter(None, [columns["workflow"]]))
        return self._numbers.setdefault(setup, len(self._numbers))

    def data(self) -> Json:
        """The pools, and each setup's pool.

        Those with decided runs come first, then by runs, then by cost.
        """
        pool_ids = pool_names(map(setup_from, self._configurations))
        id_of = {setup: pool_ids[setup_from(setup)] if setup else None for setup in self._numbers}
        tallies: dict[str | None, list[_Tally]] = defaultdict(list)
        for setup, pool_id in id_of.items():
            tallies[pool_id].append(self._counted[setup])

        def rank(pool_id: str | None) -> tuple[object, ...]:
            own = tallies[pool_id]
            runs, usd = sum(each.runs for each in own), sum(each.usd for each in own)
            return not any(each.decided for each in own), -runs, usd, pool_id or ""

        position = {pool_id: at for at, pool_id in enumerate(sorted(tallies, key=rank))}
        settings = self._settings(id_of)
        short = _without_shared_starts({words for each in settings.values() for words in each})
        pools: list[Json] = []
        for pool_id, at in position.items():
            workflow = ", ".join(sorted({name for each in tallies[pool_id] for name in each.workflows}))
            words = settings[pool_id] if pool_id else ["No configuration"]
            name = ", ".join(short.get(each, each) for each in words) or workflow or pool_id
            pools.append(
                {"id": pool_id, "number": at + 1, "name": name, "settings": words, "workflow": workflow}
            )
        _tell_namesakes_apart(pools)
        return {"pools": pools, "poolOfSetup": [position[pool_id] for pool_id in id_of.values()]}

    def _settings(self, id_of: Mapping[str | None, str | None]) -> dict[str | None, list[str]]:
        """For each pool, the settings that set it apart, or its models if none does."""
        known = {setup: each for setup, each in self._configurations.items() if each}
        telling = telling_settings(list(known.values()))
        own = departures(map(setup_from, known))
        return {
            id_of[setup]: [*telling[each.id], *map(str, own[setup_from(setup)])] or each.models
            for setup, each in known.items()
        }


def _without_shared_starts(settings: set[str]) -> dict[str, str]:
    """Long values that begin alike, such as a cloud's model ids, cut down to where they differ."""
    alike = defaultdict(list)
    for words in settings:
        found = _SETTING.fullmatch(words)
        name, value = found.groups() if found else ("", words)
        alike[name, value[:_LEAST_SHARED]].append(value)
    short: dict[str, str] = {}
    for (name, _), values in alike.items():
        if len(values) > 1 and max(map(len, values)) > _LONG_SETTING:
            columns = zip(*map(_WORD_END.split, values), strict=False)
            shared = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
            # The last shared word stays, as a hint of what the rest belongs to.
            start = len("".join(shared[:-1]))
            short |= {name + value: f"{name}…{value[start:]}" for value in values if start}
    return short


def _tell_namesakes_apart(pools: list[Json]) -> None:
    for addition in ("workflow", "id"):
        variants = Counter(name for name, _ in {(pool["name"], pool[addition]) for pool in pools})
        for pool in pools:
            if variants[pool["name"]] > 1 and pool[addition]:
                pool["name"] += f" ({pool[addition]})"
