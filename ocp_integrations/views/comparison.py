"""A comparison as terminal text."""

from collections.abc import Iterator

from rich.text import Text

from ocp_integrations.reading import RunStats
from ocp_integrations.reading.comparison import Change, Comparison, Side, Verdict
from ocp_integrations.reading.spend import counted
from ocp_integrations.views.report import acceptance_rate, per_accepted_run, rework_share
from ocp_integrations.views.text import (
    NOTHING,
    bounded_dollars,
    caveats,
    dollars,
    duration,
    line,
    percent,
    table,
)

_GATE_COLOURS = {"pass": "green", "regression": "red", "inconclusive": "yellow"}


def comparison_lines(
    comparison: Comparison, names: tuple[str, str], verdict: Verdict | None
) -> Iterator[Text]:
    yield line((f"From {names[0]} (base) to {names[1]} (new)", "bold"))
    for difference in comparison.differences or ["both ran the same configuration"]:
        yield line(f"  - {difference}")
    sides = {"base": comparison.base, "new": comparison.new}
    header = ("", "runs", "decided", "accepted (95%)", "per run", "per accepted", "rework", "median")
    yield Text()
    yield from table(header, [[name, *_side_cells(side)] for name, side in sides.items()], names=1)
    yield Text()
    yield line(("Cost per run: ", "bold"), _cost_words(comparison))
    yield line(("Acceptance: ", "bold"), _acceptance_words(comparison.acceptance))
    if comparison.by_node:
        rows = [
            [node, dollars(each.base), dollars(each.new), _relative(each)]
            for node, each in comparison.by_node.items()
        ]
        yield Text()
        yield from table(("node", "base", "new", "change"), rows, names=1)
    notes = [line((f"{name}: {note}", "yellow")) for name, side in sides.items() for note in _notes(side)]
    if verdict:
        notes.append(
            line(("Gate: ", "bold"), (verdict.result, _GATE_COLOURS[verdict.result]), f" ({verdict.reason})")
        )
    if notes:
        yield Text()
        yield from notes


def _side_cells(side: Side) -> list[str]:
    row, stats = side.total, side.total.stats or RunStats()
    return [
        f"{stats.runs:,}",
        f"{stats.decided:,}",
        acceptance_rate(stats),
        bounded_dollars(row.mean_usd, row.spend),
        per_accepted_run(stats),
        rework_share(row),
        duration(stats.median_seconds),
    ]


def _cost_words(comparison: Comparison) -> str:
    cost = comparison.cost
    if cost is None:
        return "unknown, since a side has no run whose whole cost is known"
    interval = "no interval"
    if cost.interval:
        interval = f"95% interval {cost.interval[0]:+.1%} to {cost.interval[1]:+.1%}"
    pairing = "not paired by task"
    if comparison.paired_tasks:
        pairing = f"paired on the {comparison.paired_tasks:,} tasks that both ran"
    return f"{dollars(cost.base)} -> {dollars(cost.new)}, {_relative(cost)} ({interval}; {pairing})"


def _acceptance_words(acceptance: Change | None) -> str:
    if acceptance is None or acceptance.change is None or acceptance.interval is None:
        return "unknown, since a side has no decided run"
    change, low, high = (f"{share * 100:+.0f}" for share in (acceptance.change, *acceptance.interval))
    rates = f"{percent(acceptance.base)} -> {percent(acceptance.new)}"
    return f"{rates}, {change} points (95% interval {low} to {high})"


def _relative(cost: Change) -> str:
    if cost.change is None:
        return "from nothing" if cost.new else NOTHING
    return f"{cost.change:+.1%}"


def _notes(side: Side) -> Iterator[str]:
    yield from caveats(side.total.spend)
    if left_out := side.runs - len(side.samples):
        yield f"The change in cost leaves out {counted(left_out, 'run')} with an incomplete cost."
    if side.unfinished:
        yield f"Left out {counted(side.unfinished, 'run')} that had not ended."
