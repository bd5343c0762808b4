"""OpenAI's Chat Completions and Responses, which Mistral, LiteLLM and most gateways and servers copy."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.fields import Other, entries, field, shaped, word
from ocp_integrations.cost.tokens import CUT_SHORT, Reply, checked_units, is_count
from ocp_integrations.cost.wire.bodies import Tool, decoded, image_model
from ocp_integrations.cost.wire.gemini import billed_searches
from ocp_integrations.cost.wire.media import image_tokens
from ocp_integrations.cost.wire.openai_usage import Usage, openai_tokens, pinned_region, reported_usd

_PENDING = ("queued", "in_progress")
_FREE_ITEMS = ("message", "reasoning", "function_call")  # output items with no fee beyond their tokens
_HOSTED_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "x_search_call": "social_searches",
}


class Completion(Struct, gc=False):
    id: Any = None
    model: Any = None
    service_tier: Any = None
    usage: Usage | Other = None


class _Choice(Struct, gc=False):
    finish_reason: Any = None
    usage: Any = None  # Moonshot


class _Chunk(Completion, gc=False):
    usage: Any = None  # some servers send an empty one with every chunk
    choices: list[_Choice] | None = None
    x_groq: Any = None


def chat_reply(given: Any, *, through_litellm: bool = False) -> Reply:
    completion = shaped(given, Completion)
    usage, model = shaped(completion.usage, Usage), word(completion.model)
    tokens, usd = openai_tokens(usage), reported_usd(usage, through_litellm=through_litellm)
    searches = usage.server_tool_use and field(usage.server_tool_use, "web_search_requests")
    searches = searches or usage.num_search_queries
    if (queries := field(usage.prompt_tokens_details, "web_search_requests")) and is_count(queries):
        searches = searches or billed_searches(queries, model)
    if tokens and model and "audio" in model:
        is_split = field(usage.completion_tokens_details, "audio_tokens") is not None
        tokens = replace(tokens, by_medium=is_split)
    if tokens and model and ("-search-preview" in model or "-search-api" in model):
        searches = searches or 1  # these models search for every request
    seconds, citations = usage.prompt_audio_seconds, usage.citation_tokens
    units: tuple[tuple[str, float], ...] = ()
    if searches or seconds or citations or usage.num_sources_used:
        units = checked_units(
            web_searches=searches,
            audio_seconds=seconds,
            citation_tokens=citations,
            other_tool_calls=usage.num_sources_used,
        )
    tier = "fast" if usage.speed == "fast" else word(completion.service_tier or usage.service_tier)
    lacks_counts = usd is not None and tokens is None
    reply = Reply(tokens, model, "billed", tier, usd, word(completion.id), units=units, partial=lacks_counts)
    return replace(reply, region=pinned_region(usage.inference_geo)) if usage.inference_geo else reply


def chat_stream(first: bytes, with_usage: Sequence[bytes]) -> Reply:
    """Read a stream. Usage comes once at the end or, as from vLLM, as a running total on every chunk."""
    opening = decoded(first, _Chunk) or _Chunk()
    counted = [chunk for each in with_usage if (chunk := decoded(each, _Chunk)) and _usage_in(chunk)]
    last = counted[-1] if counted else opening
    tier = last.service_tier or opening.service_tier
    reply = chat_reply(Completion(last.id or opening.id, last.model or opening.model, tier, _usage_in(last)))
    is_running = len(counted) > 1 or bool(_usage_in(opening))
    if is_running and not any(map(_ends_stream, counted)):
        return replace(reply, partial=True)
    return reply


def _usage_in(chunk: _Chunk) -> Any:
    return chunk.usage or field(chunk.x_groq, "usage") or (chunk.choices[0].usage if chunk.choices else None)


def _ends_stream(chunk: _Chunk) -> bool:
    return not chunk.choices or any(choice.finish_reason for choice in chunk.choices)


class _ExecutedTool(Struct, frozen=True, gc=False):
    index: int | None = None
    type: str = ""


class _ToolsOfMessage(Struct, gc=False):
    executed_tools: list[_ExecutedTool] | None = None


class _ToolsOfChoice(Struct, gc=False):
    message: _ToolsOfMessage | None = None
    delta: _ToolsOfMessage | None = None


class _ToolsOfCompletion(Struct, gc=False):
    choices: list[_ToolsOfChoice] = []


def executed_tool_fees(bodies: Sequence[bytes]) -> tuple[tuple[str, float], ...]:
    """Groq's built-in tools, in a reply or its chunks. A stream tells of each at its start and its end."""
    choices = (each for body in bodies for each in entries(decoded(body, _ToolsOfCompletion), "choices"))
    tools = {tool for each in choices for tool in entries(each.message or each.delta, "executed_tools")}
    searches, runs = (sum(kind in tool.type for tool in tools) for kind in ("search", "python"))
    others = len(tools) - searches - runs
    return checked_units(web_searches=searches, code_executions=runs, other_tool_calls=others)


class _Action(Struct, gc=False):
    type: Any = None


class _Item(Struct, gc=False):
    type: Any = None
    status: Any = None
    action: _Action | str | None = None
    container_id: Any = None
    environment: Any = None
    svg_usage: Any = None


class Response(Completion, gc=False):
    status: Any = None
    background: Any = None
    output: list[_Item] | None = None
    tools: list[Tool] | None = None
    tool_usage: Any = None


class _ResponseEvent(Struct, gc=False):
    response: Response | None = None


def responses_reply(given: Any, *, through_litellm: bool = False) -> Reply:
    """Read a Responses reply, or a compaction or a decision, whose usage has the same fields."""
    response = shaped(given, Response)
    model, response_id = word(response.model), word(response.id)
    if response.status in _PENDING:
        return replace(
            CUT_SHORT, model=model, response_id=response_id, gap="background" if response.background else None
        )
    usage = shaped(response.usage, Usage)
    usd = reported_usd(usage, through_litellm=through_litellm)
    reply = Reply(openai_tokens(usage), model, "billed", word(response.service_tier), usd, response_id)
    output = response.output if isinstance(response.output, list) else []
    calls = [item for item in output if field(item, "type") not in _FREE_ITEMS]
    if not (calls or response.tool_usage or usage.tool_calls_details):
        return reply
    return replace(reply, units=_tool_fees(response, calls), parts=_image_parts(response, calls))


def _tool_fees(response: Any, calls: list[Any]) -> tuple[tuple[str, float], ...]:
    counts: Counter[str] = Counter()
    containers = set()
    for call in calls:
        kind = word(field(call, "type"))
        # Opening a page that a search found is free.
        if kind in _HOSTED_TOOLS and field(field(call, "action"), "type") in (None, "search"):
            counts[_HOSTED_TOOLS[kind]] += field(call, "status") != "failed"
        elif kind == "code_interpreter_call" or field(field(call, "environment"), "container_id"):
            containers.add(
                word(field(call, "container_id") or field(field(call, "environment"), "container_id"))
            )
    billable = field(field(field(response, "tool_usage"), "web_search"), "num_requests")
    if details := field(field(response, "usage"), "tool_calls_details"):  # Perplexity
        billable = field(field(details, "search_web"), "invocation")
    if is_count(billable):
        counts["web_searches"] = billable
    return checked_units(**counts, code_executions=len(containers))


def _image_parts(response: Any, calls: list[Any]) -> tuple[Reply, ...]:
    """The image tool's usage as parts. Its tokens belong to its own model, and are not in `usage`."""
    drawn = [call for call in calls if field(call, "type") == "image_generation_call"]
    vectors = [usage for call in drawn if (usage := field(call, "svg_usage"))]
    parts = [Reply(openai_tokens(usage), word(field(usage, "model"))) for usage in vectors]
    tokens = image_tokens(field(field(response, "tool_usage"), "image_gen"))
    images = sum(field(call, "status") != "failed" for call in drawn) - len(vectors)
    if tokens or images > 0:
        units = () if tokens else checked_units(images=images)
        parts.append(Reply(tokens, image_model(response), units=units))
    return tuple(parts)


def last_response(first: bytes, with_usage: Sequence[bytes]) -> Response | None:
    """A stream's response as last sent: with its usage if it finished, else as it was created."""
    events = (decoded(each, _ResponseEvent) for each in (*reversed(with_usage), first))
    return next((event.response for event in events if event and event.response), None)
