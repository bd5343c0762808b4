"""Reports each of an agent's model requests once.

Model spans are the source. Turn and task spans repeat their usage, and add that of nested calls. For a
`Model` class that starts no span, the runner's own list of responses stands in.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agents.tracing import ResponseSpanData, Span
from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.openai_agents import internals, usage
from ocp_integrations.openai_agents.model_choice import Choice
from ocp_integrations.openai_agents.scopes import End, Scope
from ocp_integrations.shim import (
    CUT_SHORT,
    REFUSED,
    UNMETERED,
    Reply,
    Request,
    Requested,
    Step,
    current_place,
    reply_of_error,
    with_lifetimes,
    word,
)

if TYPE_CHECKING:
    from ocp_integrations.openai_agents.calls import CallScope


@dataclass(slots=True, eq=False)
class AgentRequests:
    """An agent's own model requests."""

    call: "CallScope"
    step: Step
    choice: Choice
    has_spans: bool = False  # its model starts a span for each request
    spans_had_usage: bool = False  # since the last `catch_up`
    lacks_usage: Request | None = None  # the request of the latest span, if that ended well but without usage
    unlisted_calls: int = 0  # announced model calls whose response the runner has not listed
    between_requests: bool = False  # a guardrail is running before or after the model's turn
    in_turns: bool = False  # turn spans are on
    turn_usage: object = None  # the usage of the turn that raised, if it is this agent's alone
    turn_has_inner_call: bool = False
    turn_has_tool: bool = False

    @property
    def are_unannounced(self) -> bool:
        """Whether no span starts ahead of a request, neither the model's nor a turn's."""
        return not (self.has_spans or self.in_turns)

    def start_request(self, *, afterwards: bool = False) -> Request:
        self.call.request_count += 1
        name, effort = self.choice.model
        return Request(self.step.run, self.step.key, name, None, effort, by_hand=afterwards)

    def end_request(self, request: Request, reply: Reply) -> None:
        if self.choice.service_tier and not reply.service_tier:
            reply = replace(reply, service_tier=self.choice.service_tier)
        if self.choice.cache_points:
            reply = with_lifetimes(reply, self.choice.cache_points)
        request.end(reply)

    def catch_up(self) -> bool:
        """Report the runner's responses that no span has reported. True if there were new responses."""
        responses, seen = self.call.responses(), self.call.responses_seen
        if len(responses) <= seen:
            return False
        self.call.responses_seen = len(responses)
        self.unlisted_calls -= len(responses) - seen
        if self.spans_had_usage:
            self.spans_had_usage = False
            return True
        for response in responses[seen:]:
            request, self.lacks_usage = self.lacks_usage, None
            for _ in range(0 if self.has_spans else response.usage.requests - 1):
                self.start_request(afterwards=True).end(REFUSED)  # a retry: the usage is that of all tries
            self.end_request(
                request or self.start_request(afterwards=True), usage.reply_of_usage(response.usage)
            )
        return True

    def start_turn(self) -> None:
        self.catch_up()
        self.in_turns = True
        self.turn_has_inner_call = self.turn_has_tool = self.between_requests = False

    def turn_raised(self, turn_usage: object) -> None:
        if not self.turn_has_inner_call and (internals.ISOLATES_SPAN_USAGE or self.call.outer is None):
            self.turn_usage = turn_usage

    def close(self, error: BaseException | None) -> None:
        """Report what is left at the agent's end.

        The runner does not list the response of a turn that raised.
        """
        last_turn_is_told = self.catch_up() and self.in_turns
        if error is None or self.has_spans or last_turn_is_told:
            return
        if self.turn_usage is not None:
            self.end_request(self.start_request(afterwards=True), usage.reply_of_usage(self.turn_usage))
        elif self.choice.custom and self._asked_before(error):
            is_models_error = not (self.turn_has_tool or self.turn_has_inner_call)
            self.start_request(afterwards=True).end(reply_of_error(error) if is_models_error else CUT_SHORT)

    def _asked_before(self, error: BaseException) -> bool:
        """Whether the turn that `error` ended had got as far as its model."""
        if self.between_requests:
            return False
        if internals.ANNOUNCES_MODEL_CALLS:
            return self.unlisted_calls > 0
        return internals.may_follow_model_call(error)


class _ModelSpan(Struct):
    """A response span or a generation span."""

    request: Request
    requests: AgentRequests | None = None  # None for the host's own request

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        requests, data = self.requests, span.span_data
        read = self.request.already_read(usage.response_id(data)) if self.request.seen_on_wire else None
        reply = read or usage.reply_of(data)
        if error is not None and reply.tokens is None:
            reply = reply_of_error(error)
        if requests is None:
            self.request.end(reply)
            return
        requests.end_request(self.request, reply)
        if reply.tokens is not None or data.usage is not None:
            requests.spans_had_usage = True
        elif error is None:
            requests.lacks_usage = self.request


def start_model_span(parent: Scope, data: Any) -> End | None:
    agent = parent.agent
    if agent is None or not parent.in_runner:
        request = _hosts_own_request(parent, usage.requested(data))
        return _ModelSpan(request).end if request else None
    requests = agent.requests
    requests.has_spans, requests.lacks_usage = True, None
    if isinstance(data, ResponseSpanData):  # it names no model yet, and never will with sensitive data off
        return _ModelSpan(requests.start_request(), requests).end
    requests.call.request_count += 1
    model, provider, effort = usage.requested(data)
    request = requests.step.start_request(
        model or requests.choice.model.name,
        provider=provider,
        effort=requests.choice.untraced_effort or effort,
    )
    return _ModelSpan(request, requests).end


def start_voice_request(parent: Scope, data: Any) -> End | None:
    """Report a speech or transcription request. It is billed, but only the meter can read its usage."""
    request = _hosts_own_request(parent, Requested(word(data.model), None, None))
    if request is None:
        return None
    return lambda span, error: request.end(UNMETERED if error is None else reply_of_error(error))


def _hosts_own_request(parent: Scope, requested: Requested) -> Request | None:
    """Report a model call that a tool, a guardrail or plain code in a trace made without a `Runner`."""
    place = current_place() if parent.has_foreign_step_inside() else parent.place_for_work()
    if place is None:
        return None
    if parent.call is not None:
        parent.call.request_count += 1
    return Request(place.run, place.step_key, *requested)
