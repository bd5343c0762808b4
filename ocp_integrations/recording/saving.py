"""Storing a run's document without ever erasing what another writer stored."""

from pydantic_core import from_json, to_json

from ocp_integrations._trouble import warn_once
from ocp_integrations.document import vocabulary as v
from ocp_integrations.document.text import now_us
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import log as logs
from ocp_integrations.mapping.build import build_document
from ocp_integrations.mapping.facts import Described, Noted
from ocp_integrations.recording.draft import Draft
from ocp_integrations.store.folder import Folder


def save(draft: Draft) -> bytes | None:
    """Store the draft's document and return it. None, with a warning, when it could not be stored."""
    try:
        data = _store(draft, Folder(draft.options["output"]))
    except OSError as error:
        message = "Could not write a run to %s (%s). Free some space there, or set output= or OCP_OUTPUT."
        warn_once(("write", error.errno), message, draft.options["output"], error.strerror)
        return None
    draft.stored = True
    return data


def location_of(draft: Draft) -> str:
    return Folder(draft.options["output"]).locate(draft.id)


def stored_document(draft: Draft) -> bytes | None:
    return Folder(draft.options["output"]).read(draft.id)


def load_earlier(draft: Draft) -> None:
    """Read what a resumed run did before its pause. Hooks never call this: saving merges by itself."""
    if draft.resumed and not draft.earlier and (stored := stored_document(draft)):
        draft.earlier = _facts_in(_parse(stored)) or {}


def _store(draft: Draft, store: Folder) -> bytes:
    known = draft.resumed or draft.stored
    if data := _merge(draft, store, draft.id) if known else _create(draft, store):
        return data
    # An earlier resume of this run may already have had to go on under another id.
    for run_id in reversed(store.ids(f"{draft.id}-")) if draft.resumed and not draft.stored else ():
        if data := _merge(draft, store, run_id):
            draft.id = run_id
            return data
    _split_off(draft, store.read(draft.id) if draft.stored else None, continues=known)
    return _store(draft, store)


def _create(draft: Draft, store: Folder) -> bytes | None:
    data = to_json(build_document(draft.id, draft.log(), draft.options["prices"]))
    return data if store.create(draft.id, data) else None


def _merge(draft: Draft, store: Folder, run_id: str) -> bytes | None:
    """None when the stored document holds work whose facts cannot be had."""
    data = None

    def merged(stored_bytes: bytes | None) -> bytes | None:
        nonlocal data
        if stored_bytes is None and not (draft.stored or draft.earlier):
            return None
        stored = _parse(stored_bytes) if stored_bytes is not None else {"ext": {v.SEGMENTS: {}}}
        log = logs.union(_facts_in(stored) or {}, draft.log())
        held = stored.get("ext", {}).get(v.SEGMENTS)
        if held is None or any(len(log.get(segment, ())) < count for segment, count in held.items()):
            return None
        draft.earlier = {segment: facts for segment, facts in log.items() if segment != draft.segment}
        document = build_document(run_id, log, draft.options["prices"])
        _keep_late_signals(stored, document["run"])
        data = to_json(document)
        return data

    store.update(run_id, merged)
    return data


def _split_off(draft: Draft, stored: bytes | None, *, continues: bool) -> None:
    """Go on as a new run, with the facts that the stored document does not account for."""
    if stored is not None:
        accounted = _parse(stored).get("ext", {}).get(v.SEGMENTS, {}).get(draft.segment, 0)
        described = [fact for fact in draft.facts[: draft.skipped + accounted] if type(fact) is Described]
        draft.skipped += accounted
        draft.facts.extend(described)
    if continues:
        draft.facts.append(Noted(now_us(), None, "continues", draft.id))
    draft.id = f"{draft.id}-{draft.segment}"
    draft.earlier, draft.resumed, draft.stored = {}, False, False


def _parse(data: bytes) -> Json:
    """A stored document's `run`; empty when the file is not a document, which is then left alone."""
    try:
        run = from_json(data)["run"]
    except (ValueError, LookupError, TypeError):
        return {}
    return run if isinstance(run, dict) else {}


def _facts_in(run: Json) -> logs.Log | None:
    encoded = run.get("ext", {}).get(v.FACTS)
    return logs.decode(encoded) if encoded else None


def _keep_late_signals(stored: Json, run: Json) -> None:
    if late := [signal for signal in stored.get("signals", ()) if v.LATE in signal.get("ext", ())]:
        run["signals"] = sorted([*run.get("signals", ()), *late], key=lambda signal: signal["observed_at"])
