"""Two sets of runs side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ocp_integrations.cost.charges import counted
from ocp_integrations.document.vocabulary import USD_DIGITS, Json
from ocp_integrations.reading.configurations import departures, pool_names
from ocp_integrations.reading.differences import differences
from ocp_integrations.reading.drivers import Drivers, drivers_of
from ocp_integrations.reading.gate import FEWEST_SAMPLES, Limits, Verdict, verdict_on
from ocp_integrations.reading.intervals import (
    Interval,
    change_interval,
    paired_change_interval,
    rate_difference_interval,
)
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sides import Side, Tally


class Change(NamedTuple):
    base: float
    new: float
    change: float | None  # relative for dollars (None from a base of zero), a difference for rates
    interval: Interval | None = None


class WorseTask(NamedTuple):
    """A task on which a smaller share of the runs `finished`, were `judged` or were `accepted`."""

    task: str
    measure: str
    base: tuple[int, int]  # how many, and of how many
    new: tuple[int, int]


@dataclass
class Comparison:
    """What `compare` found.

    Attributes:
        differences: How the configurations differ, in words.
        cost: Of a mean run; None when a side has no run whose cost is known. `by_node` splits it.
        paired_tasks: How many tasks `cost` is over; 0 when the runs were not paired.
        drivers: Why the total changed.
        missing_tasks: The base's tasks that the new side did not run.

    Examples:
        >>> compare(Corpus("runs/main"), Corpus("runs/branch")).worse_tasks
    """

    base: Side
    new: Side
    differences: list[str]
    cost: Change | None
    by_node: dict[str, Change]
    paired_tasks: int
    acceptance: Change | None
    drivers: Drivers
    worse_tasks: list[WorseTask]
    missing_tasks: list[str]

    def gate(
        self,
        max_increase: float | None = None,
        min_acceptance: float | None = None,
        max_acceptance_drop: float | None = None,
        allow_missing_tasks: bool = False,
    ) -> Verdict:
        """Judge the new side. Fewer finished runs, tasks, verdicts or accepted runs never pass.

        Args:
            max_increase: How much dearer a mean run may be: 0.1 allows 10% more. None leaves cost out.
            min_acceptance: The least share of the new runs that must be accepted.
            max_acceptance_drop: How far the acceptance rate may fall: 0.05 allows five points.
            allow_missing_tasks: The sides need not have run the same tasks.

        Examples:
            >>> verdict = compare(Corpus("runs/main"), Corpus("runs/branch")).gate(max_increase=0.1)
            >>> sys.exit(verdict.exit_code)
        """
        return verdict_on(
            self, Limits(max_increase, min_acceptance, max_acceptance_drop, allow_missing_tasks)
        )

    def to_json(self) -> Json:
        skipped = dict.fromkeys((*self.base.left_out.skipped, *self.new.left_out.skipped))
        return {
            "base": self.base.to_json(),
            "new": self.new.to_json(),
            "differences": self.differences,
            "paired_tasks": self.paired_tasks,
            "cost": self.cost._asdict() if self.cost else None,
            "acceptance": self.acceptance._asdict() if self.acceptance else None,
            "nodes": [{"node": node, **change._asdict()} for node, change in self.by_node.items()],
            "spend": self.drivers.to_json(),
            "worse_tasks": [each._asdict() for each in self.worse_tasks],
            "missing_tasks": self.missing_tasks,
            "skipped": [each._asdict() for each in skipped],
        }


def compare(base: Iterable[RunRecord] | Side, new: Iterable[RunRecord] | Side) -> Comparison:
    """Set two sets of runs side by side.

    Args:
        base: A `Corpus`, or any runs.
        new: The runs to compare with those.

    Examples:
        >>> last_week = Corpus(stages=[Selection.parsed(since="14d", until="7d")])
        >>> this_week = Corpus(stages=[Selection.parsed(since="7d")])
        >>> compare(last_week, this_week).drivers.parts
    """
    before, after = (each if isinstance(each, Side) else Side.of(each) for each in (base, new))
    tasks = _tasks_to_pair(before, after)
    cost, by_node = _cost_changes(before, after, tasks) if before.has_cost and after.has_cost else (None, {})
    return Comparison(
        base=before,
        new=after,
        differences=_in_words(before, after),
        cost=cost,
        by_node=by_node,
        paired_tasks=len(tasks),
        acceptance=_acceptance(before, after),
        drivers=drivers_of(before, after),
        worse_tasks=list(_worse_tasks(before, after)),
        missing_tasks=[] if after.too_many_tasks else sorted(before.tasks.keys() - after.tasks.keys()),
    )


def _tasks_to_pair(base: Side, new: Side) -> list[str]:
    """The tasks that both ran, unless pairing on so few would leave most of a side out."""
    shared = sorted(base.tasks.keys() & new.tasks.keys())
    tasks = [task for task in shared if base.tasks[task].samples.count and new.tasks[task].samples.count]
    covering = all(
        2 * sum(side.tasks[task].samples.count for task in tasks) >= side.tally.samples.count
        for side in (base, new)
    )
    return tasks if len(tasks) >= FEWEST_SAMPLES and covering else []


def _cost_changes(base: Side, new: Side, tasks: list[str]) -> tuple[Change, dict[str, Change]]:
    """The change in the cost of a mean run, in all and by node. When paired, each task weighs the same."""
    before, after = ([side.tasks[task] for task in tasks] or [side.tally] for side in (base, new))
    old_means, new_means = ([tally.samples.mean for tally in each] for each in (before, after))
    cost = _relative(fmean(old_means), fmean(new_means))
    if cost.base and tasks:
        cost = cost._replace(interval=paired_change_interval(old_means, new_means))
    elif cost.base and min(base.tally.samples.count, new.tally.samples.count) >= FEWEST_SAMPLES:
        cost = cost._replace(interval=change_interval(base.tally.samples, new.tally.samples))
    old, now = _mean_by_node(before), _mean_by_node(after)
    by_node = {node: _relative(old.get(node, 0.0), now.get(node, 0.0)) for node in sorted(old | now)}
    return cost, dict(sorted(by_node.items(), key=lambda item: -abs(item[1].new - item[1].base)))


def _mean_by_node(tallies: list[Tally]) -> dict[str, float]:
    means: dict[str, float] = defaultdict(float)
    for tally in tallies:
        for node, usd in tally.usd_by_node.items():
            means[node] += usd / tally.samples.count / len(tallies)
    return means


def _relative(base: float, new: float) -> Change:
    base, new = round(base, USD_DIGITS), round(new, USD_DIGITS)
    return Change(base, new, new / base - 1 if base else None)


def _acceptance(base: Side, new: Side) -> Change | None:
    before, after = base.tally.acceptance, new.tally.acceptance
    if not (before.of and after.of):
        return None
    return Change(
        before.value, after.value, after.value - before.value, rate_difference_interval(before, after)
    )


def _worse_tasks(base: Side, new: Side) -> Iterator[WorseTask]:
    for task in sorted(base.tasks.keys() & new.tasks.keys()):
        before, after = base.tasks[task], new.tasks[task]
        for measure, old, now in (
            ("finished", before.finished, after.finished),
            ("judged", before.judged, after.judged),
            ("accepted", before.acceptance, after.acceptance),
        ):
            if now.of and now.value < old.value:
                yield WorseTask(task, measure, old, now)
                break


def _in_words(base: Side, new: Side) -> list[str]:
    words = []
    if base.rules != new.rules:
        before, after = (", ".join(sorted(side.rules)) or "none" for side in (base, new))
        words.append(f"the acceptance rule changes from {before} to {after}")
    if not (base.setups and new.setups):
        return [*words, "a side declares no configuration, so the two cannot be told apart by it"]
    setups = [*base.setups, *new.setups]
    names, apart = pool_names(setups), departures(setups)
    usual = []
    for name, side in (("base", base), ("new", new)):
        pools: Counter[str] = Counter()
        for setup, runs in side.setups.items():
            pools[names[setup]] += runs
        pool, runs = max(sorted(pools.items()), key=lambda item: item[1])
        if len(pools) > 1:
            words.append(
                f"{name} mixes {len(pools)} configurations; its commonest, {pool}, has {counted(runs, 'run')}"
            )
        usual.append(next(setup for setup in side.setups if names[setup] == pool))
    old, now = usual
    words += differences(base.configurations[old.id], new.configurations[now.id])
    for name, own, other in (("base", old, now), ("new", now, old)):
        words += [f"in {name}, {use}" for use in apart[own] if use not in apart[other]]
    return words
