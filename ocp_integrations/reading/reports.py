"""Runs summed by one or several dimensions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from operator import itemgetter
from typing import Any

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.configurations import configuration_from, departures, pool_names
from ocp_integrations.reading.corpus import Corpus, LeftOut, ask
from ocp_integrations.reading.flat import SEVERAL, setup_from
from ocp_integrations.reading.rows import SPEND_KEYS, STATS_KEYS, Row, RunStats, whole_row
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Skipped
from ocp_integrations.reading.sums import (
    CUT,
    LABEL,
    PERIODS,
    Key,
    Question,
    RunSums,
    Sums,
    ToolSums,
    row_values,
)

_OF_LINE = ("model", "provider", "node", "tool", "harness", "cause", "outcome", "session")
_OF_RUN = ("workflow", "configuration", "task", "acceptance", "ending", "run", *PERIODS)
DIMENSIONS = (*_OF_LINE, *_OF_RUN, f"{LABEL}KEY")
"""What `report` can group by, as in `report(Corpus(), by=["day", "label:tenant"])`."""

_COLUMNS = {"tool": "tools", "configuration": "setup", "acceptance": "result", "run": "id"}
# Attempts carry these, but most runs have one of each, and then the rows are of whole runs.
_OFTEN_WHOLE = frozenset(("harness", "session"))
# An archive can have millions of runs, tasks or values of a label, and a row takes some 5 kB.
_MOST_ARCHIVED_ROWS = 10_000
_PERIOD_FORMATS = {"hour": "%Y-%m-%dT%H:00Z", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


@dataclass
class Report:
    """The rows of `report`, and their total.

    Attributes:
        runs: How many runs were read, not counting `outside_runs`.
        outside_runs: How many documents held requests made outside any run. Their dollars are in the rows.
        itemized: Whether the rows know what caching saved.
        others: The sum of the rows that were cut, if any were.

    Examples:
        >>> report(Corpus(), by="workflow").total.spend.usd
    """

    by: tuple[str, ...]
    runs: int
    outside_runs: int
    rows: list[Row]
    others: Row | None
    total: Row
    preferences: int
    left_out: LeftOut
    itemized: bool = False

    @property
    def skipped(self) -> list[Skipped]:
        return self.left_out.skipped

    @property
    def repeated(self) -> int:
        return self.left_out.repeated

    def to_json(self) -> Json:
        """The report as JSON. A row's `key` is the value itself for one dimension, and a list for several."""
        return {
            "runs": self.runs,
            "outside_runs": self.outside_runs,
            "by": list(self.by),
            "rows": [{"key": key_json(row.key), **self._json(row)} for row in self.rows],
            "others": self.others and self._json(self.others),
            "total": self._json(self.total),
            "preferences": self.preferences,
            **self.left_out.to_json(),
        }

    def _json(self, row: Row) -> Json:
        figures = row.to_json()
        if self.itemized:
            of_caching = ("cache_hit_rate", "cache_saved_usd", "cache_saving_complete")
            figures |= {name: getattr(row.spend, name) for name in of_caching}
        return figures


def report(runs: Iterable[RunRecord], by: str | Iterable[str] = "model", top: int | None = None) -> Report:
    """Sum runs by one or several of `DIMENSIONS`.

    Args:
        runs: A `Corpus`, or any runs.
        by: Names, or one string with commas. Periods go by the run's start, in UTC.
        top: Keep this many rows, the dearest. Without it, periods are in order and all else dearest first,
            and a corpus that has an archive gives the dearest 10,000. `Report.others` has the rest.

    Examples:
        >>> for row in report(Corpus("ocp-runs"), by="workflow", top=10).rows:
        ...     print(row.key, row.spend.usd, row.stats.acceptance_rate)
    """
    return _report(runs, checked_dimensions(by), top, itemized=False)


def caching(
    runs: Iterable[RunRecord], by: str | Iterable[str] = ("node", "model"), top: int | None = None
) -> Report:
    """As `report`, for the rows that used a model, and with `cache_hit_rate` and `cache_saved_usd` known.

    Args:
        runs: A `Corpus`, or any runs.
        by: As for `report`.
        top: Keep this many rows, the dearest.

    Examples:
        >>> for row in caching(Corpus("ocp-runs")).rows:
        ...     print(row.key, row.spend.cache_hit_rate, row.spend.cache_saved_usd)
    """
    summed = _report(runs, checked_dimensions(by), top, itemized=True)
    summed.rows = [row for row in summed.rows if row.spend.tokens]
    return summed


def total_spend(runs: Iterable[RunRecord]) -> Spend:
    """The total that any report would give, for less work."""
    (sums,), left_out = ask(runs, [Question(SPEND_KEYS)])
    return _Grouping((), sums).total.spend + left_out.gap


def _report(
    runs: Iterable[RunRecord], dimensions: tuple[str, ...], top: int | None, *, itemized: bool
) -> Report:
    if top is not None and top < 1:
        raise ValueError("top must be 1 or more")
    has_archive = isinstance(runs, Corpus) and runs.sources.day_files()
    most = top or (_MOST_ARCHIVED_ROWS if has_archive else None)
    (sums,), left_out = ask(runs, [replace(_question(dimensions, most), itemized=itemized)])
    grouping = _Grouping(dimensions, sums)
    rows, others, total = list(grouping.rows.values()), None, grouping.total
    if most:
        rows, others = _cut(rows, dimensions, most, total)
    if not most or (not top and PERIODS.keys() & dimensions[:1]):
        rows = ranked(rows, dimensions)
    if top and "tool" in dimensions:
        others = None  # its rows overlap
    if not left_out.gap.complete:
        for row in [total] if "run" in dimensions else [total, *rows, *filter(None, [others])]:
            row.add_gap(left_out.gap)
    counts = grouping.counts
    return Report(
        dimensions,
        counts[False],
        counts[True],
        rows,
        others,
        total,
        len(sums.preference_ids),
        left_out,
        itemized,
    )


def checked_dimensions(by: str | Iterable[str], choices: tuple[str, ...] = DIMENSIONS) -> tuple[str, ...]:
    names = (name.strip() for each in ([by] if isinstance(by, str) else by) for name in each.split(","))
    dimensions = []
    for name in names:
        kind, colon, label = name.partition(":")
        dimensions.append(kind.lower() + colon + label.strip())
        if kind.lower() + (":KEY" if label.strip() else colon) not in choices:
            raise ValueError(f"cannot group by {name[:80]!r}; choose from {', '.join(choices)}")
    return tuple(dict.fromkeys(dimensions))


def ranked(rows: Iterable[Row], by: tuple[str, ...], *, by_cost: bool = False) -> list[Row]:
    """Sort rows dearest first, or in time order if the first dimension is a period."""
    in_time_order = not by_cost and bool(by) and by[0] in PERIODS

    def rank(row: Row) -> tuple[object, ...]:
        key = [(value is not None, value or "") for value in row.key]
        return (key[0] if in_time_order else "", -row.spend.known_usd, -(row.spend.tokens or 0), key)

    return sorted(rows, key=rank)


def key_text(dimension: str, value: Any) -> str | None:
    return f"{value:{_PERIOD_FORMATS[dimension]}}" if isinstance(value, datetime) else value


def key_json(key: tuple[str | None, ...]) -> object:
    return key[0] if len(key) == 1 else list(key)


def _question(by: tuple[str, ...], top: int | None) -> Question:
    of_line = [name for name in by if name in _OF_LINE]
    may_be_whole = _OFTEN_WHOLE.issuperset(of_line)
    asked = [_COLUMNS.get(name, name) for name in by if may_be_whole or name not in of_line]
    needed = [*(STATS_KEYS if may_be_whole else SPEND_KEYS), *["workflow"] * ("configuration" in by)]
    return Question(
        run_keys=tuple(dict.fromkeys([*asked, *needed])),
        line_keys=tuple(_COLUMNS.get(name, name) for name in of_line),
        runs=may_be_whole,
        tools="tool" in by,
        top=top,
        ranked=tuple(_COLUMNS.get(name, name) for name in by),
    )


def _cut(rows: list[Row], by: tuple[str, ...], top: int, total: Row) -> tuple[list[Row], Row | None]:
    """The dearest rows, and the sum of the rest."""
    whole = ranked((row for row in rows if CUT not in row.key), by, by_cost=True)
    rest = [*whole[top:], *(row for row in rows if CUT in row.key)]
    others = Row(stats=total.stats and RunStats())
    for row in rest:
        others.add(row)
    others.configuration = None
    return whole[:top], others if rest else None


class _Grouping:
    """Puts sums into rows under the names that people read."""

    def __init__(self, by: tuple[str, ...], sums: Sums) -> None:
        self._by, self._sums = by, sums
        self._run_keys, self._line_keys = sums.question.run_keys, sums.question.line_keys
        setups = set(map(setup_from, filter(None, self._values_of("setup"))))
        self._pools, self._departures = pool_names(setups), departures(setups)
        is_whole = sums.question.runs and not any(
            SEVERAL in self._values_of(each) for each in self._line_keys
        )
        self.rows: dict[Key, Row] = {}
        self.total = Row()
        self.counts = {False: 0, True: 0}  # by `outside_runs`
        if is_whole:
            self._add_whole_total()
        for run_key, runs in sums.runs.items():
            columns = dict(zip(self._run_keys, run_key, strict=True))
            self.counts[columns["outside_runs"]] += runs.count
            if is_whole:
                self._row(columns, whole_row(columns, runs, sums.lines.pop(run_key, {})))
            elif columns["lacks_record"]:
                self.total.spend.runs_without_record += runs.count
        for run_key, spends in sums.lines.items():
            self._add_lines(dict(zip(self._run_keys, run_key, strict=True)), spends)
        for (run_key, line_key, name), tool in sums.tools.items():
            keys = dict(zip((*self._run_keys, *self._line_keys), (*run_key, *line_key), strict=True))
            row = self._row(keys | {"tools": name})
            row.tool = row.tool or ToolSums()
            row.tool.add(tool.calls, tool.errors, tool.seconds)

    def _add_whole_total(self) -> None:
        """Groups that agree on `STATS_KEYS` are added up first, since there may be one for each run."""
        stats_key = itemgetter(*map(self._run_keys.index, STATS_KEYS))
        runs: dict[Key, RunSums] = defaultdict(RunSums)
        lines: dict[Key, dict[Key, list[Spend]]] = defaultdict(lambda: defaultdict(list))
        for run_key, sums in self._sums.runs.items():
            runs[key := stats_key(run_key)].add(sums)
            for line_key, spend in self._sums.lines.get(run_key, {}).items():
                lines[key][line_key[-1:]].append(spend)
        self.total.stats = RunStats()
        for key, sums in runs.items():
            spends = {is_rework: Spend.total(each) for is_rework, each in lines[key].items()}
            self.total.add(whole_row(dict(zip(STATS_KEYS, key, strict=True)), sums, spends))

    def _values_of(self, column: str) -> set[Any]:
        if column not in self._run_keys:
            return set()
        at = self._run_keys.index(column)
        return {key[at] for key in self._sums.runs}

    def _add_lines(self, columns: dict[str, Any], spends: dict[Key, Spend]) -> None:
        for (*line_key, is_rework), spend in spends.items():
            self.total.add_spend(spend, is_rework)
            if "model" in self._by or "provider" in self._by:
                spend = spend.for_one_model()
            if columns["lacks_record"]:
                spend.attempts_without_record = max(1, spend.attempts)
            keys = row_values(columns, dict(zip(self._line_keys, line_key, strict=True)))
            for tool in (keys.get("tools") or "").split("\n"):
                self._row(keys | {"tools": tool or None}).add_spend(spend, is_rework)

    def _row(self, keys: dict[str, Any], more: Row | None = None) -> Row:
        """The row for these keys, with `more` added to it. `more` may become that row."""
        key = tuple([self._value(name, keys) for name in self._by])
        if (row := self.rows.get(key)) is None:
            row = self.rows[key] = more or Row()
            row.key = key
        elif more:
            row.add(more)
        if keys.get("setup"):
            setup = setup_from(keys["setup"])
            row.configuration = row.configuration or configuration_from(self._sums.configurations[setup.id])
            row.departures = self._departures[setup]
            row.workflows |= set(filter(None, [keys["workflow"]]))
        return row

    def _value(self, dimension: str, keys: dict[str, Any]) -> str | None:
        value = keys[_COLUMNS.get(dimension, dimension)]
        if dimension == "configuration":
            return self._pools[setup_from(value)] if value else None
        return None if dimension == "acceptance" and keys["outside_runs"] else key_text(dimension, value)
