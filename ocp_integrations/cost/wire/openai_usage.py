"""The `usage` of OpenAI's two formats, with the fields that other providers and gateways add to it."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ocp_integrations.cost.fields import Other, dollars, field, shaped, word
from ocp_integrations.cost.tokens import Tokens, checked_tokens, is_count

_TICKS_PER_DOLLAR = 10**10
_CACHE_HEADERS = ("cf-aig-cache-status", "x-portkey-cache-status", "helicone-cache")


class _Details(Struct, gc=False):
    """Shares of the input or of the output."""

    cached_tokens: Any = None
    cache_write_tokens: Any = None
    reasoning_tokens: Any = None
    audio_tokens: Any = None
    image_tokens: Any = None
    cache_write_tokens_details: Any = None
    cache_read_input_tokens: Any = None  # Perplexity
    cache_creation_tokens: Any = None  # LiteLLM
    cache_creation_token_details: Any = None
    web_search_requests: Any = None


class Usage(Struct, gc=False):
    # Chat Completions
    prompt_tokens: Any = None
    completion_tokens: Any = None
    prompt_tokens_details: _Details | Other = None
    completion_tokens_details: _Details | Other = None
    # Responses
    input_tokens: Any = None
    output_tokens: Any = None
    input_tokens_details: _Details | Other = None
    output_tokens_details: _Details | Other = None
    total_tokens: Any = None
    # Proxies in front of Anthropic
    cache_read_input_tokens: Any = None
    cache_creation_input_tokens: Any = None
    cache_creation: Any = None
    server_tool_use: Any = None
    inference_geo: Any = None
    speed: Any = None
    # OpenRouter
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None
    # Perplexity
    reasoning_tokens: Any = None
    citation_tokens: Any = None
    num_search_queries: Any = None
    tool_calls_details: Any = None
    # Mistral
    num_cached_tokens: Any = None
    prompt_audio_seconds: Any = None
    service_tier: Any = None
    prompt_cache_hit_tokens: Any = None  # DeepSeek
    cached_tokens: Any = None  # Moonshot, Together
    # xAI
    cost_in_usd_ticks: Any = None
    num_sources_used: Any = None


def openai_tokens(given: Any) -> Tokens | None:
    usage = shaped(given, Usage)
    if usage.prompt_tokens is not None:
        prompt, inward = usage.prompt_tokens, shaped(usage.prompt_tokens_details, _Details)
        output, outward = usage.completion_tokens, shaped(usage.completion_tokens_details, _Details)
    else:
        prompt, inward = usage.input_tokens, shaped(usage.input_tokens_details, _Details)
        output, outward = usage.output_tokens, shaped(usage.output_tokens_details, _Details)
    read = (
        inward.cached_tokens
        or usage.prompt_cache_hit_tokens
        or usage.cache_read_input_tokens
        or usage.num_cached_tokens
        or usage.cached_tokens
        or inward.cache_read_input_tokens
    )
    written = inward.cache_write_tokens or inward.cache_creation_tokens or usage.cache_creation_input_tokens
    if usage.is_byok is not None or usage.cache_read_input_tokens or usage.cache_creation_input_tokens:
        prompt, read = _as_gateways_count(usage, prompt, output, read or 0, written or 0)
    reasoning = usage.reasoning_tokens or outward.reasoning_tokens
    if usage.num_search_queries is not None and is_count(reasoning) and is_count(output):
        output += reasoning  # Perplexity counts reasoning in neither the output nor the total
    elif not usage.prompt_audio_seconds:  # Mistral counts audio only in the total
        output, reasoning = with_hidden_reasoning(prompt, output, reasoning, usage.total_tokens)
    has_other = (
        inward.audio_tokens
        or outward.audio_tokens
        or outward.image_tokens
        or inward.cache_write_tokens_details
    )
    lifetimes = written and (inward.cache_creation_token_details or usage.cache_creation)
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=read,
        cache_write=written,
        cache_write_5m=lifetimes and field(lifetimes, "ephemeral_5m_input_tokens"),
        cache_write_1h=lifetimes and field(lifetimes, "ephemeral_1h_input_tokens"),
        reasoning=reasoning,
        other=_other_tokens(inward, outward) if has_other else (),
    )


def _other_tokens(inward: _Details, outward: _Details) -> tuple[tuple[str, Any], ...]:
    return (
        *audio_tokens(inward.audio_tokens, outward.audio_tokens),
        ("output_image_tokens", outward.image_tokens),
        ("cache_write_30m_tokens", field(inward.cache_write_tokens_details, "ttl_30m_tokens")),
        ("cache_write_12h_tokens", field(inward.cache_write_tokens_details, "ttl_12h_tokens")),
    )


def _as_gateways_count(usage: Usage, prompt: Any, output: Any, read: Any, written: Any) -> tuple[Any, Any]:
    """All input and the cache reads, from OpenRouter or a proxy in front of Anthropic."""
    if not all(map(is_count, (prompt, output, read, written))):
        return prompt, read
    cached = read + written
    if usage.is_byok is not None and max(read, written) <= prompt < cached:
        return prompt, prompt - written  # OpenRouter counts what Gemini writes to its cache as read too
    as_anthropic = usage.cache_read_input_tokens or usage.cache_creation_input_tokens
    if as_anthropic and (prompt < cached or usage.total_tokens == prompt + cached + output):
        return prompt + cached, read
    return prompt, read


def audio_tokens(heard: Any, said: Any) -> tuple[tuple[str, Any], ...]:
    """Audio input and output counts as entries of `Tokens.other`."""
    return (("input_audio_tokens", heard), ("output_audio_tokens", said)) if heard or said else ()


def with_hidden_reasoning(prompt: Any, output: Any, reasoning: Any, total: Any) -> tuple[Any, Any]:
    """Correct the output and reasoning counts where reasoning shows only in the total.

    xAI reports it so, and so does Gemini behind some clients.
    """
    if int is type(total) is type(prompt) is type(output):
        surplus = total - prompt - output
        if surplus > 0 and reasoning in (None, 0, surplus):
            return output + surplus, surplus
    return output, reasoning


def pinned_region(inference_geo: Any) -> str | None:
    """The region that Anthropic kept a request to, if any."""
    return None if inference_geo in (None, "global", "not_available") else word(inference_geo)


def reported_usd(usage: Any, *, through_litellm: bool = False) -> float | None:
    """What OpenRouter, Perplexity or xAI says that it charged."""
    cost, ticks = field(usage, "cost"), field(usage, "cost_in_usd_ticks")
    if cost is None and ticks is None:
        return None
    with_own_key = field(usage, "is_byok")
    if through_litellm and with_own_key is None:
        return None  # LiteLLM writes its own estimate into the same field
    if cost is None:
        return ticks / _TICKS_PER_DOLLAR if is_count(ticks) else None
    charged = dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if charged is None:
        return None
    # With the user's own key for the upstream provider, the charge is only OpenRouter's fee.
    upstream = dollars(field(field(usage, "cost_details"), "upstream_inference_cost"))
    if with_own_key is None:  # LangChain drops the flag
        with_own_key = upstream is not None and upstream > 2 * charged
    if not with_own_key:
        return charged
    return None if upstream is None else charged + upstream


def gateways_usd(header: Callable[[str], Any], *, is_stream: bool = False) -> float | None:
    """What a gateway's headers say that a request cost.

    A hit in its cache is free, though the body has the usage of the request that paid for it.
    """
    for name in _CACHE_HEADERS:
        if str(header(name)).endswith("HIT"):
            return 0.0
    stated = header("x-litellm-response-cost")
    try:
        usd = dollars(float(stated)) if isinstance(stated, str) else None
    except ValueError:
        return None
    return None if is_stream and not usd else usd  # a stream gets a 0, before its cost is known
