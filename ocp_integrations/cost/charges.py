"""Sums of cost that know what they leave out. `run.totals` and every report add with these."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

from msgspec import Struct
from msgspec.structs import astuple, replace

from ocp_integrations.cost.lines import rounded_usd
from ocp_integrations.document.vocabulary import Json


class Charge(Struct, gc=False):
    """Tokens and dollars of one kind. In a measure, None is unknown.

    Charges that agree on their `MARKS`, and on which measures are None, add up to one charge. So a
    database can add them without knowing any rule.

    Attributes:
        part: Of an attempt's charges, the first is `attempt`, the first of each further model is
            `model`, and the rest are `more`. This lets a sum count each attempt once.
        price: None where no cost was recorded. Else `known`, `missing`, `missing_again` (as an earlier
            charge of the attempt was), or `unsplit` (the dollars are in another charge of the attempt).
        basis: `allocated` from a coarser total, or `kept` as recorded although new prices were asked for.
        gap: `lost` in a crash, `usage` for a request whose usage never came, or `usage_again`.
        count: How many charges were added into this one.
        units: How often a fee was charged.
        cache_saved_usd: What the tokens would have cost with no caching, less what they did cost.
    """

    part: str = "attempt"
    price: str | None = None
    basis: str | None = None
    gap: str | None = None
    count: int = 1
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_creation_tokens: int | None = None
    cache_creation_5m_tokens: int | None = None
    cache_creation_1h_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    requests: int | None = None
    usd: float | None = None
    units: float | None = None
    input_usd: float | None = None
    cached_input_usd: float | None = None
    cache_creation_usd: float | None = None
    output_usd: float | None = None
    cache_saved_usd: float | None = None


MARKS = ("part", "price", "basis", "gap")
MEASURES = tuple(name for name in Charge.__struct_fields__ if name not in MARKS)
ITEMS = ("units", "input_usd", "cached_input_usd", "cache_creation_usd", "output_usd", "cache_saved_usd")


class Spend(Struct, gc=False):
    """A sum of charges. Unless `complete`, the figures are lower bounds, and `gaps` says why.

    Examples:
        >>> spend = Spend.of([Charge(price="known", usd=0.25), Charge(price="missing")])
        >>> spend.usd, spend.known_usd, spend.complete
        (None, 0.25, False)
    """

    attempts: int = 0
    attempts_without_cost: int = 0  # includes plain steps, which leave no gap
    attempts_without_price: int = 0
    attempts_without_usage: int = 0  # a model ran, and some or all of its usage never came
    attempts_without_tokens: int = 0  # they have a cost, but not both input and output
    attempts_lost: int = 0
    attempts_not_repriced: int = 0
    attempts_allocated: int = 0
    # Another producer recorded no cost at all, or an earlier part of the run is missing.
    attempts_without_record: int = 0
    runs_without_record: int = 0
    attempts_undated: int = 0  # they may belong in a month's bill, and are not in it
    files_skipped: int = 0
    runs_waiting: int = 0  # in a journal or a spool, and not yet stored
    units: float = 0.0
    _further_models: int = 0
    _costs: int = 0
    _priced: int = 0
    _unpriced: int = 0
    _unsplit: int = 0
    _unmetered: int = 0
    _usd: float = 0.0
    _allocated_usd: float = 0.0
    # Each measure's sum, and how many costs lacked it.
    _input: int = 0
    _input_lacking: int = 0
    _cached: int = 0
    _cached_lacking: int = 0
    _written: int = 0
    _written_lacking: int = 0
    _written_5m: int = 0
    _written_1h: int = 0
    _output: int = 0
    _output_lacking: int = 0
    _reasoning: int = 0
    _reasoning_lacking: int = 0
    _requests: int = 0
    _requests_lacking: int = 0
    _itemized: int = 0  # the costs with dollars by stream
    _input_usd: float = 0.0
    _cached_usd: float = 0.0
    _written_usd: float = 0.0
    _output_usd: float = 0.0
    _saved_usd: float = 0.0
    _saved_lacking: int = 0

    @classmethod
    def of(cls, charges: Iterable[Charge]) -> "Spend":
        spend = cls()
        for charge in charges:
            spend.add(charge)
        return spend

    def add(self, charge: Charge) -> None:
        count = charge.count
        if charge.part == "attempt":
            self.attempts += count
            if charge.price is None:
                self.attempts_without_cost += count
        elif charge.part == "model":
            self._further_models += count
        if charge.gap is not None:
            self._unmetered += count
            self.attempts_lost += count if charge.gap == "lost" else 0
            self.attempts_without_usage += count if charge.gap == "usage" else 0
        if charge.price is not None:
            self._costs += count
            self._add_tokens(charge, count)
            self._add_dollars(charge, count)

    def _add_tokens(self, charge: Charge, count: int) -> None:
        if charge.input_tokens is None or charge.output_tokens is None:
            self.attempts_without_tokens += count
            self._input_lacking += count if charge.input_tokens is None else 0
            self._output_lacking += count if charge.output_tokens is None else 0
        self._input += charge.input_tokens or 0
        self._output += charge.output_tokens or 0
        if charge.cached_input_tokens is None:
            self._cached_lacking += count
        else:
            self._cached += charge.cached_input_tokens
        if charge.cache_creation_tokens is None:
            self._written_lacking += count
        elif charge.cache_creation_tokens:
            self._written += charge.cache_creation_tokens
            self._written_5m += charge.cache_creation_5m_tokens or 0
            self._written_1h += charge.cache_creation_1h_tokens or 0
        if charge.reasoning_tokens is None:
            self._reasoning_lacking += count
        else:
            self._reasoning += charge.reasoning_tokens
        if charge.requests is None:
            self._requests_lacking += count
        else:
            self._requests += charge.requests

    def _add_dollars(self, charge: Charge, count: int) -> None:
        if charge.usd is not None:
            self._priced += count
            self._usd += charge.usd
        elif charge.price == "unsplit":
            self._unsplit += count
        else:
            self._unpriced += count
            self.attempts_without_price += count if charge.price == "missing" else 0
        if charge.basis is not None:
            attempts = count if charge.part == "attempt" else 0
            if charge.basis == "kept":
                self.attempts_not_repriced += attempts
            else:
                self.attempts_allocated += attempts
                self._allocated_usd += charge.usd or 0.0
        if charge.units:
            self.units += charge.units
        if charge.input_usd is not None:
            self._itemized += count
            self._input_usd += charge.input_usd
            self._cached_usd += charge.cached_input_usd or 0.0
            self._written_usd += charge.cache_creation_usd or 0.0
            self._output_usd += charge.output_usd or 0.0
        if charge.cache_saved_usd is None:
            self._saved_lacking += count
        else:
            self._saved_usd += charge.cache_saved_usd

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*map(add, astuple(self), astuple(other)))

    @classmethod
    def total(cls, spends: Sequence["Spend"]) -> "Spend":
        """Several sums as one, for less work than adding them in turn."""
        if len(spends) < 3:
            return reduce(add, spends[1:], replace(spends[0])) if spends else cls()
        return cls(*map(sum, zip(*map(astuple, spends), strict=True)))

    def for_one_model(self) -> "Spend":
        """This sum as a model's row, which counts shared attempts and lacks their unsplit dollars."""
        return replace(
            self,
            attempts=self.attempts + self._further_models,
            attempts_without_price=self.attempts_without_price + self._unsplit,
            _unpriced=self._unpriced + self._unsplit,
            _further_models=0,
            _unsplit=0,
        )

    @property
    def known_usd(self) -> float:
        """The dollars of all that has a price: a lower bound that is always a number."""
        return rounded_usd(self._usd)

    @property
    def priced_usd(self) -> float | None:
        """`known_usd`, but None when nothing has a price, so that unknown is not shown as zero."""
        return self.known_usd if self._priced else None

    @property
    def usd(self) -> float | None:
        """Dollars for all the tokens counted here; None when some have no price, or there are none."""
        return None if self._unpriced else self.priced_usd

    @property
    def allocated_usd(self) -> float:
        """The part of `known_usd` that was apportioned, not measured."""
        return rounded_usd(self._allocated_usd)

    @property
    def tokens(self) -> int | None:
        lacking = min(self._input_lacking, self._cached_lacking, self._written_lacking, self._output_lacking)
        return self._input + self._cached + self._written + self._output if lacking < self._costs else None

    @property
    def streams(self) -> dict[str, int | None]:
        """OCP's cost fields. A stream that no cost gave is None, and so is a breakdown that one lacks."""
        costs = self._costs
        bucketed = self._written_lacking < costs and self._written_5m + self._written_1h == self._written
        return {
            "input_tokens": self._input if self._input_lacking < costs else None,
            "cached_input_tokens": self._cached if self._cached_lacking < costs else None,
            "cache_creation_tokens": self._written if self._written_lacking < costs else None,
            "cache_creation_5m_tokens": self._written_5m if bucketed else None,
            "cache_creation_1h_tokens": self._written_1h if bucketed else None,
            "output_tokens": self._output if self._output_lacking < costs else None,
            "reasoning_tokens": self._reasoning if costs and not self._reasoning_lacking else None,
            "requests": self._requests if costs and not self._requests_lacking else None,
        }

    @property
    def stream_usd(self) -> dict[str, float | None]:
        """The known dollars by stream. `other_usd` is the rest: fees, and costs known only as a total."""
        streams = {
            "input_usd": self._input_usd,
            "cached_input_usd": self._cached_usd,
            "cache_creation_usd": self._written_usd,
            "output_usd": self._output_usd,
        }
        known = {name: rounded_usd(usd) if self._itemized else None for name, usd in streams.items()}
        other = self._usd - sum(streams.values())
        # Each figure was rounded when it was recorded, so a sum of many may be slightly off.
        return known | {"other_usd": rounded_usd(other) if abs(other) > 1e-7 * self._usd else 0.0}

    @property
    def cache_hit_rate(self) -> float | None:
        """The share of all input tokens that was read from a cache; None if some costs do not say."""
        all_input = self._input + self._cached + self._written
        return (
            self._cached / all_input if all_input and not self._cached_lacking + self._input_lacking else None
        )

    @property
    def cache_saved_usd(self) -> float | None:
        """What caching saved where that is known, net of the price of writes. It may be negative."""
        return rounded_usd(self._saved_usd) if self._saved_lacking < self._costs else None

    @property
    def cache_saving_complete(self) -> bool:
        return self.tokens_complete and not self._saved_lacking

    @property
    def _lacks_usage(self) -> bool:
        unseen = self.attempts_without_record + self.runs_without_record + self.attempts_undated
        return bool(self._unmetered or unseen or self.files_skipped or self.runs_waiting)

    @property
    def tokens_complete(self) -> bool:
        return not (self._lacks_usage or self.attempts_without_tokens)

    @property
    def complete(self) -> bool:
        """Whether the dollars leave nothing out."""
        return not (self._lacks_usage or self._unpriced)

    @property
    def gaps(self) -> list[str]:
        """What the figures leave out, in words."""
        return [f"{counted(count, noun)} {what}" for count, noun, what in self.gap_counts]

    @property
    def gap_counts(self) -> list[tuple[int, str, str]]:
        """Each gap as a count, a noun and the rest of its sentence, for callers that add gaps up."""
        if self.tokens_complete and not self._unpriced:
            return []
        no_record = "with no record of some or all of the cost"
        gaps = (
            (self.attempts_without_price or min(self._unpriced, 1), "attempt", "with no price"),
            (self.attempts_without_tokens, "attempt", "with token counts missing"),
            (
                self.attempts_without_usage or int(self._unmetered > self.attempts_lost),
                "attempt",
                "with usage that was never reported",
            ),
            (self.attempts_lost, "attempt", "lost in a crash"),
            (self.runs_without_record, "run", no_record),
            (self.attempts_without_record, "attempt", f"in runs {no_record}"),
            (self.attempts_undated, "attempt", "whose month is not known"),
            (self.files_skipped, "file", "skipped"),
            (self.runs_waiting, "run", "waiting in a journal or spool (see `ocp recover`)"),
        )
        return [gap for gap in gaps if gap[0]]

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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
