"""Exact quantiles of a million durations, without sorting them or making a float of each.

The database groups the durations into narrow bands, and counts each. A quantile then unpacks only the band
that it falls in.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from math import inf
from typing import NamedTuple

import msgspec

unpacked = msgspec.json.Decoder(list[float]).decode


class Band(NamedTuple):
    """Some durations. All are shorter than those in any band with a higher number."""

    number: float
    least: float
    size: int
    json: str


class Ordered(Sequence[float]):
    """The durations of some bands and of a sorted list together, indexed from the shortest."""

    def __init__(self, bands: Iterable[Band], others: list[float]) -> None:
        by_number: dict[float, list[Band]] = defaultdict(list)
        for band in bands:
            by_number[band.number].append(band)
        # Each range has the bands of one number, and the others from its least up to the next range's.
        self._ranges = [[], *(by_number[number] for number in sorted(by_number))]
        starts = [min((band.least for band in each), default=-inf) for each in self._ranges]
        cuts = [*(bisect_left(others, start) for start in starts), len(others)]
        self._others = [others[start:end] for start, end in pairwise(cuts)]
        sizes = (
            len(some) + sum(band.size for band in bands)
            for bands, some in zip(self._ranges, self._others, strict=True)
        )
        self._first_ranks = list(accumulate(sizes, initial=0))
        self._unpacked: dict[int, list[float]] = {}

    def __len__(self) -> int:
        return self._first_ranks[-1]

    def __getitem__(self, rank: int) -> float:  # type: ignore[override]
        at = bisect_right(self._first_ranks, rank) - 1
        if at not in self._unpacked:
            packed = (unpacked(band.json) for band in self._ranges[at])
            self._unpacked[at] = sorted(chain(self._others[at], *packed))
        return self._unpacked[at][rank - self._first_ranks[at]]
