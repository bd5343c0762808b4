"""All that we take from LangGraph's call stack and private attributes.

No supported interface hands a checkpointer the run's callbacks, or a callback the graph. Whatever is not
found here is None or empty, and the record is poorer for it.
"""

import sys
from functools import partial
from types import FrameType
from typing import Any, NamedTuple
from uuid import UUID
from weakref import ref

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

_STREAMS = ("stream", "astream")
_STREAM_MODULE = "langgraph.pregel.main"
_EVENT_MODULE = "langchain_core.callbacks.manager"
_FRAMES_TO_A_CALLBACK = 12
_FRAMES_TO_A_SAVER = 24
_TO_NODE = ("branch:to:", "join:")
_KEPT_AS = "_ocp_invocation"
_SENDS = "__pregel_tasks"


class Invocation:
    """One call of a graph's `stream` or `astream`, which every way of running it comes down to."""

    def __init__(self, frame: FrameType) -> None:
        local = frame.f_locals
        self._frame = frame
        self._loop: Any = None
        self.is_async = frame.f_code.co_name == "astream"
        self.graph = local["self"]
        self.config: RunnableConfig = local["config"]  # the call's own copy
        self.callbacks = local["callback_manager"]
        # With no new input, it takes up a checkpoint. A subgraph is told so by its parent.
        self.goes_on: bool = self.config["configurable"].get(
            "__pregel_resuming", isinstance(local["input"], Command | None)
        )

    @property
    def loop(self) -> Any:
        """None until the graph has read its checkpoint."""
        if self._loop is None:
            self._loop = self._frame.f_locals.get("loop")
        return self._loop

    @property
    def saver(self) -> BaseCheckpointSaver[Any] | None:
        own = self.graph.checkpointer
        saver = own is not False and self.config["configurable"].get("__pregel_checkpointer", own)
        return saver if isinstance(saver, BaseCheckpointSaver) else None

    @property
    def has_own_callbacks(self) -> bool:
        """False when the caller passed a callback manager, which its other calls may share."""
        return self.callbacks is not self.config.get("callbacks")

    @property
    def status(self) -> str | None:
        return getattr(self.loop, "status", None)

    def lend(self) -> "ref[Invocation]":
        """Live as long as the call does, until `give_back`.

        A strong reference from us would keep an abandoned stream from being collected, and so from ending.
        """
        self._frame.f_locals[_KEPT_AS] = self
        return ref(self)

    def give_back(self) -> None:
        self._frame.f_locals[_KEPT_AS] = None

    def waiting_nodes(self) -> list[str]:
        """The nodes that a static breakpoint or a drain holds back."""
        loop = self.loop
        tasks = loop.tasks.values()
        if loop.status == "interrupt_after" and any(task.writes for task in tasks):
            # Older releases stop before they work out the next step.
            return [node for task in tasks for node in _targets(task.writes)]
        return [task.name for task in tasks if not task.writes]

    def targets_of(self, task_id: str) -> list[str] | None:
        """The nodes that a finished task triggered."""
        task = self.loop.tasks.get(task_id) if self.loop else None
        return None if task is None else _targets(task.writes)


class EnteringLoop:
    """A graph's loop as it reads its checkpoint: the run has begun, and no node has."""

    def __init__(self, frame: FrameType, stream_frame: FrameType) -> None:
        self._manager = frame.f_locals["self"].manager
        self._stream_frame = stream_frame
        self.run_id = self._manager.run_id
        self.parent_run_id = self._manager.parent_run_id
        self.handlers: list[BaseCallbackHandler] = self._manager.handlers

    def invocation(self) -> Invocation:
        return Invocation(self._stream_frame)

    def attach(self, handler: BaseCallbackHandler) -> None:
        """New lists, because the old ones may be those of the user's own callback manager."""
        manager = self._manager
        manager.handlers = [*manager.handlers, handler]
        manager.inheritable_handlers = [*manager.inheritable_handlers, handler]


class AsyncEvent(NamedTuple):
    run_id: UUID
    handlers: list[BaseCallbackHandler]  # LangChain goes through these again once the inline ones are done


def async_event() -> AsyncEvent | None:
    """Inside a callback: the event that is being reported, unless it is that of a sync call."""
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_FRAMES_TO_A_CALLBACK):
        if frame is None or frame.f_code.co_name == "handle_event":
            break
        if frame.f_code.co_name == "ahandle_event" and frame.f_globals.get("__name__") == _EVENT_MODULE:
            return AsyncEvent(frame.f_locals["kwargs"]["run_id"], frame.f_locals["handlers"])
        frame = frame.f_back
    return None


def starting_graph() -> Invocation | None:
    """Inside `on_chain_start`: the graph whose own start this is."""
    frame = sys._getframe(2)
    for _ in range(_FRAMES_TO_A_CALLBACK):
        caller = frame.f_back
        if caller is None:
            return None
        if frame.f_code.co_name == "on_chain_start" and _is_stream(caller):
            return Invocation(caller)
        frame = caller
    return None


def entering_loop() -> EnteringLoop | None:
    """Inside a saver's `get_tuple`: the run that asks, or None when it is `get_state` or the user."""
    frame = sys._getframe(1)
    for _ in range(_FRAMES_TO_A_SAVER):
        caller = frame.f_back
        if caller is None:
            return None
        if _is_stream(caller):
            return EnteringLoop(frame, caller) if frame.f_code.co_name.endswith("enter__") else None
        frame = caller
    return None


def functions_of(node: Any) -> tuple[Any, ...]:
    """Those of LangGraph's own wrapper for a function. It makes the async one itself if there is none."""
    return (node.func,) if node.func and type(node.afunc) is partial else (node.func, node.afunc)


def default_model_of(configurable: Any) -> dict[str, Any]:
    """What `init_chat_model` was given. Any public attribute of its result would build a client."""
    return vars(configurable).get("_default_config") or {}


def _is_stream(frame: FrameType) -> bool:
    return frame.f_code.co_name in _STREAMS and frame.f_globals.get("__name__") == _STREAM_MODULE


def _targets(writes: Any) -> list[str]:
    return [
        value.node if channel == _SENDS else channel.rpartition(":")[2]
        for channel, value in writes
        if channel == _SENDS or channel.startswith(_TO_NODE)
    ]
