"""Flat rows grouped and added up. Every report is worked out from these sums alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

from msgspec import Struct

from ocp_integrations.cost.charges import ITEMS, MEASURES, Spend
from ocp_integrations.reading.durations import Band, Ordered
from ocp_integrations.reading.flat import (
    RUN_COLUMNS,
    SEVERAL,
    SpendLine,
    itemized_lines_of,
    lines_of,
    setup_from,
    tool_lines_of,
)
from ocp_integrations.reading.run import RunRecord

Key = tuple[Any, ...]

LABEL = "label:"
EACH_LABEL = "label"
CUT = "\0cut"  # stands for the values of a key that `Question.top` leaves out
PERIODS: dict[str, Callable[[datetime], datetime]] = {
    "hour": lambda time: time.replace(minute=0, second=0, microsecond=0),
    "day": lambda time: PERIODS["hour"](time).replace(hour=0),
    "week": lambda time: PERIODS["day"](time) - timedelta(days=time.weekday()),
    "month": lambda time: PERIODS["day"](time).replace(day=1),
}
_DETAILS = {*PERIODS, "last_hour", "fee"}  # the keys that only detailed lines have


@dataclass(frozen=True)
class Question:
    """What to group by, and what to add up.

    Attributes:
        run_keys: Columns of `RunRow`, `label:KEY`, or one of `PERIODS` for the run's start. The last may
            be `label`, whose value is a (key, value) pair: a run is then in a group for each of its labels.
        line_keys: Keys of `SpendLine`, or one of `PERIODS` for its `hour`. Read one that is also a run key
            with `row_values`.
        lines: Add up the lines. Runs are always counted.
        runs: Fill in the durations, scores and preferences of `RunSums`.
        usd: Fill in its dollars, which costs far less than adding up the lines.
        tools: Add up the tool lines too, by the `line_keys` that they have; the others are None.
        spent: Keep only the lines that may lie in this window, from `hour` to `last_hour`, and those
            with no `hour`. The end is excluded.
        itemized: Dollars by stream are needed, and must be worked out where a document lacks them.
        top: Only this many combinations of the `ranked` keys are needed, those with most known dollars. A
            source may put `CUT` in some of those keys for the rest. With `label`, it may leave out each
            label key that has more values than this, and name it in `Sums.crowded_labels`.
        ranked: Run keys and line keys.
    """

    run_keys: tuple[str, ...] = ()
    line_keys: tuple[str, ...] = ()
    lines: bool = True
    runs: bool = False
    usd: bool = False
    tools: bool = False
    spent: tuple[datetime, datetime] | None = None
    itemized: bool = False
    top: int | None = None
    ranked: tuple[str, ...] = ()

    @property
    def measures(self) -> tuple[str, ...]:
        """The measures of a line that the answer needs. A source may leave the others None."""
        return MEASURES if self.itemized else tuple(name for name in MEASURES if name not in ITEMS)


@dataclass(slots=True)
class RunSums:
    """Sums over runs. Only their durations, which quantiles need, grow with their number.

    The archived runs that `Question.top` leaves out have theirs in `bands`, and all others in `durations`.
    """

    count: int = 0
    usd: float = 0.0
    usd_squared: float = 0.0
    preferences_won: int = 0
    durations: list[float] = field(default_factory=list)
    scores: dict[str, tuple[float, int]] = field(default_factory=dict)  # each one's sum and count
    bands: tuple[Band, ...] = ()

    def add(self, other: "RunSums") -> None:
        self.count += other.count
        self.usd += other.usd
        self.usd_squared += other.usd_squared
        self.preferences_won += other.preferences_won
        self.durations += other.durations
        self.bands += other.bands
        for name, (total, count) in other.scores.items():
            self.add_score(name, total, count)

    def ordered_durations(self) -> Sequence[float]:
        self.durations.sort()  # in place, so that only the first call pays for it
        return Ordered(self.bands, self.durations) if self.bands else self.durations

    def add_score(self, name: str, total: float, count: int = 1) -> None:
        known_total, known_count = self.scores.get(name, (0.0, 0))
        self.scores[name] = known_total + total, known_count + count


class ToolSums(Struct, gc=False):
    calls: int = 0
    errors: int = 0
    seconds: float = 0.0

    def add(self, calls: int, errors: int, seconds: float) -> None:
        self.calls += calls
        self.errors += errors
        self.seconds += seconds


class Sums:
    """The answer to a `Question`. Sums of different runs can be merged, also across processes.

    Attributes:
        runs: By run key.
        lines: By run key, and then by line key and whether the lines are rework.
        tools: By run key, line key and tool.
        configurations: By id, the JSON of one run's configuration, when `setup` is a run key.
    """

    def __init__(self, question: Question) -> None:
        self.question = question
        self.runs: dict[Key, RunSums] = defaultdict(RunSums)
        self.lines: dict[Key, dict[Key, Spend]] = defaultdict(_spends)
        self.tools: dict[tuple[Key, Key, str], ToolSums] = defaultdict(ToolSums)
        self.preference_ids: set[str] = set()
        self.configurations: dict[str, bytes] = {}
        self.crowded_labels: set[str] = set()

    @classmethod
    def of(cls, question: Question, runs: Iterable[RunRecord]) -> "Sums":
        return sums_of([question], runs)[0]

    def take_run_group(self, run_key: Key, sums: RunSums) -> None:
        """Add to a group. `sums` may become the group's own, and change."""
        if self.runs.setdefault(run_key, sums) is not sums:
            self.runs[run_key].add(sums)

    def add_tools(
        self, run_key: Key, line_key: Key, tool: str, calls: int, errors: int, seconds: float
    ) -> None:
        self.tools[run_key, line_key, tool].add(calls, errors, seconds)

    def row_keys(self, names: Sequence[str]) -> Iterator[Key]:
        """The values of some run keys and line keys that occur together."""
        for run_key in self.runs:
            of_run = dict(zip(self.question.run_keys, run_key, strict=True))
            for line_key in self.lines.get(run_key) or [()]:
                keys = row_values(of_run, dict(zip(self.question.line_keys, line_key, strict=False)))
                yield tuple(map(keys.get, names))

    def merge(self, other: "Sums") -> None:
        """Add `other`, reusing its objects, so that a report with a row for each run holds them only once."""
        for run_key, sums in other.runs.items():
            self.take_run_group(run_key, sums)
        for run_key, spends in other.lines.items():
            own = self.lines.setdefault(run_key, spends)
            if own is not spends:
                for key, spend in spends.items():
                    own[key] += spend
        for key, tool in other.tools.items():
            self.tools[key].add(tool.calls, tool.errors, tool.seconds)
        self.preference_ids |= other.preference_ids
        self.crowded_labels |= other.crowded_labels
        self.configurations = other.configurations | self.configurations


def row_values(of_run: dict[str, Any], of_line: dict[str, Any]) -> dict[str, Any]:
    """A row's keys.

    One that run and line both have, such as `session`, is the run's unless it has several.
    """
    return of_line | {name: each for name, each in of_run.items() if name not in of_line or each != SEVERAL}


def sums_of(questions: Sequence[Question], runs: Iterable[RunRecord]) -> list[Sums]:
    """Answers several questions in one pass over the runs."""
    adders = [_Adder(question) for question in questions]
    itemized = any(each.itemized for each in questions)
    detailed = any(each.spent or _DETAILS.intersection(each.line_keys) for each in questions)
    for run in runs:
        lines = itemized_lines_of(run) if itemized else lines_of(run, detailed=detailed)
        for adder in adders:
            adder.add(run, lines)
    return [adder.sums for adder in adders]


class _Adder:
    """Does for documents what a database's GROUP BY does for an archive."""

    def __init__(self, question: Question) -> None:
        self.sums = Sums(question)
        self._question = question
        self._each_label = EACH_LABEL in question.run_keys
        self._run_columns = [_run_column(name) for name in question.run_keys if name != EACH_LABEL]
        self._line_key = _line_key((*question.line_keys, "rework"))
        self._setup_at = question.run_keys.index("setup") if "setup" in question.run_keys else None

    def add(self, run: RunRecord, lines: list[SpendLine]) -> None:
        key = tuple([column(run) for column in self._run_columns])
        if run.document.run.preferences:
            self.sums.preference_ids.update(RUN_COLUMNS["preference_ids"](run))
        if self._setup_at is not None and (setup := key[self._setup_at]):
            self.sums.configurations.setdefault(setup_from(setup).id, bytes(run.document.run.configuration))
        if window := self._question.spent:
            lines = [line for line in lines if _may_lie_in(window, line)]
        if self._each_label:
            for label in run.labels.items():
                self._add_under((*key, label), run, lines)
        else:
            self._add_under(key, run, lines)

    def _add_under(self, key: Key, run: RunRecord, lines: list[SpendLine]) -> None:
        question, sums = self._question, self.sums.runs[key]
        sums.count += 1
        if question.runs:
            _add_figures(sums, run)
        if question.usd:
            usd = sum([line.usd for line in lines if line.usd])
            sums.usd += usd
            sums.usd_squared += usd * usd
        if question.lines:
            spends, line_key = self.sums.lines[key], self._line_key
            for line in lines:
                spends[line_key(line)].add(line)
        if question.tools:
            for use in tool_lines_of(run):
                tool_key = tuple(getattr(use, name, None) for name in question.line_keys)
                self.sums.add_tools(key, tool_key, use.tool, use.calls, use.errors, use.seconds)


def _add_figures(sums: RunSums, run: RunRecord) -> None:
    if run.document.run.preferences:
        sums.preferences_won += RUN_COLUMNS["preferences_won"](run)
    if (seconds := run.seconds) is not None:
        sums.durations.append(seconds)
    for name, value in run.scores.items():
        sums.add_score(name, value)


def _run_column(name: str) -> Callable[[RunRecord], Hashable]:
    if name in PERIODS:
        return lambda run: (started := run.started) and PERIODS[name](started)
    if name.startswith(LABEL):
        return lambda run: run.labels.get(name.removeprefix(LABEL))
    return RUN_COLUMNS[name]


def _line_key(names: tuple[str, ...]) -> Callable[[SpendLine], Key]:
    if len(names) > 1 and PERIODS.keys().isdisjoint(names):
        return attrgetter(*names)

    def value(line: SpendLine, name: str) -> Hashable:
        return line.hour and PERIODS[name](line.hour) if name in PERIODS else getattr(line, name)

    return lambda line: tuple([value(line, name) for name in names])


def _may_lie_in(window: tuple[datetime, datetime], line: SpendLine) -> bool:
    return line.hour is None or (line.hour < window[1] and (line.last_hour or line.hour) >= window[0])


def _spends() -> dict[Key, Spend]:
    return defaultdict(Spend)
