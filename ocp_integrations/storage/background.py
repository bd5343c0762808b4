"""Background threads that are safe beside signal handlers and gevent.

They are the system's own threads even where `threading` is patched, so a slow store stops no greenlet.
Waking one takes no lock, so a signal handler can do it whatever it has interrupted.
"""

import _thread
import os
import sys
import time
from _queue import Empty, SimpleQueue  # gevent replaces those of `queue`
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from logging import LogRecord
from typing import Any, TypeVar

from ocp_integrations import _forks, _guard
from ocp_integrations._trouble import logger

T = TypeVar("T")

RETRY_SECONDS = 2.0
UNTIL_WOKEN = 3600.0  # for a worker that must keep its thread
_IDLE_SECONDS = 2.0  # how long a thread waits for other work before it ends

in_background: ContextVar[bool] = ContextVar("ocp_in_background", default=False)

Mailbox = SimpleQueue[Callable[["Mailbox"], None]]  # a thread's next job, which is given the mailbox
_idle: list[Mailbox] = []  # starting a thread costs several times as much as waking one
_forks.in_child(_idle.clear)

_hub: Any = None  # gevent's, in the main thread
_for_greenlets: deque[Callable[[], object]] = deque()
_forks.in_child(_for_greenlets.clear)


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
    global _hub
    if sys.is_finalizing():
        raise RuntimeError("idle threads will never run again")
    if (gevent := _gevent()) and gevent.get_hub().main_hub:
        _hub = gevent.get_hub()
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


def call_host(call: Callable[[], object]) -> None:
    """Run the host's code, such as a callback or a log handler. Under gevent, leave it to a greenlet.

    A patched lock that one of our threads shares with greenlets can lose a wake-up, and hang them all.
    """
    if _hub is None or not in_background.get():
        call()
    else:
        _for_greenlets.append(call)
        _hub.loop.run_callback_threadsafe(sys.modules["gevent"].spawn, finish_host_calls)


def finish_host_calls() -> None:
    """Make the calls that `call_host` left to greenlets."""
    while _for_greenlets:
        with _guard.ignoring(IndexError, AssertionError):  # another caller took it; the hub refuses to wait
            _for_greenlets.popleft()()


def _may_log_here(record: LogRecord) -> bool:
    if _hub is None or not in_background.get():
        return True
    call_host(partial(logger.handle, record))
    return False


logger.addFilter(_may_log_here)


def pause(seconds: float) -> None:
    """Sleep, and under gevent let the other greenlets run where that is possible."""
    if not in_background.get():
        # A signal handler can run in gevent's or eventlet's hub, which refuses to switch.
        with _guard.ignoring(AssertionError, RuntimeError):
            time.sleep(seconds)
            return
    unpatched(time, "sleep")(seconds)


def without_stopping_greenlets(call: Callable[[], T]) -> T:
    """Make a call that blocks in compiled code, in gevent's thread pool if the caller is a greenlet."""
    gevent = _gevent()
    if gevent is None or gevent.getcurrent() is gevent.get_hub():
        return call()

    def outcome() -> T | Exception:
        try:
            return call()
        except Exception as error:  # the pool would print it
            return error

    result: T | Exception = gevent.get_hub().threadpool.apply(outcome)
    if isinstance(result, Exception):
        raise result
    return result


def unpatched(module: Any, name: str) -> Any:
    """A module's function as it was before gevent or eventlet replaced it."""
    if get_original := getattr(sys.modules.get("gevent.monkey"), "get_original", None):
        return get_original(module.__name__, name)
    if original := getattr(sys.modules.get("eventlet.patcher"), "original", None):
        return getattr(original(module.__name__), name)
    return getattr(module, name)


new_lock: Callable[[], _thread.LockType] = unpatched(_thread, "allocate_lock")


def _gevent() -> Any:
    """gevent, if the caller is one of its greenlets."""
    is_patched = getattr(sys.modules.get("gevent.monkey"), "is_anything_patched", bool)
    return sys.modules["gevent"] if is_patched() and not in_background.get() else None
