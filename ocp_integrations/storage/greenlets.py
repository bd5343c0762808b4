"""How our own threads and the host's greenlets wait and call each other, under gevent or eventlet."""

import _thread
import sys
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from logging import LogRecord
from typing import Any, TypeVar

from ocp_integrations import _forks, _guard
from ocp_integrations._trouble import logger

T = TypeVar("T")

in_background: ContextVar[bool] = ContextVar("ocp_in_background", default=False)

_hub: Any = None  # gevent's, in the main thread
_for_greenlets: deque[Callable[[], object]] = deque()
_forks.in_child(_for_greenlets.clear)


def remember_hub() -> None:
    """Note where `call_host` must send its calls. Call it before giving work to a thread."""
    global _hub
    if (gevent := _gevent()) and gevent.get_hub().main_hub:
        _hub = gevent.get_hub()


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
