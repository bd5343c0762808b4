"""What CrewAI's LLM objects ask for and report."""

from typing import Any

from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.tokens import Reply, Requested, Tokens, checked_tokens
from ocp_integrations.cost.usage import (
    bedrock_tokens,
    openai_tokens,
    reported_usd,
    warn_unmetered,
    with_hidden_reasoning,
)

_REMEDY = "CrewAI drops them on some streamed calls (try stream=False) and when the LLM object runs a tool."


def requested(llm: Any) -> Requested:
    """From an LLM object, which is also the source of its events, or from a model's name."""
    if isinstance(llm, str):
        return Requested(word(llm))
    provider = "litellm" if field(llm, "is_litellm") else word(field(llm, "provider"))
    effort = field(llm, "reasoning_effort") or field(field(llm, "thinking_config"), "thinking_level")
    return Requested(word(field(llm, "model")), provider, (word(effort) or "").lower() or None)


def reply_of(usage: Any, llm: Any) -> Reply:
    """From `LLMCallCompletedEvent.usage` and the event's source. CrewAI never names the served model."""
    tokens = _tokens(usage, llm)
    if tokens is None:
        warn_unmetered(_REMEDY)
    tier = field(llm, "service_tier") or field(field(llm, "additional_params"), "service_tier")
    return Reply(tokens, service_tier=word(tier), usd=None if tokens is None else reported_usd(usage))


def _tokens(usage: Any, llm: Any) -> Tokens | None:
    if field(usage, "inputTokens") is not None:
        return bedrock_tokens(usage)
    if field(usage, "prompt_tokens_details") is not None:
        return openai_tokens(usage)
    prompt = field(usage, "prompt_tokens")
    output, reasoning = field(usage, "completion_tokens"), field(usage, "reasoning_tokens")
    if prompt is not None:
        output, reasoning = with_hidden_reasoning(prompt, output, reasoning, field(usage, "total_tokens"))
    elif (prompt := field(usage, "prompt_token_count")) is None:
        prompt, output = field(usage, "input_tokens"), field(usage, "output_tokens")
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=field(usage, "cached_prompt_tokens"),
        cache_write=field(usage, "cache_creation_tokens"),
        reasoning=reasoning,
    )
