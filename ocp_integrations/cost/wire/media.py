"""Embeddings, reranks, images, speech, transcription, OCR and Realtime, in OpenAI's shapes and their kin."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.fields import entries, field, getter, word
from ocp_integrations.cost.rates import MEDIA
from ocp_integrations.cost.tokens import Reply, Tokens, checked_tokens, checked_units, is_count
from ocp_integrations.cost.wire.bodies import Skipped


class Result(Struct, gc=False):
    model: Any = None
    usage: Any = None
    usage_info: Any = None
    duration: Any = None


class Images(Result, gc=False):
    data: list[Skipped] | None = None


def embeddings_reply(result: Any) -> Reply:
    """Read the reply of embeddings, or of a rerank that is billed by tokens."""
    get = getter(field(result, "usage"))
    count = get("prompt_tokens") or get("input_tokens") or get("total_tokens")
    tokens = checked_tokens(count, 0, input_includes_cache=True)
    return Reply(
        tokens, word(field(result, "model")), units=checked_units(rerank_searches=get("search_units"))
    )


def images_reply(result: Any) -> Reply:
    """Read an image reply. Older models send no usage, and are billed by the image."""
    tokens = image_tokens(field(result, "usage"))
    units = () if tokens else checked_units(images=len(entries(result, "data")))
    return Reply(tokens, word(field(result, "model")), units=units)


def image_tokens(usage: Any) -> Tokens | None:
    """An image model's tokens, which may be output alone. All output is image unless the usage splits it."""
    get = getter(usage)
    prompt, output, read = get("input_tokens"), get("output_tokens"), get("cached_tokens") or 0
    if not (is_count(prompt) and is_count(output) and is_count(read) and prompt + output and read <= prompt):
        return None
    split, cached = get("output_tokens_details"), getter(get("cached_tokens_details"))
    other = (
        ("input_image_tokens", field(get("input_tokens_details"), "image_tokens")),
        ("output_image_tokens", field(split, "image_tokens") if split else output),
        ("cache_image_read_tokens", cached("cached_image_tokens")),
        ("cache_text_read_tokens", cached("cached_text_tokens")),
    )
    kept = tuple((name, count) for name, count in other if count and is_count(count))
    return Tokens(prompt - read, output, read, other=kept, by_medium=True)


def audio_reply(result: Any) -> Reply:
    """Read a speech or transcription reply, which is billed by tokens or by the second."""
    usage = field(result, "usage")
    get = getter(usage)
    seconds = get("seconds") or get("prompt_audio_seconds") or field(result, "duration")
    tokens = _media_tokens(usage, get("input_token_details"), get("output_token_details"))
    return Reply(tokens, word(field(result, "model")), units=checked_units(audio_seconds=seconds))


class _Recording(Struct, gc=False):
    duration: float = 0
    model_info: dict[str, Any] = {}


class _Transcripts(Struct, gc=False):
    channels: list[Skipped] = []


class Listened(Struct, gc=False):
    request_id: Any = None
    metadata: _Recording | None = None
    results: _Transcripts | None = None


def deepgram_reply(listened: Any) -> Reply:
    """Read Deepgram's transcription. Each channel that is transcribed apart is billed for the whole time."""
    recording, channels = field(listened, "metadata"), entries(field(listened, "results"), "channels")
    if recording is None:  # the result goes to a callback
        return Reply(gap="job")
    model = word(field(next(iter(recording.model_info.values()), None), "arch"))
    return Reply(None, model, units=checked_units(audio_seconds=recording.duration * (len(channels) or 1)))


def ocr_reply(result: Any) -> Reply:
    pages = field(field(result, "usage_info"), "pages_processed")
    return Reply(None, word(field(result, "model")), units=checked_units(input_document_pages=pages))


def realtime_reply(usage: Any, response_id: str | None = None) -> Reply:
    """What one response or input transcription of a Realtime session used.

    Args:
        usage: The `usage` of a `response.done` or transcription event, as a dict or an object, or the Agents
            SDK's `RealtimeModelUsageEvent`.
        response_id: The response's, where it is known.
    """
    get = getter(usage)
    inward = get("input_token_details") or get("input_tokens_details")
    outward = get("output_token_details") or get("output_tokens_details")
    units = checked_units(
        audio_seconds=get("seconds") or get("billable_audio_seconds"),
        input_text_messages=get("input_text_messages"),
    )
    return Reply(_media_tokens(get("usage") or usage, inward, outward), response_id=response_id, units=units)


def _media_tokens(usage: Any, inward: Any, outward: Any) -> Tokens | None:
    get = getter(usage)
    tokens = checked_tokens(
        get("input_tokens") or get("prompt_tokens"),
        get("output_tokens") or get("completion_tokens") or 0,
        input_includes_cache=True,
        cache_read=field(inward, "cached_tokens"),
        other=tuple(_by_medium(inward, outward)),
    )
    is_split = any(field(outward, name) is not None for name in ("audio_tokens", "text_tokens"))
    return tokens and replace(tokens, by_medium=is_split)


def _by_medium(inward: Any, outward: Any) -> Iterator[tuple[str, Any]]:
    cached = field(inward, "cached_tokens_details")
    yield "cache_text_read_tokens", field(cached, "text_tokens")
    for medium in MEDIA:
        yield f"input_{medium}_tokens", field(inward, f"{medium}_tokens")
        yield f"cache_{medium}_read_tokens", field(cached, f"{medium}_tokens")
        yield f"output_{medium}_tokens", field(outward, f"{medium}_tokens")
