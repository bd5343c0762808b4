"""The gate that a CI job puts on a comparison. It passes only on evidence."""

import re
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple

from ocp_integrations.cost.charges import counted
from ocp_integrations.document.vocabulary import USD_DIGITS
from ocp_integrations.reading.intervals import more_than_chance, rate_difference_interval
from ocp_integrations.reading.sides import MOST_VALUES, Share, Side, Tally

if TYPE_CHECKING:
    from ocp_integrations.reading.comparison import Comparison

FEWEST_SAMPLES = 3

_EXIT_CODES = {"pass": 0, "regression": 1, "inconclusive": 2}
_PERCENT = re.compile(r"\s*([+-]?(?:\d{1,6}(?:\.\d{0,12})?|\.\d{1,12}))\s*%\s*", re.ASCII)
_TRACE = 1e-9  # the float error allowed in a share


class Verdict(NamedTuple):
    """What `Comparison.gate` decided.

    Attributes:
        result: `"pass"`, `"regression"` or `"inconclusive"`. Their `exit_code` is 0, 1 and 2.
        reason: Why, in words.

    Examples:
        >>> sys.exit(comparison.gate(max_increase=0.1).exit_code)
    """

    result: Literal["pass", "regression", "inconclusive"]
    reason: str

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.result]


class Limits(NamedTuple):
    """The arguments of `Comparison.gate`, in its order.

    Examples:
        >>> comparison.gate(*Limits.parsed(max_increase="10%"))
    """

    max_increase: float | None = None
    min_acceptance: float | None = None
    max_acceptance_drop: float | None = None
    allow_missing_tasks: bool = False

    @classmethod
    def parsed(
        cls,
        max_increase: str | None = None,
        min_acceptance: str | None = None,
        max_acceptance_drop: str | None = None,
        allow_missing_tasks: bool = False,
    ) -> "Limits":
        """From percentages as they are typed, such as `"10%"`. Raises `ValueError` with the cause."""
        return cls(
            _share("max-increase", max_increase, is_rate=False),
            _share("min-acceptance", min_acceptance, is_rate=True),
            _share("max-acceptance-drop", max_acceptance_drop, is_rate=True),
            allow_missing_tasks,
        )


def _share(name: str, typed: str | None, *, is_rate: bool) -> float | None:
    if typed is None:
        return None
    # A bare 0.1 could mean a tenth or a tenth of a percent.
    if not (number := _PERCENT.fullmatch(typed)):
        raise ValueError(f"write {name} with a percent sign, such as 10% or 2.5%, not {typed[:40]!r}")
    if is_rate and not 0 <= float(number[1]) <= 100:
        raise ValueError(f"{name} lies between 0% and 100%, and {typed.strip()} does not")
    return float(number[1]) / 100


def verdict_on(comparison: "Comparison", limits: Limits) -> Verdict:
    """Judge a comparison. One clear finding makes a regression; otherwise any doubt is inconclusive."""
    base, new = comparison.base, comparison.new
    findings = [
        *_fall(base, new, lambda tally: tally.finished, "fewer runs finished"),
        *(() if limits.allow_missing_tasks else _missing_tasks(comparison)),
        *_missing_verdicts(base, new),
        *_fall(base, new, lambda tally: tally.acceptance, "acceptance fell", limits.max_acceptance_drop or 0),
        *(() if limits.min_acceptance is None else _low_acceptance(new, limits.min_acceptance)),
    ]
    doubts = [*_doubts("base", base, limits), *_doubts("new", new, limits)]
    if limits.max_increase is not None and not doubts:
        findings += _dearer(comparison, limits.max_increase)
    findings = sorted([*findings, *doubts], key=lambda each: each.exit_code)
    if findings:
        return Verdict(findings[0].result, "; ".join(each.reason for each in findings))
    return Verdict("pass", "; ".join(_grounds(new, limits)))


def _finding(reason: str, *, is_clear: bool) -> Verdict:
    if is_clear:
        return Verdict("regression", reason)
    return Verdict("inconclusive", f"{reason}, but too few runs tell that from chance")


def _fall(
    base: Side, new: Side, share_of: Callable[[Tally], Share], words: str, tolerance: float = 0.0
) -> Iterator[Verdict]:
    """A finding if a share fell over all runs, or over the shared tasks, where new tasks cannot hide it."""
    before, after = share_of(base.tally), share_of(new.tally)
    if not (before.of and after.of):
        return
    pairs = (
        (share_of(tally), share_of(new.tasks[task]))
        for task, tally in base.tasks.items()
        if task in new.tasks
    )
    changes = [now.value - old.value for old, now in pairs if old.of and now.of]
    fell_in_all = after.value - before.value < -tolerance - _TRACE
    fell_by_task = bool(changes) and fmean(changes) < -tolerance - _TRACE
    worse, better = sum(each < 0 for each in changes), sum(each > 0 for each in changes)
    if fell_in_all or fell_by_task:
        figures = f"{before.part:,} of {before.of:,} -> {after.part:,} of {after.of:,}"
        if worse:
            figures += f", worse on {counted(worse, 'task')}"
        is_clear = (fell_in_all and rate_difference_interval(before, after)[1] < 0) or (
            fell_by_task and more_than_chance(worse, better)
        )
        yield _finding(f"{words} ({figures})", is_clear=is_clear)


def _missing_tasks(comparison: "Comparison") -> Iterator[Verdict]:
    base, new = comparison.base, comparison.new
    if base.too_many_tasks or new.too_many_tasks:
        yield Verdict("inconclusive", f"past {MOST_VALUES:,} tasks, it is not checked that both ran the same")
    elif missing := len(comparison.missing_tasks):
        reason = f"{missing:,} of the base's {counted(len(base.tasks), 'task')} did not run"
        if others := new.runs - sum(tally.runs for task, tally in new.tasks.items() if task in base.tasks):
            yield Verdict("inconclusive", f"{reason}, and {counted(others, 'run')} had another task or none")
        else:
            yield Verdict("regression", reason)


def _missing_verdicts(base: Side, new: Side) -> Iterator[Verdict]:
    falls = list(_fall(base, new, lambda tally: tally.judged, "fewer runs have a verdict"))
    yield from falls
    for name, side in (("base", base), ("new", new)):
        judged = side.tally.judged
        if side.stats.ruled and judged.of and not (judged.part or falls):
            yield Verdict("inconclusive", f"no run of {name} has the verdicts that its rule requires")


def _low_acceptance(new: Side, least: float) -> Iterator[Verdict]:
    """Check `min_acceptance`.

    It is a regression only if it would be missed even with every unjudged run accepted.
    """
    stats = new.stats
    if stats.accepted < least * stats.runs - _TRACE:
        reason = f"acceptance ({stats.accepted:,} of {stats.runs:,}) is below the {least * 100:g}% needed"
        if stats.accepted + stats.unjudged < least * stats.runs - _TRACE:
            yield Verdict("regression", reason)
        else:
            yield Verdict("inconclusive", f"{reason}, with {stats.unjudged:,} unjudged")


def _doubts(name: str, side: Side, limits: Limits) -> Iterator[Verdict]:
    finished, spend = side.tally.finished.part, side.stats.spend
    if finished < FEWEST_SAMPLES:
        reason = f"too few runs: {name} has {finished} that finished, of the {FEWEST_SAMPLES} needed"
        yield Verdict("inconclusive", reason)
    elif limits.max_increase is not None and not (spend.complete and side.has_cost):
        why = ", ".join(spend.gaps) or "no run has a cost"
        yield Verdict("inconclusive", f"the cost of {name} is unknown: {why}")
    elif missing := side.left_out.gap.gaps:
        yield Verdict("inconclusive", f"not all of {name} was read: {', '.join(missing)}")
    elif limits.max_acceptance_drop is not None and not side.stats.ruled:
        yield Verdict("inconclusive", f"{name} has no acceptance rule")


def _dearer(comparison: "Comparison", max_increase: float) -> Iterator[Verdict]:
    cost = comparison.cost
    assert cost is not None
    if round(cost.new - cost.base * (1 + max_increase), USD_DIGITS) > 0:
        is_clear = cost.interval is None or cost.interval[0] > min(0.0, max_increase)
        yield _finding(f"cost rose by more than the {max_increase * 100:g}% allowed", is_clear=is_clear)


def _grounds(new: Side, limits: Limits) -> Iterator[str]:
    if limits.max_increase is not None:
        yield f"cost did not rise by more than the {limits.max_increase * 100:g}% allowed"
    yield f"{new.tally.finished.part:,} of {counted(new.runs, 'run')} finished"
    yield f"{new.stats.accepted:,} accepted" if new.stats.ruled else "no acceptance rule judged them"
