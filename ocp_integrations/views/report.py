"""A report as terminal text: a line for each row, with its dollars."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from rich.text import Text

from ocp_integrations.cost.charges import Spend, counted
from ocp_integrations.reading import Report, Row, RunStats
from ocp_integrations.reading.configurations import telling_settings
from ocp_integrations.reading.records import SEVERAL_MODELS
from ocp_integrations.reading.sums import ToolSums
from ocp_integrations.views.text import (
    NO_VALUE,
    NOTHING,
    STREAM_TITLES,
    UNKNOWN,
    Cell,
    bounded_dollars,
    caveats,
    dollars,
    duration,
    line,
    percent,
    table,
    tokens_of,
    usd_of,
)

_MOST_SCORES = 5  # columns; JSON has them all


def report_lines(report: Report) -> Iterator[Text]:
    if report.total.stats is not None:
        scores = list(report.total.stats.mean_scores)[:_MOST_SCORES]
        return _lines(report, partial(_run_cells, report.total.stats, scores))
    return _lines(report, _tool_cells if "tool" in report.by else _spend_cells)


def caching_lines(report: Report) -> Iterator[Text]:
    notes = ["Saved is net of what writing to the cache cost, so it can be negative."]
    if not report.total.spend.cache_saving_complete:
        notes.append("A saving marked ? leaves out tokens whose saving is not known.")
    return _lines(report, _caching_cells, *notes)


def what_if_lines(
    models: Mapping[str, str], node: str | None, recorded: Spend, priced: Spend
) -> Iterator[Text]:
    swaps = ", ".join(f"{model} were {other}" for model, other in models.items())
    change = ""
    if recorded.complete and priced.complete and recorded.known_usd:
        change = f" ({priced.known_usd / recorded.known_usd - 1:+.1%})"
    yield Text()
    yield line(
        (f"What if {swaps}{'' if node is None else f' at {node}'}: ", "bold"),
        f"{usd_of(recorded)} -> {usd_of(priced)}{change}",
    )
    yield line(
        "This keeps the token counts and cache hits. Another model would count, reason and fail differently."
    )


def _lines(report: Report, cells_of: Callable[[Row], dict[str, str]], *more_notes: str) -> Iterator[Text]:
    yield line((f"{counted(report.runs, 'run')}, {counted(report.total.spend.attempts, 'attempt')}", "bold"))
    blanks = [""] * (len(report.by) - 1)
    rows: list[list[Cell]] = [
        [*(NO_VALUE if value is None else value for value in row.key), *cells_of(row).values()]
        for row in report.rows
    ]
    if report.others:
        rows.append(["(others)", *blanks, *cells_of(report.others).values()])
    total = cells_of(report.total)
    if len(rows) != 1 or report.rows[0].spend != report.total.spend:
        rows.append([("total", "bold"), *blanks, *total.values()])
    yield Text()
    yield from table([*report.by, *total], rows, names=len(report.by))
    if notes := [*_legend(report), *(line((note, "yellow")) for note in (*_notes(report), *more_notes))]:
        yield Text()
        yield from notes


def _spend_cells(row: Row) -> dict[str, str]:
    return {
        "attempts": f"{row.spend.attempts:,}",
        **{title: tokens_of(row.spend, stream) for stream, title in STREAM_TITLES.items()},
        "usd": usd_of(row.spend),
        "rework": rework_share(row),
    }


def _tool_cells(row: Row) -> dict[str, str]:
    tool = row.tool or ToolSums()
    calls = {"calls": f"{tool.calls:,}", "errors": f"{tool.errors:,}", "time": duration(tool.seconds)}
    return {
        **(calls if row.tool else dict.fromkeys(calls, NOTHING)),
        "attempts": f"{row.spend.attempts:,}",
        "tokens": tokens_of(row.spend),
        "usd": usd_of(row.spend),
        "rework": rework_share(row),
    }


def _caching_cells(row: Row) -> dict[str, str]:
    spend = row.spend
    hit_rate, saved = spend.cache_hit_rate, spend.cache_saved_usd
    return {
        **{title: tokens_of(spend, stream) for stream, title in STREAM_TITLES.items() if title != "output"},
        "hit rate": UNKNOWN if hit_rate is None else percent(hit_rate),
        "saved": UNKNOWN if saved is None else dollars(saved) + ("" if spend.cache_saving_complete else "?"),
        "usd": usd_of(spend),
    }


def _run_cells(total: RunStats, scores: list[str], row: Row) -> dict[str, str]:
    """A row's cells in a report on runs. `total` picks the columns: with no rule, none is for acceptance."""
    stats = row.stats or RunStats()
    cells = {
        "runs": f"{stats.runs:,}",
        "usd": usd_of(row.spend),
        "per run": per_run(row),
        "rework": rework_share(row),
        "failed": percent(stats.failure_rate),
    }
    if total.ruled:
        cells |= {
            "decided": f"{stats.decided:,}",
            "accepted (95%)": acceptance_rate(stats),
            "per accepted": per_accepted_run(stats),
            "evidence": stats.evidence or NOTHING,
        }
    elif total.refused:
        cells["refused"] = f"{stats.refused:,}"
    cells |= {"median": duration(stats.median_seconds), "p95": duration(stats.p95_seconds)}
    means = stats.mean_scores if scores else {}
    for name in scores:
        cells[f"mean {name}"] = f"{means[name]:.6g}" if name in means else NOTHING
    return cells


def acceptance_rate(stats: RunStats) -> str:
    interval = stats.acceptance_interval
    if interval is None:
        return NOTHING
    low, high = interval
    return f"{percent(stats.acceptance_rate)} ({percent(low)}-{percent(high)})"


def per_run(row: Row) -> str:
    return bounded_dollars(row.mean_usd, row.stats.spend) if row.stats and row.stats.runs else NOTHING


def per_accepted_run(stats: RunStats) -> str:
    return bounded_dollars(stats.usd_per_accepted_run, stats.decided_spend) if stats.accepted else NOTHING


def rework_share(row: Row) -> str:
    """Rework's share as text.

    With an incomplete total it is marked `?`, as it could be too high or too low.
    """
    share = row.rework_share
    if share is None:
        return NOTHING if row.rework.complete else UNKNOWN
    return percent(share) + ("" if row.spend.complete else "?")


def _legend(report: Report) -> Iterator[Text]:
    rows = [row for row in report.rows if row.configuration]
    telling = telling_settings([row.configuration for row in rows if row.configuration])
    pools: dict[str | None, Row] = {}
    for row in rows:
        pools.setdefault(row.key[report.by.index("configuration")], Row()).add(row)
    for pool, row in pools.items():
        if declared := row.configuration:
            about = [
                ", ".join(sorted(row.workflows)),
                ", ".join(declared.models),
                *telling[declared.id],
                *map(str, row.departures),
            ]
            yield line((f"{pool}: ", "bold"), "; ".join(filter(None, about)))


def _notes(report: Report) -> Iterator[str]:
    total = report.total
    yield from caveats(total.spend)
    if not total.spend.complete:
        yield "A share marked ? is of the known dollars only."
    if any(SEVERAL_MODELS in row.key for row in report.rows):
        yield "Some attempts used several models and recorded no dollars for each; --reprice may split them."
    if "tool" in report.by:
        yield "A tool's dollars are those of the attempts that called it, so rows may overlap."
    if report.outside_runs:
        yield "The dollars include requests made outside any run, which count in no figure for a run."
    if total.stats and total.stats.canceled:
        yield f"{counted(total.stats.canceled, 'run')} canceled with no result: not failed, and not decided."
    if report.repeated:
        yield f"Left out {counted(report.repeated, 'repeated document')}: each run counts once."
