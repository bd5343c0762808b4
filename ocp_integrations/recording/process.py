"""What a flush does, and the hooks through which a process or a worker flushes when it ends."""

import atexit
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from ocp_integrations import _flush, _forks
from ocp_integrations._guard import guarded, ignoring
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.recording.blocking import call_blocking
from ocp_integrations.storage import locks, service

has_exited = False  # our exit hook has begun, and will not run again
_before_flush: dict[Callable[[], object], Callable[[], object]] = {}


def expect(options: Json) -> None:
    """Register an output, so that a flush or the exit also stores what dead processes left for it."""
    _watch_process()
    service.current.outbox(options).options = options


def before_flush(callback: Callable[[], object]) -> None:
    """Have `callback` run at each flush, and at exit before open runs are canceled."""
    _before_flush.setdefault(callback, guarded(callback))


def has_open_runs() -> bool:
    return service.current.has_open_runs


@cache
def watch_exit() -> None:
    """Register the exit hooks.

    Workers of `multiprocessing` and Celery need their own, since they leave through `os._exit`.
    """
    _watch_process()
    if (util := sys.modules.get("multiprocessing.util")) and sys.modules["multiprocessing"].parent_process():
        util.Finalize(None, _at_worker_exit, exitpriority=0)
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(_at_exit, weak=False, dispatch_uid=__name__)


_forks.in_child(watch_exit.cache_clear)


@cache
def _watch_process() -> None:
    _forks.watch()
    _flush.store_finished_runs = _store_finished_runs
    atexit.register(_at_exit)
    with ignoring(Exception):  # whoever needs a lock tries again
        # Import it now: in a background thread beside a busy host, it would delay the first journal.
        call_blocking(locks.library)
    main = threading.main_thread()
    if threading.current_thread() is main and not main.is_alive():
        _at_exit()  # the caller is an exit hook, and Python runs none that is registered this late


def _store_finished_runs(timeout: float | None) -> bool:
    _release_held_runs()
    return call_blocking(service.current.flush, timeout, persist=timeout is not None)


def _release_held_runs() -> None:
    for callback in tuple(_before_flush.values()):
        callback()


def _at_worker_exit() -> None:
    """A worker's exit hook.

    Before Python 3.13 it runs before other threads are joined, so it waits for them.
    """
    others = [
        each for each in threading.enumerate() if not each.daemon and each is not threading.current_thread()
    ]

    def after_the_others() -> None:
        for thread in others:
            thread.join()
        _at_exit()

    if others:
        with ignoring(RuntimeError):  # no new threads
            threading.Thread(target=after_the_others, name="ocp-exit").start()
            return
    _at_exit()


def _at_exit(**_: object) -> None:
    global has_exited
    has_exited = True
    # Ctrl-C or a signal handler's exception ends the wait. Raised from here, it would only be printed.
    with suppress(BaseException):
        _release_held_runs()
        guarded(service.current.shut_down)()
