"""Requests to an object store from a forked child.

obstore's runtime does not survive a fork: a child that uses its parent's hangs, and can hang the parent
too. Such a child sends its requests through a fresh process, which ends when the child does.
"""

import os
import sys
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ocp_integrations import _forks
from ocp_integrations._guard import ignoring
from ocp_integrations.storage import remote
from ocp_integrations.storage.greenlets import in_background, unpatched, without_stopping_greenlets

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")

# In a child whose parent had loaded obstore: a helper for the host's threads and one for ours, so that a
# flush in a signal handler does not wait for the request that the signal interrupted.
_helpers: "tuple[_Helper, _Helper] | None" = None


def send(url: str, request: Callable[..., T], *args: Any) -> T:
    """Return `request(client, *args)`. Trouble with the store is an `OSError` that names its remedy."""
    perform = _helpers[in_background.get()].perform if _helpers else remote.perform
    return without_stopping_greenlets(partial(perform, url, request, *args))


class _Helper:
    def __init__(self) -> None:
        self.connection: Connection | None = None
        self._lock = RLock()
        self._pid = 0

    def perform(self, url: str, request: Callable[..., T], *args: Any) -> T:
        with self._lock:
            connection = self.connection or self._start()
            try:
                connection.send((url, request, *args))
                answer: T | OSError = connection.recv()
            except BaseException as error:  # an answer that comes later must not be taken for the next one
                self._stop(connection)
                if isinstance(error, EOFError):
                    raise ConnectionError(f"{url}: this forked process's upload helper stopped") from None
                raise
        if isinstance(answer, OSError):
            raise answer
        return answer

    def _start(self) -> "Connection":
        with _forks.delayed():
            from multiprocessing.connection import Pipe

            ours, theirs = Pipe()
            with theirs:
                for end in (ours, theirs):
                    os.set_blocking(end.fileno(), True)  # gevent's sockets are not
                # Not a `multiprocessing.Process`: a pool's worker may not start one, and it would import the
                # host's main module.
                self._pid = unpatched(os, "posix_spawn")(
                    sys.executable,
                    [sys.executable, "-c", f"from {__name__} import serve; serve()"],
                    {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),  # or it holds a pipeline open
                    ],
                    setpgroup=0,  # Ctrl-C is for the host, which may still have runs to upload
                )
            self.connection = ours
        return ours

    def _stop(self, connection: "Connection") -> None:
        import signal

        self.connection = None
        connection.close()
        with ignoring(OSError):
            os.kill(self._pid, signal.SIGKILL)
            unpatched(os, "waitpid")(self._pid, 0)


def serve() -> None:
    from multiprocessing.connection import Connection

    with Connection(0) as connection, suppress(EOFError, ConnectionError):
        while True:
            asked = connection.recv()
            try:
                answer = remote.perform(*asked)
            except OSError as error:
                answer = error
            connection.send(answer)


@_forks.in_child
def _start_afresh() -> None:
    global _helpers
    for helper in _helpers or ():
        if helper.connection is not None:
            helper.connection.close()
    _helpers = (_Helper(), _Helper()) if "obstore" in sys.modules else None
