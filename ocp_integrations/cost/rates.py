"""One model's rates, and the arithmetic that every request runs."""

from math import nan

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.tokens import Tokens

# The four token streams, under the names of OCP's cost fields.
INPUT, CACHE_READ = "input_tokens", "cached_input_tokens"
CACHE_WRITE, OUTPUT = "cache_creation_tokens", "output_tokens"
STREAMS = (INPUT, CACHE_READ, CACHE_WRITE, OUTPUT)
MEDIA = ("audio", "image", "video")
# A key of `Tokens.other`: 5-minute and 1-hour cache writes in unknown shares, which cannot be priced.
MIXED_LIFETIMES = "cache_write_mixed_tokens"
_UNLISTED_WRITES = (MIXED_LIFETIMES, "cache_write_12h_tokens")

Dollars = tuple[float, float, float, float]  # for each of `STREAMS`; NaN where unknown


class Rates(Struct, frozen=True):
    """Dollars per million tokens. An unknown rate is NaN, so a sum is unknown only if it needs that rate."""

    input: float = nan
    output: float = nan
    cache_read: float = nan
    cache_write: float = nan
    cache_write_1h: float = nan
    reasoning: float = nan
    media: dict[str, float] = {}  # by the names in `Tokens.other`, where they differ from the rates for text
    units: dict[str, float] = {}  # dollars for one, by the names in `Reply.units`
    per_request: float = 0.0
    # Past this much input, the whole request is billed at `long_context`.
    longest_input: int = 0
    long_context: "Rates | None" = None

    def for_input(self, size: int) -> "Rates":
        """The rates for a request with this many input tokens."""
        if self.long_context is None or size <= self.longest_input:
            return self
        return self.long_context.for_input(size)

    def scaled(self, tokens_by: float, fees_by: float) -> "Rates":
        streams = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning")
        return replace(
            self,
            **{name: getattr(self, name) * tokens_by for name in streams},
            media={name: rate * tokens_by for name, rate in self.media.items()},
            units={name: rate * fees_by for name, rate in self.units.items()},
            per_request=self.per_request * fees_by,
            long_context=self.long_context and self.long_context.scaled(tokens_by, fees_by),
        )

    def with_fees(self, fees: dict[str, float]) -> "Rates":
        longer = self.long_context and self.long_context.with_fees(fees)
        return replace(self, units=self.units | fees, long_context=longer)

    def dollars(self, tokens: Tokens) -> Dollars:
        """Dollars by stream at these rates.

        Choose the long-context tier first, with `for_input`. A stream without tokens may be NaN.
        """
        written = _mixed(tokens.cache_write, self.cache_write, tokens.cache_write_1h, self.cache_write_1h)
        output = _mixed(tokens.output, self.output, tokens.reasoning, self.reasoning)
        fresh, read = tokens.input * self.input, tokens.cache_read * self.cache_read
        if tokens.other or self.media:
            counts = dict(tokens.other)
            if any(name in counts for name in _UNLISTED_WRITES):
                written = nan
            for medium in MEDIA if self.media else ():
                more_fresh, more_read = self._input_premium(tokens, counts, medium)
                fresh, read = fresh + more_fresh, read + more_read
                output += self._output_premium(tokens, counts, medium)
        return fresh / 1e6, read / 1e6, written / 1e6, output / 1e6

    def _input_premium(self, tokens: Tokens, counts: dict[str, int], medium: str) -> tuple[float, float]:
        """What a medium's uncached and cached input cost beyond the same count of text."""
        name, cached_name = f"input_{medium}_tokens", f"cache_{medium}_read_tokens"
        count, cached = counts.get(name, 0), counts.get(cached_name, 0)
        if not count or (name not in self.media and cached_name not in self.media):
            return 0.0, 0.0
        explained = sum(counts.get(f"cache_{each}_read_tokens", 0) for each in ("text", *MEDIA))
        if explained < tokens.cache_read or not 0 <= count - cached <= tokens.input:
            return nan, nan  # the counts leave open how much of it was cached
        return (
            (count - cached) * (self.media.get(name, self.input) - self.input),
            cached * (self.media.get(cached_name, self.cache_read) - self.cache_read),
        )

    def _output_premium(self, tokens: Tokens, counts: dict[str, int], medium: str) -> float:
        name = f"output_{medium}_tokens"
        if name not in self.media:
            return 0.0
        count = counts.get(name, 0)
        if count > tokens.output or not (count or tokens.by_medium):
            return nan
        return count * (self.media[name] - self.output)


def _mixed(count: int, rate: float, share: int | None, rate_of_share: float) -> float:
    """Price `count` tokens, of which `share` have their own rate. A rate that is not needed may be NaN."""
    if not share:
        return count * rate
    return share * rate_of_share + ((count - share) * rate if count > share else 0.0)
