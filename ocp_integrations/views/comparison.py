"""A comparison as terminal text, or as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from ocp_integrations.cost.charges import counted
from ocp_integrations.reading.comparison import Change, Comparison
from ocp_integrations.reading.drivers import Drivers, Mover
from ocp_integrations.reading.gate import Verdict
from ocp_integrations.reading.sides import Side
from ocp_integrations.views.report import acceptance_rate, per_accepted_run, per_run, rework_share
from ocp_integrations.views.text import (
    NOTHING,
    caveats,
    dollars,
    duration,
    line,
    percent,
    printable,
    table,
    usd_of,
)

_GATE_COLOURS = {"pass": "green", "regression": "red", "inconclusive": "yellow"}
_MOST_LISTED = 20  # a pull request's comment is limited in size, and JSON has them all
_LONGEST_IN_MARKDOWN = 500
# For each part of a change: its words when it adds dollars, and when it takes some away.
_PART_WORDS = {
    "runs": ("more runs", "fewer runs"),
    "tokens_per_run": ("more tokens a run", "fewer tokens a run"),
    "models": ("dearer models", "cheaper models"),
    "caching": ("less caching", "more caching"),
    "rework": ("more rework", "less rework"),
    "fees": ("more fees a run", "fewer fees a run"),
    "outside_runs": ("more outside any run", "less outside any run"),
}


class _Table(NamedTuple):
    """The first column holds names."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class _Facts(NamedTuple):
    """Lines of the form `title: text`."""

    facts: Sequence[tuple[str, str]]


class _List(NamedTuple):
    """A titled list, whose items may hold users' names and so are escaped."""

    title: str
    items: Sequence[str]


def comparison_text(
    comparison: Comparison, names: tuple[str, str], verdict: Verdict | None = None, *, markdown: bool = False
) -> str:
    """What `ocp compare` prints. `names` are those of the base and the new side."""
    if markdown:
        return "\n\n".join(_markdown(comparison, names, verdict))
    return "\n".join(each.plain for each in comparison_lines(comparison, names, verdict))


def comparison_lines(
    comparison: Comparison, names: tuple[str, str], verdict: Verdict | None
) -> Iterator[Text]:
    yield line((f"From {names[0]} (base) to {names[1]} (new)", "bold"))
    for block in _blocks(comparison):
        yield Text()
        if isinstance(block, _Table):
            yield from table(block.header, block.rows, names=1)
        elif isinstance(block, _Facts):
            yield from (line((f"{title}: ", "bold"), words) for title, words in block.facts)
        else:
            yield line((f"{block.title}:", "bold"))
            yield from (line(f"  - {item}") for item in _listed(block.items))
    if verdict:
        yield Text()
        yield line(
            ("Gate: ", "bold"), (verdict.result, _GATE_COLOURS[verdict.result]), f" ({verdict.reason})"
        )


def _markdown(comparison: Comparison, names: tuple[str, str], verdict: Verdict | None) -> Iterator[str]:
    yield f"### Gate: {verdict.result}" if verdict else "### Cost and acceptance"
    if verdict:
        yield "\n".join(f"- {reason}" for reason in verdict.reason.split("; "))
    yield f"From {_code(names[0])} (base) to {_code(names[1])} (new)"
    for block in _blocks(comparison):
        if isinstance(block, _Table):
            rows = [[_code(name).replace("|", "\\|"), *map(_plain, cells)] for name, *cells in block.rows]
            rule = [":--", *["--:"] * (len(block.header) - 1)]
            yield "\n".join(f"| {' | '.join(row)} |" for row in (block.header, rule, *rows))
        elif isinstance(block, _Facts):
            yield from (f"**{title}:** {_plain(words)}" for title, words in block.facts)
        else:
            yield f"**{block.title}**"
            yield "\n".join(f"- {_code(item)}" for item in _listed(block.items))


def _plain(words: str) -> str:
    """Escape our own words for Markdown, where two dollar signs make a formula and two tildes a deletion."""
    return re.sub(r"[$~]", r"\\\g<0>", words)


def _code(text: str) -> str:
    """`text` as a Markdown code span, so that a name cannot become markup, a link or a mention."""
    text = printable(text)[:_LONGEST_IN_MARKDOWN]
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _listed(items: Sequence[str]) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], *([f"and {more:,} more"] if more > 0 else [])]


def _blocks(comparison: Comparison) -> Iterator[_Table | _Facts | _List]:
    sides = {"base": comparison.base, "new": comparison.new}
    yield _List("Configuration", comparison.differences or ["both ran the same"])
    header = (
        "",
        "runs",
        "unfinished",
        "decided",
        "accepted (95%)",
        "per run",
        "per accepted",
        "rework",
        "median",
    )
    yield _Table(header, [[name, *_side_cells(side)] for name, side in sides.items()])
    yield _Facts([("Cost per run", _cost_words(comparison)), ("Acceptance", _acceptance_words(comparison))])
    if nodes := list(comparison.by_node.items())[:_MOST_LISTED]:
        rows = [[node, dollars(each.base), dollars(each.new), _relative(each)] for node, each in nodes]
        yield _Table(("per run, by node", "base", "new", "change"), rows)
    yield from _driver_blocks(comparison.drivers, [usd_of(side.total.spend) for side in sides.values()])
    if worse := comparison.worse_tasks:
        changes = [
            f"{task}: {measure} {old[0]:,} of {old[1]:,} -> {now[0]:,} of {now[1]:,}"
            for task, measure, old, now in worse
        ]
        yield _List("Tasks that got worse", changes)
    if comparison.missing_tasks and len(comparison.missing_tasks) < len(comparison.base.tasks):
        yield _List("Tasks that did not run", comparison.missing_tasks)
    if notes := [(name, note) for name, side in sides.items() for note in _notes(side)]:
        yield _Facts(notes)


def _driver_blocks(drivers: Drivers, totals: list[str]) -> Iterator[_Table | _Facts]:
    parts = sorted(filter(lambda part: part[1], drivers.parts.items()), key=lambda part: -abs(part[1]))
    if not parts:
        return
    change = f"{_signed(drivers.new - drivers.base)}{'' if drivers.complete else ' in known dollars'}"
    facts = [("Total", f"{totals[0]} -> {totals[1]}, {change}")]
    if not drivers.caching_complete:
        facts.append(("Caching", "its saving is not known for some tokens, and is then in the models' part"))
    yield _Facts(facts)
    yield _Table(("why", "change"), [[_PART_WORDS[name][usd < 0], _signed(usd)] for name, usd in parts])
    for title, movers in (("in total, by node", drivers.nodes), ("in total, by label", drivers.labels)):
        if movers:
            yield _Table((title, "base", "new", "change"), list(map(_mover_cells, movers)))


def _mover_cells(mover: Mover) -> list[str]:
    return [mover.name, dollars(mover.base), dollars(mover.new), _signed(mover.new - mover.base)]


def _side_cells(side: Side) -> list[str]:
    stats = side.stats
    return [
        f"{stats.runs:,}",
        f"{side.tally.unfinished:,}",
        f"{stats.decided:,}",
        acceptance_rate(stats),
        per_run(side.total),
        per_accepted_run(stats),
        rework_share(side.total),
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


def _acceptance_words(comparison: Comparison) -> str:
    acceptance = comparison.acceptance
    if not (comparison.base.rules or comparison.new.rules):
        return "none, since no run has an acceptance rule"
    if acceptance is None or acceptance.change is None or acceptance.interval is None:
        return "unknown, since a side has no decided run"
    change, low, high = (f"{share * 100:+.0f}" for share in (acceptance.change, *acceptance.interval))
    rates = f"{percent(acceptance.base)} -> {percent(acceptance.new)}"
    return f"{rates}, {change} points (95% interval {low} to {high})"


def _relative(cost: Change) -> str:
    if cost.change is None:
        return "from nothing" if cost.new else NOTHING
    return f"{cost.change:+.1%}"


def _signed(usd: float) -> str:
    return f"{'+' if usd > 0 else ''}{dollars(usd)}"


def _notes(side: Side) -> Iterator[str]:
    yield from caveats(side.total.spend)
    if left_out := side.runs - side.tally.samples.count:
        yield f"The change in cost per run leaves out {counted(left_out, 'run')} of incomplete cost."
