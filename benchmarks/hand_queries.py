"""For `benchmarks.report`: each command, and the SQL that a user would write for the figures that it gives.

The last column of a command's last statement is its dollars.
"""

from collections.abc import Iterable

MOST_ROWS = 10_000
RATES = {
    "gpt-4o-mini": {"input": 0.2, "cached_input": 0.1, "output": 0.8},
    "gpt-4o": {"input": 2.0, "cached_input": 1.0, "output": 8.0},
    "claude-sonnet-4-5": {"input": 4.0, "cached_input": 0.4, "output": 20.0},
}
PRICES_FILE = "".join(
    f'models."{model}".{stream} = {rate}\n'
    for model, rates in RATES.items()
    for stream, rate in rates.items()
)
COUNTS = (
    *(f"{name}_tokens" for name in ("input", "cached_input", "cache_creation", "output", "reasoning")),
    "requests",
)
STREAM_DOLLARS = ("input_usd", "cached_input_usd", "cache_creation_usd", "output_usd")
RUN_FIGURES = (
    "count(*), count_if(result = 'accepted'), count_if(result = 'refused'), count_if(result = 'failed'), "
    "count_if(rule IS NOT NULL AND result <> 'unjudged'), sum(usd) FILTER (rule IS NOT NULL AND result <> "
    "'unjudged'), min(evidence), bool_and(complete), quantile_cont(seconds, [0.5, 0.95])"
)


def line_sums(more: Iterable[str] = (), usd: str = "l.usd") -> str:
    sums = [f"sum(l.{name})" for name in (*COUNTS, *more)]
    return ", ".join([*sums, f"sum({usd}) FILTER (l.rework), sum({usd}) AS usd"])


def by_line(
    keys: str,
    where: str = "true",
    more: Iterable[str] = (),
    run_key: str = "1",
    kept: str = "true",
    usd: str = "l.usd",
) -> str:
    lines = f"SELECT {run_key} AS k, unnest(lines) AS l FROM runs WHERE {where}"
    attempts = "count_if(l.part <> 'more'), count_if(l.price = 'missing' OR l.gap IS NOT NULL)"
    return f"SELECT k, {keys}, {attempts}, {line_sums(more, usd)} FROM ({lines}) WHERE {kept} GROUP BY ALL"


def dearest_lines(keys: str, more: Iterable[str] = ()) -> str:
    """The first row is the total."""
    return (
        f"SELECT {keys}, count_if(l.part <> 'more'), {line_sums(more)} "
        f"FROM (SELECT id, unnest(lines) AS l FROM runs) GROUP BY GROUPING SETS (({keys}), ()) "
        f"ORDER BY usd DESC LIMIT {MOST_ROWS + 1}"
    )


def by_run(key: str, limit: int | None = None) -> list[str]:
    """The runs' counts and durations with their total, and their tokens and dollars."""
    first = []
    if limit:
        dearest = f"SELECT {key} FROM runs GROUP BY ALL ORDER BY sum(usd) DESC, 1 LIMIT {limit}"
        first, key = [f"CREATE TABLE top AS {dearest}"], f"if({key} IN (FROM top), {key}, '')"
    return [
        *first,
        f"SELECT k, {RUN_FIGURES} FROM (SELECT {key} AS k, * FROM runs) GROUP BY ROLLUP (k)",
        f"SELECT k, {line_sums()} FROM (SELECT {key} AS k, unnest(totals) AS l FROM runs) GROUP BY k",
    ]


def comparing(side: str) -> list[str]:
    """Each side's figures, by task too, and its dollars by label, configuration and node."""
    labels = f"SELECT {side} AS k, unnest(map_entries(labels)) AS label, usd FROM runs"
    return [
        f"SELECT {side}, setup, {RUN_FIGURES} FROM runs GROUP BY ALL",
        f"SELECT {side}, task, count(*), count_if(result = 'accepted'), avg(usd), stddev(usd) FROM runs "
        "GROUP BY ALL",
        f"SELECT k, label, count(*), sum(usd) FROM ({labels}) GROUP BY ALL",
        by_line("l.node", more=STREAM_DOLLARS, run_key=side),
    ]


def priced_as(model: str) -> str:
    return "(" + " + ".join(f"l.{name}_tokens * {rate}e-6" for name, rate in RATES[model].items()) + ")"


def questions(day: str) -> dict[str, list[str]]:
    is_billed = f"date_trunc('month', l.hour) = '{day[:7]}-01'"
    repriced = f"CASE l.model {' '.join(f'WHEN {each!r} THEN {priced_as(each)}' for each in RATES)} END"
    swapped = f"if(l.model = 'gpt-4o', {priced_as('gpt-4o-mini')}, l.usd)"
    tools = (
        "SELECT t.tool, sum(t.calls), sum(t.errors), sum(t.seconds) FROM (SELECT unnest(tools) t FROM runs)"
    )
    of_runs = {
        **{name: name for name in ("workflow", "task", "ending", "harness")},
        **{name: f"date_trunc('{name}', started)" for name in ("hour", "week", "month")},
        "day": "day",
        "acceptance": "result",
        "configuration": "setup",
        "label:tenant": "labels['tenant']",
    }
    return {
        **{
            f"report --by {name}": [by_line(f"l.{name}")]
            for name in "model provider node cause outcome".split()
        },
        "report --by tool": [f"{tools} GROUP BY ALL", by_line("l.tools")],
        **{f"report --by {name}": by_run(key) for name, key in of_runs.items()},
        "report --by session": by_run("session", MOST_ROWS),
        "report --by run": by_run("id", MOST_ROWS),
        "report --by run --top 10": by_run("id", 10),
        "report --by run,model": [dearest_lines("id, l.model")],
        "report --by day,label:tenant,model": [by_line("l.model", run_key="(day, labels['tenant'])")],
        f"report --since {day} --until {day}": [by_line("l.model", f"day = '{day}'")],
        "report --label tenant=t7": [by_line("l.model", "labels['tenant'] = 't7'")],
        "report --reprice": [by_line("l.model", usd=repriced)],
        "report --what-if gpt-4o=gpt-4o-mini": [by_line("l.model", more=["usd"], usd=swapped)],
        "caching": [by_line("l.node, l.model", more=["cache_saved_usd"])],
        "caching --by run": [dearest_lines("id", ["cache_saved_usd"])],
        f"bill {day[:7]}": [by_line("l.provider, l.model, l.fee", more=STREAM_DOLLARS, kept=is_billed)],
        f"compare ..{day}T00:00Z {day}..": comparing(f"day < '{day}'"),
    }
