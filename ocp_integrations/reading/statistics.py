"""Intervals and quantiles."""

import math
from collections.abc import Sequence

Interval = tuple[float, float]

_Z = 1.959964  # all intervals are 95%


def wilson_interval(successes: int, trials: int) -> Interval:
    centre = successes + _Z**2 / 2
    margin = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = ((centre + side) / (trials + _Z**2) for side in (-margin, margin))
    return (low if successes else 0.0, high if successes < trials else 1.0)


def quantile(values: Sequence[float], share: float) -> float | None:
    """Interpolated between the two nearest values, as NumPy and DuckDB's `quantile_cont` do."""
    if not values:
        return None
    ordered = sorted(values)
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)
