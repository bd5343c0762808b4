"""File locks that the system releases when their process dies, whatever it has forked."""

import errno
from collections.abc import Callable
from functools import cache
from io import FileIO
from time import monotonic
from types import ModuleType
from typing import Self
from weakref import ref

from ocp_integrations import _forks
from ocp_integrations._guard import ignoring
from ocp_integrations.storage.greenlets import pause

_POLL_SECONDS = 0.001


class Lock:
    """A file lock, taken when it is made. Raises `BlockingIOError` if another keeps it for `wait_seconds`.

    filelock's descriptor functions are used, since its `FileLock` adds an audit hook to the host, which slows
    it and can make its forks raise.
    """

    def __init__(self, opener: Callable[[], int], wait_seconds: float = 0) -> None:
        # A file object closes itself if an exception from a signal handler makes us lose it.
        self._file = open(opener(), "rb", buffering=0)  # noqa: SIM115
        try:
            _open[self._file.fileno()] = ref(self._file)
            deadline = monotonic() + wait_seconds
            while not library().lock_descriptor(self._file.fileno(), blocking=False):
                if monotonic() >= deadline:
                    raise BlockingIOError(errno.EAGAIN, "another process keeps it locked")
                pause(_POLL_SECONDS)
        except BaseException:
            self._file.close()
            raise

    def release(self) -> None:
        # Closing is not enough: a child that was forked a moment ago still has a copy.
        with ignoring(OSError, ValueError), self._file:
            library().unlock_descriptor(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()


_open: dict[int, "ref[FileIO]"] = {}  # by descriptor


@cache
def library() -> ModuleType:
    """filelock, imported on first use: it is slow to import, and most commands never lock anything."""
    with _forks.delayed():
        import filelock
    return filelock


@_forks.in_child
def _close_copies() -> None:
    for reference in _open.values():
        if file := reference():
            file.close()
