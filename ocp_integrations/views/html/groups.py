"""Groups of like runs, with every rule applied, so that the page's scripts need only filter and add them.

A listed run is a group of one. When there are too many runs to list, the page also gets *cubes*: all the
runs grouped by a period, the keys of `RUN_KEYS` and some labels.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.corpus import Corpus, LeftOut, ask
from ocp_integrations.reading.rows import STATS_KEYS, Columns, whole_row
from ocp_integrations.reading.spend import Spend
from ocp_integrations.reading.sums import EACH_LABEL, LABEL, PERIODS, Key, Question, RunSums, Sums
from ocp_integrations.views.html.packing import price
from ocp_integrations.views.html.pools import Pools

RUN_KEYS = ("workflow", "setup", *STATS_KEYS)
# These bound the time to write a page and its size, whatever the number of runs.
MOST_GROUPS = 20_000
MOST_GROUPS_IN_ALL = 50_000
MOST_LABEL_VALUES = 1000
_USUAL_PARTS = 8  # a group with more (step, model) parts than this counts as several
_MOST_CUBES = 8
_MOST_HOURLY_DAYS = 3

# What `plan_cubes` needs to know.
CENSUS = (
    Question(("day", *RUN_KEYS), lines=False),
    Question((EACH_LABEL,), lines=False, top=MOST_LABEL_VALUES),
)


class Cube(NamedTuple):
    period: str
    labels: tuple[str, ...] = ()

    @property
    def question(self) -> Question:
        return question_by(self.period, *(LABEL + key for key in self.labels))


def question_by(*keys: str) -> Question:
    return Question((*RUN_KEYS, *keys), ("node", "model"), runs=True, usd=True)


def label_values(by_label: Sums) -> dict[str, list[str]]:
    """The values of each label that has few enough to sum by."""
    values: dict[str, list[str]] = {}
    for ((key, value),) in by_label.runs:
        values.setdefault(key, []).append(value)
    return {
        key: sorted(each)
        for key, each in values.items()
        if len(each) <= MOST_LABEL_VALUES and key not in by_label.crowded_labels
    }


def plan_cubes(by_day: Sums, by_label: Sums, parts: float = 0) -> list[Cube]:
    """Choose the cubes, from the answers to `CENSUS`. The first has no label, and the page opens on it.

    Labels with few values share a cube, so that they can be combined. Any other has its own, over the
    shortest period that fits, or none. `parts` is how many steps and models a group may be expected to have.
    """
    weight = max(1.0, parts / _USUAL_PARTS)
    sizes = {period: groups * weight for period, groups in _sizes_by_period(by_day).items()}
    finest = next((period for period, size in sizes.items() if size <= MOST_GROUPS), "month")
    runs = sum(each.count for each in by_day.runs.values())
    labelled = Counter[str]()
    for ((key, _),), each in by_label.runs.items():
        labelled[key] += each.count
    # Runs that lack a label are one more group.
    spread = {key: len(values) + (labelled[key] < runs) for key, values in label_values(by_label).items()}

    def size(cube: Cube) -> float:
        return min(runs * weight, sizes[cube.period] * prod(spread[key] for key in cube.labels))

    shared, apart = Cube(finest), []
    for key in sorted(spread, key=lambda key: (spread[key], key)):
        if size(wider := Cube(finest, (*shared.labels, key))) <= MOST_GROUPS:
            shared = wider
        else:
            apart.append(key)
    cubes = list(dict.fromkeys([Cube(finest), shared]))
    for key in apart[: _MOST_CUBES - len(cubes)]:
        room = min(MOST_GROUPS, MOST_GROUPS_IN_ALL - sum(map(size, cubes)))
        cubes += [cube for period in sizes if size(cube := Cube(period, (key,))) <= room][:1]
    return cubes


def parts_of_a_group(listed: list[Json]) -> float:
    """Estimate a group's size from some runs. A group has every part that any run of its setup has."""
    parts: dict[int, set[Key]] = defaultdict(set)
    for run in listed:
        parts[run["setup"]].update(tuple(part[:3]) for part in run["parts"])
    return sum(map(len, parts.values())) / max(1, len(parts))


def _sizes_by_period(by_day: Sums) -> dict[str, int]:
    """At most how many groups each period makes, the shortest first."""
    sizes = {
        period: len({(day and PERIODS[period](day), *rest) for day, *rest in by_day.runs})
        for period in ("day", "week", "month")
    }
    is_short = len({day for day, *_ in by_day.runs}) <= _MOST_HOURLY_DAYS
    return {"hour": 24 * sizes["day"]} | sizes if is_short else sizes


def sums_for(cubes: list[Cube], corpus: Corpus) -> tuple[list[Sums], LeftOut]:
    """The sums for each cube. The first is added up from the second if possible, which saves a pass."""
    first, *rest = cubes
    if not rest or rest[0].period != first.period:
        return ask(corpus, [cube.question for cube in cubes])
    answers, left_out = ask(corpus, [cube.question for cube in rest])
    finer, whole = answers[0], Sums(first.question)
    whole.configurations = finer.configurations
    for key, runs in finer.runs.items():
        unlabelled = key[: len(whole.question.run_keys)]
        whole.runs[unlabelled].add(runs)
        for part, spend in finer.lines.get(key, {}).items():
            whole.lines[unlabelled][part] += spend
    return [whole, *answers], left_out


def groups_of(sums: Sums, pools: Pools, *, counting: bool) -> Iterator[Json]:
    """The groups in an answer to `question_by`. With `counting`, their runs count towards ranking `pools`."""
    names = sums.question.run_keys
    for key, runs in sums.runs.items():
        columns = dict(zip(names, key, strict=True))
        time = key[len(RUN_KEYS)]
        labels = {
            name.removeprefix(LABEL): value for name, value in columns.items() if name.startswith(LABEL)
        }
        group = _group(columns, runs, sums.lines.get(key, {}))
        setup = pools.note(columns, sums.configurations, group if counting else None)
        yield group | {"time": time and time.timestamp(), "labels": labels, "setup": setup}


def _group(columns: Columns, runs: RunSums, spends: dict[Key, Spend]) -> Json:
    row = whole_row(columns, runs, spends)
    stats, spend = row.stats, row.spend
    assert stats is not None
    durations = stats.sums.ordered_durations()
    return {
        "workflow": columns["workflow"],
        "outcome": "outside" if columns["outside_runs"] else columns["result"],
        "ending": None if columns["outside_runs"] else columns["ending"],
        "tier": stats.evidence,
        "documents": runs.count,
        "runs": stats.runs,
        "accepted": stats.accepted,
        "decided": stats.decided,
        "seconds": round(sum(durations), 6),
        "timed": len(durations),
        "cost": price(spend),
        "rework": price(row.rework),
        "runCost": price(stats.spend),
        "decidedCost": price(stats.decided_spend),
        "squares": runs.usd_squared,
        "tokens": spend.tokens,
        "unmetered": not spend.tokens_complete,
        "gaps": spend.gap_counts,
        "parts": [_part(key, each, columns["lacks_record"]) for key, each in spends.items()],
    }


def _part(key: Key, spend: Spend, lacks_record: bool) -> list[object]:
    """A group's part: step, model, whether it is rework, attempts, and its price by step and by model."""
    if lacks_record:
        spend += Spend(runs_without_record=1)
    return [*key, spend.attempts, price(spend), price(spend.for_one_model())]
