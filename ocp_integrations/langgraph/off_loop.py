"""Keeps reads and writes off the event loop, which LangGraph's server insists on."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from ocp_integrations.recording.live import LiveRun

_deferred: dict[int, Callable[[], Awaitable[None]]] = {}


class Awaiter(BaseCallbackHandler):
    """Our hooks are inline and cannot wait. LangChain awaits this handler after them."""

    async def on_chain_start(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if work := _deferred.pop(run_id.int, None):
            await work()

    on_chain_end = on_chain_error = on_chain_start


AWAITER = Awaiter()


def defer(key: int, work: Callable[[], Awaitable[None]]) -> None:
    """Have `work` awaited before the event that is being reported for the run `key` is over."""
    _deferred[key] = work


def is_deferred(key: int) -> bool:
    return key in _deferred


def in_thread(work: Callable[[], object]) -> Awaitable[object]:
    """`work` is done even if the waiting task is canceled, or the loop takes no more."""
    loop = asyncio.get_running_loop()
    try:
        return asyncio.shield(loop.run_in_executor(None, copy_context().run, work))
    except RuntimeError:
        done = loop.create_future()
        done.set_result(work())
        return done


def current_task() -> "asyncio.Task[Any] | None":
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def release_soon(run: LiveRun) -> None:
    """For a fact that comes after the run's end, when no caller is left to wait for the write."""
    if current_task():
        in_thread(run.release)
    else:
        run.release()
