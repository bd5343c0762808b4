"""Which scope each trace and span has. All processors share this, so a span is recorded once."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from agents.tracing import Span, Trace, get_current_trace

from ocp_integrations.openai_agents import internals
from ocp_integrations.openai_agents.agent import AgentScope, HandoffScope, start_turn
from ocp_integrations.openai_agents.calls import CallScope, start_agent
from ocp_integrations.openai_agents.checks import CheckScope
from ocp_integrations.openai_agents.requests import start_model_span, start_voice_request
from ocp_integrations.openai_agents.scopes import End, Scope, Setup, TraceScope
from ocp_integrations.openai_agents.tools import ToolScope
from ocp_integrations.shim import (
    Leftovers,
    LiveRun,
    Place,
    after_fork,
    fallback_recorder,
    guarded,
    whereabouts,
)

ChooseSetup = Callable[[], Setup | None]

# By the `Trace` object's identity: trace ids repeat, and spans can come after their trace has ended.
_traces: dict[int, tuple[TraceScope, weakref.ref[Trace]]] = {}
# A stream's trace starts only once the stream is read, which can be after the end of the block that made it.
_created_in: weakref.WeakKeyDictionary[Trace, LiveRun] = weakref.WeakKeyDictionary()
# By span id. Ended spans stay until their trace is idle: a tool may leave a task behind it.
_scopes: dict[str, Scope] = {}
# For each open span: its end function, its trace, and the `id` of the exception being handled at its start.
_unended: dict[str, tuple[End | None, TraceScope, int]] = {}
# Spans that outlived their trace's work, as that of a broken stream does. One may still bring usage.
_stragglers: Leftovers[str, str] = Leftovers(1000, lambda span_id: _forget(span_id))

# By span type: a function that returns a new scope or, for a span that shares its parent's, just an `End`.
_OPENERS: dict[str, Callable[[Scope, Any], Scope | End | None]] = {
    "task": lambda parent, data: CallScope(parent),
    "agent": start_agent,
    "turn": start_turn,
    "response": start_model_span,
    "generation": start_model_span,
    "speech": start_voice_request,
    "transcription": start_voice_request,
    "function": ToolScope,
    "handoff": HandoffScope,
    "guardrail": CheckScope,
}


@guarded
def trace_created(trace: Trace) -> None:
    if (run := whereabouts()[0]) is not None:
        _created_in[trace] = run


def trace_started(trace: Trace, choose_setup: ChooseSetup) -> LiveRun | None:
    """Start recording a trace, and return its run. None if it is not recorded."""
    if _created_in and (run := _created_in.pop(trace, None)) and not run.is_open:
        run.hold()
        try:
            return trace_started(trace, choose_setup)
        finally:
            run.release()
    if (scope := _scope_of(trace, choose_setup)) is None:
        return None
    if scope.run is None:
        scope.hold()
        scope.stale_error = id(sys.exception())
    return scope.run


def trace_ended(trace: Trace) -> None:
    if known := _traces.get(id(trace)):
        scope = known[0]
        error = sys.exception()
        scope.release(None if id(error) == scope.stale_error else error)
        _forget_if_idle(scope)


def span_started(span: Span[Any], choose_setup: ChooseSetup) -> None:
    span_id, data = span.span_id, span.span_data
    if span_id in _unended:
        return
    kind = data.type
    scope = _scopes.get(span.parent_id)  # type: ignore[arg-type]
    # A call may be the first span of a trace that began inside a tool.
    if scope is None or kind == "task" or (kind == "agent" and type(scope) is not CallScope):
        scope = _within_current_trace(scope, choose_setup)
        if scope is None:
            return
    end = _OPENERS.get(kind, _plain_scope)(scope, data)
    if isinstance(end, Scope):
        scope, end = end, end.end
    trace, handled = scope.trace, sys.exception()
    _scopes[span_id] = scope
    _unended[span_id] = end, trace, 0 if handled is None else id(handled)
    trace.span_ids.append(span_id)


def span_ended(span: Span[Any]) -> None:
    unended = _unended.pop(span.span_id, None)
    if unended is None:
        return
    end, trace, stale_error = unended
    # A span ends in a `finally` or an `__exit__`, so the exception being handled is the one that ends it,
    # unless the host was already handling it when the span began. Nothing else reveals a cancellation.
    error = sys.exception()
    try:
        if end is not None:
            end(span, None if error is None or id(error) == stale_error else error)
    finally:
        if not trace.held:
            # a straggler was taken off the list, so put it back to be forgotten
            trace.span_ids.append(span.span_id)
            _forget_if_idle(trace)


def model_call_started(agent_span: Span[Any]) -> None:
    if (scope := _scopes.get(agent_span.span_id)) and scope.agent:
        scope.agent.requests.unlisted_calls += 1


def current_agent() -> AgentScope | None:
    span = internals.current_span()
    scope = span and _scopes.get(span.span_id)
    return scope.agent if scope else None


def any_in_progress() -> bool:
    return any(scope.held or scope.open_calls for scope, _ in _traces.copy().values())


def _plain_scope(parent: Scope, data: object) -> Scope:
    return Scope(parent)


def _scope_of(trace: Trace, choose_setup: ChooseSetup) -> TraceScope | None:
    key = id(trace)
    if known := _traces.get(key):
        return known[0]
    if (setup := choose_setup()) is None:
        return None
    scope = TraceScope(trace, setup)
    _traces[key] = scope, weakref.ref(trace, lambda _: _collected(key))
    return scope


def _within_current_trace(parent: Scope | None, choose_setup: ChooseSetup) -> Scope | None:
    """The scope for a span under the current trace, given its parent's scope.

    The two traces differ when a trace starts inside a tool: its spans' parent is in the outer one.
    """
    current = get_current_trace()
    trace = None if current is None else _scope_of(current, choose_setup)
    if trace is None or (parent is not None and parent.trace is trace):
        return parent
    if parent is None:
        # A trace that began before a block goes on after it, unrecorded.
        return None if trace.setup.is_fallback and not trace.held and not fallback_recorder() else trace
    bridge = Scope(parent)
    bridge.trace = trace
    return bridge


def _collected(key: int) -> None:
    """Forget the spans of a trace that was garbage-collected.

    If its run is still open, it is written as canceled once nothing refers to it.
    """
    if known := _traces.pop(key, None):
        for span_id in known[0].span_ids:
            _forget(span_id)


def _forget_if_idle(trace: TraceScope) -> None:
    if trace.held or trace.open_calls:
        return
    span_ids, trace.span_ids = trace.span_ids, []
    for span_id in span_ids:
        if span_id in _unended:
            _stragglers.keep(span_id, span_id)
        else:
            _scopes.pop(span_id, None)


def _forget(span_id: str) -> None:
    _scopes.pop(span_id, None)
    _unended.pop(span_id, None)


@after_fork
def forget_all() -> None:
    _traces.clear()
    _created_in.clear()
    _scopes.clear()
    _unended.clear()


@guarded
def locate() -> Place | None:
    if not _traces:
        return None
    span = internals.current_span()
    scope = span and _scopes.get(span.span_id)
    if scope and scope.place is not None and scope.place.run.is_open:
        return scope.place_for_work()
    known = _traces.get(id(internals.current_trace()))
    return known[0].place if known else None
