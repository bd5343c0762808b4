"""A run in progress: it collects facts, and stores its document whenever nothing holds it open."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import IntEnum
from itertools import count
from time import perf_counter_ns, time_ns
from typing import Any

from ocp_integrations._guard import guarded, ignoring
from ocp_integrations._trouble import logger
from ocp_integrations.cost.tokens import Reply
from ocp_integrations.document.text import fit
from ocp_integrations.document.vocabulary import Ending, Json
from ocp_integrations.mapping.declared import NO_OVERRIDES
from ocp_integrations.mapping.facts import Described, Fact, Noted, RequestEnded, RequestSent, RunEnded
from ocp_integrations.mapping.judgeable import Judgeable
from ocp_integrations.mapping.log import Log
from ocp_integrations.mapping.totals import RunningTotals, Totals
from ocp_integrations.recording import process
from ocp_integrations.recording.blocking import call_blocking
from ocp_integrations.recording.children import children
from ocp_integrations.recording.options import overlay, recording_disabled
from ocp_integrations.storage import service
from ocp_integrations.storage.draft import Draft, State
from ocp_integrations.storage.names import derived_run_id, new_run_id

_DESCRIBING = frozenset(("labels", "task", "acceptance", "provenance", "variant"))
_TEXT_LENGTH = 10_000
_NOBODY = object()
# how long a stopped run keeps late work: enough for a request in flight to end and its task to retry
_STOP_HOLDS_NS = 120 * 10**9

_latest_start_ns = 0  # the latest start of any run in this process


class Rank(IntEnum):
    """Whose options win. The numbers are stored with the facts."""

    ENVIRONMENT = 0
    INSTALL = 5
    NESTED_CALL = 10
    CALL = 20
    INNER_BLOCK = 30
    BLOCK = 40
    LABEL = 50


class LiveRun:
    """A run that is being recorded, safe to use from any thread.

    `tell` adds a fact, with no lock and no I/O.
    """

    was_stopped = False  # by a limit
    refused_resume: str | None = None  # the id of a paused run whose resume the framework just turned down
    refusal_errors: tuple[type[Exception], ...] = ()  # what a call raises when a guardrail has ended it
    is_stray = False  # it collects the requests that are made outside any run
    _misses_a_child = False

    def __init__(self, ambient: Json, run_id: str | None = None, started_us: int | None = None) -> None:
        global _latest_start_ns
        self._released_ns = _latest_start_ns = perf_counter_ns()
        # Read twice: a thread that is paused between the two clocks would shift all the run's times.
        self._clock_offset = max(time_ns() - perf_counter_ns(), time_ns() - perf_counter_ns())
        self._started_ns = self._clock_offset + self._released_ns
        random = os.urandom(12)
        segment = random[:6].hex()
        run_id = derived_run_id(run_id) if run_id else new_run_id(started_us or self.now(), segment)
        self.draft = Draft(run_id, segment, ambient, State.OFF if recording_disabled() else State.EMPTY)
        self.tell: Callable[[Fact], None] = self.draft.tell
        self.holds = self.draft.holds
        # A random start keeps these keys apart from those of other processes that work on the run.
        self.new_key = count(int.from_bytes(random[6:])).__next__
        self.harnesses: set[str] = set()
        self.watchers: dict[type, Any] = {}  # what other modules keep for this run, by their class
        self._storage = service.current  # a forked child has another, and leaves this run to its parent
        self._layers = {Rank.ENVIRONMENT: ambient}
        self._totals: RunningTotals | None = None
        self._judgeable: Judgeable | None = None
        self.describe(Rank.ENVIRONMENT, ambient)

    @property
    def id(self) -> str:
        return self.draft.id

    @property
    def is_open(self) -> bool:
        return bool(self.holds) and self._storage is service.current

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, which leaves the run to its parent."""
        return self._storage is not service.current

    @property
    def takes_late_work(self) -> bool:
        """Whether a thread or an asyncio task that has outlived this run is still charged to it.

        That may be a shared worker, started on first use, so charging stops once another run has started. A
        stopped run goes on for longer, since in a server another run is never far off.
        """
        is_freshly_stopped = self.was_stopped and perf_counter_ns() < self._released_ns + _STOP_HOLDS_NS
        return (is_freshly_stopped or _latest_start_ns <= self._released_ns) and not self.is_inherited

    @property
    def lacks_earlier(self) -> bool:
        """Whether this is a resume, and `earlier_facts` did not find its pause."""
        return self.draft.resumes is not None and not self.draft.earlier

    @property
    def has_work(self) -> bool:
        """Whether anything has happened that is worth a document. It can only be set."""
        return self.draft.state > State.EMPTY

    @has_work.setter
    def has_work(self, _: bool) -> None:
        if self.draft.state is State.EMPTY:
            self.draft.state = State.WORKING

    def now(self) -> int:
        """Microseconds since the epoch: the wall clock at the run's start, and a monotonic one after it."""
        return (self._clock_offset + perf_counter_ns()) // 1000

    def add_options(self, rank: Rank, options: Json) -> None:
        if not options:
            return
        with self.locked():
            known = self._layers.get(rank, {})
            options = overlay(known, options)  # of equal ranks, the first to come wins
            if options == known:
                return
            self._layers[rank] = options
            merged: Json = {}
            for each in sorted(self._layers):
                merged = overlay(self._layers[each], merged)
            if self.draft.state >= State.SENT:
                merged |= {name: self.draft.options[name] for name in ("output", "spool")}
            former, self.draft.options = self.draft.options, merged
            is_moved = (former["output"], former["spool"]) != (merged["output"], merged["spool"])
            if is_moved and self.holds and self._is_recorded():
                self._storage.opened(self.draft, self)
        self.describe(rank, options)

    def describe(self, rank: Rank, options: Json) -> None:
        if not _DESCRIBING.isdisjoint(options):
            values = {name: value for name, value in options.items() if name in _DESCRIBING}
            self.tell(Described(self.now(), int(rank), values, NO_OVERRIDES))

    def resume(self, run_id: str) -> None:
        """Become the paused run, or name it as continued when this run already has a call of its own."""
        run_id, self.refused_resume = derived_run_id(run_id), None
        if not self.harnesses and self.draft.state < State.SENT:
            self.draft.id = self.draft.resumes = run_id
        elif run_id not in (self.id, self.draft.home, *self.draft.aliases):
            self.tell(Noted(self.now(), None, "continues", run_id))

    def known_as(self, alias: str) -> None:
        """If this run is stored paused, a resume can also name it by `alias`. The newest such run wins."""
        alias = derived_run_id(alias)
        if alias not in self.draft.aliases:
            self.draft.aliases += (alias,)

    def text(self, value: object) -> str | None:
        """An error's message or a gate's feedback, if this run may keep text."""
        if value is None or not self.draft.declare_privacy():
            return None
        with ignoring(Exception):  # the host's own `__str__`
            return fit(str(value), _TEXT_LENGTH)
        return None

    def failure(self, error: BaseException | str | None) -> tuple[str | None, str | None]:
        """An error's type and, if this run may keep text, its message.

        A string is taken as the type's name.
        """
        if isinstance(error, BaseException):
            return type(error).__name__, self.text(error)
        return error, None

    def earlier_facts(self) -> Log:
        """What a resumed run did before its pause. The first call reads the store."""
        draft = self.draft
        if draft.resumes and draft.earlier is None:
            call_blocking(service.current.outbox(draft.options).read_earlier, draft)
        return draft.earlier or {}

    def totals(self) -> Totals:
        if children.are_watched and self.holds:
            self._check_children()
        self.earlier_facts()
        with self.locked():
            return self.running_totals().totals(lacks_earlier=self.lacks_earlier)

    def running_totals(self) -> RunningTotals:
        """The running totals, brought up to date.

        Call `earlier_facts` first, which may wait for the store, and then hold `locked`.
        """
        prices = self.draft.options["prices"]
        self._totals = self._totals or RunningTotals(prices)
        self._totals.read(self.draft.log(), prices)
        return self._totals

    def can_judge(self, node: str) -> bool:
        earlier = self.earlier_facts()
        with self.locked():
            self._judgeable = self._judgeable or Judgeable()
            return self._judgeable.check(node, earlier, self.draft.facts, lacks_earlier=self.lacks_earlier)

    def hold(self, holder: object = None) -> None:
        """Keep the run open, and unwritten, until the matching `release`."""
        with self.locked():
            if not self.holds and self._is_recorded():
                process.watch_exit()
                self._storage.opened(self.draft, self)
            self.holds.append(holder)

    @guarded
    def release(self, holder: object = None) -> None:
        """Drop a hold. The last one stores the run. With an unknown `holder`, this is `save_if_closed`."""
        if self.holds:
            self._released_ns = perf_counter_ns()
            if children.are_watched:
                self._check_children()
        if self._is_recorded():
            call_blocking(self._storage.close, self.draft, self, holder)
            return
        logger.debug(
            "Run %s is not stored: OCP_DISABLED is set, or it was discarded, or it began before a fork",
            self.id,
        )
        if holder in self.holds:
            self.holds.remove(holder)

    def save_if_closed(self) -> None:
        """Store the document, or store it again with the facts that came late."""
        if not self.holds:
            self.release(_NOBODY)

    def discard(self) -> None:
        """From now on, nothing of this run is stored or journaled."""
        if self._is_recorded():
            call_blocking(self._storage.discard, self.draft)

    def end(self, ending: Ending, error: BaseException | str | None = None) -> None:
        """Say how the whole run ended, where that is not how its last call did."""
        self.has_work = True
        self.tell(RunEnded(self.now(), ending, *self.failure(error)))

    def _check_children(self) -> None:
        """Mark the total if a child process has sent a model request while this run was open."""
        if not (self._misses_a_child or self.is_stray) and children.asked_since(self._started_ns):
            self._misses_a_child = self.has_work = True
            at, key = self.now(), self.new_key()
            self.tell(RequestSent(at, key, None, None, None, None, False, by_hand=True))
            self.tell(RequestEnded(at, key, Reply(partial=True, gap="child_process")))

    def _is_recorded(self) -> bool:
        return self.draft.state is not State.OFF and self._storage is service.current

    def locked(self) -> AbstractContextManager[object]:
        # In a forked child, the thread that held the lock is gone.
        return self.draft.lock if self._storage is service.current else nullcontext()
