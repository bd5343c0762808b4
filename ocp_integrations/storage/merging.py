"""Storing a snapshot of a run without ever erasing what another writer stored.

A document says how many facts of each segment it accounts for, so a retry after an unclear failure, or a
recovery after a crash, finds out by itself what is left to do.
"""

from functools import partial

from msgspec.structs import replace
from pydantic_core import from_json

from ocp_integrations._guard import ignoring
from ocp_integrations.document import vocabulary as v
from ocp_integrations.document.text import timestamp
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import facts as f
from ocp_integrations.mapping import log as logs
from ocp_integrations.mapping.pruning import carried_in
from ocp_integrations.storage import names, parts
from ocp_integrations.storage.draft import Saved, Snapshot, State
from ocp_integrations.storage.folder import Folder
from ocp_integrations.storage.hints import write_hints
from ocp_integrations.storage.location import Store
from ocp_integrations.storage.rendering import FACTS_KEY, change_to, with_signals
from ocp_integrations.storage.sinks import Change, Writes

_WORK = (f.CallStarted, f.StepStarted, f.CheckStarted, f.RequestSent, f.RequestEnded)
_MOST_TARGETS = 32  # the most runs that an alias remembers


class NotThereYet(Exception):
    """The paused run that a snapshot resumes is not in the store. Its writer may still be uploading it."""


def save(snapshot: Snapshot, writes: Writes, *, patient: bool = False) -> Saved:
    """Store the snapshot in its run's document, or where that cannot be, as a continuation that names it."""
    saved = _save(snapshot, writes, patient)
    writes.remove_unlisted_parts()
    write_hints(snapshot, saved, writes.store)
    if saved.is_paused:
        for alias in {snapshot.id, *snapshot.aliases} - {saved.id}:
            writes.store.update(names.alias_name(alias), partial(_pointing_at, saved.id))
    return saved


def paused_run(asked_id: str, store: Store) -> tuple[str, logs.Log]:
    """The id and the facts of the run that a resume of `asked_id` goes on with."""
    run_id = [asked_id, *names.alias_targets(store.read(names.alias_name(asked_id)))][-1]
    return run_id, _Stored(store.read(names.document_name(run_id))).facts()


def _save(snapshot: Snapshot, writes: Writes, patient: bool = False) -> Saved:
    store, home = writes.store, snapshot.id
    if snapshot.state is not State.STORED:
        if snapshot.resumed:
            home = _home_of(snapshot, store)
        else:
            change = change_to(None, home, {snapshot.segment: snapshot.facts}, snapshot.prices, ())
            if writes.create(names.document_name(home), change):
                return Saved(home, home, {}, FACTS_KEY in change.after)
    went_on = snapshot.state >= State.SENT and _has_continuation(home, snapshot, store)
    merge = _Merge(snapshot, home, store, may_join=not went_on)
    try:
        writes.update(names.document_name(home), merge)
    except PermissionError:
        # In a shared folder the document may be another user's. Writing a continuation beside it is safe if
        # it has none of our facts.
        if not isinstance(store, Folder) or not (went_on or snapshot.state < State.SENT):
            raise
        merge.saved = None
    if merge.saved:
        return merge.saved
    if patient and merge.is_missing and not went_on:
        raise NotThereYet
    return replace(_save(_remainder(snapshot, home, merge.accounted), writes), home=home)


class _Merge:
    """An edit for `Store.update` that merges a snapshot into a document. Its attributes give the outcome."""

    def __init__(self, snapshot: Snapshot, run_id: str, store: Store, *, may_join: bool) -> None:
        self._snapshot, self._run_id, self._store, self._may_join = snapshot, run_id, store, may_join
        self.saved: Saved | None = None  # None while some of the snapshot's work is in no document
        self.is_missing = False
        self.accounted = 0  # how many of its facts the document had

    def __call__(self, data: bytes | None) -> Change | None:
        snapshot, stored = self._snapshot, _Stored(data)
        self.saved, self.is_missing = None, data is None
        self.accounted = stored.accounted(snapshot, self._store)
        if data is None:
            return self._rewrite(None, snapshot.earlier, []) if self._can_make_anew() else None
        if not self.accounted and not (snapshot.resumed and self._may_join and stored.held):
            return None
        known = logs.union(stored.facts(), snapshot.earlier)
        log = {segment: known.get(segment, []) for segment in stored.held}
        has_all = all(len(facts) >= stored.held[segment] for segment, facts in self._others(log).items())
        if has_all and stored.part_ids:  # facts that have gone into parts must not be told again
            is_in_parts = self.accounted and snapshot.segment not in stored.held
            has_all = not is_in_parts and stored.part_ids == _parts_in(log)
        if self.accounted >= len(snapshot.facts) - _says_lost(snapshot.facts[-1]):
            self._note_saved(log if has_all else snapshot.earlier, data)
            return None
        if has_all and self._may_join:  # else the snapshot's later facts are in a continuation already
            return self._rewrite(data, log, stored.late_signals())
        if self.accounted:
            return self._add_signals(stored, data)
        if all(map(_is_idle, snapshot.facts)):  # such as `invoke(None)` on a thread that has finished
            self._note_saved({}, data)
        return None

    def _can_make_anew(self) -> bool:
        """Whether a missing document may be written again. A deleted one may, but not an archived one."""
        snapshot = self._snapshot
        if not (self._may_join and snapshot.resumed):
            return self._may_join
        return bool(snapshot.earlier) and self._store.read(names.ARCHIVE_TABLE) is None

    def _rewrite(self, before: bytes | None, log: logs.Log, late_signals: list[Json]) -> Change:
        snapshot = self._snapshot
        log = {**log, snapshot.segment: snapshot.facts}
        change = change_to(before, self._run_id, log, snapshot.prices, late_signals)
        self._note_saved(log, change.after)
        return change

    def _add_signals(self, stored: "_Stored", before: bytes) -> Change | None:
        """Add just the new signals and labels to a document that holds no facts, as when it has ended."""
        rest = self._snapshot.facts[self.accounted :]
        present = {signal.get("id") for signal in stored.run.get("signals", ())}
        signals = [
            {
                **fact.signal,
                "observed_at": timestamp(fact.at),
                "ext": {**fact.signal.get("ext", {}), v.LATE: True},
            }
            for fact in rest
            if type(fact) is f.Signalled and fact.signal["id"] not in present
        ]
        for fact in rest:
            if type(fact) is f.Described and "labels" in fact.values:
                stored.run.setdefault("labels", {}).update(fact.values["labels"])
        data = with_signals(stored.document, signals)
        if not any(type(fact) in _WORK for fact in rest):
            self._note_saved(self._snapshot.earlier, data)
        return Change(before, data) if data != before else None

    def _note_saved(self, log: logs.Log, data: bytes) -> None:
        self.saved = Saved(self._run_id, self._run_id, self._others(log), FACTS_KEY in data)

    def _others(self, log: logs.Log) -> logs.Log:
        return {segment: facts for segment, facts in log.items() if segment != self._snapshot.segment}


class _Stored:
    """A stored document. A file that is not one of ours accounts for no segment, and is left alone."""

    def __init__(self, data: bytes | None) -> None:
        self.document: Json = {}
        self.run: Json = {"ext": {}}
        self.held: dict[str, int] = {}
        with ignoring(ValueError, LookupError, TypeError):
            document = from_json(data or b"")
            self.held = dict(document["run"]["ext"][v.SEGMENTS])
            self.document, self.run = document, document["run"]

    @property
    def part_ids(self) -> list[str]:
        return list(self.run["ext"].get(parts.PARTS, ()))

    def accounted(self, snapshot: Snapshot, store: Store) -> int:
        """How many of the snapshot's facts the run has, in this document or in its parts."""
        if snapshot.segment in self.held or snapshot.state < State.SENT:
            return self.held.get(snapshot.segment, 0)
        return parts.facts_in_parts(self.part_ids, snapshot.segment, store)

    def facts(self) -> logs.Log:
        encoded = self.run["ext"].get(v.FACTS)
        return (logs.decode(encoded) if encoded else None) or {}

    def late_signals(self) -> list[Json]:
        return [signal for signal in self.run.get("signals", ()) if v.LATE in signal.get("ext", ())]


def _parts_in(log: logs.Log) -> list[str]:
    carried = carried_in(log)
    return list(carried.state["ext"][parts.PARTS]) if carried else []


def _says_lost(fact: f.Fact) -> bool:
    """Whether this is the ending that recovery adds, which is void if all other facts were stored."""
    return type(fact) is f.RunEnded and fact.ending == "lost"


def _is_idle(fact: f.Fact) -> bool:
    """Whether this fact can come from a resume that found nothing left to do."""
    if isinstance(fact, f.CallEnded | f.RunEnded):
        return fact.ending == "finished"
    return isinstance(fact, f.CallStarted | f.Described | f.Directed | f.Traced)


def _remainder(snapshot: Snapshot, home: str, accounted: int) -> Snapshot:
    """The facts that the run `home` cannot take, as a continuation of it. Later facts only extend that."""
    rest = snapshot.facts[accounted:]
    at = rest[0].at
    opening: list[f.Fact] = [
        replace(fact, at=at) for fact in snapshot.facts[:accounted] if type(fact) is f.Described
    ]
    if snapshot.resumed or accounted:
        opening.append(f.Noted(at, None, "continues", home))
    if accounted:
        rest = [fact for fact in rest if type(fact) is not f.Signalled]
    return replace(
        snapshot,
        id=names.continuation_id(home, snapshot.segment),
        # The suffix `c` marks a whole segment, so that a reader who finds it twice counts it once.
        segment=snapshot.segment + (f"r{accounted}" if accounted else "c"),
        resumed=False,
        state=min(snapshot.state, State.SENT),
        facts=opening + rest,
        earlier={},
    )


def _home_of(snapshot: Snapshot, store: Store) -> str:
    """The id of the run that a resume joins.

    Other resumes can move the alias, so a retried write first looks for its own facts in each of the
    alias's targets.
    """
    targets = names.alias_targets(store.read(names.alias_name(snapshot.id)))
    candidates = [each.removesuffix(f"-{snapshot.segment}") for each in (snapshot.id, *targets)]
    if snapshot.state is State.SENT and targets:
        for run_id in dict.fromkeys(candidates):
            stored = _Stored(store.read(names.document_name(run_id)))
            if stored.accounted(snapshot, store) or _has_continuation(run_id, snapshot, store):
                return run_id
    return candidates[-1]


def _has_continuation(home: str, snapshot: Snapshot, store: Store) -> bool:
    return store.read(names.document_name(names.continuation_id(home, snapshot.segment))) is not None


def _pointing_at(run_id: str, alias: bytes | None) -> bytes | None:
    targets = names.alias_targets(alias)
    if targets[-1:] == [run_id]:
        return None
    return names.alias_content([*(each for each in targets if each != run_id), run_id][-_MOST_TARGETS:])
