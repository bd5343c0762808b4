"""Lets a child process tell its parent that it has sent a model request which no run of its own records.

The child sets the time of an empty file. A pool's worker cannot know whose task it has, so the request is
charged to no run and refused by no limit: each run that was open at that time is marked incomplete.
"""

import atexit
import os
from contextlib import suppress
from time import time_ns

from ocp_integrations.recording.blocking import call_blocking


class Children:
    """The files through which children report. It takes no lock, since a fork can come at any time.

    Attributes:
        files: One for each of this process's ancestors that listens, and last its own, if it has one.
        are_watched: Whether this process has started a child that can report.
    """

    def __init__(self) -> None:
        self.start_as_child(())

    def start_as_child(self, files: tuple[str, ...]) -> None:
        self.files = self._of_ancestors = files
        self.are_watched = False
        self._unwatched_ns = 0

    def watch(self) -> None:
        """Start listening, because a child is about to start."""
        self.are_watched = True
        if self.files == self._of_ancestors:
            try:
                self.files += (call_blocking(_new_file),)
            except OSError:  # the child cannot report, so assume that it sends a request
                self._unwatched_ns = time_ns()

    def tell_ancestors(self) -> None:
        for path in self._of_ancestors:
            with suppress(OSError):  # that process has ended
                call_blocking(os.utime, path, ns=(0, time_ns()))

    def asked_since(self, at_ns: int) -> bool:
        with suppress(OSError, IndexError):
            return call_blocking(os.stat, self.files[len(self._of_ancestors)]).st_mtime_ns >= at_ns
        return self._unwatched_ns >= at_ns


def _new_file() -> str:
    import tempfile  # slow to import, and most programs start no child

    descriptor, path = tempfile.mkstemp(prefix="ocp-children-")
    os.close(descriptor)
    os.utime(path, ns=(0, 0))
    atexit.register(_remove, path, os.getpid())
    return path


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.remove(path)


children = Children()
