"""Amazon Bedrock's Converse and InvokeModel."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.fields import entries, field, getter, word
from ocp_integrations.cost.tokens import CUT_SHORT, Reply, Tokens, checked_tokens, checked_units
from ocp_integrations.cost.wire.anthropic import Message, messages_reply, messages_stream
from ocp_integrations.cost.wire.bodies import Skipped, decoded
from ocp_integrations.cost.wire.openai_usage import openai_tokens

Header = Callable[[str], str | None]  # a reply's header by its lower-case name


class _Trace(Struct, gc=False):
    guardrail: Skipped | None = None
    promptRouter: Any = None


class Conversation(Struct, gc=False):
    usage: Any = None
    serviceTier: Any = None
    performanceConfig: Any = None
    trace: _Trace | None = None


class _Invoked(Struct, gc=False):
    """The fields in which the makers' own formats have their counts."""

    type: Any = None
    usage: Any = None
    inputTextTokenCount: Any = None  # Titan's embeddings
    prompt_token_count: Any = None  # Llama
    generation_token_count: Any = None
    metrics: Any = msgspec.field(default=None, name="amazon-bedrock-invocationMetrics")
    guardrail: Any = msgspec.field(default=None, name="amazon-bedrock-guardrailAction")


class _Payload(Struct, gc=False):
    content: bytes = msgspec.field(default=b"", name="bytes")


def bedrock_tokens(usage: Any) -> Tokens | None:
    get = getter(usage)
    buckets = {
        word(field(each, "ttl")): field(each, "inputTokens") for each in entries(usage, "cacheDetails")
    }
    return checked_tokens(
        get("inputTokens") or get("inputTokenCount") or 0,
        get("outputTokenCount") if get("outputTokens") is None else get("outputTokens"),
        input_includes_cache=False,
        cache_read=get("cacheReadInputTokens") or get("cacheReadInputTokenCount"),
        cache_write=get("cacheWriteInputTokens") or get("cacheWriteInputTokenCount"),
        cache_write_5m=buckets.get("5m"),
        cache_write_1h=buckets.get("1h"),
    )


def bedrock_tier(response: Any) -> str | None:
    """A response's service tier. Optimized latency counts as one, since it has prices of its own."""
    if field(field(response, "performanceConfig"), "latency") == "optimized":
        return "optimized"
    return word(field(field(response, "serviceTier"), "type"))


def converse_reply(conversation: Any) -> Reply:
    """Read a whole Converse reply, or a stream's `metadata` event."""
    trace = field(conversation, "trace")
    return Reply(
        bedrock_tokens(field(conversation, "usage")),
        word(field(field(trace, "promptRouter"), "invokedModelId")),
        service_tier=bedrock_tier(conversation),
        units=checked_units(guardrail_checks=1) if field(trace, "guardrail") is not None else (),
    )


def invoke_reply(body: bytes, header: Header) -> Reply:
    """Read an InvokeModel reply. Its body is in the maker's format, and its headers have counts for any."""
    invoked = decoded(body, _Invoked) or _Invoked()
    if invoked.type == "message":
        return _as_served(messages_reply(decoded(body, Message)), header, invoked)
    counts = {
        "inputTokens": _count(header, "input") or invoked.inputTextTokenCount or invoked.prompt_token_count,
        "outputTokens": _count(header, "output") or invoked.generation_token_count or 0,
        "cacheReadInputTokens": _count(header, "cache-read-input"),
        "cacheWriteInputTokens": _count(header, "cache-write-input"),
    }
    tokens = openai_tokens(invoked.usage) or bedrock_tokens(invoked.usage) or bedrock_tokens(counts)
    return _as_served(Reply(tokens), header, invoked)


def invoke_stream(first: bytes, last: Sequence[bytes], header: Header) -> Reply:
    """Read an InvokeModel stream.

    Each event wraps the maker's in base64, and the last has Bedrock's counts.
    """
    opening, *closing = [(decoded(each, _Payload) or _Payload()).content for each in (first, *last)]
    is_anthropics = field(decoded(opening, _Invoked), "type") == "message_start"
    reply = messages_stream((opening, *closing)) if is_anthropics else CUT_SHORT
    ending = (decoded(closing[-1], _Invoked) if closing else None) or _Invoked()
    if reply.partial and (tokens := bedrock_tokens(ending.metrics)):
        reply = replace(reply, tokens=tokens, partial=False)
    return _as_served(reply, header, ending)


def _count(header: Header, stream: str) -> int | None:
    text = header(f"x-amzn-bedrock-{stream}-token-count") or ""
    return int(text) if text.isdecimal() and len(text) < 16 else None


def _as_served(reply: Reply, header: Header, invoked: _Invoked) -> Reply:
    """Add what Bedrock bills beyond the maker's counts: a guardrail and a service tier."""
    if invoked.guardrail is not None and reply.tokens:
        reply = replace(reply, units=(*reply.units, ("guardrail_checks", 1)))
    if header("x-amzn-bedrock-performanceconfig-latency") == "optimized":
        return replace(reply, service_tier="optimized")
    return replace(reply, service_tier=header("x-amzn-bedrock-service-tier") or reply.service_tier)
