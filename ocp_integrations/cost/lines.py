"""The lines of an attempt's bill, which its `cost.ext` holds under `LINES`."""

from msgspec import Struct

from ocp_integrations.cost.rates import CACHE_READ, CACHE_WRITE, INPUT, OUTPUT, STREAMS
from ocp_integrations.cost.tokens import Tokens
from ocp_integrations.document.vocabulary import EXT, USD_DIGITS

LINES = EXT + "lines"
_PER_DOLLAR = 10.0**USD_DIGITS
_MOST_SCALED = 1000.0  # more dollars, times `_PER_DOLLAR`, could lose a digit or overflow

# Two items that are neither a token stream nor one of `Reply.units`.
REQUEST_FEES = "request_fees"  # what a model charges for each request
CHARGE = "charge"  # stated dollars that cannot be split among the items, for lack of rates

# The details that are fields of `Tokens`. All others are in `Tokens.other`.
REASONING, WRITE_5M, WRITE_1H = "reasoning_tokens", "cache_creation_5m_tokens", "cache_creation_1h_tokens"

# Each item's count and dollars. None means no price or, where dollars were stated, that they are in `CHARGE`.
Items = dict[str, tuple[float, float | None]]


class BillLine(Struct, omit_defaults=True, gc=False):
    """Requests to one model, in one quarter of an hour, at the same rates."""

    at: int  # when the first was sent, in seconds since the epoch
    model: str | None = None  # its id in the price table, else its name
    provider: str | None = None
    items: Items = {}  # token streams that are not zero, and fees
    requests: int = 1  # 0 for a part of another line's request, such as an advisor's turn
    unmetered: int = 0  # requests whose usage is missing, in whole or in part
    # dollars saved by caching, net of the surcharge on writes; None if unused or unknown
    saved: float | None = None
    stated: bool = False  # the provider or the user gave the dollars
    details: dict[str, int] = {}  # shares of the streams: reasoning, cache lifetimes, audio and images
    # the smallest and largest input of its requests; None for a single request
    inputs: tuple[int, int] | None = None
    asked: str | None = None  # the requested name, where it is not `model`
    served: str | None = None  # the name in the reply, where it is not the requested one
    tier: str | None = None  # a service tier other than the standard one
    region: str | None = None

    @property
    def known_usd(self) -> float:
        return known_usd(self.items)

    @property
    def unpriced(self) -> list[str]:
        """The items that `known_usd` leaves out."""
        return [] if self.stated else [name for name, (_, usd) in self.items.items() if usd is None]

    @property
    def units(self) -> tuple[tuple[str, float], ...]:
        others = (*STREAMS, REQUEST_FEES, CHARGE)
        return tuple((name, count) for name, (count, _) in self.items.items() if name not in others)

    @property
    def tokens(self) -> Tokens:
        counts = {name: int(self.items[name][0]) if name in self.items else 0 for name in STREAMS}
        other = dict(self.details)
        reasoning, short, long = (other.pop(name, None) for name in (REASONING, WRITE_5M, WRITE_1H))
        # Output that got a price was either split by medium, or of a model that writes only text.
        by_medium = OUTPUT in self.items and self.items[OUTPUT][1] is not None
        streams = counts[INPUT], counts[OUTPUT], counts[CACHE_READ], counts[CACHE_WRITE]
        return Tokens(*streams, reasoning, short, long, tuple(other.items()), by_medium)


def rounded_usd(usd: float) -> float:
    """As `round(usd, USD_DIGITS)`, which goes through decimal text and is slow."""
    return round(usd * _PER_DOLLAR) / _PER_DOLLAR if abs(usd) < _MOST_SCALED else round(usd, USD_DIGITS)


def known_usd(items: Items) -> float:
    return sum([usd for _, usd in items.values() if usd])


def details_of(tokens: Tokens) -> dict[str, int]:
    details = dict(tokens.other)
    if tokens.reasoning:
        details[REASONING] = tokens.reasoning
    if tokens.cache_write_5m:
        details[WRITE_5M] = tokens.cache_write_5m
    if tokens.cache_write_1h:
        details[WRITE_1H] = tokens.cache_write_1h
    return details
