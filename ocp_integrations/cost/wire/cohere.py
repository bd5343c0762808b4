"""Cohere's replies. It counts more tokens than it bills, so only billed units count."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.tokens import Reply, checked_tokens, checked_units, is_count
from ocp_integrations.cost.wire.media import embeddings_reply


class _Ending(Struct, gc=False):
    usage: Any = None
    meta: Any = None


class Answer(_Ending, gc=False):
    """Cohere's reply. Version 2 has its counts in `usage`, and version 1 in `meta`.

    A stream's last event has those inside `delta` or `response`.
    """

    id: Any = None
    model: Any = None
    delta: _Ending | None = None
    response: _Ending | None = None


def billed_units(answer: Any) -> Any:
    ending = field(answer, "delta") or field(answer, "response") or answer
    return field(field(ending, "usage") or field(ending, "meta"), "billed_units")


def cohere_reply(answer: Any) -> Reply:
    """Read Cohere's reply, or another provider's rerank, which has the same path."""
    billed = billed_units(answer)
    if billed is None:
        return embeddings_reply(answer)
    return replace(billed_reply(billed), response_id=word(field(answer, "id")))


def billed_reply(billed: Any) -> Reply:
    text, images, output = (_whole(field(billed, f"{name}_tokens")) for name in ("input", "image", "output"))
    text = text or _whole(field(billed, "text_tokens"))
    tokens = None
    if is_count(text) and is_count(images):
        other = (("input_image_tokens", images),)
        tokens = checked_tokens(text + images, output, input_includes_cache=True, other=other)
    units = checked_units(
        rerank_searches=field(billed, "search_units"),
        classifications=field(billed, "classifications"),
        input_document_pages=field(billed, "pages"),
        images=0 if images else field(billed, "images"),
    )
    return Reply(tokens, units=units)


def _whole(count: Any) -> Any:
    """A count as an integer. Cohere's client keeps counts as floats."""
    return int(count) if isinstance(count, float) and count.is_integer() else count or 0
