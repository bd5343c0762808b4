"""What the OpenAI Agents SDK's model spans ask for and report."""

from typing import Any

from msgspec.structs import replace

from ocp_integrations.shim import (
    Reply,
    Requested,
    checked_tokens,
    field,
    openai_tokens,
    responses_reply,
    with_lifetimes,
    word,
)


def requested(span_data: Any) -> Requested:
    """The model, provider and effort.

    A generation span has them from its start, a response span at its end.
    """
    if span_data.type == "response":
        response = span_data.response
        effort = field(field(response, "reasoning"), "effort")
        return Requested(word(field(response, "model")), None, word(effort))
    config = span_data.model_config or {}
    provider = word(config.get("model_impl")) or ("openai" if "base_url" in config else None)
    return Requested(word(span_data.model), provider, word(field(config.get("reasoning"), "effort")))


def response_id(span_data: Any) -> object:
    """The response's id. Only a response span has one, and only with sensitive data on."""
    return field(span_data.response, "id") if span_data.type == "response" else None


def reply_of(span_data: Any) -> Reply:
    """Read a `Reply` from a response or generation span that has ended."""
    if span_data.type != "response":
        reply = Reply(openai_tokens(span_data.usage), _served_model(span_data))
        return with_lifetimes(reply, span_data.input, span_data.model_config)
    response = span_data.response
    if response is None:
        return Reply(openai_tokens(span_data.usage))
    reply = responses_reply(response)
    return reply if reply.tokens else replace(reply, tokens=openai_tokens(span_data.usage))


def reply_of_usage(usage: Any) -> Reply:
    """Read a `Reply` from a `Usage` object, or from the flat usage of a turn span."""
    if hasattr(usage, "input_tokens_details"):
        return Reply(openai_tokens(usage))
    tokens = checked_tokens(
        field(usage, "input_tokens"),
        field(usage, "output_tokens"),
        input_includes_cache=True,
        cache_read=field(usage, "cached_input_tokens"),
        cache_write=field(usage, "cache_write_input_tokens"),
    )
    return Reply(tokens)


def _served_model(span_data: Any) -> str | None:
    """The model that answered.

    Only a streamed call keeps it, and an adapter may put the requested name there instead.
    """
    output = span_data.output
    if not output or field(output[0], "object") != "response":
        return None
    model = word(field(output[0], "model"))
    return None if model == span_data.model else model
