"""LangChain's callbacks, turned into scopes. All state is in `scopes`, so two handlers record a run once."""

from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from ocp_integrations.langgraph import events, limits, traces
from ocp_integrations.langgraph.chain import Chain
from ocp_integrations.langgraph.leaf_runs import Leaf, ModelCall, NeverSent, ToolCall, place_in
from ocp_integrations.langgraph.scopes import Scope, Tree, ambient_scope, key_of, scope_around, scopes
from ocp_integrations.langgraph.usage import of_decision_model
from ocp_integrations.shim import (
    Json,
    Leftovers,
    LimitExceeded,
    RunRecorder,
    fallback_recorder,
    guarded,
    has_limit,
    logger,
)

_UNNAMED = "RunnableCallable"  # the name that sync runs give a lambda; async runs give it none
_CLERICAL_RUN_TYPES = ("prompt", "parser")
# LangChain starts one run for each prompt of a batch. This holds each batch's runs so far, by the `id` of the
# parameters dict that they share. The dict is kept too, so that its `id` is not reused.
_batches: Leftovers[int, tuple[object, list[ModelCall]]] = Leftovers(64)


class Callbacks(BaseCallbackHandler):
    """The base handler. With no recorder, it records for `install()` and blocks, and follows others' runs.

    Each callback hands its work to a guarded method, which returns an exception to raise only when a limit
    must stop the call.
    """

    run_inline = raise_error = True
    # LangChain reads these for every event, and an attribute is cheaper than the base class's property.
    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = False
    ignore_retry = ignore_custom_event = True

    def __init__(self, recorder: RunRecorder | None, graph: Any = None) -> None:
        self.ocp_recorder = recorder
        self._graph = graph

    def __deepcopy__(self, memo: object) -> Self:
        return self  # models that hold their callbacks get copied, and a handler never changes

    def __getstate__(self) -> Json:
        return {**vars(self), "_graph": None}  # only a hint, and few graphs can be pickled

    def __setstate__(self, state: Json) -> None:
        from ocp_integrations.langgraph.handler import register

        vars(self).update(state)
        register()

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if kwargs.get("run_type") == "llm":  # a decision model, which starts as a chain
            refusal = self._model_started(run_id, parent_run_id, None, kwargs)
        else:
            refusal = self._chain_started(run_id, parent_run_id, inputs, kwargs)
        if refusal:
            raise refusal

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        if refusal := self._model_started(run_id, parent_run_id, messages, kwargs):
            raise refusal

    def on_llm_start(self, serialized: Any, prompts: Any, **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, prompts, **kwargs)
        _call_skipped_handlers()

    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        if refusal := self._leaf_started(run_id, parent_run_id, serialized, kwargs):
            raise refusal

    def on_retriever_start(
        self, serialized: Any, query: str, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if refusal := self._leaf_started(run_id, parent_run_id, None, kwargs):
            raise refusal

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if refusal := _ended(run_id, outputs, None):
            raise refusal

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if refusal := _ended(run_id, None, error):
            raise refusal

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _end_rest_of_batch()
        self.on_chain_error(error, run_id=run_id)

    # These differ only in the name of an argument that LangChain passes by position.
    on_llm_end = on_tool_end = on_retriever_end = on_chain_end  # type: ignore[assignment]
    on_tool_error = on_retriever_error = on_chain_error

    @guarded
    def _chain_started(
        self, run_id: UUID, parent_run_id: UUID | None, inputs: Any, given: Json
    ) -> BaseException | None:
        key = key_of(run_id)
        if key in scopes:
            return None
        name, tags, metadata = given.get("name") or _UNNAMED, given.get("tags"), given.get("metadata") or {}
        parent_key = key_of(parent_run_id) if parent_run_id else 0
        parent = scopes.get(parent_key)
        outer = parent or ambient_scope()
        is_node = parent is not None and parent.kind == "graph" and parent.key == parent_key
        if outer is not None and (stop := limits.stop_at_start(outer.tree, key)):
            return limits.out_of_node(stop) if is_node else limits.inside_node(outer.tree, key, stop)
        if parent is not None and is_node:
            parent.task_started(key, name, metadata, inputs)
        elif frame := events.starting_graph():
            from ocp_integrations.langgraph.graph_starts import from_callback  # needs LangGraph

            from_callback(run_id, outer, frame)
        elif parent is not None and any(tag.startswith("graph:step:") for tag in tags or ()):
            from ocp_integrations.langgraph.graph_starts import from_first_node

            graph = from_first_node(parent_key, parent, self._graph, metadata)
            graph.task_started(key, name, metadata, inputs)
        elif outer is not None:
            outer.chain_started(key, name, tags or [], metadata, inputs)
        elif self.ocp_recorder is not None or given.get("run_type") not in _CLERICAL_RUN_TYPES:
            chain = self._top_level(run_id, name, metadata)
            if chain is not None and has_limit(chain.run) and (event := events.current_event()):
                chain.tree.catches_halt = event.is_of_single_call
        if outer is not None and outer.tree.seeks_trace:
            traces.look_again(outer.tree)
        return None

    @guarded
    def _model_started(
        self, run_id: UUID, parent_run_id: UUID | None, prompts: Any, given: Json
    ) -> BaseException | None:
        key, params = key_of(run_id), given.get("invocation_params")
        if key in scopes:
            return None
        earlier = _batches.pop(id(params), (None, []))[1] if _batches else []
        outer = earlier[0].outer if earlier else self._outer(run_id, parent_run_id, "model", given)
        if outer is None:
            return None
        place = place_in(outer)
        if has_limit(place.run) and (stop := limits.stop_of_request(outer.tree, key, place.run)):
            for each in earlier:
                each.end(None, NeverSent())
            return _refuse(key, outer, stop)
        metadata = given.get("metadata")
        if prompts is None:
            metadata = of_decision_model(metadata)
        if earlier and isinstance(outer, Chain) and outer.key == earlier[0].key:
            outer.parts.add(key)
        earlier.append(ModelCall(key, outer, place, prompts, metadata, params))
        if len(earlier) < given.get("batch_size", 1):
            _batches.keep(id(params), (params, earlier))
        return None

    @guarded
    def _leaf_started(
        self, run_id: UUID, parent_run_id: UUID | None, tool: Json | None, given: Json
    ) -> BaseException | None:
        outer = self._outer(run_id, parent_run_id, tool["name"] if tool else "retriever", given)
        if outer is None:
            return None
        key, place = key_of(run_id), place_in(outer)
        if stop := limits.stop_at_start(outer.tree, key):
            return _refuse(key, outer, stop)
        if tool:
            ToolCall(key, outer, place, tool["name"])
        else:
            Leaf(key, outer, place)
        return None

    def _outer(self, run_id: UUID, parent_run_id: UUID | None, name: str, given: Json) -> Scope | None:
        """The scope that a starting run belongs in.

        None if another handler has the run, or it is not recorded.
        """
        if key_of(run_id) in scopes:
            return None
        outer = scope_around(parent_run_id)
        if outer is None:
            return self._top_level(run_id, name, given.get("metadata"))
        if outer.tree.seeks_trace:
            traces.look_again(outer.tree)
        return outer

    def _top_level(self, run_id: UUID, name: str, metadata: Json | None) -> Chain | None:
        recorder = self.ocp_recorder or fallback_recorder()
        if recorder is None or not recorder.enabled:
            log_not_recorded(run_id, recorder)
            return None
        if metadata and "langgraph_node" in metadata:
            logger.debug(
                "LangChain run %s is recorded without its graph, whose start we did not see.", run_id
            )
        key = key_of(run_id)
        return Chain(key, name, Tree(key, run_id, recorder, [recorder]), metadata)


def log_not_recorded(run_id: UUID, recorder: RunRecorder | None) -> None:
    reason = "OCP_DISABLED is set" if recorder else "it is in no open run, and install() is not in force"
    logger.debug("LangChain run %s is not recorded: %s.", run_id, reason)


@guarded
def _ended(run_id: UUID, outputs: Any, error: BaseException | None) -> BaseException | None:
    key = key_of(run_id)
    scope = scopes.get(key)
    if scope is None:
        return None
    tree = scope.tree
    if error is None and key != tree.root_key:
        if scope.key == key:
            scope.end(outputs, None)
        return None
    if tree.seeks_trace:
        traces.look_again(tree)
    stop = limits.stop_in(tree)
    try:
        if scope.key == key:
            scope.end(outputs, limits.unwrapped(error) or stop)
    finally:  # even after a fault of ours, no `Halt` may get past the root
        refusal = limits.pass_on(scope, key, error, stop) if stop else None
    return refusal


def _refuse(key: int, outer: Scope, stop: LimitExceeded) -> BaseException:
    """The error that stops a starting run. The run's scope ends here, since LangChain will report no end."""
    if event := events.current_event():
        event.close_unsent()
    if outer.key == key:
        outer.end(None, stop)
    return limits.inside_node(outer.tree, key, stop)


@guarded
def _call_skipped_handlers() -> None:
    """Call the host's handlers that LangChain skips in an async event once ours is inline."""
    event = events.current_event()
    if event and all(isinstance(each, Callbacks) for each in event.handlers):
        event.handlers.extend(event.skipped_handlers())


@guarded
def _end_rest_of_batch() -> None:
    event = events.current_event()
    answered, never_sent = event.rest_of_batch() if event else ((), ())
    for run_ids, ending in ((answered, Exception()), (never_sent, NeverSent())):
        for run_id in run_ids:
            if (scope := scopes.get(key_of(run_id))) is not None:
                scope.end(None, ending)
