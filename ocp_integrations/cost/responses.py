"""A `Reply` from what a provider's own client returned or raised, or from counts given to `run.usage()`."""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from ocp_integrations.cost.fields import dollars, field, getter, word
from ocp_integrations.cost.tokens import (
    CUT_SHORT,
    REFUSED,
    UNITS,
    Reply,
    Tokens,
    checked_tokens,
    checked_units,
    is_count,
)
from ocp_integrations.cost.wire import anthropic, bedrock, cohere, gemini, media, ollama, openai
from ocp_integrations.cost.wire.bodies import decoded
from ocp_integrations.cost.wire.openai import chat_reply

_STREAMS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cached_input_tokens": "cache_read",
    "cache_creation_tokens": "cache_write",
    "cache_creation_5m_tokens": "cache_write_5m",
    "cache_creation_1h_tokens": "cache_write_1h",
    "reasoning_tokens": "reasoning",
}
_MEDIA_SHARES = ("input_audio_tokens", "output_audio_tokens", "input_image_tokens", "output_image_tokens")
# Fields that only a line of a batch's results has: at OpenAI and Anthropic, Bedrock, Gemini and Vertex AI.
_OF_BATCH_RESULTS = ("custom_id", "modelInput", "key", "processed_time")
_COUNTS = (*_STREAMS, *_MEDIA_SHARES, *UNITS)
_DEEPEST_CAUSE = 8
# LiteLLM gives these a status of its own making, though the provider may have done the work.
_NO_ANSWER = frozenset(
    {"APIConnectionError", "MidStreamFallbackError", "TimeoutException", "TransportError", "Timeout"}
)


def read_usage(
    response_or_model: Any,
    counts: dict[str, Any],
    model: str | None = None,
    usd: float | None = None,
    service_tier: str | None = None,
) -> tuple[str | None, Reply]:
    """Turn the arguments of `usage()` into the requested model and a reply. Bad arguments raise."""
    for name, value in (("model", model), ("service_tier", service_tier)):
        if not isinstance(value, str | None):
            raise TypeError(f"{name} takes a name, not {type(value).__name__}")
    stated = None if usd is None else _stated(usd)
    if isinstance(response_or_model, str):
        if model is not None or not response_or_model.strip():
            raise ValueError("usage() needs one model's name")
        model, reply = response_or_model, _counted(counts) if counts or usd is None else Reply()
    else:
        reply = _read(response_or_model, counts)
    if stated is not None:
        reply = replace(reply, usd=stated, kind="billed")
    if service_tier:
        reply = _in_tier(reply, service_tier.strip().lower())
    return model or reply.model, reply


def _stated(usd: Any) -> float:
    """Check `usd=`, which may also be a `Decimal` or a NumPy number."""
    is_number = hasattr(usd, "__float__") and not isinstance(usd, bool)
    stated = dollars(float(usd)) if is_number else None
    if stated is None:
        raise ValueError(f"usd must be a number of dollars from 0 up, not {usd!r}")
    return stated


def _in_tier(reply: Reply, tier: str) -> Reply:
    return replace(reply, service_tier=tier, parts=tuple(_in_tier(part, tier) for part in reply.parts))


def _read(response: Any, counts: dict[str, Any]) -> Reply:
    if counts:
        raise TypeError("usage() takes counts with a model's name, not with a response")
    reply = read_response(response)
    if reply is None:
        raise TypeError(
            "usage() takes a response of OpenAI, Anthropic, Gemini, Bedrock, Cohere, Mistral, Ollama or "
            f"LiteLLM, or a model's name and counts, not {type(response).__name__}"
        )
    return reply


def _counted(counts: dict[str, Any]) -> Reply:
    unknown = [name for name in counts if name not in _COUNTS]
    if unknown or not counts:
        given = ", ".join(sorted(unknown)) or "none"
        raise TypeError(f"usage() takes usd, or counts named {', '.join(_COUNTS)}; it was given {given}")
    for name, count in counts.items():
        if not (is_count(count) or (name == "audio_seconds" and dollars(count) is not None)):
            raise ValueError(f"{name} must be a whole number from 0 up, not {count!r}")
    units = checked_units(**{name: count for name, count in counts.items() if name in UNITS})
    has_tokens = not units or any(name not in UNITS for name in counts)
    return Reply(_counted_tokens(counts) if has_tokens else None, units=units)


def _counted_tokens(counts: dict[str, Any]) -> Tokens:
    streams: dict[str, Any] = {"output": 0} | {
        _STREAMS[name]: counts[name] for name in counts.keys() & _STREAMS
    }
    shares = {name: counts[name] for name in _MEDIA_SHARES if name in counts}
    # `checked_tokens` rejects zero input as a placeholder, but the user may mean it, so check with 1.
    given_input, streams["input"] = streams.get("input", 0), 1
    by_medium = any(name.startswith("output") for name in shares)
    tokens = checked_tokens(
        **streams, input_includes_cache=False, other=tuple(shares.items()), by_medium=by_medium
    )
    if tokens is None:
        raise ValueError(
            "reasoning_tokens are a share of output_tokens, and the 5m and 1h counts of cache_creation_tokens"
        )
    for side, total in (("input", given_input), ("output", tokens.output)):
        if sum(count for name, count in shares.items() if name.startswith(side)) > total:
            raise ValueError(f"{side} audio and image tokens are a share of {side}_tokens")
    return replace(tokens, input=given_input)


def read_response(response: Any) -> Reply | None:
    """Read a client's response object, or its JSON as a dict. None for anything else."""
    get = getter(response)
    if any(map(get, _OF_BATCH_RESULTS)) or type(response).__name__ == "InlinedResponse":
        return _batch_result(response)
    if field(get("data"), "choices") is not None:  # an event of Mistral's client
        return read_response(get("data"))
    through_litellm = type(response).__module__.startswith("litellm")
    if reply := _openai_shaped(response, through_litellm):
        return replace(reply, provider="litellm" if through_litellm else _openai_shaped_provider(response))
    if get("type") == "message":
        return replace(anthropic.messages_reply(response), provider="anthropic")
    if get("stopReason") or field(get("usage"), "inputTokens") is not None:
        return replace(bedrock.converse_reply(response), provider="aws")
    if reply := _from_google(response):
        return replace(reply, provider="google")
    if cohere.billed_units(response) is not None:
        return replace(cohere.cohere_reply(response), provider="cohere")
    if get("prompt_eval_count") is not None:
        return replace(ollama.ollama_reply(response), provider="ollama")
    return None


def _openai_shaped(response: Any, through_litellm: bool) -> Reply | None:
    get = getter(response)
    kind, usage = get("object"), get("usage")
    if get("choices") is not None:
        return openai.chat_reply(response, through_litellm=through_litellm)
    if kind in ("response", "response.compaction") or (usage and get("answers") is not None):
        return openai.responses_reply(response, through_litellm=through_litellm)
    if get("type") == "usage" and usage:  # the Agents SDK's event for a Realtime response
        return media.realtime_reply(response)
    if kind == "realtime.response":
        return media.realtime_reply(usage, word(get("id")))
    if kind == "list" and get("model"):
        return media.embeddings_reply(response)
    if get("created") is not None and get("data") is not None:
        return media.images_reply(response)
    if get("usage_info") is not None:
        return media.ocr_reply(response)
    if (usage or get("duration")) and isinstance(get("text"), str):
        return media.audio_reply(response)
    return None


def _openai_shaped_provider(response: Any) -> str:
    if type(response).__module__.startswith("mistralai"):
        return "mistral"
    return "openai" if field(response, "answers") is None else "openai-decisions"


def _from_google(response: Any) -> Reply | None:
    if field(response, "usageMetadata") is not None:
        return gemini.gemini_reply(decoded(response, gemini.Content))
    if hasattr(response, "sdk_http_response") or field(
        field(response, "usage_metadata"), "prompt_token_count"
    ):
        return gemini.gemini_reply(response)
    if field(field(response, "usage"), "total_input_tokens") is not None:
        return gemini.interaction_reply(response)
    return None


def _batch_result(line: Any) -> Reply | None:
    """Read one line of a batch's results. One that failed is not billed."""
    outcome = field(line, "response") or field(line, "result")
    body = field(outcome, "body") or field(outcome, "message")
    reply: Reply | None
    if invoked := field(line, "modelOutput"):
        # The name in it is the maker's, which does not tell Bedrock's global price from the regional one.
        reply = replace(
            bedrock.invoke_reply(json.encode(invoked), lambda _: None), model=None, provider="aws"
        )
    elif outcome and (from_google := _from_google(outcome)):
        reply = replace(from_google, provider="google")
    elif body and field(outcome, "status_code") in (None, 200):
        reply = read_response(body)
    else:
        return REFUSED if outcome or field(line, "error") or field(line, "status") else None
    return reply and _in_tier(reply, "batch")


def reply_of_error(error: object) -> Reply:
    """The reply for a request that raised `error`.

    It is refused for an HTTP error, billed if the error holds a reply that failed to parse, and otherwise cut
    short.
    """
    refused = False
    for _ in range(_DEEPEST_CAUSE):
        if not isinstance(error, Exception):
            break
        if (completion := field(error, "completion")) is not None:
            return chat_reply(completion)
        if any(kind.__name__ in _NO_ANSWER for kind in type(error).__mro__):
            return CUT_SHORT
        refused = refused or _has_error_status(error)
        error = error.__cause__
    return REFUSED if refused else CUT_SHORT


def _has_error_status(error: Exception) -> bool:
    """Whether the error has an HTTP status of 400 or more. One in the middle of a stream has 200."""
    response = field(error, "response")
    status = (
        field(response, "status_code")
        or field(field(response, "ResponseMetadata"), "HTTPStatusCode")  # botocore
        or field(error, "status_code")
    )
    return isinstance(status, int) and status >= 400
