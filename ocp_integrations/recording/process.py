"""The runs that this process has open, and what happens to them at exit and at a fork."""

import atexit
import os
from functools import cache
from typing import Protocol

from ocp_integrations.recording.draft import Draft


class OpenRun(Protocol):
    draft: Draft

    def abandon(self) -> None:
        """End the run as canceled and store it."""


_open_runs: dict[OpenRun, None] = {}
# Runs remember the generation that opened them: those that a fork copied are the parent's to write.
generation = 0


def opened(run: OpenRun) -> None:
    _watch_process()
    _open_runs[run] = None


def closed(run: OpenRun) -> None:
    _open_runs.pop(run, None)


def flush(timeout: float | None = None) -> bool:
    """True once every finished run is stored."""
    return True


@cache
def _watch_process() -> None:
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def _at_exit() -> None:
    for run in list(_open_runs):
        run.abandon()


def _after_fork() -> None:
    global generation
    generation += 1
    _open_runs.clear()
