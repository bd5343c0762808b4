"""An agent span, which is one attempt, its turns, and the handoff that may end it."""

from typing import TYPE_CHECKING, Any

from agents.tracing import HandoffSpanData, Span, TurnSpanData

from ocp_integrations.openai_agents.endings import CANCELED, FAILURES, FINISHED, OUT_OF_TURNS, REFUSED
from ocp_integrations.openai_agents.requests import AgentRequests
from ocp_integrations.openai_agents.scopes import End, Scope
from ocp_integrations.openai_agents.team import Member
from ocp_integrations.shim import Outcome, Step

if TYPE_CHECKING:
    from ocp_integrations.openai_agents.calls import CallScope
    from ocp_integrations.openai_agents.checks import UntracedChecks


class AgentScope(Scope):
    call: "CallScope"
    member: Member
    step: Step
    requests: AgentRequests
    in_runner = True
    ahead_of_span = False  # made before its span, which may never start
    hands_to: str | None = None
    refused = False
    failure: Outcome | None = None  # how the span says that it failed, even if no exception does
    untraced_checks: "UntracedChecks | None" = None

    def __init__(self, call: "CallScope", member: Member, previous: "AgentScope | None") -> None:
        self.trace = call.trace
        self.call = call
        self.member = member
        source = previous.step if previous is not None and previous.hands_to is not None else None
        self.place = self.step = call.handle.start_step(member.name, handed_from=source)
        self.requests = AgentRequests(call, self.step, member.choice)

    @property
    def agent(self) -> "AgentScope":  # type: ignore[override]
        return self

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        call, self.untraced_checks = self.call, None
        if span.error is not None:
            self.failure = FAILURES.get(span.error["message"])
        if error is None and self.hands_to is not None and not (call.refused or call.crash):
            self.requests.close(None)
            self.step.end()
            call.handed_off()
            return
        outcome = call.outcome(error)
        self.requests.close(None if self.failure is OUT_OF_TURNS else error)
        self.end_step(outcome)
        if not call.has_span:
            call.close(outcome)

    def end_turn(self, span: Span[Any], error: BaseException | None) -> None:
        if span.error is not None:
            self.failure = FAILURES.get(span.error["message"])
        if error is not None:
            self.requests.turn_raised(span.span_data.usage)

    def end_step(self, of_call: Outcome) -> None:
        outcome = of_call
        if of_call is REFUSED and not self.refused:  # a slow input guardrail refused an earlier agent
            outcome = FINISHED if self.hands_to else CANCELED
        # the agent failed, and an error handler gave the answer
        elif of_call is FINISHED and self.failure is not None:
            outcome = self.failure
        self.step.end(*outcome)


def start_turn(parent: Scope, data: TurnSpanData) -> End | None:
    if (agent := parent.agent) is None:
        return None
    agent.requests.start_turn()
    return agent.end_turn


class HandoffScope(Scope):
    def __init__(self, parent: Scope, data: HandoffSpanData) -> None:
        super().__init__(parent)
        if self.in_runner and (agent := parent.working_agent()):
            self.agent, self.place = agent, agent.step

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        if self.in_runner and self.agent is not None and error is None:
            self.agent.hands_to = span.span_data.to_agent
