"""Splitting cache writes by lifetime, where a client drops the provider's own split.

A one-hour write costs more than a five-minute one, and the request says which kinds it asked for.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ocp_integrations.cost.rates import MIXED_LIFETIMES
from ocp_integrations.cost.tokens import Reply

# the keys of Anthropic, of Bedrock, and of LiteLLM's injection points
_MARKS = ("cache_control", "cachePoint", "control")
_DEEPEST = 8


def with_lifetimes(reply: Reply, *request_parts: object) -> Reply:
    """Split a reply's cache writes by the lifetimes that its request asked for.

    `request_parts` are the messages and parameters, of which only the cache marks are read.
    """
    tokens = reply.tokens
    if tokens is None or not tokens.cache_write or tokens.cache_write_1h is not None:
        return reply
    asked = set(_lifetimes(request_parts, _DEEPEST))
    if "1h" not in asked:
        return reply
    if asked == {"1h"}:
        return replace(reply, tokens=replace(tokens, cache_write_5m=0, cache_write_1h=tokens.cache_write))
    return replace(
        reply, tokens=replace(tokens, other=(*tokens.other, (MIXED_LIFETIMES, tokens.cache_write)))
    )


def _lifetimes(part: object, depth: int) -> Iterator[str]:
    if not depth:
        return
    if isinstance(part, dict):
        for key, value in part.items():
            if key in _MARKS and isinstance(value, dict):
                yield "1h" if value.get("ttl") == "1h" else "5m"
            else:
                yield from _lifetimes(value, depth - 1)
    elif isinstance(part, list | tuple):
        for item in part:
            yield from _lifetimes(item, depth - 1)
    elif hasattr(part, "additional_kwargs"):  # a LangChain message
        yield from _lifetimes((getattr(part, "content", None), part.additional_kwargs), depth - 1)
