"""Each provider API's own usage record, as token streams."""

from typing import Any

from msgspec.structs import replace

from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.fields import dollars, entries, field, getter, word
from ocp_integrations.cost.tokens import Tokens, checked_tokens, is_count

_TICKS_PER_DOLLAR = 10**10
_GEMINI_MEDIA = (
    ("input_{}_tokens", "prompt_tokens_details"),
    ("output_{}_tokens", "candidates_tokens_details"),
    ("cache_{}_read_tokens", "cache_tokens_details"),
)


def warn_unmetered(remedy: str) -> None:
    warn_once(
        ("unmetered", remedy),
        "A model's reply carried no usable token counts, so its request is recorded as unmetered. %s",
        remedy,
    )


def openai_tokens(usage: Any) -> Tokens | None:
    """Chat Completions and Responses, which LiteLLM and most gateways copy."""
    get = getter(usage)
    if (prompt := get("prompt_tokens")) is not None:
        output = get("completion_tokens")
        inward, outward = getter(get("prompt_tokens_details")), getter(get("completion_tokens_details"))
    else:
        prompt, output = get("input_tokens"), get("output_tokens")
        inward, outward = getter(get("input_tokens_details")), getter(get("output_tokens_details"))
    output, reasoning = with_hidden_reasoning(
        prompt, output, outward("reasoning_tokens"), get("total_tokens")
    )
    buckets = inward("cache_creation_token_details")
    other = audio_tokens(inward("audio_tokens"), outward("audio_tokens"))
    if lifetimes := inward("cache_write_tokens_details"):
        other += (
            ("cache_write_30m_tokens", field(lifetimes, "ttl_30m_tokens")),
            ("cache_write_12h_tokens", field(lifetimes, "ttl_12h_tokens")),
        )
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=inward("cached_tokens"),
        cache_write=inward("cache_write_tokens") or inward("cache_creation_tokens"),
        cache_write_5m=field(buckets, "ephemeral_5m_input_tokens"),
        cache_write_1h=field(buckets, "ephemeral_1h_input_tokens"),
        reasoning=reasoning,
        other=other,
    )


def audio_tokens(heard: Any, said: Any) -> tuple[tuple[str, Any], ...]:
    """For `Tokens.other`."""
    return (("input_audio_tokens", heard), ("output_audio_tokens", said)) if heard or said else ()


def with_hidden_reasoning(prompt: Any, output: Any, reasoning: Any, total: Any) -> tuple[Any, Any]:
    """Output and reasoning. xAI, and Gemini behind OpenAI's API, count reasoning only in the total."""
    if int is type(total) is type(prompt) is type(output):
        surplus = total - prompt - output
        if surplus > 0 and reasoning in (None, 0, surplus):
            return output + surplus, surplus
    return output, reasoning


def reported_usd(usage: Any, *, through_litellm: bool = False) -> float | None:
    """What OpenRouter, Perplexity or xAI says that it charged."""
    if usage is None:
        return None
    if through_litellm and field(usage, "is_byok") is None:
        return None  # LiteLLM writes its own estimate in the same place
    if (cost := field(usage, "cost")) is None:
        ticks = field(usage, "cost_in_usd_ticks")
        return ticks / _TICKS_PER_DOLLAR if ticks is not None and is_count(ticks) else None
    charged = dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if charged is None or not field(usage, "is_byok"):
        return charged
    # With the user's own key for the upstream provider, the charge is only OpenRouter's fee.
    upstream = dollars(field(field(usage, "cost_details"), "upstream_inference_cost"))
    return None if upstream is None else charged + upstream


def anthropic_tokens(usage: Any) -> Tokens | None:
    """Compacting the context is billed too, but is listed apart from the totals."""
    tokens = _anthropic_counts(usage)
    for iteration in entries(usage, "iterations"):
        if field(iteration, "type") == "compaction":
            tokens = _added(tokens, _anthropic_counts(iteration))
    return tokens


def _added(tokens: Tokens | None, more: Tokens | None) -> Tokens | None:
    if tokens is None or more is None:
        return None
    return replace(
        tokens,
        input=tokens.input + more.input,
        output=tokens.output + more.output,
        cache_read=tokens.cache_read + more.cache_read,
        cache_write=tokens.cache_write + more.cache_write,
    )


def _anthropic_counts(usage: Any) -> Tokens | None:
    buckets = field(usage, "cache_creation")
    return checked_tokens(
        field(usage, "input_tokens"),
        field(usage, "output_tokens"),
        input_includes_cache=False,
        cache_read=field(usage, "cache_read_input_tokens"),
        cache_write=field(usage, "cache_creation_input_tokens"),
        cache_write_5m=field(buckets, "ephemeral_5m_input_tokens"),
        cache_write_1h=field(buckets, "ephemeral_1h_input_tokens"),
        reasoning=field(field(usage, "output_tokens_details"), "thinking_tokens"),
    )


def bedrock_tokens(usage: Any) -> Tokens | None:
    buckets = {
        word(field(each, "ttl")): field(each, "inputTokens") for each in entries(usage, "cacheDetails")
    }
    return checked_tokens(
        field(usage, "inputTokens"),
        field(usage, "outputTokens"),
        input_includes_cache=False,
        cache_read=field(usage, "cacheReadInputTokens"),
        cache_write=field(usage, "cacheWriteInputTokens"),
        cache_write_5m=buckets.get("5m"),
        cache_write_1h=buckets.get("1h"),
    )


def bedrock_tier(response: Any) -> str | None:
    return word(field(field(response, "serviceTier"), "type"))


def anthropic_tier(usage: Any) -> str | None:
    return "fast" if field(usage, "speed") == "fast" else word(field(usage, "service_tier"))


def gemini_tokens(usage: Any) -> Tokens | None:
    """Gemini leaves out a count that is zero, and keeps thoughts and tool results apart from the rest."""
    names = ("prompt", "tool_use_prompt", "candidates", "thoughts")
    counts = [field(usage, f"{name}_token_count") or 0 for name in names]
    if not all(map(is_count, counts)):
        return None
    prompt, tool_results, answer, thoughts = counts
    media = tuple(
        (name.format(modality.lower()), field(each, "token_count"))
        for name, details in _GEMINI_MEDIA
        for each in entries(usage, details)
        if (modality := word(field(each, "modality"))) in ("AUDIO", "IMAGE", "VIDEO")
    )
    return checked_tokens(
        prompt + tool_results,
        answer + thoughts,
        input_includes_cache=True,
        cache_read=field(usage, "cached_content_token_count"),
        reasoning=thoughts,
        other=media,
    )


def gemini_tier(usage: Any) -> str | None:
    tier = word(field(usage, "service_tier") or field(usage, "traffic_type"))
    return tier and tier.lower().removeprefix("on_demand_").removeprefix("traffic_type_")
