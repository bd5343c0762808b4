"""A run and the runs that continue it, as one."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise
from typing import TypeVar

from msgspec.structs import replace

from ocp_integrations.reading.records import Document, RunExt
from ocp_integrations.reading.run import RunRecord

T = TypeVar("T")


def joined(parts: list[RunRecord]) -> RunRecord:
    """The first part's id, start and configuration, the last one's ending, and the work of all."""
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
        ext=RunExt(last.ending, last.error_type, first.continues, _waited_seconds(parts)),
    )
    document = Document(
        ocp=first.document.ocp,
        run=run,
        producer=first.document.producer,
        nodes=list({node.id: node for part in parts for node in part.nodes}.values()),
        edges=list({repr(edge): edge for part in parts for edge in part.edges}.values()),
        attempts=[attempt for part in parts for attempt in part.attempts],
    )
    whole = RunRecord(document, first.location)
    whole.part_ids = [part.id for part in parts]
    return whole


def _latest(values: Iterable[T | None]) -> T | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


def _rename_attempts(part: RunRecord, suffix: str) -> None:
    """Each document numbers its attempts from 1."""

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
    """The time between one part's last sign of life and the next one's start is a wait too."""
    waited = sum(part.waited_seconds for part in parts)
    for earlier, later in pairwise(parts):
        times = (attempt.ended or attempt.started for attempt in earlier.attempts)
        stopped = earlier.ended or max(filter(None, times), default=earlier.started)
        if stopped and later.started:
            waited += max(0.0, (later.started - stopped).total_seconds())
    return waited
