"""Ends a `Runner` call whose run has reached `max_usd` or `max_requests`.

The meter refuses HTTP requests. This covers the models that send none, and a tool or a guardrail that
catches the refusal. Without a limit, spans are left as they are.
"""

import sys
from asyncio import CancelledError
from collections.abc import Callable
from typing import Any

from agents.tracing import Span, get_current_span
from agents.tracing.spans import NoOpSpan
from wrapt import ObjectProxy

from ocp_integrations.openai_agents import spans
from ocp_integrations.shim import (
    LimitExceeded,
    LiveRun,
    guarded,
    has_limit,
    limit_reached,
    limits_are_used,
    stopped_by,
    warn_once,
    whereabouts,
)

_MODEL_CALLS = ("response", "generation")
_WATCHED = frozenset(("turn", "function", "guardrail", *_MODEL_CALLS))
_MODEL_UNSEEN = (
    "An agent calls tools although no model request was seen, so max_usd and max_requests cannot stop it. "
    "A model that sends no HTTP request is counted only with the Agents SDK's tracing on."
)


class AbortError(Exception):
    """The SDK never retries a model call whose error was caused by one of this name."""


def within_limits(span: Span[Any]) -> Span[Any]:
    """Enforce limits on a span that the SDK is about to start, and return the span to use.

    Raises `LimitExceeded` if the span would call a model after a limit has been reached.
    """
    if not limits_are_used():
        return span
    kind = span.span_data.type
    run = _limited_run() if kind in _WATCHED else None
    if run is None:
        return span
    if kind == "function" and isinstance(span, NoOpSpan):
        _warn_if_model_is_unseen(run)
    if kind == "turn" and (stop := _before_model_call(run)):
        raise stop
    if kind in _MODEL_CALLS and (stop := _before_model_call(run)):
        raise stop from AbortError("This model call is not to be retried.")
    # Only an agent's or a task's direct children raise at their end. Raising inside a turn would cancel
    # parallel tools, and lose their requests in flight.
    parent = get_current_span()
    if parent is not None and parent.span_data.type in ("agent", "task"):
        return _StoppingSpan(span, run)  # type: ignore[return-value]
    return span


class _StoppingSpan(ObjectProxy):  # type: ignore[type-arg]
    """A span that raises `LimitExceeded` at its end if the run was stopped, whoever caught the refusal."""

    def __init__(self, span: Span[Any], run: LiveRun) -> None:
        super().__init__(span)
        self._self_run = run

    def __exit__(self, *error: Any) -> None:
        self._end(self.__wrapped__.__exit__, *error)

    def finish(self, reset_current: bool = False) -> None:
        self._end(self.__wrapped__.finish, reset_current)

    def _end(self, end_span: Callable[..., object], *args: object) -> None:
        try:
            if stop := _at_end(self._self_run, self.span_data.type, sys.exception()):
                raise stop
        finally:
            end_span(*args)  # processors see the span end with that error


@guarded
def _limited_run() -> LiveRun | None:
    run = whereabouts()[0]
    return run if run is not None and has_limit(run) else None


@guarded
def _warn_if_model_is_unseen(run: LiveRun) -> None:
    totals = run.totals()
    if not (totals.requests or totals.unmetered_requests or totals.lacks_earlier):
        warn_once("limit on an untraced model", _MODEL_UNSEEN)


@guarded
def _before_model_call(run: LiveRun) -> LimitExceeded | None:
    if agent := spans.current_agent():
        agent.requests.catch_up()
    return limit_reached(run)


@guarded
def _at_end(run: LiveRun, kind: str, error: BaseException | None) -> LimitExceeded | None:
    if isinstance(error, LimitExceeded | CancelledError) or not isinstance(error, Exception | None):
        return None
    agent = spans.current_agent()
    if kind == "function" and agent and agent.requests.are_unannounced:
        return _before_model_call(run)  # check now: no span will announce the next model call
    return stopped_by(run)
