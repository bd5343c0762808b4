"""What LangChain's chat models ask for and report."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from ocp_integrations.shim import (
    REPLAYED,
    UNMETERED,
    Reply,
    Request,
    Requested,
    Tokens,
    audio_tokens,
    bedrock_tier,
    billed_reply,
    chat_reply,
    checked_tokens,
    field,
    gateways_usd,
    grounding_fees,
    messages_reply,
    reported_usd,
    responses_reply,
    with_hidden_reasoning,
    word,
)

_EFFORT_KEYS = frozenset(("effort", "reasoning_effort", "reasoning", "output_config", "thinking_level"))
# the providers whose output count may leave out reasoning tokens
_REASONING_IN_TOTAL = ("openai", "azure", "xai", "google_vertexai")


def requested(metadata: Mapping[str, Any] | None, invocation_params: Mapping[str, Any] | None) -> Requested:
    """The model, provider and effort, from the arguments of `on_chat_model_start` or `on_llm_start`."""
    metadata, params = metadata or {}, invocation_params or {}
    model = metadata.get("ls_model_name") or params.get("model") or params.get("model_name")
    effort = None if _EFFORT_KEYS.isdisjoint(params) else _effort(params)
    return Requested(word(model), word(metadata.get("ls_provider")), effort)


def declared(chat_model: Any) -> Requested:
    """What a model object will ask for. It is read as LangChain reads it, so that the two spellings agree."""
    return requested(chat_model._get_ls_params(), getattr(chat_model, "_identifying_params", None))


def _effort(params: Mapping[str, Any]) -> str | None:
    effort = (
        params.get("effort")
        or params.get("reasoning_effort")
        or field(params.get("reasoning"), "effort")
        or field(params.get("output_config"), "effort")
        or params.get("thinking_level")
    )
    return word(effort)


def asked_tier(invocation_params: Mapping[str, Any] | None) -> str | None:
    """The service tier that a request asked for. `reply_of` needs it, since Gemini's replies lose theirs."""
    tier = invocation_params.get("service_tier") if invocation_params else None
    return word(tier) if tier else None


def of_decision_model(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """A decision model's metadata, for `requested`. OpenAI has a price list of its own for decisions."""
    metadata = dict(metadata or {})
    return (
        metadata | {"ls_provider": "openai-decisions"}
        if metadata.get("ls_provider") == "openai"
        else metadata
    )


def reply_of(
    result: Any, provider: str | None, tier_asked: str | None = None, request: Request | None = None
) -> Reply:
    """Read a `Reply` from the argument of `on_llm_end`, or from a decision model's output.

    Every candidate of a request repeats the same usage, so only the first is read.
    """
    generations = getattr(result, "generations", None)
    if generations is None:
        usage = field(result, "usage")
        return Reply(
            _tokens(usage, provider) if isinstance(usage, dict) else None, word(field(result, "model"))
        )
    if not (generations and generations[0]):
        return UNMETERED
    message = getattr(generations[0][0], "message", None)
    usage = getattr(message, "usage_metadata", None)
    if usage and usage.get("total_cost") == 0:
        return REPLAYED
    about = getattr(message, "response_metadata", None) or {}
    if result.llm_output:
        about = result.llm_output | about
    model = _once(about.get("model_name") or about.get("model"))
    read = request.already_read(about.get("id")) if request and request.seen_on_wire else None
    if read and usage and not tier_asked and _agrees(read, model, usage):
        return read
    tokens = _tokens(usage, provider) if usage else None
    if not about:
        return Reply(tokens, service_tier=tier_asked)
    reply = _with_providers_record(tokens, about, getattr(message, "content", None), model, provider)
    return replace(
        reply,
        model=reply.model or model,
        service_tier=_once(about.get("service_tier")) or reply.service_tier or tier_asked,
        usd=_stated_usd(about, provider, reply.usd),
        response_id=word(about.get("id")),
    )


def _agrees(reply: Reply, model: str | None, usage: Mapping[str, Any]) -> bool:
    """Whether the meter's reply has LangChain's model and counts.

    A model class can know more than its HTTP reply, as Azure's knows the model's version.
    """
    counts = usage.get("input_tokens"), usage.get("output_tokens")
    return reply.model == model and reply.tokens is not None and _totals(reply.tokens) == counts


def _with_providers_record(
    tokens: Tokens | None, about: Mapping[str, Any], content: Any, model: str | None, provider: str | None
) -> Reply:
    """Add what the provider's own usage record says. LangChain's counts leave out what it has no name for."""
    usage = about.get("token_usage") or about.get("usage")
    if provider == "cohere":  # its counts include tokens that are not billed
        return billed_reply(field(usage or about.get("meta") or about, "billed_units"))
    if field(usage, "prompt_tokens") is not None:
        own = chat_reply({"usage": usage, "model": model}, through_litellm=provider == "litellm")
    elif about.get("model_provider") == "anthropic" or field(usage, "iterations"):
        own = messages_reply({**about, "model": model, "content": content})
    elif "grounding_metadata" in about:
        own = Reply(units=grounding_fees([about], model))
    elif "serviceTier" in about:
        own = Reply(service_tier=bedrock_tier(about))
    elif isinstance(content, list) and about.get("object") == "response":
        own = responses_reply({"output": content})
    else:
        return Reply(tokens)
    is_fuller = own.tokens and (tokens is None or own.parts or _totals(own.tokens) == _totals(tokens))
    return own if is_fuller else replace(own, tokens=tokens)


def _totals(tokens: Tokens) -> tuple[int, int]:
    return tokens.all_input, tokens.output


def _stated_usd(about: Mapping[str, Any], provider: str | None, in_usage: float | None) -> float | None:
    if "headers" in about and (usd := gateways_usd(partial(field, about["headers"]))) is not None:
        return usd
    if in_usage is None and "cost" in about:
        return reported_usd(about, through_litellm=provider == "litellm")
    return in_usage


def _tokens(usage: Mapping[str, Any], provider: str | None) -> Tokens | None:
    inward, outward = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    # Under these two service tiers, langchain-openai prefixes the keys, as in `flex_cache_read`.
    tier = "flex_" if "flex" in inward else "priority_" if "priority" in inward else ""
    prompt, output = usage.get("input_tokens"), usage.get("output_tokens")
    reasoning = outward.get(tier + "reasoning")
    if provider in _REASONING_IN_TOTAL:
        output, reasoning = with_hidden_reasoning(prompt, output, reasoning, usage.get("total_tokens"))
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=inward.get(tier + "cache_read"),
        cache_write=inward.get(tier + "cache_creation"),
        cache_write_5m=inward.get("ephemeral_5m_input_tokens"),
        cache_write_1h=inward.get("ephemeral_1h_input_tokens"),
        reasoning=reasoning,
        other=audio_tokens(inward.get("audio"), outward.get("audio")),
    )


def _once(name: Any) -> str | None:
    """Undo a doubled name. LangChain joins a stream's chunks by concatenating their strings."""
    text = word(name)
    return text and text[: (text + text).index(text, 1)]
