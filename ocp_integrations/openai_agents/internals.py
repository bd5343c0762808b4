"""Every look at the SDK's private attributes and up its call stack.

Spans name neither the `Agent` objects nor how a call ended. The runner that starts and ends them holds
both in its locals. When a release moves something, its reader warns once and gives a poorer answer.
"""

import os
import re
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import agents
from agents import Agent, FunctionTool, Handoff, ModelResponse, RunConfig, RunState
from agents.models import get_default_model_settings
from agents.tracing import Span, Trace, get_current_span, get_current_trace, setup
from agents.tracing.spans import NoOpSpan
from agents.tracing.traces import NoOpTrace
from msgspec import Struct

from ocp_integrations.shim import digest, warn_once

P = ParamSpec("P")
R = TypeVar("R")
Guardrail = Any  # an input, output or tool guardrail
Responses = Callable[[], Sequence[ModelResponse]]  # a call's responses so far

_RELEASE = tuple(map(int, re.findall(r"\d+", agents.__version__)[:2]))
TRACES_TOOL_GUARDRAILS = _RELEASE >= (0, 29)
# Before this, a nested call's turn spans also count what its parallel siblings spent.
ISOLATES_SPAN_USAGE = _RELEASE >= (0, 27)
# Before this, a model's name with a routing prefix got no default effort.
DEFAULTS_FOLLOW_PREFIXES = hasattr(agents.Model, "get_default_model_settings")
ANNOUNCES_MODEL_CALLS = hasattr(agents.TracingProcessor, "on_model_call_start")

# The runner's functions that call a model or take its response.
_FROM_MODEL_CALL_ON = (
    "get_response_with_retry",
    "stream_response_with_retry",
    "get_single_step_result_from_response",
)
_TOOL_GUARDRAIL_LOCALS = {
    "_execute_tool_input_guardrails": "guardrail",
    "_execute_tool_output_guardrails": "output_guardrail",
}


class Start(Struct, frozen=True):
    """What a `Runner` call was given."""

    entry: Agent[Any]
    first: Agent[Any]  # differs from `entry` when a resumed call had handed off before its pause
    config: RunConfig
    streamed: bool
    responses: Responses
    earlier_responses: int = 0  # how many of `responses` came before the pause
    resumes: str | None = None  # the paused trace's id where that is still known, else `Finish.pause`


class Finish(Struct, frozen=True):
    """How a `Runner` call came out, where no exception says so."""

    answered: bool = True
    pause: str | None = None  # an id for the pause, which can be computed again from its `RunState`
    stopped: bool = False  # `cancel()` was called on its stream
    error: BaseException | None = None  # what its stream will raise


def _private(read: Callable[P, R]) -> Callable[P, R | None]:
    @wraps(read)
    def degrading(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return read(*args, **kwargs)
        except (AttributeError, LookupError, TypeError, ValueError):
            warn_once(
                "openai-agents internals",
                "openai-agents %s keeps something elsewhere than this library expects. Runs are recorded, "
                "but may lack declared agents and pauses. Pass OCPProcessor(agents=[...]), and upgrade "
                "ocp-integrations.",
                agents.__version__,
            )
            return None

    return degrading


def _span_owner() -> FrameType | None:
    """The SDK's frame that is starting or ending a span. None when the host's own code is."""
    # every hook gets here through at least this many frames of ours
    frame: FrameType | None = sys._getframe(5)
    in_tracing = False
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("agents.tracing."):
            in_tracing = True
        elif in_tracing:
            return frame if module.startswith("agents.") else None
        frame = frame.f_back
    return None


@_private
def call_start() -> Start | None:
    if (frame := _span_owner()) is None:
        return None
    names = frame.f_locals
    entry, config, stream = names["starting_agent"], names["run_config"], names.get("streamed_result")
    resumed = isinstance(names["input"], RunState) if stream is None else names["is_resumed_state"]
    responses = _responses_in(names)
    if not resumed:
        return Start(entry, entry, config, stream is not None, responses)
    state = names["run_state"]
    earlier = state._model_responses
    # When a stream resumes inside a `with trace()`, the paused trace's id is overwritten by now.
    trace_id = names["trace_id"] if stream is None else stream.trace and stream.trace.trace_id
    entry, first = state._starting_agent or entry, state._current_agent or entry
    return Start(
        entry, first, config, stream is not None, responses, len(earlier), trace_id or _pause_name(earlier)
    )


def _responses_in(names: Mapping[str, Any]) -> Responses:
    if "streamed_result" not in names:
        responses = names["model_responses"]
        return lambda: responses
    stream = weakref.ref(names["streamed_result"])  # it holds its trace, which we must not keep alive
    return lambda: getattr(stream(), "raw_responses", ())


@_private
def running_agent() -> Agent[Any] | None:
    """The agent whose span is starting."""
    frame = _span_owner()
    return frame.f_locals["current_agent"] if frame else None


@_private
def call_finish() -> Finish | None:
    if (frame := _span_owner()) is None:
        return None
    names = frame.f_locals
    stream = names.get("streamed_result")
    result = stream or names["completed_result"]
    if result is None:
        return Finish(answered=False)
    paused = result.interruptions or getattr(result, "checkpoint_reason", None)
    pause = _pause_name(result.raw_responses) if paused else None
    if stream is None:
        return Finish(not paused, pause)
    return Finish(
        stream.final_output is not None, pause, stream._cancel_mode != "none", stream._stored_exception
    )


def _pause_name(responses: Iterable[ModelResponse]) -> str:
    """An id for a pause: a hash of the provider's ids and counts, which its `RunState` also keeps."""
    ids = [
        (each.response_id, each.usage.total_tokens, [getattr(item, "call_id", None) for item in each.output])
        for each in responses
    ]
    return f"pause-{digest(repr(ids), 32)}"


@_private
def running_guardrail() -> Guardrail | None:
    """The input or output guardrail whose span is starting."""
    frame = _span_owner()
    return frame and frame.f_locals["guardrail"]


@_private
def tool_was_held_back() -> bool:
    """Whether the ending function span only asked for approval, or was denied it."""
    frame = _span_owner()
    if frame is None or frame.f_code.co_name != "_run_single_tool":
        return False
    return frame.f_locals.get("approval_result") is not None


@_private
def tool_is_codex() -> bool:
    """Whether the ending function span is that of the SDK's Codex tool."""
    frame = _span_owner()
    return frame is not None and getattr(frame.f_locals.get("func_tool"), "_is_codex_tool", False)


@_private
def tool_guardrail_results() -> list[Any]:
    """The guardrail results so far of every tool in the turn of the function span that is ending."""
    frame = _span_owner()
    if frame is None or frame.f_code.co_name != "_run_single_tool":
        return []
    batch = frame.f_locals["self"]
    return [*batch.tool_input_guardrail_results, *batch.tool_output_guardrail_results]


@_private
def tool_guardrail_at_work(error: BaseException | None = None) -> Guardrail | None:
    """The tool guardrail that raised `error`, or else the one that the calling code is in."""
    frames = traceback.walk_tb(error.__traceback__) if error else traceback.walk_stack(None)
    for frame, _ in frames:
        if name := _TOOL_GUARDRAIL_LOCALS.get(frame.f_code.co_name):
            return frame.f_locals[name]
    return None


def may_follow_model_call(error: BaseException) -> bool:
    """Whether the turn may have called its model before it raised `error`.

    False if it raised while preparing the request: in a hook or in dynamic instructions, say.
    """
    if not isinstance(error, Exception) or isinstance(error, agents.AgentsException):
        return True  # a cancellation or a tripwire comes from outside the turn, at any time
    return any(
        frame.f_code.co_name in _FROM_MODEL_CALL_ON for frame, _ in traceback.walk_tb(error.__traceback__)
    )


@_private
def handoff_target(handoff: Handoff[Any, Any]) -> Agent[Any] | None:
    """The agent that a handoff leads to. None for a hand-made `Handoff`, which picks one when invoked."""
    target = handoff._agent_ref and handoff._agent_ref()
    return target if isinstance(target, Agent) else None


@_private
def agent_tools(tools: Iterable[object], config: RunConfig) -> list[tuple[Agent[Any], RunConfig]]:
    """Each agent that is used as a tool, with the configuration that it will run under."""
    return [
        (tool._agent_instance, _own_config(tool) or config)
        for tool in tools
        if isinstance(tool, FunctionTool) and tool._agent_instance is not None
    ]


def _own_config(tool: Any) -> RunConfig | None:
    config: RunConfig | None = None
    if resolve := getattr(tool, "_resolve_agent_tool_run_config", None):
        config = resolve(None)
    else:
        with suppress(AttributeError, ValueError):  # the host may have wrapped the tool's function
            invoke = tool.on_invoke_tool._invoke_tool_impl
            config = invoke.__closure__[invoke.__code__.co_freevars.index("run_config")].cell_contents
    return config


def has_default_settings(agent: Agent[Any]) -> bool:
    """Whether the SDK chose the agent's settings, and will choose again for the model that runs."""
    if uses_implicit := getattr(agent, "_uses_implicit_model_settings", None):
        return bool(uses_implicit())
    if agent.model is None or isinstance(agent.model, str):
        return agent.model_settings == get_default_model_settings(agent.model)
    return agent.model_settings == agents.ModelSettings()


def current_span() -> Span[Any] | None:
    """The innermost span that is traced. A model or a call with tracing off makes a blank one current."""
    span = get_current_span()
    while type(span) is NoOpSpan:
        span = _current_before(span, "_prev_span_token")
    return span


def current_trace() -> Trace | None:
    trace = get_current_trace()
    while type(trace) is NoOpTrace:
        trace = _current_before(trace, "_prev_context_token")
    return trace


@_private
def _current_before(blank: object, token_name: str) -> Any:
    token = getattr(blank, token_name)
    return None if token is None or token.old_value is token.MISSING else token.old_value


def registered_processors() -> Sequence[agents.TracingProcessor] | None:
    """The SDK's trace processors. None under a custom trace provider, or before the SDK has made its own."""
    group = getattr(setup.GLOBAL_TRACE_PROVIDER, "_multi_processor", None)
    return getattr(group, "_processors", None)


def tracing_disabled() -> bool:
    """Whether tracing is off.

    The provider is not asked, since it would cache the environment before the host has loaded its own.
    """
    provider = setup.GLOBAL_TRACE_PROVIDER
    for flag in ("_manual_disabled", "_env_disabled"):
        if (disabled := getattr(provider, flag, None)) is not None:
            return bool(disabled)
    return os.environ.get("OPENAI_AGENTS_DISABLE_TRACING", "").lower() in ("true", "1")
