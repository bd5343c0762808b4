"""Sums an attempt's requests into its `model` and `cost` fields."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.gaps import EXPLANATIONS
from ocp_integrations.cost.lines import LINES, known_usd, rounded_usd
from ocp_integrations.cost.prices import Prices, Quote
from ocp_integrations.cost.tokens import STANDARD_TIERS, Reply, Tokens
from ocp_integrations.document.text import WORD_LENGTH, fit
from ocp_integrations.document.vocabulary import MODEL_TOKENS, OTHER_TOKENS, SERVICE_TIERS, Json
from ocp_integrations.mapping.itemizing import Quoted, billed_model, lines_of, shares_of
from ocp_integrations.mapping.same_request import RequestReport

_NO_TOKENS = Tokens()
_MISSING_USAGE_WARNING = (
    "A model's reply carried no usable token counts, so its request is recorded as unmetered. If it was "
    "streamed, ask for them: stream_options={'include_usage': True} in a provider's client, "
    "stream_usage=True in LangChain, or ModelSettings(include_usage=True) in the Agents SDK."
)


class CostSum(Struct, gc=False):
    """A running sum of tokens and dollars. If one request lacks a breakdown or a price, so does the sum."""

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
    usd: float = 0.0  # the sum of the prices that are known
    unpriced: int = 0
    tariff: Json | None = None
    other: dict[str, int] | None = None
    service_tiers: frozenset[str] = frozenset()  # without the standard tier

    def add(self, request: RequestReport, quote: Quote) -> None:
        reply = request.reply
        if not reply.is_metered:
            self.refused += reply.kind == "refused"
            self.unmetered += reply.kind == "billed"
            return
        self.metered += 1
        self.unmetered += reply.partial
        self.unpriced += quote.usd is None
        self.usd += quote.known_usd
        self.add_counts(reply, quote)
        if reply.parts:
            for part in zip(reply.parts, quote.parts, strict=True):
                self.add_counts(*part)

    def add_counts(self, reply: Reply, quote: Quote) -> None:
        """Add a reply's tokens, but not those of its `parts`."""
        if quote.tariff is not self.tariff:
            self.tariff = _joined(self.tariff, quote.tariff) if self.tariff else quote.tariff
        if reply.service_tier and reply.service_tier not in STANDARD_TIERS:
            self.service_tiers |= {fit(reply.service_tier, WORD_LENGTH)}
        tokens = reply.tokens
        if tokens is None:
            return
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

    @property
    def requests(self) -> int:
        return self.metered + self.refused

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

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
            fields["usd"] = rounded_usd(self.usd)
        return fields


def _joined(earlier: Json, later: Json | None) -> Json:
    """One `tariff` that names the sources of both, under the earlier one's date."""
    if not later or later["id"] in earlier["id"]:
        return earlier
    sources = dict.fromkeys(f"{earlier['id']} + {later['id']}".split(" + "))
    return earlier | {"id": fit(" + ".join(filter(None, sources)))}


def quoted(requests: Iterable[RequestReport], prices: Prices) -> list[Quoted]:
    """The requests that count, each with its price."""
    found = []
    for request in requests:
        if not request.duplicate:
            sent, sent_as = request.sent, request.sent_as
            model = sent.model
            if sent_as and sent_as != model:
                model = prices.name_to_price(model, sent_as, sent.provider, sent.at)
            found.append((request, prices.quote(model, sent.provider, request.reply, sent.at)))
    return found


def sum_of(requests: list[Quoted]) -> CostSum:
    total = CostSum()
    for request, quote in requests:
        total.add(request, quote)
    return total


def cost_of(requests: list[Quoted], total: CostSum) -> Json | None:
    """An attempt's `cost`. None when all that is known is that usage is missing."""
    if total.unmetered and not total.metered:
        return None
    cost = total.cost_fields()
    cost["basis"] = "measured"
    if total.tariff and not total.unpriced:
        cost["tariff"] = total.tariff
    lines = lines_of(requests)
    ext = cost["ext"] = {LINES: lines}
    if total.other:
        ext[OTHER_TOKENS] = total.other
    if total.service_tiers:
        ext[SERVICE_TIERS] = sorted(total.service_tiers)
    if len(lines) > 1 and len(split := _by_model(requests)) > 1:
        ext[MODEL_TOKENS] = {fit(name): each.cost_fields() for name, each in split.items()}
    return cost


def _by_model(requests: list[Quoted]) -> dict[str, CostSum]:
    totals: dict[str, CostSum] = {}
    for request, whole in requests:
        for reply, quote in shares_of(request.reply, whole) if request.reply.is_metered else ():
            total = totals.setdefault(billed_model(reply, quote) or "unknown", CostSum())
            total.add_counts(reply, quote)
            total.metered += quote is whole
            total.usd += known_usd(quote.items)
            total.unpriced += not quote.stated and any(usd is None for _, usd in quote.items.values())
    return totals


def warn_of_missing_usage(requests: list[Quoted]) -> None:
    """Warn once of a billed reply with no token counts.

    This cannot be done earlier, since either a hook or the HTTP reply may bring the counts.
    """
    for request, _ in requests:
        reply = request.reply
        if reply.gap:
            warn_once(("gap", reply.gap), "A run's total is incomplete: %s", EXPLANATIONS[reply.gap])
        elif (
            request.sent.model
            and request.ended
            and reply.kind == "billed"
            and not (reply.is_metered or reply.partial)
        ):
            warn_once("unmetered", _MISSING_USAGE_WARNING)


def shows_model(request: RequestReport) -> bool:
    """Whether a request shows which model its node uses.

    One with no output, such as an embedding, does not: a cache can make it come and go between runs.
    """
    sent, reply = request.sent, request.reply
    writes_nothing = (
        (sent.on_wire or sent.by_hand) and reply.is_metered and not (reply.tokens and reply.tokens.output)
    )
    return bool(sent.model) and not request.duplicate and not writes_nothing


def main_request(requests: list[Quoted]) -> Quoted:
    """The request that names the attempt's model: the last one to the model that used most tokens.

    Models that wrote output come before those that did not, such as an embedding model.
    """
    if len(requests) == 1:
        return requests[0]
    weights: dict[str | None, tuple[bool, int]] = {}
    last: dict[str | None, Quoted] = {}
    for request, quote in requests:
        if request.reply.is_metered:
            model = billed_model(request.reply, quote)
            tokens = request.reply.tokens or _NO_TOKENS
            wrote, count = weights.get(model, (False, 0))
            weights[model] = wrote or tokens.output > 0, count + tokens.all_input + tokens.output
            last[model] = request, quote
    return last[max(weights, key=weights.__getitem__)] if weights else requests[-1]


@lru_cache(maxsize=1024)
def model_ref(served: str | None, requested: str | None, model_id: str | None, provider: str | None) -> Json:
    """An attempt's `model` field, or `{}` when no model was named. The result is cached: do not change it."""
    raw = served or requested
    if not raw:
        return {}
    model = {"raw": fit(raw), "tier": "verified" if served else "reported"}
    if model_id:
        model["id"] = fit(model_id)
    if provider:
        model["provider"] = fit(provider, WORD_LENGTH)
    return model
