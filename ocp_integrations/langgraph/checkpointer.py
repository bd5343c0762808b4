"""`OCPCheckpointer`: a saver that passes everything on, and joins each run that reads from it."""

import sys
from collections import defaultdict
from collections.abc import Collection
from copy import copy
from functools import cache, partial
from operator import attrgetter
from typing import Any, Self, Unpack, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.memory import InMemorySaver

from ocp_integrations.langgraph import graph_starts, internals, resumes
from ocp_integrations.langgraph.callbacks import Callbacks, log_not_recorded
from ocp_integrations.langgraph.graph_call import is_top_level
from ocp_integrations.langgraph.handler import register
from ocp_integrations.langgraph.resumes import HIDDEN_KEY, RUN_ID_KEY, Origin
from ocp_integrations.langgraph.scopes import key_of, scope_around, scopes
from ocp_integrations.shim import Options, RunRecorder, guarded, warn_once


class OCPCheckpointer(BaseCheckpointSaver[Any]):
    """Records each call of the graph that is compiled with it, and keeps checkpoints in `saver`.

    All that it adds to them is `ocp_run_id` in their metadata. It can be pickled if `saver` can.

    Args:
        saver: The checkpoint saver to wrap. With none, checkpoints are kept in memory.
        **options: Any option of `ocp.run()`.

    Example:
        ```python
        graph = builder.compile(checkpointer=ocp.OCPCheckpointer(InMemorySaver()))
        graph.invoke(question, {"configurable": {"thread_id": "chat-1"}})
        ```
    """

    def __init__(self, saver: BaseCheckpointSaver[Any] | None = None, **options: Unpack[Options]) -> None:
        if not isinstance(saver, BaseCheckpointSaver | None):
            raise TypeError(
                f"OCPCheckpointer wraps a checkpoint saver, not {type(saver).__name__}. "
                "If it came from from_conn_string(), enter it with `with` first."
            )
        self.ocp_recorder = RunRecorder(**options)
        self.saver: Any = _MemorySaver() if saver is None else saver
        if isinstance(saver, OCPCheckpointer):
            self.ocp_recorder, self.saver = self.ocp_recorder.over(saver.ocp_recorder), saver.saver
        self._connect()

    def __reduce__(self) -> tuple[Any, ...]:
        declared = type(self).__base__  # its own class is made at run time, so pickle cannot name it
        return object.__new__, (declared,), vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def _connect(self) -> None:
        self.__class__ = _forwarding(cast(type, type(self)), cast(type, type(self.saver)))
        register()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        joining, origin = self._unrecorded_run(), resumes.NEW
        try:
            saved: CheckpointTuple | None = self.saver.get_tuple(config)
            if joining and joining.may_resume and saved is not None:
                origin = graph_starts.find_origin(self.saver, config, saved)
        finally:  # a call that fails here is a run too
            if joining:
                joining.start(config, origin)
        return saved

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        joining, origin = self._unrecorded_run(), resumes.NEW
        try:
            saved: CheckpointTuple | None = await self.saver.aget_tuple(config)
            if joining and joining.may_resume and saved is not None:
                origin = await graph_starts.afind_origin(self.saver, config, saved)
        finally:
            if joining:
                joining.start(config, origin)
        return saved

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        metadata = self._stamped(config, metadata) or metadata
        return cast(RunnableConfig, self.saver.put(config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        metadata = self._stamped(config, metadata) or metadata
        return cast(RunnableConfig, await self.saver.aput(config, checkpoint, metadata, new_versions))

    @property
    def serde(self) -> Any:
        return self.saver.serde

    @serde.setter
    def serde(self, serde: Any) -> None:
        self.saver.serde = serde

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        clone = copy(self)
        clone.saver = self.saver.with_allowlist(extra_allowlist)
        return self if clone.saver is self.saver else clone

    def __bool__(self) -> bool:
        # This truth test is LangGraph's only call to us before it rejects a call with no `thread_id`.
        if (asking := sys._getframe(1)).f_code.co_name == "_defaults":
            graph_starts.record_if_rejected(self.ocp_recorder, asking)
        return True

    def __getattr__(self, name: str) -> Any:
        if name == "saver" or name.startswith("__"):  # a copy that is being made has no saver yet
            raise AttributeError(name)
        return getattr(self.saver, name)

    def __enter__(self) -> Self:
        self.saver.__enter__()
        return self

    def __exit__(self, *error: object) -> Any:
        return self.saver.__exit__(*error)

    async def __aenter__(self) -> Self:
        await self.saver.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> Any:
        return await self.saver.__aexit__(*error)

    @guarded
    def _unrecorded_run(self) -> "_Joining | None":
        loop = internals.entering_loop()
        if (
            loop is None
            or key_of(loop.run_id) in scopes
            or graph_starts.is_aliased(loop.run_id, loop.handlers)
        ):
            return None
        if not self.ocp_recorder.enabled:
            log_not_recorded(loop.run_id, self.ocp_recorder)
            return None
        return _Joining(loop, self.ocp_recorder)

    @guarded
    def _stamped(self, config: RunnableConfig, metadata: CheckpointMetadata) -> CheckpointMetadata | None:
        configurable = config["configurable"]
        if run_id := configurable.get(HIDDEN_KEY) or configurable.get(RUN_ID_KEY):
            return cast(CheckpointMetadata, {**metadata, RUN_ID_KEY: run_id})
        if metadata.get("source") == "loop" and self.ocp_recorder.enabled:
            warn_once(
                "run not joined",
                "OCPCheckpointer saved a run that it could not record. Make it the outermost wrapper of the "
                "saver, or pass OCPCallbackHandler() in the call's callbacks.",
            )
        return None


class _Joining:
    def __init__(self, loop: internals.EnteringLoop, recorder: RunRecorder) -> None:
        self._loop, self._recorder = loop, recorder
        self._start = loop.start()
        self._outer = scope_around(loop.parent_run_id)
        self.may_resume = is_top_level(self._outer) and self._start.goes_on

    @guarded
    def start(self, config: RunnableConfig, origin: Origin) -> None:
        key = run_id = self._loop.run_id
        if self._start.config.get("run_id") == run_id:
            key = uuid4()
            self._loop.attach(graph_starts.Aliased(self._recorder, run_id, key))
        else:
            self._loop.attach(Callbacks(self._recorder))
        graph_starts.start_graph(
            key_of(key), run_id, self._outer, [self._recorder], self._start, config, origin
        )


class _MemorySaver(InMemorySaver):
    """An `InMemorySaver` that can be pickled. LangGraph's own cannot, for its lambda and its serializer."""

    def __init__(self) -> None:
        super().__init__()
        self.storage.default_factory = partial(defaultdict, dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), {name: value for name, value in vars(self).items() if isinstance(value, dict)}


@cache
def _forwarding(wrapper: type, saver: type) -> Any:
    """A subclass that overrides just what `saver` does, which is how LangGraph tells what a saver can do.

    Methods that a later release adds to the base class are found in the same way.
    """
    forwarded = {
        name: property(attrgetter(f"saver.{name}"))
        for name, inherited in vars(BaseCheckpointSaver).items()
        if not name.startswith("__") and getattr(wrapper, name) is inherited is not getattr(saver, name)
    }
    return type(wrapper.__name__, (wrapper,), {**forwarded, "__module__": wrapper.__module__})
