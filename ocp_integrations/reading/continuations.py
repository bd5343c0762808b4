"""Joins a run, its parts and the runs that continue it into one record."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import TypeVar

from msgspec import Struct, ValidationError, convert, field
from msgspec.structs import replace

from ocp_integrations.reading.records import Document, Edge, Node, RunExt, Signal
from ocp_integrations.reading.run import RunRecord

T = TypeVar("T")


class _Links(Struct):
    edges: list[Edge] = []
    signals: list[Signal] = []


class _Aside(Struct):
    """A long run's references to attempts in its other documents. `storage.parts` sets them aside."""

    causes: dict[str, str] = {}
    links: _Links = field(default_factory=_Links)


def joined(family: list[RunRecord]) -> RunRecord:
    """One run from all the documents that name each other."""
    by_id = {each.id: each for each in family}
    # A part that its run's document does not list is left from a write that did not go through.
    runs = [each for each in family if not (_is_part(each) and each.continues in by_id)]
    whole = _with_continuations([_with_parts(each, by_id) for each in runs])
    whole.part_ids = [whole.id, *(each for each in by_id if each != whole.id)]
    return whole


def _is_part(run: RunRecord) -> bool:
    return _ext(run).part is not None and not _ext(run).segments


def _with_parts(run: RunRecord, by_id: dict[str, RunRecord]) -> RunRecord:
    """A long run's own document with its older attempts. `storage.parts` says how they were split off."""
    ext = _ext(run)
    if not ext.parts:
        return run
    parts = [*(by_id[each] for each in ext.parts if each in by_id), run]
    attempts, edges, signals = [], [], []
    for part in parts:
        aside = _Aside()
        with suppress(ValidationError):
            aside = convert(_ext(part).part or {}, _Aside)
        for attempt in part.attempts:
            if attempt.cause and attempt.id in aside.causes:
                attempt.cause.ref = aside.causes[attempt.id]
        attempts += part.attempts
        edges += part.edges + aside.links.edges
        signals += part.signals + aside.links.signals
    fields = replace(
        run.document.run,
        signals=sorted(signals, key=lambda signal: signal.observed_at or ""),
        ext=replace(ext, parts=[each for each in ext.parts if each not in by_id], part=None),
    )
    attempts.sort(key=lambda attempt: (attempt.started_at or "", attempt.n or 0))
    document = replace(
        run.document, run=fields, nodes=_nodes(parts), edges=_distinct(edges), attempts=attempts
    )
    return RunRecord(document, run.location)


def _with_continuations(parts: list[RunRecord]) -> RunRecord:
    """One run with the first's id, start and configuration, the last's ending, and the work of all."""
    if len(parts) == 1:
        return parts[0]
    ids = {part.id for part in parts}
    never = datetime.max.replace(tzinfo=UTC)
    parts = sorted(parts, key=lambda part: (part.continues in ids, part.started or never))
    first, last = parts[0], parts[-1]
    for position, part in enumerate(parts[1:], 2):
        _rename_attempts(part, f"@{position}")
    fields = [part.document.run for part in parts]
    run = replace(
        first.document.run,
        ended_at=last.document.run.ended_at,
        labels={key: value for each in fields for key, value in (each.labels or {}).items()},
        task=_latest(each.task for each in fields),
        acceptance_rule=_latest(each.acceptance_rule for each in fields),
        signals=[signal for part in parts for signal in part.signals],
        preferences=[preference for part in parts for preference in part.preferences],
        ext=_joined_ext(parts),
    )
    document = Document(
        ocp=first.document.ocp,
        run=run,
        producer=first.document.producer,
        nodes=_nodes(parts),
        edges=_distinct(edge for part in parts for edge in part.edges),
        attempts=[attempt for part in parts for attempt in part.attempts],
    )
    return RunRecord(document, first.location)


def _joined_ext(parts: list[RunRecord]) -> RunExt:
    traces: dict[str, list[str]] = {}
    for part in parts:
        for tool, ids in _ext(part).trace_ids.items():
            traces[tool] = list(dict.fromkeys([*traces.get(tool, ()), *ids]))
    questions = [_ext(part).open_questions for part in parts]
    return replace(
        _ext(parts[0]),
        ending=parts[-1].ending,
        error_type=parts[-1].error_type,
        waited_seconds=_waited_seconds(parts),
        traces=traces,
        undecided_loops={node: to for each in questions for node, to in each.loops.items()},
        suggested_gates={node: to for each in questions for node, to in each.suggested_gates.items()},
        undecided_exits=list(dict.fromkeys(node for each in questions for node in each.exits)),
        parts=[each for part in parts for each in _ext(part).parts or ()],
    )


def _ext(run: RunRecord) -> RunExt:
    return run.document.run.ext or RunExt()


def _nodes(parts: list[RunRecord]) -> list[Node]:
    return list({node.id: node for part in parts for node in part.nodes}.values())


def _distinct(edges: Iterable[Edge]) -> list[Edge]:
    return list({repr(edge): edge for edge in edges}.values())


def _latest(values: Iterable[T | None]) -> T | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


def _rename_attempts(part: RunRecord, suffix: str) -> None:
    """Add a suffix to a document's attempt ids, since each document numbers its attempts from 1."""

    def renamed(attempt_id: str | None) -> str | None:
        return attempt_id and attempt_id + suffix

    for attempt in part.attempts:
        attempt.id += suffix
        if attempt.cause:
            attempt.cause.ref = renamed(attempt.cause.ref)
    for edge in part.edges:
        edge.from_attempt, edge.to_attempt = renamed(edge.from_attempt), renamed(edge.to_attempt)
    for signal in part.signals:
        signal.at_attempt = renamed(signal.at_attempt)


def _waited_seconds(parts: list[RunRecord]) -> float:
    """The total wait for people, including the time from each part's last activity to the next's start."""
    waited = sum(part.waited_seconds for part in parts)
    for earlier, later in pairwise(parts):
        if (stopped := earlier.last_active) and later.started:
            waited += max(0.0, (later.started - stopped).total_seconds())
    return waited
