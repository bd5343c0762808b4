"""Repricing without the documents.

Each archived line has a *pattern*: all that its price depends on, but for its token counts. The pricing
stages are run on samples of each pattern. That gives dollars a token, which the database multiplies by the
counts. Where it does not, as for a fee on each request, the run is read through its documents.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from math import isclose
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from ocp_integrations.cost.lines import REASONING, WRITE_1H, WRITE_5M, BillLine
from ocp_integrations.cost.rates import CACHE_READ, CACHE_WRITE, OUTPUT, STREAMS
from ocp_integrations.document.text import digest
from ocp_integrations.mapping.itemizing import LONG_CONTEXTS
from ocp_integrations.reading.records import Attempt, Cost, Document, RunFields
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.spend import SpendLine, attempt_lines, main_model_first

if TYPE_CHECKING:
    from ocp_integrations.reading.repricing import Pricing

STREAM_DOLLARS = dict(
    zip(STREAMS, ("input_usd", "cached_input_usd", "cache_creation_usd", "output_usd"), strict=True)
)

# A request's size is kept only as its range between two of these, the sizes at which long-context rates
# begin.
_SIZES = (-1, *LONG_CONTEXTS, 10**13)
_SHARE_OF = {REASONING: OUTPUT, WRITE_5M: CACHE_WRITE, WRITE_1H: CACHE_WRITE}
_COUNT = 4  # the count of each item in a sample
_RECORDED_USD = 1234.5  # each priced item's dollars in a sample: a figure that no real rate gives


class Pattern(msgspec.Struct, omit_defaults=True):
    """What the price of a line depends on. An attempt with no cost has none."""

    model: str | None = None
    sample: BillLine | None = None  # None where counts alone cannot give the price
    attempt_has_other_lines: bool = False
    attempt_has_other_models: bool = False


class Change(NamedTuple):
    """What the stages do to the lines of one pattern."""

    model: str | None
    provider: str | None
    price: str | None  # this and the next are None where they stay as they were
    basis: str | None
    rates: list[float] | None  # for each of `STREAMS`; None where the dollars stay as they were
    uncached_rate: float | None  # what a cached token would have cost


class NeedsDocuments(Exception):
    """The pattern does not settle what the stages do to its lines."""


def patterns_of(attempt: Attempt) -> list[str | None]:
    """The pattern of each of the attempt's detailed lines, as JSON."""
    if attempt.cost is None:
        return [None]
    lines, bill = attempt_lines(attempt, detailed=True), attempt.cost.lines or []
    if len(bill) != len(lines):
        return [_encode(Pattern(line.model)).decode() for line in lines]
    others = len(bill) > 1, len({each.model for each in bill}) > 1
    patterns = (Pattern(each.model, _sample(each), *others) for each in main_model_first(attempt, bill))
    return [_encode(each).decode() for each in patterns]


def pattern_number(pattern_json: str) -> int:
    """A pattern's hash, which a line holds instead of it, since that is quicker to read and to join on."""
    return int(digest(pattern_json, 15), 16)


def _sample(billed: BillLine) -> BillLine | None:
    shares = {}
    for name, count in billed.details.items():
        whole, _ = billed.items.get(_SHARE_OF.get(name, ""), (0, None))
        if not 0 < count <= whole:
            return None
        shares[name] = _COUNT if count == whole else _COUNT // 2
    smallest, largest = billed.inputs or [sum(billed.items.get(each, (0,))[0] for each in STREAMS[:3])] * 2
    if not 0 <= smallest <= largest <= _SIZES[-1]:
        return None
    return replace(
        billed,
        at=billed.at // 900 * 900,
        items={
            name: (_COUNT, None if usd is None else _RECORDED_USD) for name, (_, usd) in billed.items.items()
        },
        requests=min(billed.requests, 1),
        unmetered=min(billed.unmetered, 1),
        saved=None,
        details=shares,
        inputs=(_size_range(smallest)[0], _size_range(largest)[1]),
    )


def _size_range(size: float) -> tuple[int, int]:
    above = bisect_left(_SIZES, size)
    return _SIZES[above - 1] + 1, _SIZES[above]


def change_of(
    pattern_json: str, stages: "Sequence[Pricing]", node: str, fixed: Collection[str]
) -> Change | None:
    """What the stages do to such lines at a node; None for nothing.

    Args:
        pattern_json: One of `patterns_of`.
        stages: In their order.
        node: Where the lines are.
        fixed: Fields of a line on which other columns depend, so that a change to them needs the documents.

    Raises:
        NeedsDocuments: The pattern does not settle it.
    """
    pattern = _decode(pattern_json)
    if not any(stage.may_change(pattern.model, node) for stage in stages):
        return None
    if pattern.sample is None:
        raise NeedsDocuments
    (before,) = _lines(pattern.sample, (), node)
    (after, *fees), (other, *_) = (_lines(each, stages, node) for each in _extremes(pattern.sample))
    # A line's marks, such as `part`, depend on the attempt's other lines, so these fields must not change.
    if pattern.attempt_has_other_lines:
        fixed = {*fixed, "price", "basis", *["model"] * pattern.attempt_has_other_models}
    if (
        fees
        or after.fee != before.fee
        or any(getattr(after, each) != getattr(before, each) for each in fixed)
    ):
        raise NeedsDocuments
    if after.basis != other.basis or not all(_agree(after, other, each) for each in _DOLLARS):
        raise NeedsDocuments
    if after.usd == before.usd:
        return Change(after.model, after.provider, None, after.basis, None, None)
    if after.input_usd is None or after.basis:
        raise NeedsDocuments
    dollars = {stream: getattr(after, name) for stream, name in STREAM_DOLLARS.items()}
    cached = _COUNT * len(pattern.sample.items.keys() & {CACHE_READ, CACHE_WRITE})
    uncached_rate = None
    if after.cache_saved_usd is not None:
        uncached_rate = (after.cache_saved_usd + dollars[CACHE_READ] + dollars[CACHE_WRITE]) / (cached or 1)
    rates = [each / _COUNT for each in dollars.values()]
    return Change(after.model, after.provider, after.price, None, rates, uncached_rate)


def _extremes(sample: BillLine) -> Iterator[BillLine]:
    """The two most different lines of a pattern. If those cost the same, so does any other."""
    yield sample
    least, most = sample.inputs or (0, 0)
    smallest = _size_range(least)[1]
    shares = {name: count if count == _COUNT else 1 for name, count in sample.details.items()}
    yield replace(sample, details=shares, inputs=(smallest, max(smallest, _size_range(most)[0])))


def _lines(billed: BillLine, stages: "Sequence[Pricing]", node: str) -> list[SpendLine]:
    counts = {stream: int(billed.items.get(stream, (0,))[0]) for stream in STREAMS}
    cost = msgspec.convert(counts, Cost)
    cost.replace_lines([billed])
    attempt = Attempt("sample", node, "done", cost=cost)
    runs = iter([RunRecord(Document("", RunFields("sample"), attempts=[attempt]))])
    for stage in stages:
        runs = stage(runs)
    return attempt_lines(next(runs).attempts[0], detailed=True)


def _agree(one: SpendLine, other: SpendLine, name: str) -> bool:
    first, second = getattr(one, name), getattr(other, name)
    return bool(first == second or (None not in (first, second) and isclose(first, second, rel_tol=1e-12)))


_DOLLARS = ("usd", *STREAM_DOLLARS.values())
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Pattern).decode
