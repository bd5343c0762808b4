"""Model requests outside any run, such as indexing at start-up: one run for each process and minute."""

import sys
import threading
from contextlib import suppress
from contextvars import Context
from time import time

from ocp_integrations._guard import guarded
from ocp_integrations.document.vocabulary import EXT, OUTSIDE_RUNS
from ocp_integrations.mapping.facts import Noted
from ocp_integrations.recording import process
from ocp_integrations.recording.bookkeeping import after_fork
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.recorder import RunRecorder

_MINUTE = 60


class StrayRuns:
    def __init__(self) -> None:
        self._open: dict[tuple[int, RunRecorder], LiveRun] = {}
        after_fork(self._open.clear)
        process.before_flush(self.close)

    def current(self, recorder: RunRecorder) -> LiveRun:
        key = int(time() // _MINUTE), recorder
        if run := self._open.get(key):
            return run
        new = recorder.run_without_task()
        new.is_stray = True
        new.tell(Noted(new.now(), None, OUTSIDE_RUNS.removeprefix(EXT), True))
        new.hold()
        run = self._open.setdefault(key, new)
        if run is new:
            self._close_later(key)
            if process.has_exited or _is_pool_worker():  # no hook will close it, so store as it goes
                new.release()
        else:  # another thread was first
            new.release()
        return run

    def close(self) -> None:
        """Store what has been spent so far. A request still in flight is added when it ends."""
        for key in self._open.copy():
            self._close(key)

    def _close_later(self, key: tuple[int, RunRecorder]) -> None:
        timer = threading.Timer(_MINUTE - time() % _MINUTE, Context().run, (self._close, key))
        timer.name, timer.daemon = "ocp-minute", True
        with suppress(RuntimeError):  # no new threads at exit, which closes the run anyway
            timer.start()

    @guarded
    def _close(self, key: tuple[int, RunRecorder]) -> None:
        if (run := self._open.pop(key, None)) and run.is_open:
            run.release()


def _is_pool_worker() -> bool:
    """Whether this may be a worker of `multiprocessing.Pool`: a daemon, killed when the pool exits."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and bool(multiprocessing.current_process().daemon)
