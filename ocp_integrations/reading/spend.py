"""Sums of attempts' cost that know what they leave out."""

from collections.abc import Sequence
from operator import add
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ocp_integrations.document.vocabulary import USD_DIGITS, Json
from ocp_integrations.reading.records import Attempt, Cost


class Spend(Struct, gc=False):
    """What some attempts cost. Unless `complete`, the figures are lower bounds, and `gaps` says why."""

    attempts: int = 0
    attempts_without_cost: int = 0  # includes plain steps, which leave no gap
    attempts_without_price: int = 0
    attempts_without_usage: int = 0  # a model ran, and some or all of its usage never came
    attempts_without_tokens: int = 0  # they have a cost, but not both input and output
    attempts_lost: int = 0
    attempts_not_repriced: int = 0
    attempts_allocated: int = 0  # their cost was apportioned from a coarser total
    runs_without_record: int = 0  # no cost at all from another producer, or an earlier part is missing
    _priced: int = 0  # costs with dollars for all or some of their models
    _usd: float = 0.0
    _allocated_usd: float = 0.0
    # Each field's sum, and how many costs lacked it.
    _input: int = 0
    _input_lacking: int = 0
    _cached: int = 0
    _cached_lacking: int = 0
    _written: int = 0
    _written_lacking: int = 0
    _output: int = 0
    _output_lacking: int = 0
    _written_5m: int = 0
    _written_1h: int = 0
    _reasoning: int = 0
    _reasoning_lacking: int = 0
    _requests: int = 0
    _requests_lacking: int = 0

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> "Spend":
        spend = cls(len(attempts))
        costs = []
        for attempt in attempts:
            if cost := attempt.cost:
                costs.append(cost)
            if attempt.status == "lost":
                spend.attempts_lost += 1
            elif (attempt.ext and attempt.ext.unmetered_requests) or (cost is None and attempt.model):
                spend.attempts_without_usage += 1
        spend.attempts_without_cost = len(attempts) - len(costs)
        if costs:
            spend._sum(costs)
        return spend

    def _sum(self, costs: list[Cost]) -> None:
        """Field by field, which keeps the loops over a large report's attempts out of Python."""
        columns = zip(*map(astuple, costs), strict=True)
        fresh, cached, written, short, long, output, reasoning, requests, usd, basis, *_, kept = columns
        self._input, self._input_lacking = _total(fresh)
        self._cached, self._cached_lacking = _total(cached)
        self._written, self._written_lacking = _total(written)
        self._written_5m, self._written_1h = sum(filter(None, short)), sum(filter(None, long))
        self._output, self._output_lacking = _total(output)
        self._reasoning, lacking = _total(reasoning)
        if lacking:  # no output holds no reasoning
            self._reasoning_lacking = lacking - list(zip(reasoning, output, strict=True)).count((None, 0))
        self._requests, self._requests_lacking = _total(requests)
        self._usd, self.attempts_without_price = _total(usd)
        self._priced = len(costs) - self.attempts_without_price
        if self.attempts_without_price:
            self._add_priced_parts(costs)
        self.attempts_not_repriced = sum(kept)
        if self._input_lacking or self._output_lacking:
            self.attempts_without_tokens = sum(None in pair for pair in zip(fresh, output, strict=True))
        if "allocated" in basis:
            self.attempts_allocated = basis.count("allocated")
            self._allocated_usd = sum(cost.usd or 0.0 for cost in costs if cost.basis == "allocated")

    def _add_priced_parts(self, costs: list[Cost]) -> None:
        """One model with no price leaves an attempt without dollars, but its other models' are known."""
        for cost in costs:
            if cost.usd is None and (split := cost.by_model):
                known = [part.usd for part in split.values() if part.usd is not None]
                self._usd += sum(known)
                self._priced += bool(known)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*map(add, astuple(self), astuple(other)))

    @property
    def _costed(self) -> int:
        return self.attempts - self.attempts_without_cost

    @property
    def known_usd(self) -> float | None:
        """The dollars of the tokens that have a price; None when none has."""
        return round(self._usd, USD_DIGITS) if self._priced else None

    @property
    def usd(self) -> float | None:
        """Dollars for all the tokens counted here; None when some have no price, or there are none."""
        return None if self.attempts_without_price else self.known_usd

    @property
    def allocated_usd(self) -> float:
        """The part of `known_usd` that was apportioned, not measured."""
        return round(self._allocated_usd, USD_DIGITS)

    @property
    def tokens(self) -> int | None:
        lacking = min(self._input_lacking, self._cached_lacking, self._written_lacking, self._output_lacking)
        return self._input + self._cached + self._written + self._output if lacking < self._costed else None

    @property
    def streams(self) -> dict[str, int | None]:
        """OCP's cost fields. A stream that no attempt gave is None, and so is a breakdown that one lacks."""
        costed = self._costed
        bucketed = self._written_lacking < costed and self._written_5m + self._written_1h == self._written
        return {
            "input_tokens": self._input if self._input_lacking < costed else None,
            "cached_input_tokens": self._cached if self._cached_lacking < costed else None,
            "cache_creation_tokens": self._written if self._written_lacking < costed else None,
            "cache_creation_5m_tokens": self._written_5m if bucketed else None,
            "cache_creation_1h_tokens": self._written_1h if bucketed else None,
            "output_tokens": self._output if self._output_lacking < costed else None,
            "reasoning_tokens": self._reasoning if costed and not self._reasoning_lacking else None,
            "requests": self._requests if costed and not self._requests_lacking else None,
        }

    @property
    def _lacks_usage(self) -> bool:
        return bool(self.attempts_without_usage or self.attempts_lost or self.runs_without_record)

    @property
    def tokens_complete(self) -> bool:
        return not (self._lacks_usage or self.attempts_without_tokens)

    @property
    def complete(self) -> bool:
        """Whether the dollars are."""
        return not (self._lacks_usage or self.attempts_without_price)

    @property
    def gaps(self) -> list[str]:
        """What the figures leave out, in words."""
        gaps = (
            (self.attempts_without_price, "attempt", "with no price"),
            (self.attempts_without_tokens, "attempt", "with token counts missing"),
            (self.attempts_without_usage, "attempt", "with usage that was never reported"),
            (self.attempts_lost, "attempt", "lost in a crash"),
            (self.runs_without_record, "run", "with no record of some or all of the cost"),
        )
        return [f"{counted(count, noun)} {what}" for count, noun, what in gaps if count]

    def to_json(self) -> Json:
        return {
            "attempts": self.attempts,
            "attempts_without_cost": self.attempts_without_cost,
            **self.streams,
            "usd": self.usd,
            "known_usd": self.known_usd,
            "allocated_usd": self.allocated_usd,
            "attempts_allocated": self.attempts_allocated,
            "attempts_not_repriced": self.attempts_not_repriced,
            "complete": self.complete,
            "gaps": self.gaps,
        }


def _total(column: tuple[Any, ...]) -> tuple[Any, int]:
    """The sum, and how many values are unknown."""
    try:
        return sum(column), 0
    except TypeError:
        return sum(filter(None, column)), column.count(None)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
