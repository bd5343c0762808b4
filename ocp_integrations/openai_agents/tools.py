"""Function spans. A tool call is not an attempt: it is counted on the attempt that made it."""

from asyncio import CancelledError
from time import perf_counter_ns
from typing import Any

from agents.tracing import FunctionSpanData, Span

from ocp_integrations.openai_agents import internals
from ocp_integrations.openai_agents.checks import TOOL_TRIPWIRES, UntracedChecks, decide
from ocp_integrations.openai_agents.scopes import Scope
from ocp_integrations.shim import Place, Step


class ToolScope(Scope):
    _in_check: tuple[int, Step] | None = None  # the untraced guardrail that last called a model

    def __init__(self, parent: Scope, data: FunctionSpanData) -> None:
        super().__init__(parent)
        self.in_runner = False
        self.refusals: list[Step] = []
        if self.agent is None and (agent := parent.working_agent()):
            self.agent, self.place = agent, agent.step
        if self.agent is not None:
            self.agent.requests.turn_has_tool = True
        self._started_ns = perf_counter_ns()

    def place_for_work(self) -> Place | None:
        if internals.TRACES_TOOL_GUARDRAILS or self.agent is None:
            return self.place
        if (guardrail := internals.tool_guardrail_at_work()) is None:
            return self.place
        if self._in_check is None or self._in_check[0] != id(guardrail):
            self._in_check = id(guardrail), self._untraced_checks().start(self.agent, guardrail)
        return self._in_check[1]

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        if self.agent is None:
            return
        data, has_error = span.span_data, span.error is not None
        for check in self.refusals:
            decide(self.agent, check, False, isinstance(error, TOOL_TRIPWIRES))
        if not internals.TRACES_TOOL_GUARDRAILS:
            self._untraced_checks().tool_ended(self.agent, internals.tool_guardrail_results() or [], error)
        surely_ran = not has_error and type(data.output) is str
        if surely_ran or not internals.tool_was_held_back():
            if data.name.startswith("codex") and internals.tool_is_codex():
                self.agent.call.request_count += 1
                # Codex spends in its own process, so this is unmetered
                self.agent.step.start_request(None).end()
            failed = has_error and not isinstance(error, CancelledError)
            self.agent.step.used_tool(
                data.name, (perf_counter_ns() - self._started_ns) // 1000, failed=failed
            )

    def _untraced_checks(self) -> UntracedChecks:
        assert self.agent is not None
        self.agent.untraced_checks = self.agent.untraced_checks or UntracedChecks()
        return self.agent.untraced_checks
