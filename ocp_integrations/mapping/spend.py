"""Requests summed into an attempt's `model` and `cost`."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from ocp_integrations.cost.prices import Prices, Quote
from ocp_integrations.cost.tokens import STANDARD_TIERS
from ocp_integrations.document.text import WORD_LENGTH, fit
from ocp_integrations.document.vocabulary import MODEL_TOKENS, OTHER_TOKENS, SERVICE_TIERS, USD_DIGITS, Json
from ocp_integrations.mapping.requests import Request


class Meter(Struct, gc=False):
    """A running sum. A breakdown or a price that one request lacks is unknown for the sum."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    metered: int = 0
    refused: int = 0
    unmetered: int = 0
    reasoning: int | None = 0
    write_5m: int = 0
    write_1h: int = 0
    usd: float = 0.0
    unpriced: int = 0
    tariff: Json | None = None
    other: dict[str, int] | None = None
    service_tiers: frozenset[str] = frozenset()  # but the standard one

    def add(self, request: Request, quote: Quote) -> None:
        reply = request.reply
        tokens = reply.tokens
        if tokens is None:
            self.refused += reply.kind == "refused"
            self.unmetered += reply.kind == "billed"
            return
        self.metered += 1
        self.input += tokens.input
        self.output += tokens.output
        self.cache_read += tokens.cache_read
        if tokens.cache_write:
            self.cache_write += tokens.cache_write
            self.write_5m += tokens.cache_write_5m or 0
            self.write_1h += tokens.cache_write_1h or 0
        if self.reasoning is not None and tokens.output:
            self.reasoning = None if tokens.reasoning is None else self.reasoning + tokens.reasoning
        for name, count in tokens.other:
            self.other = {**(self.other or {}), name: (self.other or {}).get(name, 0) + count}
        if reply.service_tier and reply.service_tier not in STANDARD_TIERS:
            self.service_tiers |= {fit(reply.service_tier, WORD_LENGTH)}
        if quote.usd is None:
            self.unpriced += 1
        else:
            self.usd += quote.usd
            if quote.tariff is not self.tariff:
                self.tariff = _joined(self.tariff, quote.tariff) if self.tariff else quote.tariff

    @property
    def requests(self) -> int:
        return self.metered + self.refused

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    @property
    def dollars(self) -> float:
        return round(self.usd, USD_DIGITS)

    def cost_fields(self) -> Json:
        fields: Json = {
            "input_tokens": self.input,
            "cached_input_tokens": self.cache_read,
            "cache_creation_tokens": self.cache_write,
            "output_tokens": self.output,
        }
        if self.cache_write and self.write_5m + self.write_1h == self.cache_write:
            fields["cache_creation_5m_tokens"] = self.write_5m
            fields["cache_creation_1h_tokens"] = self.write_1h
        if self.reasoning is not None:
            fields["reasoning_tokens"] = self.reasoning
        fields["requests"] = self.requests
        if not self.unpriced:
            fields["usd"] = self.dollars
        return fields

    def cost(self) -> Json | None:
        if self.unmetered and not self.metered:
            return None
        cost = self.cost_fields()
        cost["basis"] = "measured"
        if self.tariff and not self.unpriced:
            cost["tariff"] = self.tariff
        if self.other:
            cost["ext"] = {OTHER_TOKENS: self.other}
        if self.service_tiers:
            cost.setdefault("ext", {})[SERVICE_TIERS] = sorted(self.service_tiers)
        return cost


def _joined(earlier: Json, later: Json | None) -> Json:
    """Every table that priced a sum, under the date of its first request."""
    if not later or later["id"] in earlier["id"]:
        return earlier
    return earlier | {"id": fit(f"{earlier['id']} + {later['id']}")}


Quoted = tuple[Request, Quote]


def quoted(requests: Iterable[Request], prices: Prices) -> list[Quoted]:
    return [
        (request, prices.quote(request.sent.model, request.sent.provider, request.reply, request.sent.at))
        for request in requests
        if not request.duplicate
    ]


def meter_of(requests: list[Quoted]) -> Meter:
    meter = Meter()
    for request, quote in requests:
        meter.add(request, quote)
    return meter


def main_request(requests: list[Quoted], cost: Json | None) -> Quoted:
    """A request of the model that used most tokens. Several models also get their split in `cost`."""
    if len(requests) == 1:
        return requests[0]
    by_model: dict[str, list[Quoted]] = {}
    for request, quote in requests:
        if request.reply.tokens is not None:
            name = quote.model_id or request.reply.model or request.sent.model or "unknown"
            by_model.setdefault(name, []).append((request, quote))
    if len(by_model) <= 1 or cost is None:
        return next(iter(by_model.values()), requests)[-1]
    meters = {name: meter_of(each) for name, each in by_model.items()}
    cost.setdefault("ext", {})[MODEL_TOKENS] = {
        fit(name): meter.cost_fields() for name, meter in meters.items()
    }
    return by_model[max(meters, key=lambda name: meters[name].tokens)][-1]


@lru_cache(maxsize=1024)
def model_ref(served: str | None, requested: str | None, model_id: str | None, provider: str | None) -> Json:
    """Empty when no model was named. The result is shared: do not change it."""
    raw = served or requested
    if not raw:
        return {}
    model = {"raw": fit(raw), "tier": "verified" if served else "reported"}
    if model_id:
        model["id"] = fit(model_id)
    if provider:
        model["provider"] = fit(provider, WORD_LENGTH)
    return model
