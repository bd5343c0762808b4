"""Follows the calls that run no start hook, when they begin in a thread that lacks our stream sink.

These are `Flow.resume`, `Crew.replay` and `Agent.kickoff`. Bus handlers collect their first events. At
CrewAI's next inline hook those are translated in order, and the sink takes over in that hook's context. All
but the handlers of start events are registered only while such a call is under way.
"""

import threading
import weakref
from contextvars import Context, copy_context
from typing import Any

from crewai.events import crewai_event_bus
from crewai.events.types import agent_events, crew_events, flow_events, llm_events, llm_guardrail_events
from crewai.execution import get_execution_uuid
from crewai.hooks import InterceptionPoint

from ocp_integrations.crewai import crews, events, flows, hooks, internals, scopes
from ocp_integrations.crewai.tries import Work
from ocp_integrations.shim import Call, Leftovers, Step, guarded

# CrewAI has handlers of its own for these, so ours add no job to its pool.
STARTS = (
    crew_events.CrewKickoffStartedEvent,
    flow_events.FlowStartedEvent,
    agent_events.LiteAgentExecutionStartedEvent,
)
_AGENT_ENDS = (agent_events.LiteAgentExecutionCompletedEvent, agent_events.LiteAgentExecutionErrorEvent)
_ENDS = (
    crew_events.CrewKickoffCompletedEvent,
    crew_events.CrewKickoffFailedEvent,
    flow_events.FlowFinishedEvent,
    flow_events.FlowFailedEvent,
    flow_events.FlowPausedEvent,
    *_AGENT_ENDS,
)
_LATER = (
    *_ENDS,
    flow_events.MethodExecutionFinishedEvent,
    flow_events.MethodExecutionFailedEvent,
    llm_events.LLMCallStartedEvent,
    llm_events.LLMCallCompletedEvent,
    llm_events.LLMCallFailedEvent,
    llm_guardrail_events.LLMGuardrailStartedEvent,
    llm_guardrail_events.LLMGuardrailCompletedEvent,
)
_FLUSH_SECONDS = 5


def _give_up(call: "_BusCall") -> None:
    if call.kickoff is not None:
        call.kickoff.cut_short()


# The calls being followed, by execution id. The dict is bounded, since a cancelled call has no end event.
_calls: Leftovers[object, "_BusCall"] = Leftovers(1000, _give_up)
_this_thread = threading.local()


class _BusCall:
    """A call whose events come over the bus."""

    def __init__(self, source: Any, started: Any) -> None:
        self.source = weakref.ref(source)
        self.waiting: list[tuple[Any, Any]] = []
        self._context = copy_context()  # events are translated in this, not in the caller's context
        self._lock = threading.RLock()
        self._context.run(self._start, source, started)
        scope = self.catch_up()
        self.kickoff: scopes.Kickoff | None = scope.kickoff if scope else None

    @staticmethod
    def _start(source: Any, started: Any) -> None:
        events.add_sink()
        events.translate(source, started)
        if (pending := getattr(source, "pending_feedback", None)) and not source.suppress_flow_events:
            flows.start_method(source, pending.method_name)

    def catch_up(self) -> scopes.Scope | None:
        """Translate what has arrived, and return the scope that this leads to."""
        with self._lock:
            arrived = [self.waiting.pop() for _ in range(len(self.waiting))]
            arrived.sort(key=lambda each: each[1].emission_sequence)
            for source, event in _without_crash(arrived):
                self._context.run(events.translate, source, event)
            return self._context.run(scopes.here)


@guarded
def receive(source: Any, event: Any) -> None:
    """The bus handler. It runs on CrewAI's pool, in a copy of the emitter's context."""
    attached = internals.has_sink()
    if attached and not _calls:
        return
    key = get_execution_uuid() or id(source)
    call = _calls.get(key)
    if call is None:
        if not attached and _can_follow(source, event) and scopes.is_recorded():
            _open(key, _BusCall(source, event))
        return
    is_last = isinstance(event, _ENDS) and call.source() is source
    if not attached and not (is_last and _ended_well(call, event)):
        call.waiting.append((source, event))
    if is_last and isinstance(event, _AGENT_ENDS):
        # Earlier events' handlers may still be running, and `flush` inside a handler would wait for itself.
        # With an empty context, the meter does not call `locate`, which would translate them out of order.
        closing = threading.Thread(
            target=Context().run, args=(_close, key, call, True), name="ocp-crewai-bus"
        )
        closing.start()
    elif is_last:
        _close(key, call, False)


def hand_over(hook_context: Any) -> bool:
    """In an inline hook: move a call that was followed over the bus to this context.

    False if there is none.
    """
    if getattr(hook_context.flow, "agent", None) is not None:
        crewai_event_bus.flush(_FLUSH_SECONDS)  # an agent does not wait for its start event's handlers
    crew = hook_context.crew or getattr(hook_context.agent, "crew", None)
    call = _calls.get(get_execution_uuid() or id(crew))
    if call is None:
        return False
    crewai_event_bus.flush(_FLUSH_SECONDS)
    scopes.move_to(call.catch_up())
    events.add_sink()
    return True


def locate() -> Step | Call | None:
    call = _calls.get(get_execution_uuid())
    scope = call.catch_up() if call else None
    return scope.place if scope else None


def kickoff_of(result: object) -> scopes.Kickoff | None:
    """The `Agent.kickoff` that returned `result`, matched by its text, since no hook sees the object."""
    mark, kickoff = getattr(_this_thread, "answer", (None, None))
    return kickoff if mark == _mark_of(getattr(result, "raw", "")) else None


def _mark_of(text: object) -> tuple[int, int]:
    return id(text), hash(str(text))


def _step_starting(step: Any) -> None:
    """Start a task or method here, since its start event went out before our sink was in place."""
    if internals.has_sink() or not hand_over(step):
        return
    if step.task is not None:
        crews.task_started(step.task, None)
    elif not step.flow.suppress_flow_events:
        flows.start_method(step.flow, step.step_name)


def _execution_ending(hook_context: Any) -> None:
    flow, error = hook_context.flow, hook_context.error
    had_sink = internals.has_sink()
    if not had_sink and not hand_over(hook_context):
        return
    key = get_execution_uuid()
    call = _calls.get(key)
    if flow is not None and not type(flow).is_crewai_internal:
        flows.execution_ending(hook_context)
        if call and call.kickoff and call.kickoff.ended:
            _close(key, call, False)
    elif call and had_sink:
        _agent_ending(call, flow, error)


def _agent_ending(call: _BusCall, executor: Any, error: BaseException | None) -> None:
    """End a lone agent's work from the inline hook, unless a guardrail is still to run.

    CrewAI does not wait for the end event's handlers, so they could come after the call has returned.
    """
    work, agent = scopes.here(), getattr(executor, "agent", None)
    if not (isinstance(work, Work) and agent is work.source() and agent is call.source()):
        return
    if error is not None:
        work.end("failed", error)
        return
    answer = getattr(executor.state.current_answer, "output", None)
    _this_thread.answer = _mark_of(answer), work.kickoff
    if not work.agent.guardrail:
        work.finish_try()
        work.kickoff.end()


_HOOKS = (
    hooks.Hook(InterceptionPoint.PRE_STEP, _step_starting),
    hooks.Hook(InterceptionPoint.EXECUTION_END, _execution_ending),
)


def _can_follow(source: Any, event: Any) -> bool:
    if isinstance(event, agent_events.LiteAgentExecutionStartedEvent):
        return get_execution_uuid() is not None  # without it, two calls of one agent look alike
    return isinstance(event, STARTS) and not getattr(source, "is_crewai_internal", False)


def _ended_well(call: _BusCall, event: Any) -> bool:
    """Whether this is an agent's completion event, which only repeats what the end hook reported."""
    return bool(call.kickoff and call.kickoff.ended) and isinstance(event, _AGENT_ENDS[0])


def _without_crash(arrived: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """The events without the refusal of a guardrail that really crashed.

    CrewAI reports both alike, but after a crash the agent fails with the same message.
    """
    match [event for _, event in arrived[-2:]]:
        case [llm_guardrail_events.LLMGuardrailCompletedEvent(error=str(said)), last]:
            if isinstance(last, _AGENT_ENDS[1]) and said.endswith(last.error):
                return [*arrived[:-2], arrived[-1]]
    return arrived


def _open(key: object, call: _BusCall) -> None:
    with hooks.lock:
        for hook in _HOOKS:
            hook.hold(call)
        if not _calls:
            for kind in _LATER:
                crewai_event_bus.register_handler(kind, receive)
        _calls.keep(key, call)


@guarded
def _close(key: object, call: _BusCall, flush: bool) -> None:
    if flush:
        crewai_event_bus.flush(_FLUSH_SECONDS)
    call.catch_up()
    with hooks.lock:
        if _calls.get(key) is call:
            del _calls[key]
        for hook in _HOOKS:
            hook.release(call)
        if not _calls:
            for kind in _LATER:
                crewai_event_bus.off(kind, receive)
