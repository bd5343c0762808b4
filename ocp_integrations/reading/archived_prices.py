"""Repricing in SQL: a table of what the stages do to each price pattern, to join the lines with."""

from collections.abc import Sequence
from functools import partial

from ocp_integrations.cost.rates import CACHE_READ, CACHE_WRITE
from ocp_integrations.reading.database import Database, listed, table, text
from ocp_integrations.reading.price_patterns import STREAM_DOLLARS, NeedsDocuments, change_of, pattern_number
from ocp_integrations.reading.repricing import Pricing, WhatIf
from ocp_integrations.reading.sums import Question
from ocp_integrations.reading.workers import batched, mapped

_COLUMNS = {
    "pattern": "BIGINT",
    "node": "VARCHAR",
    "model": "VARCHAR",
    "provider": "VARCHAR",
    "price": "VARCHAR",
    "basis": "VARCHAR",
    **dict.fromkeys((*STREAM_DOLLARS, "uncached"), "DOUBLE"),
}
_BATCH_PATTERNS = 200  # a model has a pattern for each quarter of an hour in which it was used
_NO_RATES = (None,) * len(STREAM_DOLLARS)


class Repriced:
    """Makes the table `changes`, for the rows that `where` keeps.

    Attributes:
        by_document: The ids of the runs that the table does not cover.
        join: To put after a source of `line`s.
        fields: For each field of a line that may change, its new value in SQL.
    """

    def __init__(
        self,
        database: Database,
        where: str,
        stages: Sequence[Pricing],
        questions: Sequence[Question],
        workers: int,
    ) -> None:
        # A stage treats two nodes alike unless they differ in which of these they are nested in. The deepest
        # comes first.
        named = {stage.node for stage in stages if isinstance(stage, WhatIf) and stage.node}
        nodes = [*sorted(named, key=len, reverse=True), ""]
        fixed = {"price" for each in questions if "complete" in each.run_keys}
        fixed.update(
            *({"model", "provider"}.intersection(each.line_keys) for each in questions if each.tools)
        )
        patterns = f"SELECT id, unnest(patterns) AS pattern FROM runs WHERE {where}"
        distinct = [each for (each,) in database.rows(f"SELECT DISTINCT pattern FROM ({patterns})")]
        batches = list(batched(distinct, _BATCH_PATTERNS))
        changes, unsettled = [], []
        for rows, others in mapped(partial(_changes, stages, nodes, fixed), batches, workers):
            changes += rows
            unsettled += others
        database.keep("changes", f"FROM {table(changes, _COLUMNS)}")
        statement = f"SELECT DISTINCT id FROM ({patterns}) WHERE pattern IN {listed(unsettled)}"
        self.by_document = [each for (each,) in database.rows(statement)] if unsettled else []
        nested = (
            f"if(starts_with(line.node || '/', {text(f'{each}/')}), {text(each)}, NULL)"
            for each in nodes[:-1]
        )
        node = f"coalesce({', '.join([*nested, text('')])})"
        self.join = f"LEFT JOIN changes ON changes.pattern = line.pattern AND changes.node = {node}"
        self.fields = _fields()


def _changes(
    stages: Sequence[Pricing], nodes: list[str], fixed: set[str], patterns: list[str]
) -> tuple[list[dict[str, object]], list[str]]:
    """Rows for the table `changes`, and the patterns that need their documents."""
    changes, unsettled = [], []
    for pattern in patterns:
        try:
            for node in nodes:
                if change := change_of(pattern, stages, node, fixed):
                    *marks, rates, uncached = change
                    values = (pattern_number(pattern), node, *marks, *(rates or _NO_RATES), uncached)
                    changes.append(dict(zip(_COLUMNS, values, strict=True)))
        except NeedsDocuments:
            unsettled.append(pattern)
    return changes, unsettled


def _fields() -> dict[str, str]:
    count = {stream: f"coalesce(line.{stream}, 0)" for stream in STREAM_DOLLARS}
    usd = {stream: f"{count[stream]} * changes.{stream}" for stream in STREAM_DOLLARS}
    saved = (f"{count[each]} * changes.uncached - {usd[each]}" for each in (CACHE_READ, CACHE_WRITE))
    dollars = {name: usd[stream] for stream, name in STREAM_DOLLARS.items()}
    dollars |= {"usd": " + ".join(usd.values()), "cache_saved_usd": " + ".join(saved)}
    return {
        **{name: f"if(changes.price IS NULL, line.{name}, {new})" for name, new in dollars.items()},
        **{
            name: f"if(changes.pattern IS NULL, line.{name}, changes.{name})"
            for name in ("model", "provider")
        },
    }
