"""What a run has spent so far."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from itertools import chain

from ocp_integrations.cost.prices import Prices
from ocp_integrations.mapping.facts import Fact, RequestEnded, RequestSent
from ocp_integrations.mapping.log import Log
from ocp_integrations.mapping.requests import Request, Requests, Unclaimed, unsent
from ocp_integrations.mapping.spend import Meter, quoted


@dataclass(frozen=True)
class Totals:
    """Sums over a run's requests. With `complete` false, they leave something out."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_creation_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int | None = 0
    requests: int = 0
    unmetered_requests: int = 0  # includes those still in flight
    unpriced_requests: int = 0
    known_usd: float = 0.0  # a lower bound that is always a number, for budget checks

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cached_input_tokens + self.cache_creation_tokens + self.output_tokens

    @property
    def usd(self) -> float | None:
        """Dollars for the metered requests; None when one has no price, or when none was metered."""
        unknown = self.unpriced_requests or (self.unmetered_requests and not self.tokens)
        return None if unknown else self.known_usd

    @property
    def complete(self) -> bool:
        return not (self.unmetered_requests or self.unpriced_requests)


class RunningTotals:
    """Reads each fact about once, so that a budget check in every step stays cheap in a long run."""

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self._settled = Meter()
        self._read: dict[str, int] = {}
        self._unclaimed: Unclaimed = {}
        self._in_flight: list[RequestSent] = []

    def of(self, log: Log) -> Totals:
        unread = {segment: facts[self._read.get(segment, 0) :] for segment, facts in log.items()}
        meter, unclaimed = copy(self._settled), copy(self._unclaimed)
        requests = _requests(chain(self._in_flight, *unread.values()), unclaimed)
        in_flight = [request for request in requests if request.ended is None]
        self._add(meter, [request for request in requests if request.ended is not None])
        # A span's report may yet turn out to repeat a request that is in flight, or the reverse.
        if not (in_flight and any(request.sent.secondhand for request in requests)):
            self._settled, self._unclaimed = copy(meter), unclaimed
            self._in_flight = [request.sent for request in in_flight]
            for segment, facts in unread.items():
                self._read[segment] = self._read.get(segment, 0) + len(facts)
        self._add(meter, in_flight)
        return Totals(
            input_tokens=meter.input,
            cached_input_tokens=meter.cache_read,
            cache_creation_tokens=meter.cache_write,
            output_tokens=meter.output,
            reasoning_tokens=meter.reasoning,
            requests=meter.requests,
            unmetered_requests=meter.unmetered,
            unpriced_requests=meter.unpriced,
            known_usd=meter.dollars,
        )

    def _add(self, meter: Meter, requests: list[Request]) -> None:
        for request, quote in quoted(requests, self.prices):
            meter.add(request, quote)


def _requests(facts: Iterable[Fact], unclaimed: Unclaimed) -> list[Request]:
    requests = Requests(unclaimed)
    for fact in facts:
        if isinstance(fact, RequestSent):
            requests.send(fact)
        elif isinstance(fact, RequestEnded):
            if fact.request not in requests.by_key:
                requests.send(unsent(fact))
            requests.end(fact)
    requests.mark_duplicates()
    return list(requests.by_key.values())
