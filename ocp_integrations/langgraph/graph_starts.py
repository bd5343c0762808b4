"""Starts recording a graph's call: works out which options apply, and which run it continues."""

from functools import partial
from types import FrameType
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager

from ocp_integrations.langgraph import deferring, resumes
from ocp_integrations.langgraph.callbacks import Callbacks, log_not_recorded
from ocp_integrations.langgraph.graph_call import GraphCall, combined, is_top_level, unstored_call
from ocp_integrations.langgraph.internals import Start
from ocp_integrations.langgraph.resumes import Origin
from ocp_integrations.langgraph.scopes import Scope, key_of, scopes
from ocp_integrations.langgraph.shape import Shape, shape_of, undeclared
from ocp_integrations.shim import (
    Json,
    RunRecorder,
    copy_labels,
    fallback_recorder,
    guarded,
    run_blocking,
    warn_once,
)


class Aliased(Callbacks):
    """A handler that follows one call under an id of its own.

    It is used when the caller chose the `run_id`, which concurrent calls may then share.
    """

    def __init__(self, recorder: RunRecorder | None, run_id: UUID, alias: UUID) -> None:
        super().__init__(recorder)
        self.run_id, self._alias = run_id, alias

    def on_chain_start(
        self, *args: Any, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        parent_run_id = parent_run_id and self._own(parent_run_id)
        super().on_chain_start(*args, run_id=run_id, parent_run_id=parent_run_id, **kwargs)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        super().on_chain_end(outputs, run_id=self._own(run_id))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        super().on_chain_error(error, run_id=self._own(run_id))

    def _own(self, run_id: UUID) -> UUID:
        return self._alias if run_id == self.run_id else run_id


def is_aliased(run_id: UUID, handlers: list[BaseCallbackHandler]) -> bool:
    return any(type(each) is Aliased and each.run_id == run_id for each in handlers)


def from_callback(run_id: UUID, outer: Scope | None, frame: FrameType) -> None:
    start = Start(frame)
    saver, config, handlers = start.saver, start.config, start.callbacks.handlers
    if len(handlers) > 1 and (is_aliased(run_id, handlers) or deferring.is_deferred(run_id, handlers)):
        return  # another handler has reported it
    recorders = [recorder for each in (saver, *handlers) if (recorder := getattr(each, "ocp_recorder", None))]
    if outer is None:
        recorder = recorders[0] if recorders else fallback_recorder()
        if recorder is None or not recorder.enabled:
            log_not_recorded(run_id, recorder)
            return
        recorders = recorders or [recorder]
    is_shared = config.get("run_id") == run_id and start.has_own_callbacks
    key = key_of(_alias(run_id, start.callbacks) if is_shared else run_id)
    begin = partial(start_graph, key, run_id, outer, recorders, start, config)

    async def begin_when_found() -> None:
        begin(await afind_origin(saver, config, None))

    if saver is None or not (is_top_level(outer) and start.goes_on):
        begin(resumes.NEW)
    elif not start.is_async:
        begin(find_origin(saver, config, None))
    elif not deferring.defer(begin_when_found):
        begin(resumes.NEW)


def from_first_node(key: int, outer: Scope, graph: Any, metadata: Json) -> GraphCall:
    """Start a graph's call late, when a run that we took for a plain chain starts a node.

    `graph` is the handler's `graph=` option.
    """
    if graph is None or not is_top_level(outer):
        warn_once(
            "graph not found",
            "A graph could not be read from this LangGraph release, so its shape is inferred from what "
            "ran. Pass OCPCallbackHandler(graph=...), and update ocp-integrations.",
        )
        shape = Shape(undeclared("LangGraph"), {}, {})
    else:
        shape = shape_of(graph)
    return GraphCall(key, outer.tree.root_id, outer, [], shape, None, metadata.get("thread_id"))


@guarded
def start_graph(
    key: int,
    run_id: UUID,
    outer: Scope | None,
    recorders: list[RunRecorder],
    start: Start,
    config: Any,
    origin: Origin,
) -> None:
    """Start recording a graph's call. `config` is the one that its checkpoints are saved under."""
    thread_id = config["configurable"].get("thread_id")
    graph = GraphCall(
        key, run_id, outer, recorders, shape_of(start.graph), start.invocation, thread_id, origin
    )
    if start.saver is not None:
        resumes.stamp(start, config, graph.run_id)


@guarded
def record_if_rejected(recorder: RunRecorder, checking: FrameType) -> None:
    """Record a call that has a checkpointer and no `thread_id`, which LangGraph is about to raise for.

    Args:
        recorder: The checkpointer's.
        checking: The frame in which LangGraph checks the call's arguments.
    """
    graph, config = checking.f_locals["self"], checking.f_locals["config"]
    if config.get("configurable") or not recorder.enabled:
        return
    # Older releases start the run first, and then a handler of ours sees the error itself.
    started = checking.f_back and checking.f_back.f_locals.get("run_manager")
    if started and (key_of(started.run_id) in scopes or is_aliased(started.run_id, started.handlers)):
        return
    handlers = getattr(config["callbacks"], "handlers", config["callbacks"]) or ()
    recorders = [own for each in handlers if (own := getattr(each, "ocp_recorder", None))]
    run_id = config.get("run_id")
    call = combined([recorder, *recorders]).start_call(
        shape_of(graph).workflow, run_id=run_id and str(run_id)
    )
    copy_labels(call.run, config.get("metadata"))
    call.end("failed", ValueError.__name__)


def find_origin(saver: Any, config: Any, saved: Any) -> Origin:
    """Find the run that a call resumes.

    If its caller left a stream open at the interrupt, that run is stored first.
    """
    origin = resumes.find(saver, config, saved)
    if paused := unstored_call(origin):
        paused.store_if_paused()
    return origin


async def afind_origin(saver: Any, config: Any, saved: Any) -> Origin:
    origin = await resumes.afind(saver, config, saved)
    if paused := unstored_call(origin):
        await run_blocking(paused.store_if_paused)
    return origin


def _alias(run_id: UUID, callbacks: BaseCallbackManager) -> UUID:
    """Swap our handlers for `Aliased` ones in this call, and return the id that they use."""
    alias = uuid4()
    stand_ins = {
        id(each): Aliased(each.ocp_recorder, run_id, alias)
        for each in callbacks.handlers
        if isinstance(each, Callbacks)
    }
    for handlers in (callbacks.handlers, callbacks.inheritable_handlers):
        handlers[:] = [stand_ins.get(id(each), each) for each in handlers]
    return alias
