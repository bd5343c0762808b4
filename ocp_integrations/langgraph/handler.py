"""`OCPCallbackHandler`, and the process-wide hooks that give `install()` and blocks a handler too."""

import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Unpack, cast

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from ocp_integrations.langgraph.callbacks import Callbacks
from ocp_integrations.langgraph.events import working_run_ids
from ocp_integrations.langgraph.limits import hide_from_langchains_log
from ocp_integrations.langgraph.scopes import ambient_scope, key_of, places_off_context
from ocp_integrations.shim import Options, Place, RunRecorder, add_locator, fallback_recorder, guarded

if TYPE_CHECKING:
    from langgraph.pregel import Pregel

_DEFAULT_HANDLER = Callbacks(None)


class OCPCallbackHandler(Callbacks):
    """Records each call of a graph, chain or model that has it among its callbacks.

    One handler serves any number of runs at once, and can be pickled for a worker process.

    Args:
        graph: The compiled graph to describe, should a LangGraph release hide the running one.
        **options: Any option of `ocp.run()`. They win over those of an `OCPCheckpointer`.

    Example:
        ```python
        handler = ocp.OCPCallbackHandler(labels={"tenant": "acme"})
        graph.invoke(question, {"callbacks": [handler]})
        ```
    """

    def __init__(
        self, *, graph: "Pregel[Any, Any, Any, Any] | None" = None, **options: Unpack[Options]
    ) -> None:
        compiled = getattr(sys.modules.get("langgraph.pregel"), "Pregel", ())
        if graph is not None and not isinstance(graph, compiled):
            raise TypeError(f"graph= takes what compile() returns, not {type(graph).__name__}")
        super().__init__(RunRecorder(**options), graph)
        register()


class _DefaultHandlerHook:
    """Stands in for the context variable that LangChain asks whenever it sets up a run's callbacks.

    It gives a handler to the calls that come with none of ours: under `install()`, in an open run, and to
    a model that a recorded node calls with callbacks of its own. LangChain cannot unregister it.
    """

    is_attached = False

    @guarded
    def get(self) -> Callbacks | None:
        is_wanted = ambient_scope() or (self.is_attached and fallback_recorder())
        return _DEFAULT_HANDLER if is_wanted else None


_hook = _DefaultHandlerHook()


def attach() -> None:
    """Record the calls that have no handler or checkpointer of ours, under `install()` and in blocks."""
    register()
    _hook.is_attached = True
    # A graph that is called inside a node takes over the node's callbacks, and LangChain asks no hook.
    config = var_child_runnable_config.get()
    manager = config.get("callbacks") if config else None
    if isinstance(manager, BaseCallbackManager) and not any(
        isinstance(h, Callbacks) for h in manager.handlers
    ):
        manager.add_handler(_DEFAULT_HANDLER)


def detach() -> None:
    _hook.is_attached = False


@guarded
def register() -> None:
    """Register the hooks and locators that every set-up needs. It is cheap to repeat."""
    _register_once()
    if hasattr(sys.modules.get("langgraph.pregel"), "Pregel"):
        # import now, so that a graph's first call does not wait
        import_module("ocp_integrations.langgraph.graph_starts")


@cache
def _register_once() -> None:
    register_configure_hook(cast(Any, _hook), inheritable=True, handle_class=Callbacks)
    add_locator(_place_in_context, outlasts_run=True)  # a canceled node goes on in its thread
    add_locator(_place_on_stack)
    hide_from_langchains_log()


@guarded
def _place_in_context() -> Place | None:
    scope = ambient_scope()
    return scope.place if scope else None


@guarded
def _place_on_stack() -> Place | None:
    if not places_off_context:
        return None
    return next(filter(None, map(places_off_context.get, map(key_of, working_run_ids()))), None)
