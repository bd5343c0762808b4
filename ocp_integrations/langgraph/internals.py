"""Every use of LangGraph's call stack and private attributes.

No supported interface gives a checkpointer the run's callbacks, or a callback the graph. Whatever is not
found is None or empty, and the document then has less detail.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any
from weakref import ref

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Command

from ocp_integrations.langgraph.events import is_graph_stream

_FRAMES_TO_A_SAVER = 24
_BRANCH = "branch:to:"
_TO_NODE = (_BRANCH, "join:")
_SENDS = "__pregel_tasks"


class Start:
    """A call of a graph's `stream` or `astream` as it starts. It holds the host's objects: do not keep it."""

    def __init__(self, frame: FrameType) -> None:
        local = frame.f_locals
        self.invocation = Invocation(frame)
        self.is_async = frame.f_code.co_name == "astream"
        self.graph = local["self"]
        self.config: RunnableConfig = local["config"]  # the call's own copy
        self.callbacks = local["callback_manager"]
        self._queue, self._stream_mode = local.get("stream"), local.get("stream_mode")
        configurable, own = self.config["configurable"], self.graph.checkpointer
        # A call with no new input continues from a checkpoint. A subgraph is told so by its parent.
        self.goes_on: bool = configurable.get("__pregel_resuming", isinstance(local["input"], Command | None))
        saver = own is not False and configurable.get("__pregel_checkpointer", own)
        self.saver: BaseCheckpointSaver[Any] | None = (
            saver if isinstance(saver, BaseCheckpointSaver) else None
        )

    @property
    def has_own_callbacks(self) -> bool:
        """Whether the call has its own callback manager.

        One that the caller passed may be shared with other calls.
        """
        return self.callbacks is not self.config.get("callbacks")

    def edit_stream(self, edit: Callable[[str, Any], object]) -> None:
        """Have `edit` see the mode and payload of each chunk, its subgraphs' too, before the caller does."""
        if self._stream_mode in ("values", "updates", ["updates", "values"]):
            return  # the modes of `invoke`, which hold nothing but state
        name = "get_nowait" if self.is_async else "get"
        if (take := getattr(type(self._queue), name, None)) is None:
            return
        queue = ref(self._queue)

        def take_edited(*args: Any, **kwargs: Any) -> Any:
            chunk = take(queue(), *args, **kwargs)
            edit(*chunk[1:3])
            return chunk

        setattr(self._queue, name, take_edited)


class Invocation:
    """A running call of a graph's `stream` or `astream`.

    It keeps the frame but none of the frame's objects. They may refer to the generator, and an abandoned
    stream ends only when that is garbage-collected.
    """

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._loop: ref[Any] | None = None

    @property
    def config(self) -> RunnableConfig:
        config: RunnableConfig = self._frame.f_locals["config"]
        return config

    @property
    def context(self) -> Any:
        return self._frame.f_locals.get("context")

    @property
    def loop(self) -> Any:
        """LangGraph's execution loop, or None until the graph has read its checkpoint and taken its input."""
        loop = self._loop() if self._loop else None
        if loop is None and (loop := self._frame.f_locals.get("loop")) is not None:
            self._loop = ref(loop)
        return loop

    @property
    def is_node(self) -> bool:
        """Whether it runs inside another graph, which takes its pauses and handoffs."""
        return "__pregel_task_id" in self.config["configurable"]

    @property
    def status(self) -> str | None:
        return getattr(self.loop, "status", None)

    @property
    def checkpoint_id(self) -> str | None:
        return loop.checkpoint["id"] if (loop := self.loop) else None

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
        task = self._task(task_id)
        return None if task is None else _targets(task.writes)

    def answer_to(self, task_id: str) -> list[Any]:
        """What a person answered to a finished task's `interrupt()` calls, in order."""
        task = self._task(task_id)
        answers = [value for channel, value in (task.writes if task else ()) if channel == "__resume__"]
        return answers[-1] if answers and type(answers[-1]) is list else []

    def is_remote(self, task_id: str) -> bool:
        """Whether the task's node is a `RemoteGraph`."""
        remote = getattr(sys.modules.get("langgraph.pregel.remote"), "RemoteGraph", None)
        task = self._task(task_id) if remote else None
        return task is not None and isinstance(self.loop.nodes[task.name].bound, remote or ())

    def _task(self, task_id: str) -> Any:
        return loop.tasks.get(task_id) if (loop := self.loop) else None


class EnteringLoop:
    """A graph's loop as it reads its checkpoint: the run has begun, and no node has."""

    def __init__(self, frame: FrameType, stream_frame: FrameType) -> None:
        self._manager = frame.f_locals["self"].manager
        self._stream_frame = stream_frame
        self.run_id = self._manager.run_id
        self.parent_run_id = self._manager.parent_run_id
        self.handlers: list[BaseCallbackHandler] = self._manager.handlers

    def start(self) -> Start:
        return Start(self._stream_frame)

    def attach(self, handler: BaseCallbackHandler) -> None:
        """Add a handler to this run. The lists are copied, since they may be the user's own."""
        manager = self._manager
        manager.handlers = [*manager.handlers, handler]
        manager.inheritable_handlers = [*manager.inheritable_handlers, handler]


def entering_loop() -> EnteringLoop | None:
    """Inside a saver's `get_tuple`: the loop that is calling it, or None if `get_state` or the user is."""
    frame = sys._getframe(1)
    for _ in range(_FRAMES_TO_A_SAVER):
        caller = frame.f_back
        if caller is None:
            return None
        if is_graph_stream(caller):
            return EnteringLoop(frame, caller) if frame.f_code.co_name.endswith("enter__") else None
        frame = caller
    return None


def is_waiting(saved: CheckpointTuple) -> bool:
    """Whether a thread stopped at this checkpoint to wait: with work ahead, and with no error."""
    written = {channel for _, channel, _ in saved.pending_writes or ()}
    if "__interrupt__" in written:
        return True
    updated = saved.checkpoint.get("updated_channels") or ()
    return "__error__" not in written and any(name.startswith((*_TO_NODE, _SENDS)) for name in updated)


def nodes_ahead(saved: CheckpointTuple) -> list[str]:
    """The nodes that a thread would run next from this checkpoint."""
    values = saved.checkpoint["channel_values"]
    triggered = [name.removeprefix(_BRANCH) for name in values if name.startswith(_BRANCH)]
    return [*triggered, *(send.node for send in values.get(_SENDS, ()))]


def functions_of(node: Any) -> tuple[Any, ...]:
    """The user's sync and async functions in a node's wrapper, without an async one that LangGraph made."""
    return (node.func,) if node.func and type(node.afunc) is partial else (node.func, node.afunc)


def default_model_of(configurable: Any) -> dict[str, Any]:
    """The arguments that `init_chat_model` was given. Reading a public attribute would build a client."""
    return vars(configurable).get("_default_config") or {}


def _targets(writes: Any) -> list[str]:
    return [
        value.node if channel == _SENDS else channel.rpartition(":")[2]
        for channel, value in writes
        if channel == _SENDS or channel.startswith(_TO_NODE)
    ]
