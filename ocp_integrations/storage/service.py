"""`Storage`: all that a process keeps about storing its runs. A forked child gets a new one."""

from collections.abc import Callable, Iterator
from functools import partial
from sys import is_finalizing
from time import monotonic
from typing import Protocol
from weakref import ReferenceType, WeakValueDictionary, ref

from ocp_integrations import _forks
from ocp_integrations._guard import ignoring
from ocp_integrations._trouble import logger, warn_once
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import RunEnded
from ocp_integrations.storage import names, parts
from ocp_integrations.storage.background import UNTIL_WOKEN, Worker
from ocp_integrations.storage.draft import Draft, State
from ocp_integrations.storage.greenlets import finish_host_calls, in_background, pause
from ocp_integrations.storage.location import Destination
from ocp_integrations.storage.outbox import Announcement, Entry, Outbox, next_ticket
from ocp_integrations.storage.rendering import render

# A run is given to the journal at this age, so short runs cost it nothing. Others of half the age go with it.
_TICK_SECONDS = 0.11
_MAX_IDLE_OUTBOXES = 100
_ALWAYS_FLUSHED = 8  # how many of the most recently used outboxes every flush visits
_NO_PROGRESS_SECONDS = 45  # longer than an object store's client waits
EXIT_WAIT_SECONDS = 10.0
_MOST_EXIT_WAITS = 6


class Owner(Protocol):
    """The object through which the host can still end a run."""

    def now(self) -> int: ...


class Storage:
    def __init__(self, inherited: "Storage | None" = None) -> None:
        # The owners are weak, so that a run which no one can end any more is written, not kept for ever.
        self._open: dict[Draft, ReferenceType[Owner]] = {}
        self._young: dict[Draft, float] = {}  # those that are not journaled yet, and when each was opened
        self._recent: dict[Destination, Outbox] = {}  # in the order of their last use
        self._outboxes: WeakValueDictionary[Destination, Outbox] = WeakValueDictionary()
        self._ticker = Worker(self._tick)
        self._lossy_outputs: set[str] = set()
        self._is_exiting = False
        for outbox in inherited._recent.values() if inherited else ():
            self.outbox(outbox.options)

    @property
    def has_open_runs(self) -> bool:
        return any(draft.holds for draft in self._open.copy())

    def outbox(self, options: Json) -> Outbox:
        """The outbox for these options. From now on, a flush also stores what dead processes left for it."""
        destination = options["output"], options["spool"]
        outbox = self._recent.pop(destination, None)
        if outbox is None:
            outbox = self._outboxes.setdefault(destination, Outbox(options, self._lossy_outputs))
            for oldest in list(self._recent)[:-_MAX_IDLE_OUTBOXES]:
                self._recent.pop(oldest, None)
        self._recent[destination] = outbox
        return outbox

    def opened(self, draft: Draft, owner: Owner) -> None:
        """Journal the run while it is open, and store it as canceled if `owner` is dropped before its end."""
        self._young[draft] = monotonic()
        self._open[draft] = ref(owner, self._ticker.nudge)
        self._ticker.wake()

    def close(self, draft: Draft, owner: Owner, holder: object) -> None:
        """Take a hold off the run. With none left, store it or queue it, without touching the network."""
        # Python is dropping a stream or a generator that was left open. The exit hook has stored its run, and
        # by now no file can be opened and no thread runs.
        if is_finalizing():
            return
        with draft.lock:
            if holder in draft.holds:
                draft.holds.remove(holder)
            if draft.holds:
                return
            if draft not in self._open:  # so that it is tried again if Ctrl-C breaks this off
                self.opened(draft, owner)
            try:
                announce = self._hand_over(draft, may_wait=True)
            except BaseException:
                self._ticker.wake()
                raise
        if announce:
            announce()
        if self._is_exiting:  # an exit hook after ours ended this run, and no thread will get to upload it
            self.flush(EXIT_WAIT_SECONDS)

    def discard(self, draft: Draft) -> None:
        with draft.lock:
            draft.state = State.OFF
            self._hand_over(draft, may_wait=True)

    def document_of(self, draft: Draft) -> bytes:
        """The run's document: the stored one if that is up to date, else one built from the draft."""
        outbox = self.outbox(draft.options)
        if draft.state is State.STORED and not (draft.holds or outbox.entry_of(draft)):
            with ignoring(OSError):
                if data := outbox.store.read(names.document_name(draft.id)):
                    return parts.joined(data, outbox.store)
        outbox.read_earlier(draft)
        data = render(draft.id, {**draft.log(), draft.segment: draft.facts[:]}, draft.options["prices"])
        with ignoring(OSError):
            return parts.joined(data, outbox.store)
        return data

    def flush(self, timeout: float | None, *, persist: bool = False) -> bool:
        """Try to store every finished run now. With `persist`, retry failures until the time is up.

        It only polls, so that the caller can be a signal handler or a greenlet.
        """
        closing = self._collect(list(self._open))
        if in_background.get():  # a callback must not wait for its own thread
            return not (closing or self._queued())
        has_waited: Callable[[], bool] = partial(next, self._polls(timeout), False)
        while closing and has_waited():
            closing = self._collect(closing)
        ticket, outboxes = next_ticket(), self._worth_flushing()
        flushes = [outbox.flushing(ticket, persist=persist) for outbox in outboxes]
        while (flushes := [each for each in flushes if next(each, False)]) and has_waited():
            pass
        finish_host_calls()
        return not (closing or self._lossy_outputs or any(each.is_behind(ticket) for each in outboxes))

    def wait_for_queued(self, name: str, timeout: float) -> None:
        """Flush, if the document of this name may be among the runs that are not stored yet."""
        if any(name.startswith(entry.ids) for entry in self._queued()):
            self.flush(timeout)

    def shut_down(self) -> None:
        """Store open runs as canceled, wait a while for the queues, and say what is left."""
        if self._is_exiting:
            return
        for outbox in self._all():
            outbox.is_patient = False
        for draft, reference in self._open.copy().items():
            if draft.holds and (owner := reference()):
                _cancel(draft, owner.now())
                # this only spools it; a run for a folder is left to the flush
                if self.outbox(draft.options).is_remote:
                    self.close(draft, owner, None)
        self._is_exiting = True
        try:
            for _ in range(_MOST_EXIT_WAITS):  # a slow folder gets more time while it takes runs
                before = self._count_in_memory() + len(self._open)
                if self.flush(EXIT_WAIT_SECONDS) or not 0 < self._count_in_memory() < before:
                    break
        finally:
            if on_disk := sum(entry.file is not None for entry in self._queued()):
                message = (
                    "Exiting with %d runs not stored yet. The next process, or `ocp recover`, stores them."
                )
                warn_once("exit with files", message, on_disk)
            if in_memory := self._count_in_memory():
                message = "Exiting with %d runs that could not be written. Set output= to a writable folder."
                warn_once("exit with losses", message, in_memory)

    def _hand_over(self, draft: Draft, *, may_wait: bool) -> Announcement | None:
        """Give the draft's new facts to its outbox. The caller holds the draft's lock."""
        outbox, announce = self.outbox(draft.options), None
        if draft.state is State.EMPTY:
            logger.debug("Run %s has no document, since no hook saw a call or a request in it", draft.id)
        elif draft.state is not State.OFF and len(draft.facts) != draft.handed_over:
            announce = outbox.take(draft, may_wait=may_wait)
        self._young.pop(draft, None)
        self._open.pop(draft, None)
        if journal := draft.journal:
            self._ticker.nudge(None)  # so that the ticker's thread can end if no run is left
            entry = outbox.entry_of(draft)
            if entry is None or entry.file:  # else the journal has the only copy on disk
                is_quick = journal is outbox.journal and not outbox.pace.is_stalled
                journal.forget(draft, at_once=may_wait and is_quick)
        outbox.scan_if_due()
        return announce

    def _collect(self, drafts: list[Draft]) -> list[Draft]:
        """Queue the drafts that the host dropped, or whose saving was interrupted.

        Returns those that another thread is still saving.
        """
        busy = []
        for draft in drafts:
            owner = self._open.get(draft)
            if owner is None or (draft.holds and owner() is not None):
                continue
            if not draft.lock.acquire(blocking=False):
                busy.append(draft)
                continue
            try:
                if owner() is None:  # end it at its last fact, since the drop may be noticed much later
                    _cancel(draft, max((fact.at for fact in draft.facts), default=0))
                if not draft.holds and draft in self._open:
                    self._hand_over(draft, may_wait=False)
            finally:
                draft.lock.release()
        return busy

    def _tick(self) -> float | None:
        """Journal the runs that have stayed open, and queue the dropped ones.

        It runs only when a run has opened or gone, and does no I/O, so that no folder can hold it up.
        """
        if young := self._young.copy():
            pause(max(0.0, min(young.values()) + _TICK_SECONDS - monotonic()))
        busy = self._collect(list(self._open))
        for draft, opened in self._young.copy().items():
            if monotonic() - opened < _TICK_SECONDS / 2:
                continue
            self._young.pop(draft, None)
            if draft.holds and draft.state is not State.OFF:
                outbox = self.outbox(draft.options)
                outbox.journal.follow(draft)
                if draft not in self._open:  # it closed meanwhile
                    outbox.journal.forget(draft)
                outbox.scan_if_due()
        return _TICK_SECONDS / 2 if busy or self._young else UNTIL_WOKEN if self._open else None

    def _polls(self, timeout: float | None) -> Iterator[bool]:
        """Sleeps briefly before each item, until the time is up. With no timeout, progress extends it."""
        interval, progress = 0.0002, 0
        deadline = monotonic() + (_NO_PROGRESS_SECONDS if timeout is None else timeout)
        while (left := deadline - monotonic()) > 0:
            pause(min(left, interval))
            yield True
            interval = min(0.02, interval * 1.3)
            if timeout is None and progress != (progress := sum(each.progress for each in self._all())):
                deadline = monotonic() + _NO_PROGRESS_SECONDS

    def _worth_flushing(self) -> list[Outbox]:
        """The outboxes for a flush to visit. With a folder for each tenant, visiting all would be slow."""
        last_used = list(self._recent.values())[-_ALWAYS_FLUSHED:]
        return [
            outbox
            for outbox in self._all()
            if outbox.entries or outbox in last_used or outbox.scan_due <= monotonic() or self._is_exiting
        ]

    def _queued(self) -> list[Entry]:
        return [entry for outbox in self._all() for entry in outbox.queued()]

    def _count_in_memory(self) -> int:
        return sum(entry.file is None and entry.snapshot is not None for entry in self._queued())

    def _all(self) -> list[Outbox]:
        return list(filter(None, (reference() for reference in self._outboxes.valuerefs())))


def _cancel(draft: Draft, at: int) -> None:
    if draft.holds and draft.state > State.EMPTY:
        draft.facts.append(RunEnded(at, "canceled", None, None))
    draft.holds.clear()


current = Storage()


@_forks.in_child
def _start_afresh() -> None:
    global current
    current = Storage(current)
