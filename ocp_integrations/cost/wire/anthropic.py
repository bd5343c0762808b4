"""Anthropic's Messages, also as Vertex AI and Bedrock serve them."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.fields import entries, field, getter, word
from ocp_integrations.cost.tokens import CUT_SHORT, Reply, Tokens, checked_tokens, checked_units, is_count
from ocp_integrations.cost.wire.bodies import decoded
from ocp_integrations.cost.wire.openai_usage import pinned_region, reported_usd

# A refusal before any output reports its tokens whether or not it is billed. Its category decides.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")
_CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_SAMPLING = ("message", "fallback_message")
_BILLED_APART = ("compaction", "advisor_tool_result", "fallback")
_KNOWN_TOOL_COUNTS = (
    "web_search_requests",
    "code_execution_requests",
    "web_fetch_requests",
    "tool_search_requests",
)


class _Refusal(Struct, gc=False):
    category: Any = None


class _Block(Struct, gc=False):
    type: Any = None
    name: Any = None
    trigger: _Refusal | None = None


class Message(Struct, gc=False):
    id: Any = None
    model: Any = None
    usage: Any = None
    content: list[_Block] | None = None
    stop_reason: Any = None
    stop_details: _Refusal | None = None


class _Event(Struct, gc=False):
    type: Any = None
    message: Message | None = None
    content_block: _Block | None = None
    delta: Message | None = None
    usage: Any = None


def anthropic_tokens(usage: Any) -> Tokens | None:
    """The tokens in a message's usage, or in one of its iterations."""
    get = getter(usage)
    buckets = get("cache_creation")
    return checked_tokens(
        get("input_tokens"),
        get("output_tokens"),
        input_includes_cache=False,
        cache_read=get("cache_read_input_tokens"),
        cache_write=get("cache_creation_input_tokens"),
        cache_write_5m=field(buckets, "ephemeral_5m_input_tokens"),
        cache_write_1h=field(buckets, "ephemeral_1h_input_tokens"),
        reasoning=field(get("output_tokens_details"), "thinking_tokens"),
    )


def messages_reply(message: Any) -> Reply:
    get = getter(message)
    usage, blocks = get("usage"), entries(message, "content")
    counted = getter(usage)
    tier = "fast" if counted("speed") == "fast" else word(counted("service_tier"))
    reply = Reply(
        anthropic_tokens(usage),
        word(get("model")),
        service_tier=tier,
        usd=reported_usd(usage),
        response_id=word(get("id")),
        units=_tool_fees(counted("server_tool_use"), blocks),
        region=pinned_region(counted("inference_geo")),
    )
    if iterations := entries(usage, "iterations"):
        reply = _with_iterations(reply, iterations, blocks, word(counted("service_tier")))
    elif any(field(block, "type") in _BILLED_APART for block in blocks):  # a client dropped the iterations
        reply = replace(reply, partial=True)
    if get("stop_reason") == "refusal" and reply.tokens and not reply.tokens.output and reply.usd is None:
        return _refused(reply, field(get("stop_details"), "category"))
    return reply


def _tool_fees(counts: Any, blocks: list[Any]) -> tuple[tuple[str, float], ...]:
    ran = [word(field(block, "name")) or "" for block in blocks if field(block, "type") == "server_tool_use"]
    if not (counts or ran):
        return ()
    listed = counts if isinstance(counts, dict) else getattr(counts, "__pydantic_extra__", None) or {}
    searches = field(counts, "web_search_requests")
    # Code that runs for a web search or fetch, to filter its results, is free.
    with_web = searches or field(counts, "web_fetch_requests")
    code = field(counts, "code_execution_requests") or sum(name.endswith("code_execution") for name in ran)
    others = sum(
        count for name, count in listed.items() if name not in _KNOWN_TOOL_COUNTS and is_count(count)
    )
    return checked_units(
        web_searches=searches, code_executions=0 if with_web else code, other_tool_calls=others
    )


def _with_iterations(reply: Reply, iterations: list[Any], blocks: list[Any], tier: str | None) -> Reply:
    """Add the turns that the totals leave out.

    Those are compaction, an advisor, and a model that declined before its fallback answered.
    """
    sampled = [each for each in iterations if field(each, "type") in _SAMPLING]
    answerer = field(sampled[-1], "model") if sampled else None
    own = [each for each in sampled if field(each, "model") == answerer]
    if any(field(each, "type") == "fallback_message" for each in own):
        reply = replace(reply, model=word(answerer) or reply.model)  # a stream opens with the first model
    categories = (
        field(field(each, "trigger"), "category") for each in blocks if field(each, "type") == "fallback"
    )
    others = [each for each in iterations if not any(each is mine for mine in own)]
    parts = tuple(_parts(reply, others, categories, tier))
    is_missing = any(part.tokens is None for part in parts)
    return replace(reply, tokens=_fuller(reply.tokens, own), parts=parts, partial=is_missing)


def _parts(
    reply: Reply, iterations: list[Any], categories: Iterator[Any], tier: str | None
) -> Iterator[Reply]:
    for iteration, following in zip(iterations, [*iterations[1:], None], strict=False):
        kind, model = field(iteration, "type"), word(field(iteration, "model"))
        part = Reply(anthropic_tokens(iteration), model, service_tier=tier, region=reply.region)
        if kind == "compaction":
            part = replace(part, model=model or reply.model, service_tier=reply.service_tier)
        elif kind in _SAMPLING and word(field(following, "model")) != model:  # the turn at which it declined
            category = next(categories, "unknown")
            if part.tokens and not part.tokens.output:
                part = _refused(part, category)
        yield part


def _refused(reply: Reply, category: Any) -> Reply:
    if category in _BILLED_REFUSALS:
        return reply
    if category in _FREE_REFUSALS:
        # Stated dollars are for the whole request, parts and all.
        return replace(reply, tokens=None) if reply.parts else replace(reply, usd=0.0)
    return replace(reply, units=(*reply.units, ("refusals", 1)))  # which has no price


def _fuller(totals: Tokens | None, iterations: list[Any]) -> Tokens | None:
    """The totals, or the sum of the answering model's own turns where the totals hold only some of them."""
    turns = [tokens for each in iterations if (tokens := anthropic_tokens(each))]
    if not turns or (totals and totals.all_input >= sum(each.all_input for each in turns)):
        return totals
    return checked_tokens(
        sum(each.input for each in turns),
        sum(each.output for each in turns),
        input_includes_cache=False,
        cache_read=sum(each.cache_read for each in turns),
        cache_write=sum(each.cache_write for each in turns),
        cache_write_5m=sum(each.cache_write_5m or 0 for each in turns),
        cache_write_1h=sum(each.cache_write_1h or 0 for each in turns),
        reasoning=totals and totals.reasoning,
    )


def _updates(usage: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """The counts of a `message_delta` that replace the opening ones. A 0 is mostly a placeholder."""
    updates = {name: value for name, value in later.items() if value or name == "output_tokens"}
    # Other servers of this format open with all the input, and only then learn that it was cached.
    is_split_anew = any(updates.get(name, usage.get(name)) != usage.get(name) for name in _CACHE_COUNTS)
    return updates | {"input_tokens": 0} if is_split_anew and later.get("input_tokens") == 0 else updates


def messages_stream(marked: Iterable[bytes]) -> Reply:
    """The reply in a stream's events. The first has the input counts, the last `message_delta` the totals."""
    events = [event for each in marked if (event := decoded(each, _Event))]
    message = next((event.message for event in events if event.message), None)
    if message is None:
        return CUT_SHORT
    usage = message.usage if isinstance(message.usage, dict) else {}
    message.content = [event.content_block for event in events if event.content_block]
    deltas = [event for event in events if event.type == "message_delta" and isinstance(event.usage, dict)]
    for event in deltas:
        usage |= _updates(usage, event.usage)
        if event.delta:
            message.stop_reason, message.stop_details = event.delta.stop_reason, event.delta.stop_details
    message.usage = usage
    reply = messages_reply(message)
    return reply if deltas else replace(reply, partial=True)
