"""Guardrails as gates. `triggered=False` alone is not a pass: a crashed or cancelled one reports it too."""

import re
from typing import TYPE_CHECKING, Any

from agents import (
    InputGuardrailTripwireTriggered,
    OutputGuardrail,
    OutputGuardrailTripwireTriggered,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
)
from agents.tracing import GuardrailSpanData, Span

from ocp_integrations.openai_agents import internals
from ocp_integrations.openai_agents.endings import raised
from ocp_integrations.openai_agents.scopes import Scope
from ocp_integrations.openai_agents.team import guardrail_name
from ocp_integrations.shim import Guardrail, Step

if TYPE_CHECKING:
    from ocp_integrations.openai_agents.agent import AgentScope

_TOOL_SPAN_NAME = re.compile(r"Tool (?:input|output) \((.*)\)", re.DOTALL)
TOOL_TRIPWIRES = (ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered)
_TRIPWIRES = (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered, *TOOL_TRIPWIRES)


class CheckScope(Scope):
    _check: Step | None = None

    def __init__(self, parent: Scope, data: GuardrailSpanData) -> None:
        super().__init__(parent)
        agent = self.agent = parent.working_agent()
        self._refusals = parent.refusals
        # Input and output guardrails end the call when they trigger.
        self._of_runner, self.in_runner = self.in_runner, False
        if agent is None:
            return
        if self._of_runner:
            self.place = self._check = _start_agents_check(agent, data.name)
        else:
            match = _TOOL_SPAN_NAME.fullmatch(data.name)
            self.place = self._check = _start_tool_check(agent, match[1] if match else data.name)

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        if self._check is None or self.agent is None:
            return
        if error is not None:
            outcome = raised(error)
            self._check.end(*outcome)
            if outcome.ending == "failed" and self._of_runner:
                self.agent.call.crash = type(error).__name__
        elif span.span_data.triggered and self._refusals is not None:
            self._refusals.append(self._check)
        else:
            decide(self.agent, self._check, not span.span_data.triggered, self._of_runner)


class UntracedChecks:
    """An agent's tool guardrails, on SDK releases that give them no span.

    They are read at their tool's end.
    """

    def __init__(self) -> None:
        # the checks that have called a model, by the guardrail's `id`
        self._started: dict[int, list[Step]] = {}
        # the results already reported, kept so that their `id`s are not reused
        self._told: dict[int, object] = {}

    def start(self, agent: "AgentScope", guardrail: internals.Guardrail) -> Step:
        check = _start_tool_check(agent, guardrail.get_name())
        self._started.setdefault(id(guardrail), []).append(check)
        return check

    def tool_ended(self, agent: "AgentScope", results: list[Any], error: BaseException | None) -> None:
        for result in results:
            if id(result) not in self._told:
                self._told[id(result)] = result
                behavior = result.output.behavior["type"]
                check = self._take(agent, result.guardrail)
                decide(agent, check, behavior == "allow", behavior == "raise_exception")
        if error is not None and not isinstance(error, TOOL_TRIPWIRES):
            cause = error.__cause__ or error
            if guardrail := internals.tool_guardrail_at_work(cause):
                self._take(agent, guardrail).end(*raised(cause))

    def _take(self, agent: "AgentScope", guardrail: internals.Guardrail) -> Step:
        if not self._started.get(id(guardrail)):
            self.start(agent, guardrail)
        return self._started[id(guardrail)].pop(0)


def _start_agents_check(agent: "AgentScope", span_name: str) -> Step:
    guardrail = internals.running_guardrail()
    name = (agent.member.guardrail_names or {}).get(id(guardrail), span_name)
    on_output = isinstance(guardrail, OutputGuardrail) or Guardrail(name) in agent.member.output_guardrails
    if on_output or not getattr(guardrail, "run_in_parallel", True):
        agent.requests.between_requests = True
    return agent.step.start_check(name, "output" if on_output else "input")


def _start_tool_check(agent: "AgentScope", name: str) -> Step:
    return agent.step.start_check(guardrail_name(name, 1), "tool")


def decide(agent: "AgentScope", check: Step, passed: bool, stops: bool) -> None:
    check.decided(passed, stops=stops)
    check.end()
    if stops and not passed:
        agent.refused = agent.call.refused = True
        if agent.call.handle.step_key is None:  # out of a node or a tool, a tripwire is that step's failure
            check.run.refusal_errors = _TRIPWIRES
