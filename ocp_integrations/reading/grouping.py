"""Runs and their attempts sorted into rows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from ocp_integrations.reading.configurations import Setup, departures, pool_names
from ocp_integrations.reading.records import Attempt
from ocp_integrations.reading.rows import Row
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.spend import Spend

_OF_ATTEMPT: dict[str, Callable[[Attempt], str | None]] = {
    "model": attrgetter("model_name"),
    "node": attrgetter("node"),
    "harness": attrgetter("harness"),
    "cause": lambda attempt: attempt.cause.type if attempt.cause else None,
    "outcome": attrgetter("status"),
    "session": attrgetter("session"),
}
_OF_RUN: dict[str, Callable[[RunRecord], Hashable]] = {
    "day": lambda run: started.date().isoformat() if (started := run.started) else None,
    "task": attrgetter("task"),
    "configuration": attrgetter("setup"),  # named at the end, when all setups are known
    "acceptance": lambda run: run.acceptance.result,
    "run": attrgetter("id"),
}
_LABEL = "label:"
DIMENSIONS = (*_OF_ATTEMPT, *_OF_RUN, f"{_LABEL}KEY")

# Attempts carry these, but most runs have one of each, and then the rows are of whole runs.
_OFTEN_WHOLE = {"harness", "session"}
_BATCH_ATTEMPTS = 1000

Key = tuple[Hashable, ...]


def checked_dimensions(by: str | Iterable[str]) -> tuple[str, ...]:
    names = (name.strip() for each in ([by] if isinstance(by, str) else by) for name in each.split(","))
    dimensions = tuple(dict.fromkeys(names))
    for name in dimensions:
        if not (name in _OF_ATTEMPT or name in _OF_RUN or (name.startswith(_LABEL) and name != _LABEL)):
            raise ValueError(f"cannot group by {name!r}; choose from {', '.join(DIMENSIONS)}")
    return dimensions


class Tally:
    """Rows in the making. Tallies of different runs can be merged, also across processes."""

    def __init__(self, by: Sequence[str], runs: Iterable[RunRecord] = ()) -> None:
        self.by = by
        self.runs = 0
        self.total = Row()
        self.preference_ids: set[str] = set()
        self._of_attempt = [name for name in by if name in _OF_ATTEMPT]
        self._of_run = [name for name in by if name not in _OF_ATTEMPT]
        self._may_be_whole = self._whole_runs = _OFTEN_WHOLE.issuperset(self._of_attempt)
        self._rows: dict[Key, Row] = defaultdict(Row)  # keyed by the run's values, then the attempt's
        self._add_runs(runs)

    def merge(self, other: "Tally") -> None:
        """Takes over the other's rows, so that a report with a row for each run holds them once."""
        self.runs += other.runs
        self.total.add(other.total)
        self.preference_ids |= other.preference_ids
        self._whole_runs &= other._whole_runs
        for key, row in other._rows.items():
            _take(self._rows, key, row)

    def rows(self) -> list[Row]:
        """Days in order; anything else with the dearest first. Uses the tally up."""
        setups = {value for key in self._rows for value in key if isinstance(value, Setup)}
        names: dict[Hashable, str] = dict(pool_names(setups).items())
        apart = departures(setups)
        order = [[*self._of_run, *self._of_attempt].index(name) for name in self.by]
        rows: dict[Key, Row] = {}
        while self._rows:
            values, row = self._rows.popitem()
            row.key = tuple(names.get(values[at]) or _text(values[at]) for at in order)
            row.departures = next((apart[value] for value in values if isinstance(value, Setup)), [])
            _take(rows, row.key, row)
        if not self._whole_runs:
            for row in (*rows.values(), self.total):
                row.stats = None
        return sorted(rows.values(), key=self._rank)

    def _rank(self, row: Row) -> tuple[object, ...]:
        key = [value or "" for value in row.key]
        day = key[0] if self.by and self.by[0] == "day" else ""
        return (day, -(row.spend.known_usd or 0.0), -(row.spend.tokens or 0), key)

    def _add_runs(self, runs: Iterable[RunRecord]) -> None:
        batches: dict[Key, _Batch] = defaultdict(_Batch)
        waiting = 0
        for run in runs:
            self.runs += 1
            if run.document.run.preferences:
                self.preference_ids.update(preference.id for preference in run.preferences)
            key = tuple([_run_value(name, run) for name in self._of_run]) if self._of_run else ()
            if self._may_be_whole and self._add_whole(run, key):
                continue
            batch = batches[key]
            batch.attempts += run.attempts
            if rework_ids := run.rework_ids:
                batch.rework += [attempt for attempt in run.attempts if attempt.id in rework_ids]
            if run.lacks_record:
                self._add_gap(run, key)
            if (waiting := waiting + len(run.attempts)) > _BATCH_ATTEMPTS:
                self._add_batches(batches)
                waiting = 0
        self._add_batches(batches)

    def _add_whole(self, run: RunRecord, key: Key) -> bool:
        for name in self._of_attempt:
            value = _OF_ATTEMPT[name]
            # A costless step that names none, such as a user's verdict, goes with the rest of its run.
            values = {value(each) for each in run.attempts if each.cost or value(each)}
            if len(values) > 1:
                self._whole_runs = False
                return False
            key += (next(iter(values), None),)
        row = Row.of(run)
        if "configuration" in self.by:
            row.configuration = run.configuration
        self.total.add(row)
        _take(self._rows, key, row)
        return True

    def _add_gap(self, run: RunRecord, run_key: Key) -> None:
        gap = Spend(runs_without_record=1)
        self.total.spend += gap
        for key in self._spends(run.attempts)[0]:
            self._rows[run_key + key].spend += gap

    def _add_batches(self, batches: "dict[Key, _Batch]") -> None:
        while batches:
            run_key, batch = batches.popitem()
            spends, total = self._spends(batch.attempts)
            reworks, total_rework = self._spends(batch.rework)
            self.total.add(Row((), total, total_rework))
            for key, spend in spends.items():
                self._rows[run_key + key].add(Row((), spend, reworks.get(key) or Spend()))

    def _spends(self, attempts: list[Attempt]) -> tuple[dict[Key, Spend], Spend]:
        """By the attempts' own values, and in all. An attempt of several models is in each one's row."""
        shares, models = attempts, None
        if "model" in self._of_attempt and any(each.cost and each.cost.ext for each in attempts):
            pairs = [pair for attempt in attempts for pair in attempt.by_model()]
            shares, models = [share for _, share in pairs], [model for model, _ in pairs]
        columns = [
            models if name == "model" and models else map(_OF_ATTEMPT[name], shares)
            for name in self._of_attempt
        ]
        groups = defaultdict(list)
        for key, share in zip(zip(*columns, strict=True), shares, strict=True):
            groups[key].append(share)
        spends = {key: Spend.of(group) for key, group in groups.items()}
        return spends, sum(spends.values(), Spend()) if len(shares) == len(attempts) else Spend.of(attempts)


@dataclass(slots=True)
class _Batch:
    """Attempts are summed many at a time, which is much faster than run by run."""

    attempts: list[Attempt] = field(default_factory=list)
    rework: list[Attempt] = field(default_factory=list)


def _take(rows: dict[Key, Row], key: Key, row: Row) -> None:
    if (known := rows.setdefault(key, row)) is not row:
        known.add(row)


def _run_value(dimension: str, run: RunRecord) -> Hashable:
    if dimension in _OF_RUN:
        return _OF_RUN[dimension](run)
    return run.labels.get(dimension.removeprefix(_LABEL))


def _text(value: Hashable) -> str | None:
    return None if value is None else str(value)
