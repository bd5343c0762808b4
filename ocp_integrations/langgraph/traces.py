"""The ids under which tracing tools know a run: LangSmith's, and an OpenTelemetry trace."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from uuid import UUID

from ocp_integrations.langgraph.events import current_event
from ocp_integrations.langgraph.scopes import Tree
from ocp_integrations.shim import LiveRun, guarded, link_active_trace, link_trace

# How to get a run's span from each tracing tool's handler, by package. That span need not be the current one.
_SPAN_OF: dict[str, Callable[[Any, UUID], Any]] = {
    "langfuse": lambda handler, run_id: handler._runs[run_id]._otel_span,
    "openinference": lambda handler, run_id: handler.get_span(run_id),
    "opentelemetry.instrumentation.langchain": lambda handler, run_id: handler.spans[run_id].span,
}


@guarded
def link_root(tree: Tree, run: LiveRun) -> None:
    """Link the run to its LangSmith trace, and to an OpenTelemetry trace if another handler made one.

    Inside `@traceable`, LangSmith's trace id is that of the outermost such function's run.
    """
    helpers = sys.modules.get("langsmith.run_helpers")
    around = helpers.get_current_run_tree() if helpers else None
    link_trace(run, "langchain", str(around.trace_id if around else tree.root_id))
    if "opentelemetry.sdk.trace" in sys.modules:
        tree.seeks_trace = not _link_handlers_trace(tree, run)


@guarded
def look_again(tree: Tree) -> None:
    """Look for the trace again at the event after the root's start, which all handlers have seen by then."""
    tree.seeks_trace = False
    if tree.run is not None and not _link_handlers_trace(tree, tree.run):
        link_active_trace(tree.run)


def _link_handlers_trace(tree: Tree, run: LiveRun) -> bool:
    event = None if sys.modules.keys().isdisjoint(_SPAN_OF) else current_event()
    for handler in event.all_handlers if event else ():
        handler_class: type = type(handler)
        for package in _tools_of(handler_class):
            try:
                ids = _SPAN_OF[package](handler, tree.root_id).get_span_context()
            except (AttributeError, KeyError):  # it has not heard of the root yet
                continue
            if ids.is_valid:
                link_trace(run, "otel", f"{ids.trace_id:032x}")
                return True
    return False


@lru_cache(maxsize=64)
def _tools_of(handler_class: type) -> list[str]:
    modules = [kind.__module__ for kind in handler_class.__mro__]
    return [package for package in _SPAN_OF if any(each.startswith(f"{package}.") for each in modules)]
