"""Turns a run's facts into the bytes that are stored.

A fault in the mapping must not cost the run its spend.
"""

from collections.abc import Sequence
from itertools import islice
from typing import cast

from pydantic_core import from_json

from ocp_integrations import _guard
from ocp_integrations._trouble import logger
from ocp_integrations.cost.prices import Prices
from ocp_integrations.document import vocabulary as v
from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import facts as f
from ocp_integrations.mapping import log as logs
from ocp_integrations.mapping.build import build_document, encode
from ocp_integrations.mapping.pruning import carried_in, pruned
from ocp_integrations.storage import names, parts
from ocp_integrations.storage.parts import PARTS
from ocp_integrations.storage.sinks import Change

FACTS_KEY = f'"{v.FACTS}"'.encode()

# A paused run is split when it has been resumed this often, or has gathered this many facts.
MOST_SEGMENTS = 32
MOST_FACTS = 20_000

_SPEND = (f.Described, f.RequestSent, f.RequestEnded)


def render(run_id: str, log: logs.Log, prices: Prices, late_signals: Sequence[Json] = ()) -> bytes:
    try:
        document = build_document(run_id, log, prices)
        if PARTS in document["run"]["ext"]:
            document = from_json(encode(document))
            parts.set_causes_aside(document)
        return with_signals(document, late_signals)
    except Exception as error:
        _guard.raise_if_hosts(error)
        _guard.report_fault("build_document", error)
    return with_signals(_spend_only(run_id, log, prices), late_signals)


def change_to(
    before: bytes | None, run_id: str, log: logs.Log, prices: Prices, late_signals: Sequence[Json]
) -> Change:
    """The write that makes `log` the run's document. A long run is split."""
    data = render(run_id, log, prices, late_signals)
    is_long = len(log) > MOST_SEGMENTS or sum(map(len, log.values())) > MOST_FACTS
    split = None
    if is_long and FACTS_KEY in data:
        split = _split_paused(run_id, log, prices, late_signals)
    elif len(data) > 2 * parts.PART_BYTES and FACTS_KEY not in data:
        split = _split_ended(from_json(data), log)
    if split is None:
        return Change(before, data)
    new_parts, own = split
    files = tuple((names.document_name(part["run"]["id"]), encode(part)) for part in new_parts)
    return Change(before, data, own=own, parts=files)


def with_signals(document: Json, signals: Sequence[Json]) -> bytes:
    if signals:
        run = document["run"]
        run["signals"] = sorted([*run.get("signals", ()), *signals], key=lambda each: each["observed_at"])
    return encode(document)


@_guard.guarded
def _split_ended(whole: Json, log: logs.Log) -> tuple[list[Json], bytes]:
    parts.put_causes_back(whole)
    own = parts.without_attempts(whole)
    new_parts = parts.parts_of(whole, own, {}, logs.lengths(log))
    ext = own["run"]["ext"]
    ext[PARTS] = [*ext.get(PARTS, ()), *(part["run"]["id"] for part in new_parts)]
    return new_parts, encode(own)


@_guard.guarded
def _split_paused(
    run_id: str, log: logs.Log, prices: Prices, late_signals: Sequence[Json]
) -> tuple[list[Json], bytes] | None:
    """A paused run's new parts and its pruned document, or None if it cannot be split yet.

    The newest segment stays whole if it can, since its writer may add to it.
    """
    newest = next(reversed(log))
    older = log if len(log[newest]) > MOST_FACTS // 2 else dict(islice(log.items(), len(log) - 1))
    # The pruned segment is named by a hash of those that it replaces, so racing writers cannot mix them up.
    name, facts = digest(repr(logs.lengths(older)), 12) + "k", pruned(older, prices)
    whole, own = (from_json(encode(build_document(run_id, each, prices))) for each in (older, {name: facts}))
    if not _is_part_of(own, whole):
        logger.debug("Run %s is not split yet, since its open attempts need the older ones", run_id)
        return None
    new_parts = parts.parts_of(whole, own, logs.lengths(older), logs.lengths(log))
    ext = cast(f.Carried, facts[-1]).state["ext"]
    ext[PARTS] = [*ext.get(PARTS, ()), *(part["run"]["id"] for part in new_parts)]
    rest = {segment: each for segment, each in log.items() if segment not in older}
    return new_parts, render(run_id, {name: facts, **rest}, prices, late_signals)


def _is_part_of(own: Json, whole: Json) -> bool:
    """Whether pruning left the remaining attempts, the configuration and the ending as they were."""
    # ignore it: work outside the workflow borrows the vertex of whatever ran before
    any_vertex = {"vertex": None}
    attempts = {attempt["id"]: attempt | any_vertex for attempt in whole["attempts"]}
    return (
        all(attempts.get(attempt["id"]) == attempt | any_vertex for attempt in own["attempts"])
        and own["run"]["configuration"] == whole["run"]["configuration"]
        and own["run"]["ext"][v.ENDING] == whole["run"]["ext"][v.ENDING]
    )


def _spend_only(run_id: str, log: logs.Log, prices: Prices) -> Json:
    """A fallback document, with all requests on the node `run` and the whole facts in `ext`."""
    facts = logs.facts_of(log)
    top_calls = {fact.call for fact in facts if type(fact) is f.CallStarted and fact.parent is None}
    endings = [
        f.RunEnded(fact.at, fact.ending, fact.error_type, fact.message)
        for fact in facts
        if type(fact) is f.RunEnded or (type(fact) is f.CallEnded and fact.call in top_calls)
    ]
    marks = [f.Noted(facts[0].at, None, "spend_only", True)]
    if carried := carried_in(log):
        marks.append(f.Noted(carried.at, None, "parts", carried.state["ext"][PARTS]))
    document = build_document(
        run_id, {"": [*marks, *(x for x in facts if type(x) in _SPEND), *endings]}, prices
    )
    document["run"]["ext"] |= {v.SEGMENTS: logs.lengths(log), v.FACTS: logs.encode(log)}
    return document
