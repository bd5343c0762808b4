"""A model span's attributes as a request and its reply.

Each name is that of the OpenTelemetry GenAI conventions v0.1.0, followed by its earlier spellings.
"""

from collections.abc import Mapping
from typing import Any

from ocp_integrations.cost.fields import word
from ocp_integrations.cost.tokens import Reply, Requested, Tokens, checked_tokens
from ocp_integrations.cost.usage import with_hidden_reasoning

Attributes = Mapping[str, Any]

# These frameworks put their own name where the provider's belongs.
_NO_PROVIDERS = frozenset({"strands-agents", "gcp.vertex.agent"})
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
)
_REASONING = ("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.details.reasoning_tokens")
_SERVICE_TIER = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
)


def requested(attributes: Attributes) -> Requested:
    provider = word(_first(attributes, "gen_ai.provider.name", "gen_ai.system"))
    return Requested(
        word(attributes.get("gen_ai.request.model")),
        None if provider in _NO_PROVIDERS else provider,
        word(attributes.get("gen_ai.request.reasoning.level")),
    )


def reply_of(attributes: Attributes) -> Reply:
    return Reply(
        _tokens(attributes),
        word(attributes.get("gen_ai.response.model")),
        service_tier=word(_first(attributes, *_SERVICE_TIER)),
        response_id=word(attributes.get("gen_ai.response.id")),
    )


def _tokens(attributes: Attributes) -> Tokens | None:
    prompt = _first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
    output = _first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
    if output is None and attributes.get("gen_ai.operation.name") == "embeddings":
        output = 0
    output, reasoning = with_hidden_reasoning(
        prompt, output, _first(attributes, *_REASONING), attributes.get("gen_ai.usage.total_tokens")
    )
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=_first(attributes, *_CACHE_READ),
        cache_write=_first(attributes, *_CACHE_WRITE),
        cache_write_5m=attributes.get("anthropic.usage.cache_creation.ephemeral_5m_input_tokens"),
        cache_write_1h=attributes.get("anthropic.usage.cache_creation.ephemeral_1h_input_tokens"),
        reasoning=reasoning,
        other=(
            ("input_audio_tokens", attributes.get("gen_ai.usage.audio.input_tokens")),
            ("output_audio_tokens", attributes.get("gen_ai.usage.audio.output_tokens")),
        ),
    )


def _first(attributes: Attributes, *names: str) -> Any:
    for name in names:
        if name in attributes:
            return attributes[name]
    return None


def totals(tokens: Tokens) -> tuple[int, int]:
    """All input and all output: what two reports of one request agree on, whatever else each leaves out."""
    return tokens.all_input, tokens.output


def combined(outer: Reply, inner: Reply) -> Reply:
    """All that two reports of one request know."""
    tokens = _fuller(outer.tokens, inner.tokens)
    return Reply(
        tokens,
        outer.model or inner.model,
        "refused" if tokens is None and "refused" in (outer.kind, inner.kind) else "billed",
        outer.service_tier or inner.service_tier,
        inner.usd if outer.usd is None else outer.usd,
        outer.response_id or inner.response_id,
        outer.provider or inner.provider,
    )


def _fuller(outer: Tokens | None, inner: Tokens | None) -> Tokens | None:
    if outer is None or inner is None:
        return outer or inner
    if totals(outer) != totals(inner):
        return max(outer, inner, key=lambda tokens: sum(totals(tokens)))
    buckets = outer if outer.cache_write_5m or outer.cache_write_1h else inner
    fuller = checked_tokens(
        *totals(outer),
        input_includes_cache=True,
        cache_read=outer.cache_read or inner.cache_read,
        cache_write=outer.cache_write or inner.cache_write,
        cache_write_5m=buckets.cache_write_5m,
        cache_write_1h=buckets.cache_write_1h,
        reasoning=outer.reasoning if inner.reasoning is None else outer.reasoning or inner.reasoning,
        other=outer.other or inner.other,
    )
    return fuller or outer
