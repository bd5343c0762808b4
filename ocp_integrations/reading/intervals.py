"""Intervals and quantiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

Interval = tuple[float, float]

_Z = 1.959964  # all intervals are 95%
_Z_ONE_SIDED = 1.644854
_EXACT_UP_TO = 200
_NO_DOLLARS = 1e-100  # a mean below this counts as zero, since its square may underflow


@dataclass(slots=True)
class Moments:
    """A sample as three sums, which can be added."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float]) -> "Moments":
        return cls(len(values), math.fsum(values), math.fsum(value * value for value in values))

    def add(self, count: int, total: float, squares: float) -> None:
        self.count += count
        self.total += total
        self.squares += squares

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance(self) -> float:
        return max(0.0, self.squares - self.total * self.mean) / (self.count - 1)


@lru_cache  # rows of few runs have few different counts
def wilson_interval(successes: int, trials: int) -> Interval:
    centre = successes + _Z**2 / 2
    margin = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = ((centre + side) / (trials + _Z**2) for side in (-margin, margin))
    return (low if successes else 0.0, high if successes < trials else 1.0)


def quantile(ordered: Sequence[float], share: float) -> float | None:
    """A quantile, interpolated between the two nearest values as by NumPy and DuckDB's `quantile_cont`."""
    if not ordered:
        return None
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def rate_difference_interval(before: tuple[int, int], after: tuple[int, int]) -> Interval:
    """Newcombe's interval for the change between two (successes, trials)."""
    old, new = before[0] / before[1], after[0] / after[1]
    (old_low, old_high), (new_low, new_high) = wilson_interval(*before), wilson_interval(*after)
    return (
        new - old - math.hypot(new - new_low, old_high - old),
        new - old + math.hypot(new_high - new, old - old_low),
    )


def more_than_chance(worse: int, better: int) -> bool:
    """Whether so many more tasks got worse than better that luck is unlikely.

    This is the sign test (McNemar's), one-sided at 5% with the mid-p value: four against none is enough.
    """
    changed = worse + better
    if changed > _EXACT_UP_TO:
        return worse - better > _Z_ONE_SIDED * math.sqrt(changed)
    rarer = sum(math.comb(changed, count) for count in range(better))
    return 20 * (2 * rarer + math.comb(changed, better)) < 2 << changed


def change_interval(before: Moments, after: Moments) -> Interval:
    """The interval for `after / before - 1` of two independent means, by the delta method on its logarithm.

    Each side needs three values or more, and `before` a mean above zero.
    """
    if after.mean < _NO_DOLLARS:
        return -1.0, -1.0
    variance = sum(each.variance / each.mean**2 / each.count for each in (before, after))
    # The smaller sample's degrees of freedom: wider than Welch's, which suits costs with long tails.
    return _around(after.mean / before.mean, variance, min(before.count, after.count) - 1)


def paired_change_interval(before: Sequence[float], after: Sequence[float]) -> Interval:
    """Like `change_interval`, for values that come in pairs."""
    old, new = fmean(before), fmean(after)
    if new < _NO_DOLLARS:
        return -1.0, -1.0
    differences = Moments.of([b / new - a / old for a, b in zip(before, after, strict=True)])
    return _around(new / old, differences.variance / differences.count, differences.count - 1)


def _around(ratio: float, variance: float, freedom: int) -> Interval:
    spread = math.exp(_student_t(freedom) * math.sqrt(variance))
    return ratio / spread - 1, ratio * spread - 1


def _student_t(freedom: int) -> float:
    """The 97.5% quantile by its Cornish-Fisher series, within 1% from two degrees of freedom up."""
    return _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4
