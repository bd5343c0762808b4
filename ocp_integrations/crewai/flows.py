"""The events of flows and their methods."""

import sys
import weakref
from typing import Any

from crewai.events.types.flow_events import (
    FlowFailedEvent,
    MethodExecutionFailedEvent,
    MethodExecutionFinishedEvent,
    MethodExecutionStartedEvent,
)
from crewai.execution import get_execution_uuid
from crewai.flow.async_feedback.types import HumanFeedbackPending
from crewai.hooks import InterceptionPoint

from ocp_integrations.crewai import agents, flow_shape, internals, limits
from ocp_integrations.crewai.hooks import Hook
from ocp_integrations.crewai.scopes import Error, Kickoff, Scope, find, here, kickoff_of
from ocp_integrations.shim import Ending, guarded

# The key for the run's id in the pending feedback's metadata, the one thing that CrewAI stores for a resume.
_RUN_ID = "ocp_run_id"
_BOUNDARIES = (InterceptionPoint.EXECUTION_START, InterceptionPoint.EXECUTION_END)


class FlowKickoff(Kickoff):
    """One kickoff or resume of a flow.

    `announced` says that its start event has come; a kickoff is made earlier, in CrewAI's start hook,
    which a resume lacks.
    """

    def __init__(self, flow: Any, *, announced: bool) -> None:
        self.shape = flow_shape.shape_of(flow)
        self.announced = announced
        self.running: dict[Method, None] = {}
        pending = flow.pending_feedback if announced else None
        if pending and pending.execution_uuid not in (None, get_execution_uuid()):
            pending = None  # a paused flow that is kicked off afresh
        self.resumed_method = pending.method_name if pending else None
        self.lacks_end_event = internals.defers_end(flow)
        self.is_paused = False
        super().__init__(flow, self.shape.workflow, resumes=pending and pending.metadata.pop(_RUN_ID, None))
        if self.lacks_end_event or not announced:
            _END.hold(self)

    def end(self, ending: Ending | None = None, error: Error = None) -> None:
        # Listeners that lose a race, or are under way at a pause, are cancelled without an event.
        for method in list(self.running):
            method.cut_short()
        self.is_paused = ending == "paused"
        if self.is_paused and self.lacks_end_event and self.coroutine and (call := self.coroutine()):
            # keep the end hook: nothing else reports a failure to save the pause
            weakref.finalize(call, _END.release, self)
        else:
            _END.release(self)
        super().end(ending, error)


class Method(Scope):
    kickoff: FlowKickoff

    def __init__(self, flow: Any, kickoff: FlowKickoff, name: str) -> None:
        super().__init__(flow, kickoff)
        self.kickoff = kickoff
        self.place = self.step = kickoff.call.start_step(name, work=name)
        self.asked_us: int | None = None
        # A resumed method needs no `directive` event of its own, since the resume has one.
        self.awaits_feedback = name in kickoff.shape.asks_person and name != kickoff.resumed_method
        kickoff.resumed_method = None
        kickoff.running[self] = None

    def end(self, ending: Ending | None = None, error: Error = None) -> None:
        self.leave()
        self.kickoff.running.pop(self, None)
        self.step.end(*limits.outcome_in(self.step.run, ending, error))

    def cut_short(self, error: Error = None) -> None:
        if self.kickoff.running.pop(self, True) is None:
            self.step.end("canceled")

    def directed(self, how: str) -> None:
        asked_us, self.asked_us = self.asked_us, None
        self.step.directed(how, waited_us=self.step.run.now() - asked_us if asked_us else 0)


def flow_starting(flow: Any) -> None:
    _end_earlier_turn(flow)
    FlowKickoff(flow, announced=False)


def flow_started(flow: Any, event: object) -> None:
    if type(flow).is_crewai_internal:
        agents.executor_started(flow)
        return
    kickoff = here()
    if isinstance(kickoff, FlowKickoff) and kickoff.source() is flow and not kickoff.announced:
        kickoff.announced = True
        if not kickoff.lacks_end_event:
            _END.release(kickoff)
    else:
        _end_earlier_turn(flow)
        FlowKickoff(flow, announced=True)


def execution_ending(hook_context: Any) -> None:
    """End a flow that will send no end event: a turn of a conversation, or one with invalid inputs."""
    flow, error = hook_context.flow, hook_context.error
    kickoff = None if flow is None else find(FlowKickoff, flow)
    if kickoff and not kickoff.ended and (kickoff.lacks_end_event or not kickoff.announced):
        kickoff.enter()  # do not leave it, since a later hook may still abort
        kickoff.end(None if error is None else "failed", error)
    elif error is not None:
        _fail_unsaved_pause(flow, error)


_END = Hook(InterceptionPoint.EXECUTION_END, execution_ending)


@guarded
def hook_aborted(point: str) -> None:
    """End a flow that a hook aborted at its start or end, since no end hook will follow."""
    kickoff = here()
    if point in _BOUNDARIES and isinstance(kickoff, FlowKickoff) and kickoff.lacks_end_event:
        kickoff.end("failed", sys.exception())


def flow_finished(flow: Any, event: object) -> None:
    if type(flow).is_crewai_internal:
        agents.executor_finished(flow)
    else:
        _end_flow(flow)


def flow_failed(flow: Any, event: FlowFailedEvent) -> None:
    if type(flow).is_crewai_internal:
        agents.executor_failed(flow, event.error)
    elif not _end_flow(flow, "failed", event.error):
        _fail_unsaved_pause(flow, event.error)


def _fail_unsaved_pause(flow: Any, error: BaseException) -> None:
    """Fail a run that has just paused: CrewAI announces a pause before it saves it, and saving can raise."""
    latest = kickoff_of(flow)
    if isinstance(latest, FlowKickoff) and latest.is_paused and latest.execution == get_execution_uuid():
        latest.end("failed", error)


def flow_paused(flow: Any, event: object) -> None:
    _mark_pending(flow)
    _end_flow(flow, "paused")


def _end_flow(flow: Any, ending: Ending | None = None, error: Error = None) -> bool:
    """End the flow's kickoff. False if it has none under way here."""
    kickoff = find(FlowKickoff, flow)
    if kickoff is None or kickoff.ended:
        return False
    kickoff.leave()
    kickoff.end(ending, error)
    return True


def _end_earlier_turn(flow: Any) -> None:
    kickoff = here()
    if isinstance(kickoff, FlowKickoff) and kickoff.source() is flow:
        kickoff.leave()
        kickoff.cut_short()


def method_started(flow: Any, event: MethodExecutionStartedEvent) -> None:
    if not type(flow).is_crewai_internal:
        start_method(flow, event.method_name)


def start_method(flow: Any, name: str) -> None:
    # A conversation that is resumed has neither a start hook nor a start event.
    kickoff = find(FlowKickoff, flow)
    if kickoff is None or kickoff.ended:
        kickoff = FlowKickoff(flow, announced=True)
    Method(flow, kickoff, name)


def method_finished(flow: Any, event: MethodExecutionFinishedEvent) -> None:
    if method := find(Method, flow):
        if method.awaits_feedback:
            method.directed("human_feedback")
        method.end()
        method.kickoff.shape.report_route(method.step, flow, event.result)


def method_failed(flow: Any, event: MethodExecutionFailedEvent) -> None:
    if method := find(Method, flow):
        method.end("failed", event.error)


def method_paused(flow: Any, event: object) -> None:
    _mark_pending(flow)
    if method := find(Method, flow):
        method.end("paused")


def person_asked(flow: Any, event: object) -> None:
    if method := find(Method, flow):
        method.asked_us = method.step.run.now()


def feedback_received(flow: Any, event: object) -> None:
    if method := find(Method, flow):
        method.awaits_feedback = False
        method.directed("human_feedback")


def input_received(flow: Any, event: Any) -> None:
    if (method := find(Method, flow)) and event.response is not None:
        method.directed("human_input")


def _mark_pending(flow: Any) -> None:
    pause, kickoff = sys.exception(), find(FlowKickoff, flow)
    if kickoff is not None and isinstance(pause, HumanFeedbackPending):
        # A new dict: the old one is the decorator's, and all runs share it.
        pause.context.metadata = {**pause.context.metadata, _RUN_ID: kickoff.call.run.id}
