"""Background threads that are safe beside signal handlers and gevent.

They are the system's own threads even where `threading` is patched, so a slow store stops no greenlet.
Waking one takes no lock, so a signal handler can do it whatever it has interrupted.
"""

import _thread
import os
import sys
from _queue import Empty, SimpleQueue  # gevent replaces those of `queue`
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ocp_integrations import _forks, _guard
from ocp_integrations.storage.greenlets import in_background, new_lock, pause, remember_hub, unpatched

RETRY_SECONDS = 2.0
UNTIL_WOKEN = 3600.0  # for a worker that must keep its thread
_IDLE_SECONDS = 2.0  # how long a thread waits for other work before it ends

Mailbox = SimpleQueue[Callable[["Mailbox"], None]]  # a thread's next job, which is given the mailbox
_idle: list[Mailbox] = []  # starting a thread costs several times as much as waking one
_forks.in_child(_idle.clear)


class Worker:
    """Runs `work` when woken, on a thread that all workers share once it is idle.

    `work` returns the seconds after which it must run again unasked, or None. It runs `gathers` seconds after
    a wake, once for all the wakes of that time.
    """

    def __init__(self, work: Callable[[], float | None], *, gathers: float = 0) -> None:
        self._work, self._gathers = work, gathers
        self._wakes: SimpleQueue[object] = SimpleQueue()
        # Wakes a worker that is known to be running. It is C code, so no signal handler can run within it.
        self.nudge = self._wakes.put
        self._running = new_lock()
        self._starting: list[bool] = []  # emptied by its thread, which on a busy machine can take long
        self._pid = os.getpid()  # a forked child leaves this work to its parent

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def wake(self) -> bool:
        """Have `work` run. False when no thread can be started, as in a Python that is shutting down."""
        if self._wakes.empty():
            self.nudge(None)
        if not (self._starting or self._running.locked()) and self._pid == os.getpid():
            starting = [True]
            try:
                _free_thread().put(partial(self._run, starting))
            except RuntimeError as error:
                _guard.raise_if_hosts(error)
                return False
            self._starting = starting  # only now: a signal handler that came earlier must start its own
        return True

    def _run(self, starting: list[bool], mailbox: Mailbox) -> None:
        is_first = self._running.acquire(blocking=False)
        starting.clear()
        delay = None
        while is_first and (self._is_woken(delay or 0) or delay):
            try:
                delay = self._work()
            except BaseException as error:  # a panic in an extension, or a callback that exits
                delay = RETRY_SECONDS
                _guard.report_fault(self._work.__qualname__, error)
        _idle.append(mailbox)  # before the release, so that the next wake starts no further thread
        if is_first:
            self._running.release()
        if not self._wakes.empty():
            self.wake()

    def _is_woken(self, within_seconds: float) -> bool:
        try:
            self._wakes.get(timeout=within_seconds)
        except Empty:
            return False
        if self._gathers:
            pause(self._gathers)
        for _ in range(self._wakes.qsize()):
            self._wakes.get()
        return True


def _free_thread() -> Mailbox:
    if sys.is_finalizing():
        raise RuntimeError("idle threads will never run again")
    remember_hub()
    with _guard.ignoring(IndexError):
        return _idle.pop()
    mailbox: Mailbox = SimpleQueue()
    unpatched(_thread, "start_new_thread")(_serve, (mailbox,))
    return mailbox


def _serve(mailbox: Mailbox) -> None:
    in_background.set(True)
    while True:
        try:
            mailbox.get(timeout=_IDLE_SECONDS)(mailbox)
        except Empty:
            with suppress(ValueError):  # someone has just taken this thread, and is about to give it a job
                return _idle.remove(mailbox)
