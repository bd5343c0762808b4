"""The way to one destination: a run is written at once if it can be, and else queued for a thread.

A run is queued when its output is a URL, or when the folder has failed or stalled. Where it can be, it is
also written to the spool, so that neither a full queue nor the end of the process loses it. The files that
dead processes left there join the same queue.

Nothing here takes a lock, so a signal handler can flush whatever it has interrupted.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from math import inf
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations._guard import ignoring, raise_if_hosts, report_fault
from ocp_integrations._trouble import logger, warn_once
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import log as logs
from ocp_integrations.storage import journal, merging, names, open_store
from ocp_integrations.storage.background import RETRY_SECONDS, Worker
from ocp_integrations.storage.draft import Draft, Snapshot, State
from ocp_integrations.storage.folder import Pace
from ocp_integrations.storage.location import is_url
from ocp_integrations.storage.recovery import Recovery
from ocp_integrations.storage.rendering import render
from ocp_integrations.storage.sinks import Change, Writes, call_on_document
from ocp_integrations.storage.spool import OwnFile, Spool

# What the queue may hold in memory.
MAX_RUNS = 500
MAX_FACTS = 50_000
# How long a resume waits for the process that paused the run to upload it, as it may after an outage.
PATIENCE_SECONDS = 10.0
_SCAN_INTERVAL_SECONDS = 60
_FLUSH_RETRY_SECONDS = 0.2

next_ticket = count(1).__next__  # tickets put entries, passes over the queue and flushes in one order

Announcement = Callable[[], object]  # calls the user's code, so no lock may be held


class Entry(Struct, eq=False):
    """A queued run: a snapshot in memory, a file in the spool, or both."""

    key: str  # the segment and its number of facts, or the name of a dead process's file
    ticket: int  # 0 for a dead process's file
    writes: Writes
    options: Json
    ids: tuple[str, ...] = ()  # the run's id, then its aliases
    resumed: bool = False
    draft: Draft | None = None
    snapshot: Snapshot | None = None
    file: OwnFile | None = None
    failures: int = 0
    patient_until: float = inf

    def load(self) -> Snapshot | None:
        """The snapshot, from memory or from the file. None if the file is damaged or gone."""
        snapshot, file = self.snapshot, self.file
        return snapshot or (file and next(iter(journal.read(file.folder.read(file.name) or b"")), None))

    def leave_journal(self, *, at_once: bool) -> None:
        """Take the run out of its journal, unless it has facts that are newer than this entry."""
        draft = self.draft
        if draft and (its := draft.journal) and self.key == _key(draft.segment, len(draft.facts)):
            its.forget(draft, at_once=at_once)


class Outbox:
    def __init__(self, options: Json, lossy_outputs: set[str]) -> None:
        """`options` give the destination, and are what the sinks get for a recovered run."""
        self.options, self.output = options, options["output"]
        self.is_remote = self.is_patient = is_url(self.output)
        self.pace = Pace()
        self.store = open_store(self.output, self.pace)
        self._spool = Spool((self.output, options["spool"]), self.pace)
        self.journal = journal.Journal(self._spool, self.output)
        self.entries: dict[str, Entry] = {}
        self.progress = 0  # counts the entries that have left
        self.scan_due = 0.0  # when to look again for what dead processes left
        self._worker = Worker(self._do_pass)
        self._in_memory: dict[Entry, int] = {}  # with their numbers of facts
        self._lossy_outputs = lossy_outputs
        self._last_pass = 0  # the ticket at which the latest finished pass began
        self._is_failing = False

    def take(self, draft: Draft, *, may_wait: bool) -> Announcement | None:
        """Store the draft's facts, or queue them. Only with `may_wait` does the caller touch a disk."""
        draft.declare_privacy()
        run = draft.snapshot()
        draft.state = max(draft.state, State.SENT)
        key, ids = _key(run.segment, len(run.facts)), (run.id, *run.aliases)
        entry = Entry(key, next_ticket(), Writes(self.store), draft.options, ids, run.resumed, draft, run)
        is_next = not (self.entries and (self.entry_of(draft) or (run.resumed and self._pauses_of(run.id))))
        if may_wait and is_next and not (self.is_remote or self.pace.is_stalled) and self._saved_now(entry):
            announce: Announcement | None = partial(entry.writes.publish, entry.options)
        else:
            announce = self._queue(entry, run, self.entry_of(draft), may_wait)
        draft.handed_over = len(run.facts)
        return announce

    def queued(self) -> list[Entry]:
        return list(self.entries.copy().values())

    def entry_of(self, draft: Draft) -> Entry | None:
        return self.entries.get(_key(draft.segment, draft.handed_over))

    def read_earlier(self, draft: Draft) -> None:
        """Give a resumed draft the facts from before its pause, from the store and the queue.

        Totals and verdicts need them. Saving does not, since it merges.
        """
        if draft.resumes is None or draft.earlier is not None:
            return
        pauses, run_id, log = self._pauses_of(draft.resumes), draft.resumes, None
        queued = list(filter(None, map(Entry.load, pauses)))
        try:
            if self.pace.is_stalled and not self.is_remote:
                raise TimeoutError(f"{self.output} has stalled")
            run_id, log = merging.paused_run(run_id, self.store)
            # one was stored meanwhile, and its facts may have moved to a part
            if any(entry.key not in self.entries for entry in pauses):
                self.read_earlier(draft)
                return
        except OSError as error:
            raise_if_hosts(error)
            warn_once("earlier", "Could not read a paused run (%s), so its totals may be too low.", error)
        log = logs.union(log or (queued[0].earlier if queued else {}), {x.segment: x.facts for x in queued})
        log.pop(draft.segment, None)
        if draft.state < State.SENT and run_id != draft.id:  # after that, only saving says where it is
            draft.id, draft.aliases = run_id, (*draft.aliases, draft.id)
        draft.earlier = draft.earlier or log

    def scan_if_due(self) -> None:
        if self.scan_due <= monotonic():
            self._worker.wake()

    def is_behind(self, ticket: int) -> bool:
        return any(entry.ticket < ticket for entry in self.queued())

    def flushing(self, ticket: int, *, persist: bool) -> Iterator[bool]:
        """Yield until every entry before `ticket` is stored or, without `persist`, a write has failed."""
        self.scan_due = 0.0
        while True:
            asked, retry_at = next_ticket(), monotonic() + _FLUSH_RETRY_SECONDS
            if not self._worker.wake():
                self._do_pass()
            # Do not wait for a stalled disk just to learn whether dead processes left files there.
            while self._last_pass < asked and (not self.pace.is_stalled or self.is_behind(ticket)):
                yield True
            while self.is_behind(ticket) and monotonic() < retry_at and (persist or not self._is_failing):
                yield True
            if not self.is_behind(ticket) or (self._is_failing and not persist):
                return

    def recover(self, *, all_hosts: bool = False) -> Recovery:
        """Store the runs of dead writers now. After an `OSError`, what was not stored is still there."""
        recovery = Recovery(self._spool)
        self._add_leftovers(recovery.files(all_hosts=all_hosts))
        self._drain(recovery)
        return recovery

    def _saved_now(self, entry: Entry) -> bool:
        try:
            self._save(entry)
        except Exception as error:  # a fault of ours is reported when it happens again in the queue
            raise_if_hosts(error)
            entry.failures += 1
            if isinstance(error, OSError):
                self._failed(error)
        return not entry.failures

    def _queue(self, entry: Entry, run: Snapshot, older: Entry | None, may_wait: bool) -> Announcement | None:
        """Queue an entry.

        It replaces `older`, an entry of the same draft with fewer facts, and takes its turn.
        """
        announce = None
        file = entry.file = self._spooled(entry) if may_wait and not self.pace.is_stalled else None
        # A resumed run has no document until it is merged with the facts from before its pause.
        if file and self.is_remote and not run.resumed:
            with ignoring(Exception):  # the upload renders it again, and reports any fault then
                data = render(run.id, {run.segment: run.facts}, run.prices)
                file.folder.write(names.document_name(run.id), data)
                announce = partial(call_on_document, Change(None, data), entry.options)
                entry.options = {**entry.options, "on_document": None}
        if older:
            entry.ticket, entry.writes = older.ticket, older.writes
        self._in_memory[entry] = len(run.facts)
        self.entries[entry.key] = entry
        if older and older.key != entry.key and (file or not older.file):
            self._remove(older)
        if not (self._is_failing and self._worker.is_running):
            self._worker.wake()
        logger.debug("Run %s is queued for %s", run.id, self.output)
        if self.pace.is_stalled:
            message = (
                "The disk that runs for %s are written to is slow, so they are written in the background."
            )
            warn_once(("stalled", self.output), message, self.output)
        if may_wait or self.pace.is_stalled:
            self._keep_within_bounds()
        return announce

    def _pauses_of(self, run_id: str) -> list[Entry]:
        return [entry for entry in self.queued() if run_id in entry.ids]

    def _spooled(self, entry: Entry) -> OwnFile | None:
        try:
            run = entry.snapshot
            return self._spool.keep(names.pending_suffix(entry.key), journal.lines_of(run)) if run else None
        except Exception as error:
            raise_if_hosts(error)
            if not isinstance(error, OSError):
                report_fault("spooling a run", error)
            elif self.is_remote:
                message = (
                    "Could not write to the spool (%s), so runs wait for their upload in memory only. "
                    "Make room or grant access, or choose another folder with spool= or OCP_SPOOL."
                )
                warn_once(("spool", error.errno), message, error)
            return None

    def _keep_within_bounds(self) -> None:
        """Enforce the queue's memory limits: first drop runs that are also on disk, then lose the oldest."""
        held = self._in_memory.copy()
        facts = sum(held.values())
        for entry in sorted(held, key=lambda entry: entry.file is None):
            if len(held) <= MAX_RUNS and (facts <= MAX_FACTS or len(held) == 1):
                break
            facts -= held.pop(entry)
            entry.leave_journal(at_once=False)
            if entry.file:
                self._in_memory.pop(entry, None)
                entry.snapshot = entry.draft = None
            elif self._remove(entry):
                self._lossy_outputs.add(self.output)
                message = "Too many runs wait for %s, so the oldest are being lost. Make it writable."
                warn_once(("queue full", self.output), message, self.output)

    def _failed(self, error: OSError) -> None:
        self._is_failing = True
        logger.debug("Writing to %s failed: %s", self.output, error)
        if self.is_remote:
            message = "Could not upload a run to %s. Runs wait in the spool and are tried again."
            warn_once(("upload", str(error)), message, error)
        else:
            message = (
                "Could not write a run to %s (%s). It is kept and tried again. "
                "Make room or grant access, or choose another folder with output= or OCP_OUTPUT."
            )
            is_refusal = isinstance(error, PermissionError) and error.filename
            reason = f"{error.strerror}: {error.filename}" if is_refusal else error.strerror or str(error)
            warn_once(("write", self.output, error.errno), message, self.output, reason)

    def _do_pass(self) -> float | None:
        began, recovery, is_failing = next_ticket(), Recovery(self._spool), True
        try:
            if self.scan_due <= monotonic():
                self.scan_due = monotonic() + _SCAN_INTERVAL_SECONDS
                with ignoring(OSError):  # whatever is wrong with the folder, writing a run says so
                    self._add_leftovers(recovery.files(all_hosts=False))
            self._drain(recovery)
            is_failing = False
        except OSError as error:
            self._failed(error)
            self._spool_the_rest()
            self._keep_within_bounds()
        finally:
            recovery.warn(self.output)
            self.journal.wait_until_tidy()
            self._is_failing, self._last_pass = is_failing, began
        return RETRY_SECONDS if self.entries else None

    def _add_leftovers(self, file_names: list[str]) -> None:
        for name in file_names:
            self.entries.setdefault(name, Entry(name, 0, Writes(self.store, "recovery"), self.options))

    def _drain(self, recovery: Recovery) -> None:
        """Store the queued entries. Those with fewest failures go first, so a refused run blocks no other."""
        entries = sorted(self.queued(), key=lambda entry: (entry.failures, entry.ticket))
        leftovers = {entry.key for entry in entries if not entry.ticket}
        by_id = defaultdict(list)
        for entry in entries:
            for run_id in entry.ids:
                by_id[run_id].append(entry)
        for entry in entries:
            if entry.resumed:  # its pause goes first, and may be in a dead process's file
                before = (each for each in by_id[entry.ids[0]] if each.ticket < entry.ticket)
                if leftovers or any(each.key in self.entries for each in before):
                    continue
            try:
                if not entry.ticket:
                    recovery.store(entry.key, entry.writes, entry.options)
                    leftovers.remove(entry.key)
                elif self.entries.get(entry.key) is entry:
                    self._store_queued(entry)
                self._remove(entry)
            except merging.NotThereYet:
                entry.patient_until = min(entry.patient_until, monotonic() + PATIENCE_SECONDS)
            except OSError:
                entry.failures, entry.patient_until = entry.failures + 1, inf
                raise
        recovery.sweep()

    def _save(self, entry: Entry) -> None:
        draft, run = entry.draft, entry.load()
        if run is None:
            raise ValueError("a spooled run was damaged")
        if entry.failures and run.state < State.SENT:
            run = replace(run, state=State.SENT)
        saved = merging.save(run, entry.writes, patient=self.is_patient and monotonic() < entry.patient_until)
        logger.debug("Stored run %s in %s", saved.id, self.output)
        if draft:
            draft.note_saved(saved)

    def _store_queued(self, entry: Entry) -> None:
        try:
            self._save(entry)
        except (OSError, merging.NotThereYet):
            raise
        except Exception as error:
            if entry.key not in self.entries:  # a newer snapshot has replaced it, and removed its file
                return
            self._lossy_outputs.add(self.output)
            report_fault("storing a run", error)
            if file := entry.file or self._spooled(entry):
                file.disown()  # a later release may be able to recover it
            entry.file = None
        else:
            entry.writes.publish(entry.options)
            if entry.file and entry.key in self.entries:
                # the spool's copy of the document
                entry.file.folder.remove(names.document_name(entry.ids[0]))
        entry.leave_journal(at_once=True)

    def _spool_the_rest(self) -> None:
        """Spool the runs that are only in memory, because their caller could not wait or the spool failed."""
        for entry in self._in_memory.copy():
            if entry.file is None:
                entry.file = self._spooled(entry)
                if entry.file is None:
                    return
                if entry.key not in self.entries:  # a newer snapshot has replaced it
                    entry.file.remove()

    def _remove(self, entry: Entry) -> bool:
        if entry.file:
            entry.file.remove()
        self._in_memory.pop(entry, None)
        self.progress += 1
        return self.entries.get(entry.key) is entry and self.entries.pop(entry.key, None) is not None


def _key(segment: str, facts: int) -> str:
    return f"{segment}-{facts}"
