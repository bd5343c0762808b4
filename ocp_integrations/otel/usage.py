"""A model span's attributes as a request and its reply.

Each name is that of the OpenTelemetry GenAI conventions v0.1.0, followed by its earlier spellings.
"""

from collections.abc import Mapping
from typing import Any

from ocp_integrations.shim import (
    Reply,
    Requested,
    Tokens,
    audio_tokens,
    checked_tokens,
    with_hidden_reasoning,
    word,
)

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
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.reasoning_tokens",
)
_AUDIO_INPUT = ("gen_ai.usage.audio.input_tokens", "gen_ai.usage.details.input_audio_tokens")
_AUDIO_OUTPUT = ("gen_ai.usage.audio.output_tokens", "gen_ai.usage.details.output_audio_tokens")
_AUDIO_CACHE_READ = (
    "gen_ai.usage.audio.cache_read.input_tokens",
    "gen_ai.usage.details.cache_audio_read_tokens",
)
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


def reply_of(attributes: Attributes, *, input_includes_cache: bool = True) -> Reply:
    return Reply(
        _tokens(attributes, input_includes_cache),
        word(attributes.get("gen_ai.response.model")),
        service_tier=word(_first(attributes, *_SERVICE_TIER)),
        response_id=word(attributes.get("gen_ai.response.id")),
    )


def _tokens(attributes: Attributes, input_includes_cache: bool) -> Tokens | None:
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
        input_includes_cache=input_includes_cache,
        cache_read=_first(attributes, *_CACHE_READ),
        cache_write=_first(attributes, *_CACHE_WRITE),
        cache_write_5m=attributes.get("anthropic.usage.cache_creation.ephemeral_5m_input_tokens"),
        cache_write_1h=attributes.get("anthropic.usage.cache_creation.ephemeral_1h_input_tokens"),
        reasoning=reasoning,
        other=_audio(attributes),
    )


def _audio(attributes: Attributes) -> tuple[tuple[str, Any], ...]:
    audio = audio_tokens(_first(attributes, *_AUDIO_INPUT), _first(attributes, *_AUDIO_OUTPUT))
    if not audio:
        return ()
    read, cached = _first(attributes, *_CACHE_READ), _first(attributes, *_AUDIO_CACHE_READ)
    if isinstance(read, int) and isinstance(cached, int):
        return (*audio, ("cache_audio_read_tokens", cached), ("cache_text_read_tokens", read - cached))
    return audio


def _first(attributes: Attributes, *names: str) -> Any:
    for name in names:
        if name in attributes:
            return attributes[name]
    return None
