"""Why total spend changed from one side to the other, in parts that add up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import comb, prod
from typing import NamedTuple

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import USD_DIGITS, Json
from ocp_integrations.reading.rows import Row
from ocp_integrations.reading.sides import Side

_FACTORS = ("runs", "tokens_per_run", "rework", "models", "caching")
PARTS = (*_FACTORS, "fees", "outside_runs")
_MOVERS = 5


class Mover(NamedTuple):
    name: str
    base: float
    new: float


@dataclass
class Drivers:
    """The change in known dollars, split.

    Attributes:
        parts: Dollars for each of `PARTS`, which add up to `new` less `base`. `models` is the price of a
            token at one node, so it holds a new model and a new price alike.
        nodes: The nodes whose dollars moved most. `labels` has the same for label values.
        caching_complete: False where the saving of some cached tokens is unknown, and so is in `models`.
    """

    base: float
    new: float
    parts: dict[str, float]
    nodes: list[Mover]
    labels: list[Mover]
    complete: bool
    caching_complete: bool

    def to_json(self) -> Json:
        return vars(self) | {
            "change": round(self.new - self.base, USD_DIGITS),
            "nodes": [each._asdict() for each in self.nodes],
            "labels": [each._asdict() for each in self.labels],
        }


class _Use(NamedTuple):
    """One node's input or output, on one side."""

    tokens: int = 0
    rework_tokens: int = 0
    usd: float = 0.0
    saved_usd: float = 0.0


def drivers_of(base: Side, new: Side) -> Drivers:
    parts = dict.fromkeys(PARTS, 0.0)
    for names, before, after in _products(base, new):
        for name, usd in zip(names, _shapley(before, after), strict=True):
            parts[name] += usd
    parts["outside_runs"] = new.outside_usd - base.outside_usd
    spends = [row.spend for side in (base, new) for row in side.nodes.values()]
    return Drivers(
        base.total.spend.known_usd,
        new.total.spend.known_usd,
        {name: round(usd, USD_DIGITS) + 0.0 for name, usd in parts.items()},  # adding 0.0 turns -0.0 to 0.0
        _movers(_usd_by_node(base), _usd_by_node(new)),
        _movers(_usd_by_label(base, new), _usd_by_label(new, base)),
        complete=base.total.spend.complete and new.total.spend.complete,
        caching_complete=all(each.cache_saving_complete for each in spends if _uses_cache(each)),
    )


def _products(base: Side, new: Side) -> Iterator[tuple[tuple[str, ...], list[float], list[float]]]:
    """All dollars as products of factors: their names, and their values on each side.

    Nodes and streams are kept apart, or longer prompts at a cheap node would look like cheaper models.
    """
    for node in sorted(base.nodes | new.nodes):
        rows = [side.nodes.get(node) or Row() for side in (base, new)]
        by_stream = not any(row.spend.stream_usd["other_usd"] for row in rows)
        for before, after in zip(*(_uses(row, by_stream=by_stream) for row in rows), strict=True):
            if all(use.tokens or not use.usd for use in (before, after)):
                yield (
                    _FACTORS,
                    _factors(before, base.runs, after, new.runs),
                    _factors(after, new.runs, before, base.runs),
                )
            else:  # dollars without tokens
                yield _per_run("tokens_per_run", (before.usd, base.runs), (after.usd, new.runs))
    yield _per_run("fees", (sum(base.fees.values()), base.runs), (sum(new.fees.values()), new.runs))


def _uses(row: Row, *, by_stream: bool) -> list[_Use]:
    spend, saved = row.spend, row.spend.cache_saved_usd or 0.0
    tokens, rework = spend.tokens or 0, row.rework.tokens or 0
    if not by_stream:
        return [_Use(tokens, rework, spend.known_usd, saved)]
    output, reworked = (each.streams["output_tokens"] or 0 for each in (spend, row.rework))
    usd = spend.stream_usd["output_usd"] or 0.0
    return [
        _Use(tokens - output, rework - reworked, spend.known_usd - usd, saved),
        _Use(output, reworked, usd),
    ]


def _factors(use: _Use, runs: int, other: _Use, other_runs: int) -> list[float]:
    """Values of `_FACTORS` whose product is `use.usd`.

    A factor that this side has no data for takes the other side's value, so it explains no change.
    """
    if not use.tokens:
        if not other.tokens:
            return [runs, 0.0, 1.0, 1.0, 1.0]
        _, per_run, *rates = _factors(other, other_runs, use, runs)
        return [runs, 0.0 if runs else per_run, *rates]
    kept = (use.tokens - use.rework_tokens) / runs
    if not kept:  # it was all rework
        kept = (other.tokens - other.rework_tokens) / (other_runs or 1) or 1.0
    uncached = use.usd + use.saved_usd
    return [
        runs,
        kept,
        use.tokens / runs / kept,
        uncached / use.tokens,
        use.usd / uncached if uncached else 1.0,
    ]


def _per_run(
    name: str, base: tuple[float, int], new: tuple[float, int]
) -> tuple[tuple[str, ...], list[float], list[float]]:
    before, after = (usd / runs if runs else None for usd, runs in (base, new))
    means = [(other if own is None else own) or 0.0 for own, other in ((before, after), (after, before))]
    return ("runs", name), [base[1], means[0]], [new[1], means[1]]


def _shapley(before: list[float], after: list[float]) -> Iterator[float]:
    """Each factor's part of the change in the product: its mean effect over all orders of changing them."""
    count = len(before)
    for own in range(count):
        others = [at for at in range(count) if at != own]
        yield (after[own] - before[own]) * sum(
            prod(after[at] if at in changed else before[at] for at in others)
            / (count * comb(count - 1, size))
            for size in range(count)
            for changed in combinations(others, size)
        )


def _uses_cache(spend: Spend) -> bool:
    return bool(spend.streams["cached_input_tokens"] or spend.streams["cache_creation_tokens"])


def _usd_by_node(side: Side) -> dict[str, float]:
    tokens = {node: row.spend.known_usd for node, row in side.nodes.items()}
    return {node: tokens.get(node, 0.0) + side.fees.get(node, 0.0) for node in tokens | side.fees}


def _usd_by_label(side: Side, other: Side) -> dict[str, float]:
    """Dollars by label, except labels on all of each side's runs or none, which only repeat the totals."""

    def tells(label: tuple[str, str]) -> bool:
        if label[0] in side.crowded_labels or label[0] in other.crowded_labels:
            return False
        return any(label in each.labels and each.labels[label].runs < each.runs for each in (side, other))

    return {"=".join(label): sums.usd for label, sums in side.labels.items() if tells(label)}


def _movers(base: Mapping[str, float], new: Mapping[str, float]) -> list[Mover]:
    movers = (
        Mover(name, round(base.get(name, 0.0), USD_DIGITS), round(new.get(name, 0.0), USD_DIGITS))
        for name in {*base, *new}
    )
    moved = (each for each in movers if each.new != each.base)
    return sorted(moved, key=lambda each: (-abs(each.new - each.base), each.name))[:_MOVERS]
