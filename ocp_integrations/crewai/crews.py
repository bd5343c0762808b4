"""The events of crews, their tasks, and agents at work on a task."""

import sys
import weakref
from contextvars import ContextVar
from typing import Any

from crewai import Crew, Task
from crewai.events.types.agent_events import (
    AgentExecutionCompletedEvent,
    AgentExecutionErrorEvent,
    AgentExecutionStartedEvent,
)
from crewai.events.types.crew_events import CrewKickoffCompletedEvent, CrewKickoffFailedEvent
from crewai.execution import get_execution_uuid

from ocp_integrations.crewai import crew_shape, internals
from ocp_integrations.crewai.scopes import Error, Kickoff, find, here, kickoff_of, move_to, raised, remember
from ocp_integrations.crewai.tries import Work
from ocp_integrations.shim import Ending

# A crew between its start hook and its start event, and its execution's id.
_starting: ContextVar[tuple[weakref.ref[Crew], str | None] | None] = ContextVar(
    "ocp_crewai_crew", default=None
)


class CrewKickoff(Kickoff):
    def __init__(self, crew: Crew, *, announced: bool) -> None:
        self.shape = crew_shape.shape_of(crew)
        self.announced = announced
        # Every other way to start a crew gives it an execution id.
        self.is_replay = get_execution_uuid() is None or internals.crew_in("replay") is crew
        super().__init__(crew, self.shape.workflow)

    def name_of(self, task: Task) -> str | None:
        name = self.shape.tasks.get(id(task))
        if name is None and internals.is_planning():
            return self.shape.planning
        return name

    def end(self, ending: Ending | None = None, error: Error = None) -> None:
        super().end(ending, error)
        if crew := self.source():
            crew_shape.remember_templates(crew, self.shape)


class Delegation(Kickoff):
    """An agent's work on a task that has no start event, usually one that was delegated to it."""


def crew_starting(crew: Crew) -> None:
    if crew.checkpoint_kickoff_event_id is not None:  # resumed, so no start event will come
        CrewKickoff(crew, announced=False)
    elif crew.before_kickoff_callbacks:
        _starting.set((weakref.ref(crew), get_execution_uuid()))


def join_starting_crew() -> None:
    """Start the kickoff early, when a `before_kickoff` callback needs its run.

    Otherwise it waits for the start event, since the callback may yet change the crew's tasks.
    """
    if (starting := _starting.get()) is not None:
        _starting.set(None)
        crew, execution = starting[0](), starting[1]
        if crew is not None and execution == get_execution_uuid():
            move_to(_join(crew))


def crew_started(crew: Crew, event: object) -> None:
    _starting.set(None)
    earlier = _under_way(crew)
    if earlier is not None and not earlier.announced and not earlier.is_replay:
        earlier.announced = True
        move_to(earlier)
        return
    if stale := find(CrewKickoff, crew):
        stale.leave()
        stale.cut_short()
    CrewKickoff(crew, announced=True)


def crew_completed(crew: Crew, event: CrewKickoffCompletedEvent) -> None:
    remember(event.output, _end_crew(crew, None))


def cancel_interrupted() -> None:
    """Correct the ending of a crew that had announced its end when Ctrl-C stopped the program."""
    for kickoff in filter(None, map(kickoff_of, internals.interrupted_outputs())):
        if not kickoff.was_cut_short:
            kickoff.was_cut_short = True
            kickoff.end("canceled")


def crew_failed(crew: Crew, event: CrewKickoffFailedEvent) -> None:
    _end_crew(crew, "failed", raised(event.error))


def _end_crew(crew: Crew, ending: Ending | None, error: Error = None) -> Kickoff:
    _starting.set(None)
    kickoff = find(CrewKickoff, crew)
    if kickoff is None:
        kickoff = _join(crew)
    else:
        kickoff.enter()
    # `after_kickoff` callbacks come later, and can spend or raise. The scope stays until the call is over.
    if kickoff.execution is None:
        kickoff.leave()
    kickoff.end(ending, error)
    return kickoff


def _join(crew: Crew) -> CrewKickoff:
    """The kickoff of a crew whose start event has not come, or came in another context."""
    return _under_way(crew) or CrewKickoff(crew, announced=False)


def _under_way(crew: Crew) -> CrewKickoff | None:
    kickoff = kickoff_of(crew)
    if isinstance(kickoff, CrewKickoff) and not kickoff.ended and kickoff.execution == get_execution_uuid():
        return kickoff
    return None


def task_started(task: Task, event: object) -> None:
    if _start_in_crew(task) is None:
        name = task.name or "task-1"
        workflow = crew_shape.lone_workflow(name, task.agent, crew_shape.declared_guardrails(task))
        Work(task, Kickoff(task, workflow), name)


def _start_in_crew(task: Task) -> Work | None:
    kickoff = here()
    if not isinstance(kickoff, CrewKickoff) or kickoff.ended:
        crew = internals.crew_in("replay")  # early releases give it no start event
        if crew is None:
            return None
        kickoff = _join(crew)
    name = kickoff.name_of(task)
    return None if name is None else Work(task, kickoff, name, replay=kickoff.is_replay)


def task_completed(task: Task, event: object) -> None:
    if work := find(Work, task):
        if task.output_file:
            files = work.kickoff.shape.output_files if isinstance(work.kickoff, CrewKickoff) else {}
            work.step.touched(files.get(id(task)) or crew_shape.output_file(task, work.name, has_run=False))
        work.end()


def task_failed(task: Task, event: object) -> None:
    if task.agent is None:  # it fails ahead of its start event
        task_started(task, event)
    if work := find(Work, task):
        error, kickoff = sys.exception(), work.kickoff
        work.end("failed", error)
        # Early releases announce neither the start of a replay nor its failure.
        if isinstance(kickoff, CrewKickoff) and kickoff.is_replay and not kickoff.announced:
            kickoff.leave()
            kickoff.end("failed", error)


def agent_started(agent: Any, event: AgentExecutionStartedEvent) -> None:
    task = event.task
    # A task that a checkpoint caught halfway goes on without a start event.
    if work := find(Work, task) or _start_in_crew(task):
        work.enter()
        work.start_agent()
        return
    name, delegation = _coworker_name(agent), kickoff_of(task)
    # No event says whether an agent will retry after an error, so the delegation was ended then. A retry runs
    # inside that error's `except` block, and reopens it.
    if isinstance(delegation, Delegation) and sys.exception() is not None and delegation.parent is here():
        delegation.ended = False
    else:
        delegation = Delegation(task, crew_shape.lone_workflow(name, agent))
    Work(task, delegation, name).start_agent()


def agent_completed(agent: Any, event: AgentExecutionCompletedEvent) -> None:
    work = find(Work, event.task)
    if work is not None and isinstance(work.kickoff, Delegation):
        work.end()


def agent_failed(agent: Any, event: AgentExecutionErrorEvent) -> None:
    if work := find(Work, event.task):
        if isinstance(work.kickoff, Delegation):
            work.end("failed", sys.exception())
        else:
            work.enter()
            work.fail_try(sys.exception())


def _coworker_name(agent: Any) -> str:
    scope = here()
    for each in scope.outwards() if scope else ():
        if isinstance(each, CrewKickoff) and id(agent) in each.shape.roles:
            return each.shape.roles[id(agent)]
    return crew_shape.role_of(agent)
