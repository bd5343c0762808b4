"""Fork hooks, so that a child process does not inherit a lock that no thread will ever release."""

import os
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from functools import cache

_MAX_WAIT_SECONDS = 2

_gate = RLock()  # from `_thread`, so it is a real lock even after gevent's monkey-patching
_resets: list[Callable[[], None]] = []


def delayed() -> RLock:
    """A lock that every fork waits for. Hold it while a background thread imports."""
    watch()
    return _gate


def in_child(reset: Callable[[], None]) -> Callable[[], None]:
    """Have `reset` run in each forked child, once `watch` has been called."""
    _resets.append(reset)
    return reset


@cache
def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)


def _before() -> None:
    _gate.acquire(timeout=_MAX_WAIT_SECONDS)


def _in_parent() -> None:
    with suppress(RuntimeError):  # `_before` timed out, so the lock is not held
        _gate.release()


def _in_child() -> None:
    global _gate
    _gate = RLock()
    for reset in _resets:
        reset()
