"""The events of tool calls."""

from contextvars import ContextVar
from time import monotonic_ns
from typing import Any

from crewai import BaseLLM
from crewai.events.types.tool_usage_events import ToolUsageErrorEvent, ToolUsageFinishedEvent
from crewai.utilities.string_utils import sanitize_tool_name

from ocp_integrations.crewai import internals
from ocp_integrations.crewai.scopes import here
from ocp_integrations.crewai.tries import Work
from ocp_integrations.shim import Step

# The most open tool calls kept for a context. They nest when a tool calls a model, and interrupted ones never
# end.
_MOST_OPEN = 8

# The id of each running tool's caller, and the tool's start in nanoseconds. Innermost first.
_running: ContextVar[tuple[tuple[int, int], ...]] = ContextVar("ocp_crewai_tools", default=())


def tool_started(source: Any, event: object) -> None:
    # An approved tool runs first, before the model is asked anything.
    if isinstance(work := here(), Work) and not internals.is_running_approved_tool():
        work.count_unreported_call()
    _running.set(((id(source), monotonic_ns()), *_others(source)[:_MOST_OPEN]))


def tool_ended(source: Any, event: ToolUsageFinishedEvent | ToolUsageErrorEvent) -> None:
    started_ns, scope = dict(_running.get()).get(id(source)), here()
    if started_ns is None or scope is None:
        return
    _running.set(_others(source))  # an error can be followed by a finish
    step = next((each.place for each in scope.outwards() if isinstance(each.place, Step)), None)
    if step is not None and _really_ran(event.tool_name, source):
        failed = isinstance(event, ToolUsageErrorEvent) or event.failure is not None
        step.used_tool(event.tool_name, (monotonic_ns() - started_ns) // 1000, failed=failed)


def _others(source: Any) -> tuple[tuple[int, int], ...]:
    return tuple([each for each in _running.get() if each[0] != id(source)])


def _really_ran(name: str, source: Any) -> bool:
    """Whether the call reached one of the agent's tools.

    An executor also reports calls to tools that the model made up, and calls that only ask for approval.
    """
    if isinstance(source, BaseLLM):
        return True
    for tool in getattr(source, "tools", None) or ():
        if sanitize_tool_name(tool.name) == name:
            return not internals.needs_approval(tool) or internals.is_running_approved_tool()
    return False
