"""A listed model's rates, out of genai-prices.

They are read from its price objects, which is quick, and checked against its public `calc_price`. Where a
release has changed those objects, they are worked out from `calc_price` alone.
"""

from collections.abc import Callable, Iterator
from math import isclose, isnan, nan
from typing import Any

from msgspec.structs import replace

from ocp_integrations._guard import ignoring
from ocp_integrations.cost.rates import MEDIA, Rates
from ocp_integrations.cost.tokens import Tokens

Calculate = Callable[..., Any]  # `calc_price` for one model and time, given the fields of a `Usage`

# A unit's price in genai-prices, and how many units that is for.
UNIT_PRICES = {
    "web_searches": ("web_searches_kcount", 1000),
    "social_searches": ("social_searches_kcount", 1000),
    "storage_searches": ("storage_searches_kcount", 1000),
    "code_executions": ("code_executions_kcount", 1000),
    "rerank_searches": ("rerank_searches_kcount", 1000),
    "input_characters": ("input_mchars", 1_000_000),
    "input_text_messages": ("input_text_messages_kcount", 1000),
    "input_document_pages": ("input_document_kpages", 1000),
    "input_annotated_document_pages": ("input_annotated_document_kpages", 1000),
    "audio_seconds": ("audio_hours", 3600),
}
# genai-prices accepts each of these counts only together with its related one.
_GIVEN_WITH = {
    "audio_seconds": "input_audio_seconds",
    "input_annotated_document_pages": "input_document_pages",
}
_LONGEST_INPUT = 10_000_000
_MANY = 1_000_000


def listed_rates(calculate: Calculate) -> Rates:
    with ignoring(Exception):
        calculation = calculate(**_SAMPLE_USAGE)
        rates = _read(vars(calculation.model_price))
        if _agrees(rates, float(calculation.total_price)):
            return rates
    return _probed(calculate, 1)


_SAMPLE = Tokens(input=400_000, output=7000, cache_read=190_000, cache_write=10_000, by_medium=True)
_SAMPLE_UNITS = {"web_searches": 3, "input_characters": 500, "input_document_pages": 2}
_SAMPLE_USAGE = _SAMPLE_UNITS | {
    "input_tokens": _SAMPLE.all_input,
    "output_tokens": _SAMPLE.output,
    "cache_read_tokens": _SAMPLE.cache_read,
    "cache_write_tokens": _SAMPLE.cache_write,
}


def _agrees(rates: Rates, total: float) -> bool:
    dollars = rates.for_input(_SAMPLE.all_input).dollars(_SAMPLE)
    fees = rates.per_request + sum(count * rates.units.get(name, 0) for name, count in _SAMPLE_UNITS.items())
    has_prices = bool(rates.units) or not isnan(rates.input)
    return has_prices and isclose(sum(each for each in dollars if not isnan(each)) + fees, total)


def _read(prices: dict[str, Any], size: int = 0) -> Rates:
    """The rates for inputs of `size` tokens, and through `long_context` those for longer ones."""
    flat, starts = {}, []
    for key, price in prices.items():
        tiers = getattr(price, "tiers", None)
        if tiers is not None:
            starts += [tier.start for tier in tiers if tier.start >= size]
            price = [price.base, *(tier.price for tier in tiers if size > tier.start)][-1]
        if price is not None:
            flat[key] = float(price)
    rates = _from_keys(flat)
    if not starts:
        return rates
    return replace(rates, longest_input=min(starts), long_context=_read(prices, min(starts) + 1))


def _from_keys(listed: dict[str, float]) -> Rates:
    """Rates from genai-prices' keys.

    With no keys a model is free; with none for tokens, it bills by units.
    """
    fresh = listed.get("input_mtok", nan if listed else 0.0)
    output = listed.get("output_mtok", nan if isnan(fresh) else 0.0)
    read, written = listed.get("cache_read_mtok", fresh), listed.get("cache_write_mtok", fresh)
    media = {}
    for medium in MEDIA:
        for name, for_text in (
            (f"input_{medium}", fresh),
            (f"cache_{medium}_read", read),
            (f"output_{medium}", output),
        ):
            if (rate := listed.get(f"{name}_mtok", for_text)) != for_text and not isnan(rate):
                media[f"{name}_tokens"] = rate
        if "cache_read_mtok" not in listed and f"input_{medium}_tokens" in media:
            media.setdefault(f"cache_{medium}_read_tokens", media[f"input_{medium}_tokens"])
    return Rates(
        input=fresh,
        output=output,
        cache_read=read,
        cache_write=written,
        cache_write_1h=listed.get("cache_write_1h_mtok", written),
        reasoning=listed.get("output_reasoning_mtok", output),
        media=media,
        units={name: listed[key] / per for name, (key, per) in UNIT_PRICES.items() if key in listed},
        per_request=listed.get("requests_kcount", 0.0) / 1000,
    )


def _probed(calculate: Calculate, size: int) -> Rates:
    """The same rates as `_read` gives, worked out by pricing requests that each use one kind of token."""
    rates = _from_keys(dict(_probes(calculate, size)))

    def is_same_tier(other: int) -> bool:
        return isclose(float(calculate(input_tokens=other).input_price) / other * 1e6, rates.input)

    if isnan(rates.input) or is_same_tier(_LONGEST_INPUT):
        return rates
    same, dearer = size, _LONGEST_INPUT
    while dearer - same > 1:
        middle = (same + dearer) // 2
        same, dearer = (middle, dearer) if is_same_tier(middle) else (same, middle)
    return replace(rates, longest_input=same, long_context=_probed(calculate, dearer))


def _probes(calculate: Calculate, size: int) -> Iterator[tuple[str, float]]:
    def total(**usage: float) -> float:
        return float(calculate(**usage).total_price - idle)

    def inward(*names: str) -> float:
        return total(**dict.fromkeys([f"{name}_tokens" for name in ("input", *names)], size)) / size * 1e6

    def outward(*names: str) -> float:
        usage = dict.fromkeys([f"{name}_tokens" for name in ("output", *names)], _MANY)
        return float(calculate(input_tokens=size, **usage).output_price)

    if idle := calculate().total_price:
        yield "requests_kcount", float(idle) * 1000
    for name, (key, per) in UNIT_PRICES.items():
        if price := total(**{name: per, _GIVEN_WITH.get(name, name): per}):
            yield key, price
    if not (inward() or outward()):
        return
    yield "input_mtok", inward()
    yield "output_mtok", outward()
    yield "cache_read_mtok", inward("cache_read")
    yield "cache_write_mtok", inward("cache_write")
    yield "cache_write_1h_mtok", inward("cache_write", "cache_write_1h")
    yield "output_reasoning_mtok", outward("output_reasoning")
    for medium in MEDIA:
        yield f"input_{medium}_mtok", inward(f"input_{medium}")
        yield f"cache_{medium}_read_mtok", inward(f"input_{medium}", "cache_read", f"cache_{medium}_read")
        yield f"output_{medium}_mtok", outward(f"output_{medium}")
