"""Usage in formats that have no reader here, by the extractors in genai-prices' table.

A provider that the table adds is metered without a release of this library. The usual formats keep their own
readers: an extractor needs the whole body as Python objects, and misses iterations, tiers and most fees.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import json

from ocp_integrations._guard import ignoring
from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.rates import MEDIA
from ocp_integrations.cost.tokens import UNITS, Reply, checked_tokens, checked_units
from ocp_integrations.cost.wire.openai_usage import reported_usd

_MEDIA_SHARES = tuple(
    name.format(medium)
    for medium in MEDIA
    for name in ("input_{}_tokens", "cache_{}_read_tokens", "output_{}_tokens")
)


def extracted_reply(provider: str | None, text: bytes) -> Reply:
    """Read a reply's JSON with whichever of the provider's extractors finds the most usage in it."""
    body = None
    with ignoring(ValueError, RecursionError):
        body = json.decode(text)
    model, counts = max(
        _extractions(provider, body), key=lambda each: sum(each[1].values()), default=(None, {})
    )
    tokens = checked_tokens(
        counts.get("input_tokens"),
        counts.get("output_tokens", 0),
        input_includes_cache=True,
        cache_read=counts.get("cache_read_tokens"),
        cache_write=counts.get("cache_write_tokens"),
        cache_write_5m=counts.get("cache_write_5m_tokens"),
        cache_write_1h=counts.get("cache_write_1h_tokens"),
        reasoning=counts.get("output_reasoning_tokens"),
        other=tuple((name, counts.get(name)) for name in _MEDIA_SHARES),
    )
    units = checked_units(**{name: counts.get(name) for name in UNITS})
    usd = reported_usd(field(body, "usage"))
    reply = Reply(tokens, word(model), usd=usd, response_id=word(field(body, "id")), units=units)
    return reply if reply.is_metered else Reply(gap="unknown_format")


def _extractions(provider: str | None, body: Any) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """The model and counts from each extractor that fits.

    The public call would need the API flavour's name.
    """
    with ignoring(Exception):  # a release of genai-prices may keep them elsewhere
        from genai_prices.data_snapshot import get_snapshot

        for extractor in get_snapshot().find_provider(None, provider, None).extractors or ():
            with ignoring(ValueError):
                model, usage = extractor.extract(body)
                counts = {each.dest: getattr(usage, each.dest, None) for each in extractor.mappings}
                yield model, {name: _number(count) for name, count in counts.items() if count}


def _number(count: Any) -> float:
    """A count as an int or a float. Seconds come as a `Decimal`."""
    return count if type(count) is int else float(count)
