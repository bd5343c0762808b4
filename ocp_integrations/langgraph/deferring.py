"""Defers work to the end of a callback event, after the other handlers.

Our handler is called inline, so by itself it can neither await nor run last.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from ocp_integrations.langgraph.events import Event, current_event
from ocp_integrations.shim import blocking_is_forbidden, run_blocking

Work = Callable[[], Awaitable[object]]


class _Last(BaseCallbackHandler):
    """A temporary handler that runs deferred work after an event's other handlers."""

    def __init__(self, event: Event) -> None:
        self.run_id, self._handlers = event.run_id, event.handlers
        self.work: list[Work] = []
        self.error: BaseException | None = None
        event.handlers.append(self)

    def _is_due(self, run_id: UUID) -> bool:
        if run_id != self.run_id or self not in self._handlers:
            return False
        self._handlers.remove(self)
        return True

    def _raise(self) -> None:
        if self.error is not None:
            self.raise_error = True
            raise self.error


class _SyncLast(_Last):
    def on_chain_end(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if self._is_due(run_id):
            self._raise()

    on_llm_end = on_tool_end = on_retriever_end = on_chain_end
    on_chain_error = on_llm_error = on_tool_error = on_retriever_error = on_chain_end


class _AsyncLast(_Last):
    async def on_chain_start(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if self._is_due(run_id):
            for work in self.work:
                await work()
            self._raise()

    on_chain_end = on_llm_end = on_tool_end = on_retriever_end = on_chain_start
    on_chain_error = on_llm_error = on_tool_error = on_retriever_error = on_chain_start


def defer(work: Work) -> bool:
    """Have `work` awaited before the current event is over. False if the event is not async."""
    event = current_event()
    if event is None or not event.is_async:
        return False
    _last_of(event).work.append(work)
    return True


def raise_last(event: Event, error: BaseException) -> None:
    """Have the event raise `error`, once the other handlers have been told of the run's end."""
    _last_of(event).error = error


def is_deferred(run_id: UUID, handlers: list[BaseCallbackHandler]) -> bool:
    return _find(run_id, handlers) is not None


def write(store: Callable[[], object]) -> None:
    """Call `store` before the current event is over: in a thread, where the event loop must not block."""
    if not (blocking_is_forbidden() and defer(partial(run_blocking, store))):
        store()


def current_task() -> "asyncio.Task[Any] | None":
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def _last_of(event: Event) -> _Last:
    return _find(event.run_id, event.handlers) or (_AsyncLast if event.is_async else _SyncLast)(event)


def _find(run_id: UUID, handlers: list[BaseCallbackHandler]) -> _Last | None:
    return next((each for each in handlers if isinstance(each, _Last) and each.run_id == run_id), None)
