"""What a run has spent so far."""

from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

from msgspec import Struct

from ocp_integrations.cost.charges import Charge, Spend
from ocp_integrations.cost.gaps import Gap
from ocp_integrations.cost.prices import Prices
from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.cost.tokens import UNMETERED
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.attempt_cost import quoted, sum_of
from ocp_integrations.mapping.facts import Carried, Fact, RequestEnded, RequestSent
from ocp_integrations.mapping.log import Log
from ocp_integrations.mapping.matching import RequestMatcher, unsent
from ocp_integrations.mapping.same_request import RequestReport


@dataclass(frozen=True)
class Totals:
    """Sums over a run's requests, from `run.totals`.

    Attributes:
        input_tokens: Uncached input. With `cached_input_tokens`, `cache_creation_tokens` and
            `output_tokens` it adds up to `tokens`.
        reasoning_tokens: A share of the output; None if a request did not report it.
        unmetered_requests: Those with no usage, which includes those still in flight.
        unpriced_requests: Those with usage and no price.
        known_usd: The dollars of all that has a price. It is always a number, and may be a lower bound.
        lacks_earlier: The run was resumed, and what it spent before could not be read.

    Examples:
        >>> print(run.totals.usd if run.totals.complete else f"at least {run.totals.known_usd}")
    """

    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_creation_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int | None = 0
    requests: int = 0
    unmetered_requests: int = 0
    unpriced_requests: int = 0
    known_usd: float = 0.0
    lacks_earlier: bool = False

    @property
    def tokens(self) -> int:
        """The sum of the four streams."""
        return Spend.of(_charges(self)).tokens or 0

    @property
    def usd(self) -> float | None:
        """Dollars for the metered requests; None when one has no price, or when none was metered."""
        is_metered = self.known_usd or self.tokens or not self.unmetered_requests
        return Spend.of(_charges(self)).usd if is_metered else None

    @property
    def complete(self) -> bool:
        """False if a request is unmetered or unpriced, or earlier spend could not be read."""
        return (Spend.of(_charges(self)) + Spend(runs_without_record=self.lacks_earlier)).complete


class UnknownSpend(NamedTuple):
    """A request that was answered in full, and whose dollars are not known."""

    lacks: Literal["price", "usage"] | Gap
    model: str | None


class Settled(NamedTuple):
    """What one ended request adds to the metrics, whose counters can only grow."""

    step: int | None
    model: str | None
    provider: str | None
    added: Totals


class _Priced(Struct, gc=False):
    totals: Totals
    is_sent: bool = False
    is_announced: bool = False
    model: str | None = None
    provider: str | None = None


_UNCOUNTED = _Priced(Totals())
_IN_FLIGHT = Totals(unmetered_requests=1)
_COUNTED = [each.name for each in fields(Totals) if each.name != "lacks_earlier"]


class RunningTotals:
    """Sums a run's requests as they come. It reads each fact once, so it stays cheap in a long run.

    A run has one, which serves its totals, its limits and its metrics. The caller holds the run's lock.

    Attributes:
        spend: The sum so far, as a report would add it.
        sent: The requests that have ended or are on the wire. A fee is none, nor is a cache's hit.
        announced: Those in flight that only a hook or a span has told of so far.
    """

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self.spend = Spend()
        self.sent = self.announced = 0
        self._requests = RequestMatcher()
        self._read: dict[str, int] = {}
        self._priced: dict[RequestReport, _Priced] = {}
        self._unknown: dict[RequestReport, UnknownSpend] = {}
        self._unsettled: dict[RequestReport, None] = {}
        self._handed_out: dict[RequestReport, Totals] = {}

    def read(self, log: Log, prices: Prices) -> None:
        """Take in what is new in `log`, whose last segment is this process's own.

        Other `prices` apply to all of it, but what `take_settled` has returned is not revised.
        """
        if prices is not self.prices:
            self.prices = prices
            self._requests.changed.extend(self._requests.by_key.values())
        for position, (segment, facts) in enumerate(log.items(), 1):
            unread = facts[self._read.get(segment, 0) :]
            if position == len(log):
                self._unsettled.update(self._take(segment, unread))
            elif unread:  # whoever recorded these has counted them
                self._handed_out.update((x, self._priced[x].totals) for x in self._take(segment, unread))

    def of(self, log: Log) -> Totals:
        self.read(log, self.prices)
        return self.totals()

    def totals(self, *, lacks_earlier: bool = False) -> Totals:
        spend, streams = self.spend, self.spend.streams
        tokens = {stream: streams[stream] or 0 for stream in STREAMS}
        return Totals(
            **tokens,
            reasoning_tokens=streams["reasoning_tokens"] if tokens["output_tokens"] else 0,
            requests=streams["requests"] or 0,
            unmetered_requests=spend.attempts_without_usage,
            unpriced_requests=spend.attempts_without_price,
            known_usd=max(0.0, spend.known_usd),  # subtracting can leave a float error below zero
            lacks_earlier=lacks_earlier,
        )

    @property
    def unknown_spend(self) -> UnknownSpend | None:
        """The first answered request with no price or no usage. Timeouts and cancellations do not count."""
        return next(iter(self._unknown.values()), None)

    def take_settled(self) -> list[Settled]:
        """Each request that has ended since the last call, once, however many report it.

        If a later report raises its figures, such as a price given by hand, the difference follows.
        """
        settled = []
        for request in [each for each in self._unsettled if each.ended is not None]:
            del self._unsettled[request]
            if request.duplicate:
                continue
            priced = self._priced[request]
            counted = added = priced.totals
            if before := self._handed_out_for(request):
                counted, added = _with_excess(before, added)
            self._handed_out[request] = counted
            if added != _UNCOUNTED.totals:
                settled.append(Settled(request.sent.step, priced.model, priced.provider, added))
        return settled

    def _handed_out_for(self, request: RequestReport) -> list[Totals]:
        """What `take_settled` has already returned for this request, or for another report of it."""
        found = [self._handed_out.pop(request)] if request in self._handed_out else []
        for repeat in request.repeats:
            found += self._handed_out_for(repeat)
        return found

    def _take(self, segment: str, facts: list[Fact]) -> dict[RequestReport, None]:
        requests = self._requests
        self._read[segment] = self._read.get(segment, 0) + len(facts)
        for fact in facts:
            if type(fact) is RequestSent:
                requests.send(fact)
            elif type(fact) is RequestEnded:
                if fact.request not in requests.by_key:
                    requests.send(unsent(fact))
                requests.end(fact)
            elif type(fact) is Carried:  # what a long run spent in its earlier parts
                carried = Totals(**fact.totals)
                self.sent += carried.requests + carried.unmetered_requests
                self._add(_Priced(carried), 1)
        changed = dict.fromkeys(requests.changed)
        requests.changed.clear()
        for request in changed:
            if request in self._priced:
                self._add(self._priced[request], -1)
            priced = self._priced[request] = self._price(request)
            self._add(priced, 1)
        return changed

    def _add(self, priced: _Priced, sign: int) -> None:
        self.sent += sign * priced.is_sent
        self.announced += sign * priced.is_announced
        for charge in _charges(priced.totals, sign):
            self.spend.add(charge)

    def _price(self, request: RequestReport) -> _Priced:
        self._unknown.pop(request, None)
        if request.duplicate:
            return _UNCOUNTED
        sent, reply = request.sent, request.reply
        is_announced = request.ended is None and not sent.on_wire
        is_sent = not (is_announced or reply.kind == "replayed" or (sent.by_hand and reply.tokens is None))
        if request.ended is None and reply is UNMETERED:
            return _Priced(_IN_FLIGHT, is_sent, is_announced)
        ((_, quote),) = priced = quoted([request], self.prices)
        cost, named = sum_of(priced), reply.model or sent.model
        awaits_hook = reply.gap == "unknown_format" and any(each.ended is None for each in request.repeats)
        if request.ended is not None and (
            cost.unpriced or (cost.unmetered and not (reply.partial or awaits_hook))
        ):
            self._unknown[request] = UnknownSpend("price" if cost.unpriced else reply.gap or "usage", named)
        tokens = cost.input, cost.cache_read, cost.cache_write, cost.output, cost.reasoning
        totals = Totals(*tokens, cost.requests, cost.unmetered, cost.unpriced, cost.usd)
        return _Priced(
            totals, is_sent, is_announced, quote.model_id or named, quote.provider or sent.provider
        )


def _charges(totals: Totals, sign: int = 1) -> list[Charge]:
    """Totals as the charges that reports add, where a request is an attempt. A sign of -1 takes them back."""
    reasoning = totals.reasoning_tokens
    charges = [
        Charge(
            price="known",
            count=sign,
            input_tokens=sign * totals.input_tokens,
            cached_input_tokens=sign * totals.cached_input_tokens,
            cache_creation_tokens=sign * totals.cache_creation_tokens,
            output_tokens=sign * totals.output_tokens,
            reasoning_tokens=reasoning and sign * reasoning,
            requests=sign * totals.requests,
            usd=sign * totals.known_usd,
        )
    ]
    if unmetered := totals.unmetered_requests:
        charges.append(Charge(gap="usage", count=sign * unmetered))
    if unpriced := totals.unpriced_requests:
        charges.append(Charge(price="missing", count=sign * unpriced, reasoning_tokens=0, requests=0))
    return charges


def _with_excess(before: list[Totals], now: Totals) -> tuple[Totals, Totals]:
    """Each figure's maximum of `now` and the sum of `before`, and by how much that exceeds the sum."""
    had: Json = {name: sum(getattr(each, name) or 0 for each in before) for name in _COUNTED}
    raised: Json = {name: max(had[name], getattr(now, name) or 0) for name in _COUNTED}
    return Totals(**raised), Totals(**{name: raised[name] - had[name] for name in _COUNTED})
