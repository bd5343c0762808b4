"""Gemini's generateContent, embeddings and Interactions, on its own API and on Vertex AI.

The structs have the field names of Google's client, so that one reader serves its objects too.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.fields import entries, field, getter, word
from ocp_integrations.cost.tokens import CUT_SHORT, Reply, Tokens, checked_tokens, checked_units, is_count
from ocp_integrations.cost.wire.bodies import Skipped, decoded

_MEDIA = {"audio": "audio", "image": "image", "document": "image", "video": "video", "text": "text"}
# Google's older clients ask for enums as numbers.
_MODALITIES = {1: "text", 2: "image", 3: "video", 4: "audio", 5: "document"}
_TRAFFIC_TYPES = {2: "provisioned_throughput", 3: "priority", 4: "flex"}
_GROUNDING_TOOLS = {
    "google_search": "web_searches",
    "google_maps": "maps_searches",
    "retrieval": "storage_searches",
}


class _Camel(Struct, gc=False, rename="camel"):
    pass


class _ModalityCount(_Camel):
    modality: Any = None
    token_count: Any = None


class _Usage(_Camel):
    prompt_token_count: Any = None
    tool_use_prompt_token_count: Any = None
    cached_content_token_count: Any = None
    candidates_token_count: Any = None
    thoughts_token_count: Any = None
    prompt_tokens_details: list[_ModalityCount] | None = None
    prompt_token_details: list[_ModalityCount] | None = None  # as embeddings spell it
    tool_use_prompt_tokens_details: list[_ModalityCount] | None = None
    cache_tokens_details: list[_ModalityCount] | None = None
    candidates_tokens_details: list[_ModalityCount] | None = None
    service_tier: Any = None
    traffic_type: Any = None


class _Source(_Camel):
    maps: Skipped | None = None


class _Grounding(_Camel):
    web_search_queries: list[str] | None = None
    image_search_queries: list[str] | None = None
    retrieval_queries: list[str] | None = None
    grounding_chunks: list[_Source] | None = None


class _Candidate(_Camel):
    finish_reason: Any = None
    grounding_metadata: _Grounding | None = None


class _Statistics(Struct, gc=False):
    token_count: Any = None
    tokenCount: Any = None


class _Embedding(Struct, gc=False):
    statistics: _Statistics | None = None


class _Prediction(Struct, gc=False):
    embeddings: _Embedding | None = None


class Content(_Camel):
    model_version: Any = None
    response_id: Any = None
    usage_metadata: _Usage | None = None
    candidates: list[_Candidate] | None = None
    embeddings: list[_Embedding] | None = None
    predictions: list[_Prediction] | None = None


def gemini_tokens(usage: Any) -> Tokens | None:
    get = getter(usage)
    names = ("prompt", "tool_use_prompt", "cached_content", "candidates", "thoughts")
    inward = ("prompt_tokens_details", "prompt_token_details", "tool_use_prompt_tokens_details")
    return _tokens(
        [get(f"{name}_token_count") for name in names],
        [each for name in inward for each in entries(usage, name)],
        entries(usage, "cache_tokens_details"),
        entries(usage, "candidates_tokens_details"),
    )


def _tokens(counts: list[Any], inward: list[Any], cached: list[Any], outward: list[Any]) -> Tokens | None:
    """Tokens from Gemini's counts, which omit zeros and list thoughts and tool results separately."""
    counts = [count or 0 for count in counts]
    if not all(map(is_count, counts)):
        return None
    prompt, tool_results, read, answer, thoughts = counts
    media = _by_medium("input_{}_tokens", inward)
    if media:
        media += _by_medium("cache_{}_read_tokens", cached, with_text=True)
    return checked_tokens(
        prompt + tool_results,
        answer + thoughts,
        input_includes_cache=True,
        cache_read=read,
        reasoning=thoughts,
        other=media + _by_medium("output_{}_tokens", outward),
        by_medium=bool(outward) or not answer,
    )


def _by_medium(name: str, details: list[Any], *, with_text: bool = False) -> tuple[tuple[str, int], ...]:
    counts: dict[str, int] = {}
    for each in details:
        medium = _MEDIA.get((_enum_name(field(each, "modality"), _MODALITIES) or "").lower())
        count = field(each, "token_count") or field(each, "tokens")
        if medium and (with_text or medium != "text") and is_count(count):
            counts[name.format(medium)] = counts.get(name.format(medium), 0) + count
    return tuple(counts.items())


def _enum_name(value: Any, names: dict[int, str]) -> str | None:
    return names.get(value) if isinstance(value, int) else word(value)


def gemini_tier(usage: Any) -> str | None:
    tier = word(field(usage, "service_tier")) or _enum_name(field(usage, "traffic_type"), _TRAFFIC_TYPES)
    return tier and tier.lower().removeprefix("on_demand_").removeprefix("traffic_type_")


def gemini_reply(content: Any, model: str | None = None) -> Reply:
    """Read a generateContent or embeddings reply. `model` is the requested one, in case it names none."""
    usage, served = field(content, "usage_metadata"), word(field(content, "model_version"))
    tokens = gemini_tokens(usage) if usage else None
    return Reply(
        tokens or _embedded(content),
        served,
        service_tier=gemini_tier(usage),
        response_id=word(field(content, "response_id")),
        units=grounding_fees(entries(content, "candidates"), served or model),
    )


def _embedded(content: Any) -> Tokens | None:
    embeddings = entries(content, "embeddings") or [
        field(each, "embeddings") for each in entries(content, "predictions")
    ]
    statistics = [field(each, "statistics") for each in embeddings]
    counts = [field(each, "token_count") or field(each, "tokenCount") for each in statistics]
    whole = [int(count) if isinstance(count, float) and count.is_integer() else count for count in counts]
    return checked_tokens(sum(whole), 0, input_includes_cache=True) if all(map(is_count, whole)) else None


def grounding_fees(candidates: Iterable[Any], model: str | None) -> tuple[tuple[str, float], ...]:
    groundings = [found for each in candidates if (found := field(each, "grounding_metadata"))]
    if not groundings:
        return ()
    queries = {
        (kind, query)
        for each in groundings
        for kind in ("web_search_queries", "image_search_queries")
        for query in entries(each, kind)
        if word(query)
    }
    on_maps = any(
        field(source, "maps") is not None
        for each in groundings
        for source in entries(each, "grounding_chunks")
    )
    return checked_units(
        web_searches=billed_searches(len(queries), model),
        maps_searches=int(on_maps),
        storage_searches=int(any(entries(each, "retrieval_queries") for each in groundings)),
    )


def billed_searches(queries: int, model: str | None) -> int:
    """The searches that are billed. Before Gemini 3, a prompt pays for one however many queries it made."""
    return min(queries, 1) if model and "gemini-2" in model else queries


def gemini_stream(events: Iterable[bytes], model: str | None) -> Reply:
    """Read a stream, in which each event has the usage so far."""
    chunks = [chunk for each in events if (chunk := decoded(each, Content))]
    counted = [chunk for chunk in chunks if chunk.usage_metadata and chunk.usage_metadata.prompt_token_count]
    if not counted:
        return CUT_SHORT
    candidates = [each for chunk in chunks for each in chunk.candidates or ()]
    is_finished = not counted[-1].candidates or any(each.finish_reason for each in candidates)
    return replace(gemini_reply(replace(counted[-1], candidates=candidates), model), partial=not is_finished)


class Interaction(Struct, gc=False):
    id: Any = None
    model: Any = None
    agent: Any = None
    status: Any = None
    service_tier: Any = None
    usage: Any = None


class _InteractionEvent(Struct, gc=False):
    interaction: Interaction | None = None


def interaction_reply(interaction: Any, model: str | None = None) -> Reply:
    get = getter(interaction)
    usage, served = get("usage"), word(get("model") or get("agent"))
    if word(get("status")) in ("queued", "in_progress"):
        return replace(CUT_SHORT, model=served, response_id=word(get("id")), gap="background")
    tokens = _tokens(
        [
            field(usage, f"total_{name}_tokens")
            for name in ("input", "tool_use", "cached", "output", "thought")
        ],
        entries(usage, "input_tokens_by_modality") + entries(usage, "tool_use_tokens_by_modality"),
        entries(usage, "cached_tokens_by_modality"),
        entries(usage, "output_tokens_by_modality"),
    )
    uses: Counter[str] = Counter()
    for each in entries(usage, "grounding_tool_count"):
        if is_count(count := field(each, "count")):
            uses[_GROUNDING_TOOLS.get(word(field(each, "type")) or "", "other_tool_calls")] += count
    uses["web_searches"] = billed_searches(uses["web_searches"], served or model)
    tier, response_id = word(get("service_tier")), word(get("id"))
    return Reply(tokens, served, "billed", tier, None, response_id, units=checked_units(**uses))


def interaction_stream(first: bytes, with_usage: Sequence[bytes], model: str | None) -> Reply:
    events = [decoded(each, _InteractionEvent) for each in (first, *with_usage)]
    states = [event.interaction for event in events if event and event.interaction]
    if not states:
        return CUT_SHORT
    reply = interaction_reply(states[-1], model)
    reply = replace(reply, model=reply.model or word(states[0].model or states[0].agent))
    return reply if reply.is_metered else replace(reply, partial=True)
