"""Which function translates which of CrewAI's events."""

from collections.abc import Callable
from typing import Any

from crewai.events.types import (
    a2a_events,
    agent_events,
    crew_events,
    flow_events,
    hook_events,
    llm_events,
    llm_guardrail_events,
    mcp_events,
    memory_events,
    task_events,
    tool_usage_events,
)

from ocp_integrations.crewai import agents, crews, flows, hooks, internals, requests, scopes, tools, tries
from ocp_integrations.shim import guarded

_TRANSLATORS: dict[type, Callable[[Any, Any], object]] = {
    crew_events.CrewKickoffStartedEvent: crews.crew_started,
    crew_events.CrewKickoffCompletedEvent: crews.crew_completed,
    crew_events.CrewKickoffFailedEvent: crews.crew_failed,
    task_events.TaskStartedEvent: crews.task_started,
    task_events.TaskCompletedEvent: crews.task_completed,
    task_events.TaskFailedEvent: crews.task_failed,
    agent_events.AgentExecutionStartedEvent: crews.agent_started,
    agent_events.AgentExecutionCompletedEvent: crews.agent_completed,
    agent_events.AgentExecutionErrorEvent: crews.agent_failed,
    agent_events.LiteAgentExecutionStartedEvent: agents.kickoff_started,
    agent_events.LiteAgentExecutionCompletedEvent: agents.kickoff_completed,
    agent_events.LiteAgentExecutionErrorEvent: agents.kickoff_failed,
    memory_events.MemoryRetrievalStartedEvent: agents.recall_started,
    memory_events.MemoryRetrievalFailedEvent: agents.recall_failed,
    mcp_events.MCPConnectionFailedEvent: agents.connection_failed,
    llm_guardrail_events.LLMGuardrailStartedEvent: tries.guardrail_started,
    llm_guardrail_events.LLMGuardrailCompletedEvent: tries.guardrail_completed,
    llm_events.LLMCallStartedEvent: requests.request_started,
    llm_events.LLMCallCompletedEvent: requests.request_completed,
    llm_events.LLMCallFailedEvent: requests.request_failed,
    tool_usage_events.ToolUsageStartedEvent: tools.tool_started,
    tool_usage_events.ToolUsageFinishedEvent: tools.tool_ended,
    tool_usage_events.ToolUsageErrorEvent: tools.tool_ended,
    flow_events.FlowStartedEvent: flows.flow_started,
    flow_events.FlowFinishedEvent: flows.flow_finished,
    flow_events.FlowFailedEvent: flows.flow_failed,
    flow_events.FlowPausedEvent: flows.flow_paused,
    flow_events.MethodExecutionStartedEvent: flows.method_started,
    flow_events.MethodExecutionFinishedEvent: flows.method_finished,
    flow_events.MethodExecutionFailedEvent: flows.method_failed,
    flow_events.MethodExecutionPausedEvent: flows.method_paused,
    flow_events.HumanFeedbackRequestedEvent: flows.person_asked,
    flow_events.HumanFeedbackReceivedEvent: flows.feedback_received,
    flow_events.FlowInputRequestedEvent: flows.person_asked,
    flow_events.FlowInputReceivedEvent: flows.input_received,
    a2a_events.A2ADelegationStartedEvent: requests.remote_agent_asked,
    a2a_events.A2ADelegationCompletedEvent: requests.remote_agent_answered,
}


def sink(source: Any, event: Any) -> None:
    """The stream sink, which CrewAI calls for every event and token. What it raises reaches the emitter."""
    kind, stop = type(event), None
    if kind is llm_events.LLMCallStartedEvent:
        stop = requests.start_or_refuse(source, event)
    elif kind in _TRANSLATORS:
        translate(source, event)
        if kind is llm_guardrail_events.LLMGuardrailCompletedEvent:
            stop = agents.refusal_caught(source)
    elif kind is hook_events.HookDispatchedEvent:
        if event.outcome == "aborted":
            flows.hook_aborted(event.interception_point)
        if hooks.announces_only_ours(event):
            raise hooks.Unannounced
    if stop is not None:
        raise hooks.LimitAborted(*stop.args)


@guarded
def translate(source: Any, event: Any) -> None:
    if scopes.is_recorded():
        _TRANSLATORS[type(event)](source, event)


def add_sink() -> None:
    internals.add_sink(sink)
