"""Every use of CrewAI's private attributes and of the call stack."""

import sys
from collections.abc import Iterator
from itertools import islice
from types import FrameType
from typing import Any

from crewai import Crew
from crewai.events import stream_context
from crewai.flow.flow_definition import FlowDefinition

from ocp_integrations._trouble import warn_once

_DEEPEST_FRAME = 60


def stream_sinks() -> tuple[stream_context.StreamSink, ...]:
    return stream_context._stream_sinks.get()


def remove_stream_sink(sink: stream_context.StreamSink) -> None:
    """CrewAI's own way, a reset, would also drop the sinks that others have added since."""
    stream_context._stream_sinks.set(tuple(each for each in stream_sinks() if each is not sink))


def template_of(thing: Any, field: str) -> str | None:
    """An agent's `role` or a task's `output_file` before inputs were filled in; None until they are.

    Raises LookupError when this CrewAI keeps it elsewhere.
    """
    template: str | None = _private(thing, f"_original_{field}")
    return template


def guardrails_of(task: Any) -> list[Any]:
    """A task's guardrails in the order in which they run, with a judge in place of each prompt."""
    try:
        several, one = _private(task, "_guardrails"), _private(task, "_guardrail")
    except LookupError:
        return []
    return several or ([one] if one else [])


def definition_of(flow: Any) -> FlowDefinition:
    """A flow made from a declaration has a definition of its own, which its class does not know."""
    try:
        definition: FlowDefinition = _private(flow, "_definition")
    except LookupError:
        definition = type(flow).flow_definition()
    return definition


def crew_in(*functions: str) -> Crew | None:
    """The crew on which one of these functions of CrewAI's is running, up this thread's stack."""
    for frame in _frames():
        if frame.f_code.co_name in functions:
            crew = frame.f_locals.get("self", frame.f_locals.get("crew"))
            if isinstance(crew, Crew):
                return crew
    return None


def agent_result() -> object | None:
    """What the `Agent.kickoff` that is announcing its end will return. The event has only the text."""
    emitter = next((frame.f_back for frame in _frames() if frame.f_code.co_name == "emit"), None)
    return emitter and emitter.f_locals.get("output")


def _private(thing: Any, name: str) -> Any:
    try:
        # Pydantic's own lookup of a private attribute is many times slower.
        return (thing.__pydantic_private__ or {})[name]
    except KeyError:
        message = "This CrewAI has no %s.%s, so its runs are recorded in less detail. Please report it."
        warn_once(("crewai", name), message, type(thing).__name__, name)
        raise


def _frames() -> Iterator[FrameType]:
    def outwards(frame: FrameType | None) -> Iterator[FrameType]:
        while frame is not None:
            yield frame
            frame = frame.f_back

    return islice(outwards(sys._getframe(1)), _DEEPEST_FRAME)
