"""What CrewAI's LLM objects ask for and report."""

from typing import Any

from ocp_integrations.shim import (
    UNMETERED,
    Json,
    Reply,
    Requested,
    Tokens,
    bedrock_tokens,
    checked_tokens,
    field,
    openai_tokens,
    reported_usd,
    with_hidden_reasoning,
    word,
)


def fields_of(llm: Any) -> Json:
    """The fields of an LLM object or a model's name, as a dict: a missing pydantic attribute is slow."""
    return {"model": llm} if isinstance(llm, str) else getattr(llm, "__dict__", {})


def requested(llm: Any) -> Requested:
    """The model, provider and effort of an LLM object, or of a model's name."""
    get = fields_of(llm).get
    provider = "litellm" if get("is_litellm") else word(get("provider"))
    effort = get("reasoning_effort") or field(get("thinking_config"), "thinking_level")
    return Requested(word(get("model")), provider, (effort and (word(effort) or "").lower()) or None)


def reply_of(usage: Json | None, llm: Json) -> Reply:
    """Read a `Reply` from `LLMCallCompletedEvent.usage` and the fields of the LLM that emitted it."""
    tokens = _tokens(usage) if usage else None
    if tokens is None:
        return UNMETERED
    tier = llm.get("service_tier") or field(llm.get("additional_params"), "service_tier")
    usd = reported_usd(usage, through_litellm=bool(llm.get("is_litellm")))
    return Reply(tokens, None, "billed", word(tier), usd)


def completes_twice(llm: Json) -> bool:
    """Whether a completion without usage may be followed by one with usage, for the same request."""
    return bool(llm.get("is_litellm") and llm.get("stream"))


def _tokens(usage: Json) -> Tokens | None:
    get = usage.get
    if get("inputTokens") is not None:
        return bedrock_tokens(usage)
    if get("prompt_tokens_details") is not None:
        return openai_tokens(usage)
    prompt = get("prompt_tokens")
    output, reasoning = get("completion_tokens"), get("reasoning_tokens")
    if prompt is not None:
        output, reasoning = with_hidden_reasoning(prompt, output, reasoning, get("total_tokens"))
    elif (prompt := get("prompt_token_count")) is None:
        prompt, output = get("input_tokens"), get("output_tokens")
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=get("cached_prompt_tokens"),
        cache_write=get("cache_creation_tokens"),
        reasoning=reasoning,
    )
