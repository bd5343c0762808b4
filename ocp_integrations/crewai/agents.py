"""The events of `Agent.kickoff`, and of the internal flow in which every agent works."""

import asyncio
import sys
from typing import Any
from weakref import WeakSet

from crewai import Task
from crewai.events.types.agent_events import LiteAgentExecutionErrorEvent
from crewai.events.types.memory_events import MemoryRetrievalFailedEvent, MemoryRetrievalStartedEvent
from crewai.hooks import HookAborted

from ocp_integrations.crewai import crew_shape, internals, limits, model_choice, requests
from ocp_integrations.crewai.scopes import Kickoff, Scope, find, here, raised, remember
from ocp_integrations.crewai.tries import Check, Work
from ocp_integrations.shim import LimitExceeded

# A kickoff asks its MCP servers for their tools in an event loop of its own, where several can fail.
_failed_listings: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


def kickoff_started(agent: Any, event: object) -> None:
    scope = here()
    if _judge(scope):
        return
    if isinstance(scope, Work) and scope.source() is agent and (scope.try_is_lost or scope.is_early):
        scope.is_early = False
        scope.begin()  # a LiteAgent starts over after a refusal
        return
    _start(agent, agent)


def recall_started(agent: Any, event: MemoryRetrievalStartedEvent) -> None:
    """Start the work early: `Agent.kickoff` pays for a memory search before its start event."""
    if event.source_type == "agent_kickoff":
        _start(agent, agent).is_early = True


def recall_failed(agent: Any, event: MemoryRetrievalFailedEvent) -> None:
    """End a kickoff whose memory search was aborted by a hook or a limit, since no event will follow."""
    work, error = find(Work, agent), sys.exception()
    if work and work.is_early and isinstance(error, HookAborted) and internals.lets_aborts_through():
        work.end("failed", error)


def connection_failed(client: object, event: object) -> None:
    """Record a failed `Agent.kickoff`: with an MCP server unreachable, it raises before its start event."""
    agent = internals.agent_waiting_for(client)
    if agent is not None and (listing := asyncio.get_running_loop()) not in _failed_listings:
        _failed_listings.add(listing)
        _start(agent, agent).end("failed", "Exception")  # CrewAI has not yet chosen the error's type


def _start(source: object, agent: Any) -> Work:
    with model_choice.as_declared(agent) as declared:
        workflow = crew_shape.workflow_of_agent(declared)
        kickoff = Kickoff(source, workflow)
    if declared is not agent:
        remember(declared, kickoff)
    return Work(source, kickoff, workflow.name)


def kickoff_completed(agent: Any, event: object) -> None:
    if work := find(Work, agent):
        if (result := internals.agent_result()) is not None:
            remember(result, work.kickoff)
        work.end()


def kickoff_failed(agent: Any, event: LiteAgentExecutionErrorEvent) -> None:
    if work := find(Work, agent):
        work.end("failed", raised(event.error))
    elif judge := _judge(here()):
        judge.judge_error = raised(event.error)


def refusal_caught(source: Any) -> LimitExceeded | None:
    """The limit's error to raise after a lone agent's guardrail, since no hook runs that late."""
    return None if isinstance(source, Task) else limits.stopped_here()


def executor_started(executor: Any) -> None:
    agent = getattr(executor, "agent", None)
    if agent is None:  # memory has internal flows too
        return
    # An agent that is resumed from a checkpoint has no start event.
    scope = here() or _start(executor, agent)
    scope.kickoff.watch_for_interrupt()
    scope.begin()
    requests.watch_model_calls(executor, scope)
    if not isinstance(scope, Work):
        return
    scope.expect_model_call()
    # Each round of feedback runs the executor again, and has no event of its own.
    if scope.answered_us is not None and executor.state.ask_for_human_input:
        scope.step.directed("human_input", waited_us=scope.step.run.now() - scope.answered_us)


def executor_finished(executor: Any) -> None:
    scope = here()
    if isinstance(scope, Work) and getattr(executor, "agent", None) is not None:
        scope.kickoff.stop_watching()
        scope.count_unreported_call()
        scope.answered_us = scope.step.run.now()
        if scope.source() is executor:
            scope.end()


def executor_failed(executor: Any, error: BaseException) -> None:
    if work := find(Work, executor):
        work.end("failed", error)


def _judge(scope: Scope | None) -> Check | None:
    """The scope, if it is an LLM guardrail. The agent that such a guardrail runs is the gate itself."""
    return scope if isinstance(scope, Check) and scope.is_judge else None
