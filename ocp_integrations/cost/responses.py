"""Usage from what a provider's own client returns."""

from typing import Any

from ocp_integrations.cost.tokens import Reply, Tokens


def read_response(response: Any) -> Reply:
    """The reply in a raw provider response. Raises `TypeError` for any other object."""
    usage = getattr(response, "usage", None)
    if not hasattr(usage, "prompt_tokens") or usage is None:
        raise TypeError(f"usage() takes a provider's response or a model name, not {type(response).__name__}")
    cached = getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None) or 0
    reasoning = getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None)
    tokens = Tokens(
        usage.prompt_tokens - cached, getattr(usage, "completion_tokens", 0), cached, 0, reasoning
    )
    return Reply(tokens, response.model)


_STREAMS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cached_input_tokens": "cache_read",
    "cache_creation_tokens": "cache_write",
    "reasoning_tokens": "reasoning",
}


def read_usage(response_or_model: Any, counts: dict[str, int]) -> tuple[str | None, Reply]:
    """The requested model and the reply, from the arguments of `run.usage`. Raises on bad ones."""
    if not isinstance(response_or_model, str):
        reply = read_response(response_or_model)
        return reply.model, reply
    streams: dict[str, Any] = {_STREAMS[name]: count for name, count in counts.items()}
    return response_or_model, Reply(Tokens(**streams))
