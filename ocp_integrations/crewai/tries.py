"""A task's or an agent's tries, and the guardrails between them."""

import sys
from typing import Any

from crewai.events.types.llm_guardrail_events import LLMGuardrailCompletedEvent, LLMGuardrailStartedEvent

from ocp_integrations.crewai import limits
from ocp_integrations.crewai.crew_shape import check_names
from ocp_integrations.crewai.scopes import Error, Kickoff, Scope, find
from ocp_integrations.crewai.usage import requested
from ocp_integrations.shim import Ending, Step

# CrewAI turns a judge's error, and a decider's missing or malformed answer, into a refusal that begins so.
_JUDGE_FAILED = (
    "Error while validating the task output",
    "No decision was returned for predicate",
    "Decision answered predicate",
    "Decision for predicate",
)


class Work(Scope):
    """A task, or an agent that was called by itself. Each try is a step."""

    is_early = False  # true if it began before its start event

    def __init__(self, source: object, kickoff: Kickoff, name: str, *, replay: bool = False) -> None:
        super().__init__(source, kickoff)
        self.kickoff = kickoff
        self.name = name
        self.place = self.step = kickoff.call.start_step(name, work=name, replay=replay)
        self.checks_passed = 0  # those that passed are not run again on a later try
        self.try_is_lost = False  # the try failed or was refused, so any more work is the next try
        self.answered_us: int | None = None  # when the agent last gave an answer in this try
        self._working = True
        self._agent_started = False
        self._ended = False
        # While a model call is due: how many requests the step had before it.
        self._requests_before: int | None = 0
        self._call_is_certain = False

    @property
    def agent(self) -> Any:
        source = self.source()
        return getattr(source, "agent", source)

    def begin(self) -> None:
        # An agent that ran out of time goes on spending after its task has ended.
        if self.try_is_lost and not self._ended:
            self.place = self.step = self.kickoff.call.start_step(self.name, work=self.name)
            self.try_is_lost, self.answered_us, self._working, self._agent_started = False, None, True, False
            self._requests_before, self._call_is_certain = 0, False

    def expect_model_call(self, *, certain: bool = False) -> None:
        """Note that a model call is due: the agent is starting or, with `certain`, is about to make one."""
        self._requests_before, self._call_is_certain = self.step.request_count, certain

    def count_unreported_call(self, *, only_if_certain: bool = False) -> None:
        """Once the model has answered, count a request if neither an event nor the meter reported one."""
        before, self._requests_before = self._requests_before, None
        if before is None or (only_if_certain and not self._call_is_certain):
            return
        if before == self.step.request_count:
            _note_silent_model(self.step, self.agent.llm)

    def start_agent(self) -> None:
        # Early releases retry with no error event, from the error's handler.
        if self._agent_started and (error := sys.exception()):
            self.fail_try(error)
        self.begin()
        self._agent_started = True

    def finish_try(self) -> None:
        if self._working:
            self._working = False
            self.count_unreported_call()
            self.step.end()

    def fail_try(self, error: Error) -> None:
        """End the try as failed, unless a guardrail has refused it or crashed, and so caused the error."""
        if not self.try_is_lost:
            self.try_is_lost, self._working = True, False
            self.step.end(*limits.outcome_in(self.step.run, "failed", error))

    def end(self, ending: Ending | None = None, error: Error = None) -> None:
        """End the last try, and the call too if this work is all of it."""
        self.leave(error)
        self._ended = True
        if ending == "failed":
            self.fail_try(error)
        else:
            self.finish_try()
        if self.kickoff.source() is self.source():
            self.kickoff.leave()
            self.kickoff.end(ending, error)

    def cut_short(self, error: Error = None) -> None:
        if self._working:
            self._working = False
            self.step.end("canceled")


class Check(Scope):
    """One run of a guardrail."""

    def __init__(self, source: object, work: Work, kind: str | None) -> None:
        super().__init__(source, work)
        self.kickoff = work.kickoff
        self.is_judge = kind not in ("function", "hallucination")
        self.judge_error: Error = None
        self._work = work
        self._step: Step | None = None
        self.place = work.step
        # The hallucination guardrail passes everything unread. It is a gate only once it does something.
        if kind != "hallucination":
            self.begin()

    def begin(self) -> None:
        if self._step is None:
            work = self._work
            names = check_names(work.source())[work.checks_passed :]
            name = names[0] if names else f"guardrail-{work.checks_passed + 1}"
            self.place = self._step = work.step.start_check(name)

    def cut_short(self, error: Error = None) -> None:
        self._work.try_is_lost = True
        self.begin()
        self.place.end(*limits.outcome_in(self.place.run, "failed" if error else "canceled", error))

    def complete(self, passed: bool, feedback: str | None) -> None:
        # A guardrail that raises is reported as a refusal, in the words of its error.
        error = sys.exception()
        if error is not None and feedback in (f"{type(error).__name__}: {error}", str(error)):
            self.cut_short(error)
            return
        if not passed:
            self._work.try_is_lost = True
            self.begin()
        if self._step is not None:
            self._give_verdict(self._step, passed, feedback)
        self._work.checks_passed += passed

    def _give_verdict(self, step: Step, passed: bool, feedback: str | None) -> None:
        if self.is_judge and not (step.request_count or self.judge_error):
            _note_silent_model(step, None)
        if self.is_judge and not passed and (self.judge_error or str(feedback).startswith(_JUDGE_FAILED)):
            step.end(*limits.outcome_in(step.run, "failed", self.judge_error or "Exception"))
        else:
            step.decided(passed, feedback=feedback)
            step.end()
        self.judge_error = None


def guardrail_started(source: Any, event: LLMGuardrailStartedEvent) -> None:
    if work := find(Work, source):
        work.enter()
        work.begin()
        work.finish_try()
        Check(source, work, event.guardrail_type)


def guardrail_completed(source: Any, event: LLMGuardrailCompletedEvent) -> None:
    if check := find(Check, source):
        check.leave()
        check.complete(event.success, event.error)


def _note_silent_model(step: Step, llm: Any) -> None:
    """Record an unmetered request for an LLM that reported none, so that its work does not look free."""
    model, provider, effort = requested(llm)
    step.start_request(model, provider=provider, effort=effort).end()
