"""Turns what a request used into dollars. A price is either right or unknown."""

import os
from collections.abc import Mapping
from math import isnan, nan
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.lines import CHARGE, REQUEST_FEES, BillLine, Items, known_usd
from ocp_integrations.cost.rates import (
    CACHE_READ,
    CACHE_WRITE,
    INPUT,
    MIXED_LIFETIMES,
    OUTPUT,
    STREAMS,
    Rates,
)
from ocp_integrations.cost.tariffs import Tariff, tariff_for
from ocp_integrations.cost.tokens import Reply, Tokens
from ocp_integrations.cost.user_prices import user_prices
from ocp_integrations.document.text import fit
from ocp_integrations.document.vocabulary import Json

# The `tariff.id` of a cost whose dollars were stated, and so cannot be worked out again from its tokens.
REPORTED_TARIFF = "reported by the provider"

# Units that measure the same work as tokens do. A reply may give both, and a model is billed by either.
_MEASURES = frozenset(
    {"audio_seconds", "input_characters", "input_document_pages", "input_text_messages", "rerank_searches"}
)
_MIXED_LIFETIMES_WARNING = (
    "A request asked for both 5-minute and 1-hour caching, and its client dropped the split, so its cache "
    "writes are recorded without dollars. Use one lifetime, or a route that keeps the split (docs/costs.md)."
)
_MINUTE_US = 60_000_000  # listed prices change on the minute: by date, and off-peak by time of day


class Quote(Struct, gc=False):
    model_id: str | None
    provider: str | None
    usd: float | None  # the whole request's dollars; None when anything in it has no price
    tariff: Json | None  # shared between quotes: copy it before changing it
    known_usd: float = 0.0  # the whole request's dollars, leaving out what has no price
    items: Items = {}  # without those of `parts`
    saved: float | None = None  # as in `BillLine`
    stated: bool = False
    parts: "tuple[Quote, ...]" = ()  # one for each of `Reply.parts`
    requested: str | None = None  # the requested model name that was priced; the served one is in the `Reply`


class Prices:
    """Prices requests: by the user's rates and aliases first, then by the genai-prices table.

    A bad source raises at once. A file that was read before and has since gone bad keeps its last good
    contents.
    """

    def __init__(self, source: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
        self._user = user_prices(source)
        self.as_mapping: Json = self._user.as_mapping

    def __reduce__(self) -> tuple[Any, ...]:
        return Prices, (self.as_mapping,)

    def name_to_price(
        self, reported: str | None, sent_as: str, provider: str | None, at_us: int
    ) -> str | None:
        """The model name to price, when the framework reports one and the HTTP request has another.

        It is the request's if the user has priced that, as for an Azure deployment, or if the framework's
        has no price.
        """
        if sent_as.lower() in self._user.aliases or sent_as.lower() in self._user.rates:
            return sent_as
        tariffs = (
            (name, tariff_for(self._user, name, None, provider, None, None, at_us // _MINUTE_US))
            for name in (reported, sent_as)
        )
        return next(
            (name for name, found in tariffs if found.model_id or not isnan(found.rates.input)), reported
        )

    def quote(
        self, requested: str | None, provider: str | None, reply: Reply, at_us: int, warns: bool = True
    ) -> Quote:
        """Name the model and price one request. With `warns`, a missing price is logged once."""
        tokens, served, minute = reply.tokens, reply.model, at_us // _MINUTE_US
        provider, warns = provider or reply.provider, warns and reply.usd is None
        tariff = tariff_for(self._user, requested, served, provider, reply.service_tier, reply.region, minute)
        quote = Quote(tariff.model_id, tariff.provider, None, None, requested=requested)
        if tokens is None and not reply.is_metered:
            return quote
        rates = tariff.rates
        if tokens and rates.long_context:
            rates = rates.for_input(tokens.all_input)
        quote.items, quote.saved = _priced(rates, tokens, reply.units, 1)
        known, is_whole = 0.0, True
        for _, usd in quote.items.values():
            if usd is None:
                is_whole = False
            else:
                known += usd
        if known or (is_whole and tariff.source["id"]):
            quote.tariff = tariff.source
        if warns and not is_whole:
            _warn_unpriced(served or requested, reply, quote.items, tariff)
        for part in reply.parts:
            its_name = requested if part.model and part.model == served else None
            its_quote = self.quote(its_name, provider, part, at_us, warns)
            quote.parts += (its_quote,)
            known, is_whole = known + its_quote.known_usd, is_whole and its_quote.usd is not None
        quote.known_usd, quote.usd = known, known if is_whole else None
        if reply.usd is not None:
            return _as_stated(quote, reply.usd, tariff.source | {"id": REPORTED_TARIFF})
        return quote

    def reprice(self, line: BillLine, model: str | None = None) -> BillLine | None:
        """A document's line at these prices, as of its own time.

        Args:
            line: What was used. The counts stay as they are.
            model: Price it as this model instead: at the line's provider if it is listed there.

        Returns:
            The new line, in which an item that has no price is None. None where the line does not say
            enough: its requests lie on both sides of a long-context threshold or, without `model`, its
            dollars were stated.
        """
        if line.stated and model is None:
            return None
        minute = line.at // 900 * 15  # rates hold for a line's whole quarter of an hour
        asked, served = (model, None) if model else (line.asked or line.model, line.served)
        tariff = tariff_for(
            self._user, asked, served, line.provider, line.tier, line.region, minute, bool(model)
        )
        tokens, units = line.tokens, line.units
        smallest, largest = line.inputs or (tokens.all_input, tokens.all_input)
        rates = tariff.rates.for_input(largest)
        if rates is not tariff.rates.for_input(smallest):
            return None
        if line.stated and not (tokens.all_input or tokens.output or units):
            return line  # a fee
        requests = line.items[REQUEST_FEES][0] if REQUEST_FEES in line.items else line.requests
        items, saved = _priced(rates, tokens, units, requests if line.items else 0)
        line = replace(line, items=items, saved=saved, stated=False, provider=tariff.provider)
        if model:
            return replace(line, model=tariff.model_id or model, asked=None, served=None)
        return line


def _priced(
    rates: Rates, tokens: Tokens | None, units: tuple[tuple[str, float], ...], requests: float
) -> tuple[Items, float | None]:
    """Each item with its dollars, and what the cache saved."""
    items: Items = {}
    saved = nan
    if tokens is not None:
        fresh, read, written, output = rates.dollars(tokens)
        if tokens.input:
            items[INPUT] = tokens.input, None if isnan(fresh) else fresh
        if tokens.cache_read:
            items[CACHE_READ] = tokens.cache_read, None if isnan(read) else read
        if tokens.cache_write:
            items[CACHE_WRITE] = tokens.cache_write, None if isnan(written) else written
        if tokens.cache_read or tokens.cache_write:
            paid = fresh + (read if tokens.cache_read else 0) + (written if tokens.cache_write else 0)
            saved = _uncached_usd(rates, tokens) - paid
        if tokens.output:
            items[OUTPUT] = tokens.output, None if isnan(output) else output
    if units:
        _add_units(items, rates, units)
    if rates.per_request and requests:
        items[REQUEST_FEES] = requests, requests * rates.per_request
    return items, None if isnan(saved) else saved


def _uncached_usd(rates: Rates, tokens: Tokens) -> float:
    if not tokens.other:
        return tokens.all_input * rates.input / 1e6
    media = tuple(each for each in tokens.other if each[0].startswith("input_"))
    return rates.dollars(Tokens(tokens.all_input, other=media))[0]


def _add_units(items: Items, rates: Rates, units: tuple[tuple[str, float], ...]) -> None:
    is_billed_by_tokens = bool(items) and not isnan(rates.input)
    for name, count in units:
        rate = rates.units.get(name)
        if name in _MEASURES and rate is None and is_billed_by_tokens:
            rate = 0.0
        elif name in _MEASURES and rate is not None and not is_billed_by_tokens:
            items.update({stream: (items[stream][0], 0.0) for stream in STREAMS if stream in items})
        items[name] = count, None if rate is None else count * rate


def _as_stated(quote: Quote, usd: float, source: Json) -> Quote:
    """Replace a quote's dollars with stated ones, split among the items in proportion to their rates.

    If any item has no rate, the dollars become one `CHARGE` item.
    """
    scale = usd / quote.usd if quote.usd else None

    def shared(each: Quote) -> Quote:
        items: Items = {
            name: (count, None if scale is None or listed is None else listed * scale)
            for name, (count, listed) in each.items.items()
        }
        saved = None if scale is None or each.saved is None else each.saved * scale
        share = known_usd(items)
        return replace(each, usd=share, tariff=source, known_usd=share, items=items, saved=saved, stated=True)

    whole = replace(shared(quote), usd=usd, known_usd=usd, parts=tuple(map(shared, quote.parts)))
    if scale is None:
        whole.items[CHARGE] = 1, usd
    return whole


def _warn_unpriced(name: str | None, reply: Reply, items: Items, tariff: Tariff) -> None:
    unpriced = [item for item, (_, usd) in items.items() if usd is None]
    if reply.tokens and MIXED_LIFETIMES in dict(reply.tokens.other):
        warn_once("mixed cache lifetimes", _MIXED_LIFETIMES_WARNING)
    elif unpriced[0] not in STREAMS:
        warn_once(
            ("unpriced fee", unpriced[0]),
            "No price for %s, so the dollars of a request that used them are incomplete. Give the dollars "
            "for one: prices={'fees': {%r: 0.01}}.",
            unpriced[0],
            unpriced[0],
        )
    elif not name:
        warn_once("unnamed model", "A request named no model, so its tokens are recorded without dollars.")
    else:
        name = fit(name)
        warn_once(
            ("unpriced", name),
            "No price for model %r (%s), so its tokens are recorded without dollars. Give dollars per "
            "million tokens, prices={'models': {%r: {'input': 1.0, 'cached_input': 0.1, 'output': 4.0}}}, or "
            "a listed model that it stands for, prices={'aliases': {%r: 'gpt-4o'}}.",
            name,
            tariff.gap,
            name,
            name,
        )
