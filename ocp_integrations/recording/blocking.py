"""Writing from async code: at once, unless the host forbids blocking its event loop.

A write is brief, and in a thread it would queue behind the host's own slow work.
"""

import _thread
import sys
import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from types import BuiltinFunctionType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def blocking_is_forbidden() -> bool:
    """Whether blocking calls raise here, as `langgraph dev` makes them do through blockbuster."""
    return "blockbuster" in sys.modules and not isinstance(time.sleep, BuiltinFunctionType)


def call_blocking(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `work` and wait for it. On an event loop that forbids blocking, a thread makes the call."""
    if not (blocking_is_forbidden() and sys.modules["asyncio"]._get_running_loop()):
        return work(*args, **kwargs)
    outcome: SimpleQueue[T | BaseException] = SimpleQueue()

    def run() -> None:
        try:
            outcome.put(work(*args, **kwargs))
        except BaseException as error:
            outcome.put(error)

    _thread.start_new_thread(copy_context().run, (run,))
    result = outcome.get()
    if isinstance(result, BaseException):
        raise result
    return result


def run_blocking(work: Callable[[], object]) -> Awaitable[object]:
    """Call `work`, in a thread if blocking is forbidden. It finishes even if no one awaits the result."""
    if blocking_is_forbidden():
        import asyncio  # slow to import, and loaded already by now

        with suppress(RuntimeError):  # no loop runs here, or it takes no more
            return asyncio.shield(asyncio.get_running_loop().run_in_executor(None, copy_context().run, work))
    work()
    return _Done()
