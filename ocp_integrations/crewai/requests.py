"""The events of model requests."""

import sys
from contextvars import ContextVar
from typing import Any

from crewai.events.types.llm_events import LLMCallCompletedEvent, LLMCallFailedEvent, LLMCallStartedEvent
from crewai.hooks import InterceptionPoint
from msgspec import Struct

from ocp_integrations.crewai import crews, internals
from ocp_integrations.crewai.hooks import Hook
from ocp_integrations.crewai.scopes import Scope, here
from ocp_integrations.crewai.tries import Work
from ocp_integrations.crewai.usage import completes_twice, fields_of, reply_of, requested
from ocp_integrations.shim import (
    REPLAYED,
    LimitExceeded,
    LiveRun,
    Reply,
    Request,
    Tokens,
    guarded,
    has_limit,
    innermost,
    limit_reached,
    reply_of_error,
    whereabouts,
)

# The most open requests kept for a context. They nest when an LLM object runs a tool, and cancelled ones
# never end.
_MOST_OPEN = 8


class _Sent(Struct):
    call_id: str
    llm_id: int
    request: Request
    ended: bool = False
    completed: bool = False  # a call can also fail in a tool, and then complete
    tokens: Tokens | None = None

    def complete(self, reply: Reply) -> None:
        self.ended, self.completed, self.tokens = True, True, reply.tokens
        self.request.end(reply)


_sent: ContextVar[tuple[_Sent, ...]] = ContextVar("ocp_crewai_requests", default=())
_remote: ContextVar[Request | None] = ContextVar("ocp_crewai_remote_agent", default=None)


@guarded
def start_or_refuse(llm: Any, event: LLMCallStartedEvent) -> LimitExceeded | None:
    """Report a model call that is starting, or return the limit's error to refuse it with.

    This is only for an event that comes inline, and so before the request is sent.
    """
    run, step_key = _payer()
    if run is None:
        return None
    stop = limit_reached(run)
    if stop is None:
        _report(run, step_key, llm, event)
    return stop


def request_started(llm: Any, event: LLMCallStartedEvent | LLMCallCompletedEvent) -> _Sent | None:
    run, step_key = _payer()
    return None if run is None else _report(run, step_key, llm, event)


def _report(
    run: LiveRun, step_key: int | None, llm: Any, event: LLMCallStartedEvent | LLMCallCompletedEvent
) -> _Sent:
    model, provider, effort = requested(llm)
    is_late = isinstance(event, LLMCallCompletedEvent)
    sent = _Sent(event.call_id, id(llm), Request(run, step_key, model, provider, effort, by_hand=is_late))
    earlier = _sent.get()
    _sent.set((sent, *[each for each in earlier[:_MOST_OPEN] if not each.ended]) if earlier else (sent,))
    return sent


def remote_agent_asked(source: Any, event: object) -> None:
    """Record an unmetered request: an A2A agent spends in another process, and does not say how much."""
    run, step_key = _payer()
    if run is not None:
        _remote.set(Request(run, step_key, None, None, None))


def remote_agent_answered(source: Any, event: object) -> None:
    if (request := _remote.get()) is not None:
        _remote.set(None)
        request.end()


def _refusal() -> LimitExceeded | None:
    run = _payer()[0]
    return None if run is None else limit_reached(run)


def _before_model_call(hook_context: Any) -> LimitExceeded | None:
    work = here()
    if not isinstance(work, Work):
        return _refusal()
    work.count_unreported_call(only_if_certain=True)
    if (stop := _refusal()) is None:
        work.expect_model_call(certain=True)
    return stop


_BEFORE_MODEL_CALL = Hook(InterceptionPoint.PRE_MODEL_CALL, _before_model_call)


def watch_model_calls(executor: Any, scope: Scope) -> None:
    """Under a limit, have an agent ask before each model call: a custom LLM class need not emit events."""
    hooks = executor.before_llm_call_hooks
    if has_limit(scope.place.run):
        if _BEFORE_MODEL_CALL not in hooks:
            hooks.append(_BEFORE_MODEL_CALL)
    elif _BEFORE_MODEL_CALL in hooks:  # an agent keeps its executor for later runs
        hooks.remove(_BEFORE_MODEL_CALL)


def _payer() -> tuple[LiveRun | None, int | None]:
    """The run and the step that a request which starts here is charged to."""
    crews.join_starting_crew()
    scope = here()
    if scope is not None:
        scope.begin()
        if not scope.kickoff.ended and scope.place.run.is_open:
            place = innermost(scope.place)
            return place.run, place.step_key
    run, step_key = whereabouts()
    if run is None and scope is not None:  # after its run has closed, a scope still takes spend
        return scope.place.run, scope.place.step_key
    return run, step_key


def request_completed(llm: Any, event: LLMCallCompletedEvent) -> None:
    """Record a call's usage.

    One call can complete twice: with and without usage, or once for each of two requests.
    """
    sent = _find(llm, event.call_id) or request_started(llm, event)
    if sent is None:
        return
    fields = fields_of(llm)
    read_by_meter = sent.request.already_read(event.response_id) if event.usage else None
    reply = read_by_meter or reply_of(event.usage, fields)
    if sent.completed and (reply.tokens != sent.tokens if sent.tokens else not completes_twice(fields)):
        sent = request_started(llm, event) or sent
    sent.complete(reply)


def request_failed(llm: Any, event: LLMCallFailedEvent) -> None:
    sent = _find(llm, event.call_id)
    if sent is not None and not sent.ended:
        sent.ended = True
        error = sys.exception()
        sent.request.end(REPLAYED if internals.denied_by_hook(error) else reply_of_error(error))


def _find(llm: Any, call_id: str) -> _Sent | None:
    # A custom LLM class that opens no call context gets a new id on each event.
    for sent in _sent.get():
        if sent.call_id == call_id or (sent.llm_id == id(llm) and not sent.ended):
            return sent
    return None
