"""Reads what LangChain does not pass to a handler from the call stack of the running callback.

Whatever is not found is None or empty, and the document then has less detail.
"""

import sys
from collections.abc import Iterator
from inspect import CORO_CREATED, getcoroutinestate
from traceback import walk_stack
from types import FrameType
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

_GRAPH_MODULE = "langgraph.pregel.main"
_EVENT_MODULE = "langchain_core.callbacks.manager"
# Tracing libraries, which put frames of their own between LangChain's.
_WRAPPERS = ("opentelemetry.", "openinference.", "wrapt.", "ddtrace.", "sentry_sdk.", "newrelic.")
_BYSTANDERS = ("ocp_integrations.", *_WRAPPERS)
_FRAMEWORK = ("langchain", "langgraph.")
_AGENT_NODES = "langchain.agents."  # runs only inside a node, but each async middleware in a task of its own
# They would wait before each retry of a plain error. Their own run's end turns a `Halt` back, for a worker.
_RETRY_LOOPS = {"RunnableRetry._invoke", "RunnableRetry._ainvoke", "run_with_retry", "arun_with_retry"}
_MOST_FRAMES = 16  # from our code up to LangChain's loop over the handlers
# The methods that run one chain, and report any `BaseException` as its end. Batches share their errors.
_SINGLE_CALLS = frozenset(
    "invoke ainvoke stream astream _call_with_config _acall_with_config "
    "_transform_stream_with_config _atransform_stream_with_config".split()
)
# The methods of a model or a retriever that hold its `run_manager` while it works: LangChain's own, and
# those of a subclass, which may run in another thread.
_CORE_METHODS = frozenset("_generate_with_cache _agenerate_with_cache stream astream invoke ainvoke".split())
_WORKING_METHODS = _CORE_METHODS | {"_generate", "_agenerate"}


class Event:
    """One callback, on its way through the handlers."""

    def __init__(self, frame: FrameType) -> None:
        local = frame.f_locals
        self.is_async = frame.f_code.co_name == "ahandle_event"
        self.run_id: UUID = local["kwargs"]["run_id"]
        self.arguments: object = local.get("args")  # at a run's start, these hold its input
        # LangChain's live list: a handler appended now is still called. An async event calls inline ones
        # first.
        self.handlers: list[BaseCallbackHandler] = local["handlers"]
        self._manager = frame.f_back
        self._caller = self._manager and _caller_of(self._manager)

    @property
    def all_handlers(self) -> list[BaseCallbackHandler]:
        """All the run's handlers. For an async model's start, `handlers` holds only some of them."""
        return getattr(_locals(self._manager).get("self"), "handlers", self.handlers)

    @property
    def is_of_single_call(self) -> bool:
        return self._caller is not None and self._caller.f_code.co_name in _SINGLE_CALLS

    @property
    def is_of_sync_batch(self) -> bool:
        return self._caller is not None and self._caller.f_code.co_name in ("batch", "_batch_with_config")

    def skipped_handlers(self) -> list[BaseCallbackHandler]:
        """The handlers that an async `on_llm_start` skips: LangChain drops all others if one is inline."""
        local = _locals(self._manager)
        if not self.is_async or local.get("non_inline_tasks") != []:
            return []
        return [each for each in local.get("non_inline_handlers", ()) if each not in self.handlers]

    def close_unsent(self) -> None:
        """Close the handlers' coroutines before we raise, or Python warns that they were never awaited."""
        local = _locals(self._manager)
        for coroutine in (*local.get("inline_tasks", ()), *local.get("non_inline_tasks", ())):
            if getcoroutinestate(coroutine) == CORO_CREATED:
                coroutine.close()

    def rest_of_batch(self) -> tuple[list[UUID], list[UUID]]:
        """In `on_llm_error`: the runs before and after the failed one, for which no end is reported."""
        if self._caller is None or self._caller.f_code.co_name != "generate":
            return [], []
        run_ids = [each.run_id for each in self._caller.f_locals.get("run_managers", ())]
        failed = run_ids.index(self.run_id)
        return run_ids[:failed], run_ids[failed + 1 :]


def current_event() -> Event | None:
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_name.endswith("handle_event") and frame.f_globals.get("__name__") == _EVENT_MODULE:
            return Event(frame)
        frame = frame.f_back
    return None


def starting_graph() -> FrameType | None:
    """Inside `on_chain_start`: the frame of the graph that is starting, or None if the chain is no graph."""
    frame: FrameType | None = sys._getframe(3)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_name == "on_chain_start" and frame.f_globals.get("__name__") == _EVENT_MODULE:
            caller = _caller_of(frame)
            return caller if caller and is_graph_stream(caller) else None
        frame = frame.f_back
    return None


def was_called_by_framework() -> bool:
    """Whether the host's code here was called by LangChain or LangGraph, in this very thread and task."""
    has_passed_host = False
    for frame, _ in walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module == "asyncio.events":  # the frames further out run the loop, not this task
            break
        if module.startswith(_FRAMEWORK):
            if has_passed_host or module.startswith(_AGENT_NODES) or frame.f_code.co_qualname in _RETRY_LOOPS:
                return True
        elif not module.startswith(_BYSTANDERS):
            has_passed_host = True
    return False


def is_graph_stream(frame: FrameType) -> bool:
    """Whether this is a graph's `stream` or `astream`, which every way of running a graph goes through."""
    return frame.f_code.co_name in ("stream", "astream") and frame.f_globals.get("__name__") == _GRAPH_MODULE


def working_run_ids() -> Iterator[UUID]:
    """The ids of the model and retriever runs on the stack, innermost first. They set no context variable."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        name = frame.f_code.co_name
        if name in _WORKING_METHODS and (
            name not in _CORE_METHODS or frame.f_globals.get("__name__", "").startswith("langchain_core.")
        ):
            run_id = getattr(frame.f_locals.get("run_manager"), "run_id", None)
            if run_id is not None:
                yield run_id
        frame = frame.f_back


def _caller_of(frame: FrameType) -> FrameType | None:
    caller = frame.f_back
    while caller is not None and caller.f_globals.get("__name__", "").startswith(_WRAPPERS):
        caller = caller.f_back
    return caller


def _locals(frame: FrameType | None) -> dict[str, Any]:
    return frame.f_locals if frame else {}
