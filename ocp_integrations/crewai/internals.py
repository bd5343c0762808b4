"""Every use of CrewAI's private attributes and of the call stack."""

import sys
import threading
from asyncio import Task
from contextvars import ContextVar
from traceback import walk_stack, walk_tb
from types import CoroutineType, FrameType, FunctionType
from typing import Any, Self

from crewai import Agent, Crew
from crewai.events import base_events, stream_context
from crewai.events.stream_context import StreamSink
from crewai.flow.flow_definition import FlowDefinition

from ocp_integrations.shim import ignoring, warn_once

_ASYNC_KICKOFFS = ("akickoff", "kickoff_async", "resume_async", "aexecute_sync", "aexecute_task")
# The functions that stay on their thread's stack for as long as a synchronous kickoff lasts.
_KICKOFFS = frozenset(("kickoff", "replay", "_execute_core", "execute_task"))
# Read only if CrewAI's own list of sinks is not where we know it.
_sink_added: ContextVar[bool] = ContextVar("ocp_crewai_sink_added", default=False)
_our_sink: StreamSink | None = None


def has_sink() -> bool:
    """Whether our sink gets the events of this context."""
    sinks = getattr(stream_context, "_stream_sinks", None)
    return _sink_added.get() if sinks is None else _our_sink in sinks.get()


def add_sink(sink: StreamSink) -> None:
    """Put `sink` first, so that it can keep an event from the others. CrewAI's own function only appends."""
    global _our_sink
    _our_sink = sink
    if has_sink():
        return
    if sinks := getattr(stream_context, "_stream_sinks", None):
        sinks.set((sink, *sinks.get()))
        return
    message = "This CrewAI keeps its stream sinks elsewhere, so a stream may show our hook. Please report it."
    warn_once("crewai sinks", message)
    _sink_added.set(True)
    stream_context.add_stream_sink(sink)


def remove_sink() -> None:
    """Remove our sink alone. CrewAI's own way, a reset, would also drop the sinks added since."""
    if sinks := getattr(stream_context, "_stream_sinks", None):
        sinks.set(tuple(each for each in sinks.get() if each is not _our_sink))


class _SpareNumber:
    """Replaces CrewAI's event counter for one event, in this context alone, so that it uses no number."""

    def __init__(self) -> None:
        self.counter = base_events._get_or_create_counter()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> int:
        base_events._emission_counter.set(self.counter)
        return base_events.get_emission_sequence()


def spare_sequence_number() -> None:
    """Keep the next event from using a sequence number. Tasks share the counter, so it cannot be set back."""
    with ignoring(AttributeError):  # in a CrewAI that counts otherwise, a number is skipped
        spare = _SpareNumber()
        if not isinstance(spare.counter, _SpareNumber):
            base_events._emission_counter.set(spare)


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
    """A flow's definition. A flow made from a declaration has its own, which its class does not know."""
    try:
        definition: FlowDefinition = _private(flow, "_definition")
    except LookupError:
        definition = type(flow).flow_definition()
    return definition


def crew_in(function: str) -> Crew | None:
    """The crew on which this function of CrewAI's is running, up this thread's stack."""
    frame = _frame_of(function, 40)
    crew = frame and frame.f_locals.get("self", frame.f_locals.get("crew"))
    return crew if isinstance(crew, Crew) else None


def kickoffs_on_stack(source: object, thread: int) -> int | None:
    """How many synchronous calls of this object that thread is in. None if its stack cannot be seen."""
    frame = sys._getframe() if thread == threading.get_ident() else sys._current_frames().get(thread)
    if frame is None:  # a greenlet, or a thread that has ended
        return None
    count = 0
    while frame is not None:
        if frame.f_code.co_name in _KICKOFFS and _works_on(frame, source):
            count += 1
        frame = frame.f_back
    return count


def interrupted_outputs() -> list[object]:
    """The task outputs of the crews in whose `after_kickoff` callbacks the last uncaught Ctrl-C came."""
    error = getattr(sys, "last_value", None)
    frames = walk_tb(error.__traceback__) if isinstance(error, KeyboardInterrupt) else ()
    kickoffs = (frame.f_locals for frame, _ in frames if frame.f_code.co_name in ("kickoff", "akickoff"))
    results = (names.get("result") for names in kickoffs if "after_callback" in names)
    return [output for result in results for output in getattr(result, "tasks_output", ())]


def defers_end(flow: Any) -> bool:
    """Whether CrewAI keeps this flow's end event for the end of a whole conversation."""
    asks = getattr(flow, "_should_defer_trace_finalization", None)
    return bool(asks() if asks else flow.defer_trace_finalization)


def awaited_kickoff(task: Task[Any], source: object) -> "CoroutineType[Any, Any, Any] | None":
    """The coroutine of this crew's, flow's or agent's kickoff, in which this suspended task is waiting."""
    awaited: object = task.get_coro()
    while isinstance(awaited, CoroutineType):
        frame = awaited.cr_frame
        if frame and frame.f_code.co_name in _ASYNC_KICKOFFS and _works_on(frame, source):
            return awaited
        awaited = awaited.cr_await
    return None


def denied_by_hook(error: BaseException | None) -> bool:
    """Whether the LLM call that is handling this error was denied by a hook, and so sent nothing."""
    handler = None if error is None else error.__traceback__
    raiser = None if handler is None else handler.tb_next
    if raiser is None:  # early releases raise an error of their own, in the call itself
        return isinstance(error, ValueError) and "before_llm_call hook" in str(error)
    return raiser.tb_frame.f_code.co_name == "_invoke_before_llm_call_hooks"


def agent_behind(flow: Any) -> Agent | None:
    """The agent whose conversation this flow holds, if it came from `Agent.as_flow`."""
    load = _captured(getattr(type(flow), "_run_agent", None), "load_agent")
    agent = _captured(load, "self")
    return agent if isinstance(agent, Agent) else None


def _captured(function: object, name: str) -> object:
    if not isinstance(function, FunctionType) or name not in function.__code__.co_freevars:
        return None
    return (function.__closure__ or ())[function.__code__.co_freevars.index(name)].cell_contents


def agent_choosing_model() -> Agent | None:
    """The agent for which this thread is asking which of its models to use."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_code.co_qualname == "_pick.<locals>.ask":
            agent = frame.f_locals.get("agent")
            return agent if isinstance(agent, Agent) else None
    return None


def needs_approval(tool: Any) -> bool:
    """Whether this is the stand-in that CrewAI gives an agent for a tool which a person must approve."""
    original = getattr(tool, "_original_tool", None) or tool
    return any(kind.__name__ == "_ApprovalStandIn" for kind in type(original).__mro__)


def is_running_approved_tool() -> bool:
    return _frame_of("_answered_call_messages", 12) is not None


def is_planning() -> bool:
    return _frame_of("_handle_crew_planning", 40) is not None


def lets_aborts_through() -> bool:
    """Whether `Agent.kickoff` raises when a hook aborts its memory search. Early releases go on."""
    preparing = _frame_of("_prepare_kickoff", 12)
    return preparing is not None and "HookAborted" in preparing.f_code.co_names


def agent_waiting_for(client: object) -> Any:
    """The agent whose `kickoff` needs this MCP client's tools to start. It may wait in another thread."""
    listing = _frame_of("_list_server_tools", 40)
    server = listing and listing.f_locals.get("mcp_config")
    for top in (sys._getframe(), *sys._current_frames().values()):
        frames = {frame.f_code.co_name: frame for frame, _ in walk_stack(top)}
        if (preparing := frames.get("_prepare_kickoff")) and _cannot_start_without(client, server, frames):
            return preparing.f_locals.get("self")
    return None


def _cannot_start_without(client: object, server: object, frames: dict[str, FrameType]) -> bool:
    """Whether these frames wait for a required server. A kickoff goes on without one named by a string."""
    if (listing := frames.get("_list_tools")) and listing.f_back:  # later releases ask all servers at once
        return any(each is server for each in listing.f_back.f_locals.get("native_configs", ()))
    resolving = None if "_resolve_amp" in frames else frames.get("_resolve_native")
    return resolving is not None and resolving.f_locals.get("discovery_client") is client


def agent_result() -> object | None:
    """What the `Agent.kickoff` that is announcing its end will return. The event has only the text."""
    emitter = _emitter()
    return emitter and emitter.f_locals.get("output")


def _works_on(frame: FrameType, source: object) -> bool:
    variables = frame.f_locals
    return source is not None and (variables.get("self") is source or variables.get("task") is source)


def _private(thing: Any, name: str) -> Any:
    try:
        # Pydantic's own lookup of a private attribute is many times slower.
        return (thing.__pydantic_private__ or {})[name]
    except KeyError:
        message = "This CrewAI has no %s.%s, so its runs are recorded in less detail. Please report it."
        warn_once("crewai internals", message, type(thing).__name__, name)
        raise


def _emitter() -> FrameType | None:
    emit = _frame_of("emit", 9, ours=5)  # the reader, the translator and the guard lie in between
    return emit and emit.f_back


def _frame_of(function: str, depth: int, ours: int = 2) -> FrameType | None:
    frame: FrameType | None = sys._getframe(ours)
    while frame is not None and frame.f_code.co_name != function:
        depth -= 1
        frame = frame.f_back if depth else None
    return frame
