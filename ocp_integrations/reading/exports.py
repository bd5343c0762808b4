"""Runs, attempts and charges as tables with a fixed schema."""

import json
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from ocp_integrations.cost.charges import ITEMS, Spend
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.corpus import Corpus, LeftOut
from ocp_integrations.reading.flat import itemized_lines_of
from ocp_integrations.reading.records import Attempt, Cause
from ocp_integrations.reading.rows import Row
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.spend import SpendLine, attempt_lines
from ocp_integrations.reading.traces import TraceLinks
from ocp_integrations.reading.workers import batched

_BATCH_ROWS = 10_000


class Table(NamedTuple):
    columns: dict[str, type]
    rows_of: Callable[[RunRecord], Iterator[Json]]  # gives only the columns that differ between a run's rows


def arrow_table(
    runs: Iterable[RunRecord] | str | os.PathLike[str] | None = None,
    per: str = "attempt",
    *,
    trace_url: str | None = None,
) -> Any:
    """What `ocp export` writes, as a `pyarrow.Table`. Needs the `parquet` extra, and warns of skipped files.

    Args:
        runs: A path or URL, a `Corpus`, or any runs. The default is `OCP_OUTPUT`, else `ocp-runs`.
        per: `attempt` (a row for each model that it used), `run` or `charge`.
        trace_url: As `TraceLinks` takes it.

    Examples:
        >>> arrow_table("ocp-runs").to_pandas().groupby("model").known_usd.sum()
        >>> polars.from_arrow(arrow_table(per="run"))
    """
    if per not in TABLES:
        raise ValueError(f"per must be one of {', '.join(TABLES)}, not {per!r}")
    if runs is None or isinstance(runs, str | os.PathLike):
        runs = Corpus(*filter(None, [runs]))
    table = arrow_reader(TABLES[per], rows_of(TABLES[per], runs, TraceLinks(trace_url))).read_all()
    if isinstance(runs, Corpus) and (gaps := LeftOut(runs.skipped, runs.waiting).gap.gaps):
        warnings.warn(f"The table is not complete: {'; '.join(gaps)}", stacklevel=2)
    return table


def rows_of(table: Table, runs: Iterable[RunRecord], links: TraceLinks) -> Iterator[list[Any]]:
    for run in runs:
        shared = _shared(run, links)
        for row in table.rows_of(run):
            row |= shared
            yield [row[column] for column in table.columns]


def arrow_reader(table: Table, rows: Iterator[list[Any]]) -> Any:
    """The rows as a `pyarrow.RecordBatchReader`, which holds one batch at a time."""
    try:
        import pyarrow  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise ImportError(
            "Arrow and Parquet need the extra: pip install 'ocp-integrations[parquet]'"
        ) from None

    types = {
        str: pyarrow.string(),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        bool: pyarrow.bool_(),
        datetime: pyarrow.timestamp("us", "UTC"),
    }
    schema = pyarrow.schema((name, types[kind]) for name, kind in table.columns.items())
    batches = batched(rows, _BATCH_ROWS)
    return pyarrow.RecordBatchReader.from_batches(
        schema,
        (pyarrow.record_batch(list(map(list, zip(*each, strict=True))), schema=schema) for each in batches),
    )


def _shared(run: RunRecord, links: TraceLinks) -> Json:
    setup = run.setup
    own_settings = sorted(str(use) for use in setup.uses if use.setting) if setup else []
    return {
        "run_id": run.id,
        "producer": run.producer,
        "task": run.task,
        "configuration": setup.id if setup else None,
        "attempt_settings": "; ".join(own_settings) or None,
        "labels": _json(run.labels),
        "acceptance": None if run.outside_runs else run.acceptance.result,
        "workflow": run.workflow,
        "outside_runs": run.outside_runs,
        "trace_ids": _json(run.traces) if run.traces else None,
        "trace_urls": " ".join(trace.url for trace in links.of(run) if trace.url) or None,
    }


def _attempt_rows(run: RunRecord) -> Iterator[Json]:
    parents, rework_ids, lacks_record = run.parents, run.rework_ids, run.lacks_record
    for attempt in run.attempts:
        cause = attempt.cause or Cause()
        row = {
            "attempt_id": attempt.id,
            "parent_attempt_id": parents.get(attempt.id),
            "node": attempt.node,
            "vertex": attempt.vertex,
            "n": attempt.n,
            "round": attempt.round,
            "cause": cause.type,
            "cause_attempt_id": cause.ref,
            "outcome": attempt.status,
            "evidence": attempt.evidence,
            "rework": attempt.id in rework_ids,
            "harness": attempt.harness,
            "session": attempt.session,
            "effort": attempt.effort,
            **_times(attempt),
        }
        by_model = defaultdict(list)
        for line in attempt_lines(attempt):
            by_model[line.model, line.provider].append(line)
        for position, ((model, provider), lines) in enumerate(by_model.items()):
            cost = _cost(lines, lacks_record and attempt.cost is None)
            yield row | cost | {"model": model, "provider": provider, "attempts": int(position == 0)}
            row |= {"seconds": None, "effort": None}  # only an attempt's first row has these


def _charge_rows(run: RunRecord) -> Iterator[Json]:
    for line in itemized_lines_of(run):
        if line.price or line.gap or run.lacks_record:
            own = {name: getattr(line, name) for name in _CHARGE}
            yield _cost([line], run.lacks_record and line.price is None) | own


def _run_rows(run: RunRecord) -> Iterator[Json]:
    yield {
        "evidence": run.acceptance.evidence,
        "ending": run.ending,
        "error_type": run.error_type,
        "scores": _json(run.scores),
        "waited_seconds": run.waited_seconds,
        # A file's name may hold bytes that are not valid text.
        "location": run.location and run.location.encode(errors="backslashreplace").decode(),
        **_times(run),
        **Row.of(run).to_json(),
    }


def _cost(lines: list[SpendLine], lacks_record: bool) -> Json:
    spend = Spend.of(lines).for_one_model()
    return spend.streams | {
        "usd": spend.usd,
        "known_usd": spend.known_usd,
        "allocated_usd": spend.allocated_usd,
        "complete": spend.complete and not lacks_record,
    }


def _times(timed: RunRecord | Attempt) -> Json:
    return {"started_at": timed.started, "ended_at": timed.ended, "seconds": timed.seconds}


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _typed(kind: type, names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), kind)


_SHARED = _typed(str, "run_id producer task configuration attempt_settings labels acceptance")
_ORIGIN = {"workflow": str, "outside_runs": bool, "trace_ids": str, "trace_urls": str}
_TIMES = {"started_at": datetime, "ended_at": datetime, "seconds": float}
_COST = dict.fromkeys(Spend().streams, int) | {"usd": float, "allocated_usd": float, "complete": bool}
_CHARGE = (
    _typed(str, "node provider model fee") | {"rework": bool, "hour": datetime} | dict.fromkeys(ITEMS, float)
)

TABLES = {
    "attempt": Table(
        _SHARED
        | _typed(str, "attempt_id parent_attempt_id node vertex")
        | _typed(int, "n round")
        | _typed(str, "cause cause_attempt_id outcome evidence")
        | _typed(bool, "rework")
        | _typed(str, "harness session model provider effort")
        | _typed(int, "attempts")
        | _TIMES
        | _COST
        | _typed(float, "known_usd")
        | _ORIGIN,
        _attempt_rows,
    ),
    "run": Table(
        _SHARED
        | _typed(str, "evidence ending error_type scores location")
        | _TIMES
        | _typed(float, "waited_seconds")
        | _typed(int, "attempts attempts_without_cost rework_attempts")
        | _COST
        | _typed(float, "known_usd rework_usd")
        | _ORIGIN,
        _run_rows,
    ),
    "charge": Table(_SHARED | _CHARGE | _COST | _typed(float, "known_usd") | _ORIGIN, _charge_rows),
}
