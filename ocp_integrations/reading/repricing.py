"""Stages that work dollars out again from what was used, wherever a document says enough for that."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from ocp_integrations.cost.lines import REQUEST_FEES, BillLine, Items, details_of
from ocp_integrations.cost.prices import REPORTED_TARIFF, Prices
from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.cost.tokens import Tokens
from ocp_integrations.document.configuration_id import canonical_setting
from ocp_integrations.document.vocabulary import PRODUCER_NAME
from ocp_integrations.reading.records import Attempt, Cost, ModelRef
from ocp_integrations.reading.run import RunRecord

PriceSource = Mapping[str, Any] | str | os.PathLike[str] | None


class Pricing(ABC):
    """The base of the pricing stages.

    A cost has either the lines of its bill, or only sums: for the attempt, or for each of its models.
    """

    def __init__(self, prices: PriceSource = None) -> None:
        self._prices = Prices(prices)

    def __call__(self, runs: Iterator[RunRecord]) -> Iterator[RunRecord]:
        for run in runs:
            for attempt in run.attempts:
                if attempt.cost is not None:
                    self._change(run, attempt, attempt.cost)
            yield run

    def may_change(self, model: str | None, node: str) -> bool:
        return True

    def _change(self, run: RunRecord, attempt: Attempt, cost: Cost) -> None:
        if lines := cost.lines:
            self._change_lines(attempt, cost, lines)
            return
        split = cost.by_model
        if split is not None and len(split) > 1 and cost.ext:
            cost.ext.model_tokens = split  # keep the decoded split, so that changes to its parts are not lost
        else:
            split = dict.fromkeys(attempt.model_names if split != {} else (), cost)
        self._change_sums(run, attempt, cost, split)

    def _change_lines(self, attempt: Attempt, cost: Cost, lines: list[BillLine]) -> None:
        return

    @abstractmethod
    def _change_sums(self, run: RunRecord, attempt: Attempt, cost: Cost, split: dict[str, Cost]) -> None: ...

    def _priced_sum(
        self, run: RunRecord, attempt: Attempt, name: str, part: Cost, as_model: str | None = None
    ) -> BillLine | None:
        """One model's sums as a priced line. None unless they leave only one price possible."""
        whole = attempt.cost or part
        is_stated = whole.tariff is not None and REPORTED_TARIFF in (whole.tariff.id or "")
        if (whole.ext and (whole.ext.other_tokens or whole.ext.service_tiers)) or (
            is_stated and not as_model
        ):
            return None
        for line in _as_lines(run, attempt, name, part):
            line = _today(line) if as_model else line
            priced = self._prices.reprice(line, as_model)
            if priced is None or priced.unpriced or (part.requests is None and REQUEST_FEES in priced.items):
                continue
            # Cache writes that do not say how long they were kept may have been billed at either rate.
            tokens = line.tokens
            if tokens.cache_write and part.cache_creation_5m_tokens is part.cache_creation_1h_tokens is None:
                kept_long = replace(
                    line, details=details_of(replace(tokens, cache_write_1h=tokens.cache_write))
                )
                other = self._prices.reprice(kept_long, as_model)
                if other and not other.unpriced and not math.isclose(other.known_usd, priced.known_usd):
                    return None
            return priced
        return None


class Repricing(Pricing):
    """A stage that prices all spend with your rates over the installed table, as of its own time.

    What cannot be repriced keeps its recorded dollars, and its attempt counts in `attempts_not_repriced`.

    Args:
        prices: Your own rates, as the `prices` option takes them.

    Examples:
        >>> report(Corpus(stages=[Repricing("prices.toml")]))
    """

    def _change_lines(self, attempt: Attempt, cost: Cost, lines: list[BillLine]) -> None:
        for at, line in enumerate(lines):
            priced = self._prices.reprice(line)
            if priced and set(priced.unpriced) <= set(line.unpriced):
                lines[at] = priced
            elif line.known_usd and not line.items.keys().isdisjoint(STREAMS):
                cost.kept_price = True
        cost.replace_lines(lines)

    def _change_sums(self, run: RunRecord, attempt: Attempt, cost: Cost, split: dict[str, Cost]) -> None:
        lines = list(filter(None, (self._priced_sum(run, attempt, *each) for each in split.items())))
        if lines and len(lines) == len(split):
            for part, line in zip(split.values(), lines, strict=True):
                part.usd, part.itemized = line.known_usd, line
            cost.usd = sum(line.known_usd for line in lines)
        else:
            cost.kept_price = cost.usd is not None


class Itemizing(Pricing):
    """A stage that splits dollars by stream where a document does not, if the table gives that total."""

    def _change(self, run: RunRecord, attempt: Attempt, cost: Cost) -> None:
        if not (cost.ext and cost.ext.lines):
            super()._change(run, attempt, cost)

    def _change_sums(self, run: RunRecord, attempt: Attempt, cost: Cost, split: dict[str, Cost]) -> None:
        for name, part in split.items():
            if part.usd and part.itemized is None:
                line = self._priced_sum(run, attempt, name, part)
                if line and math.isclose(line.known_usd, part.usd, rel_tol=1e-7):
                    part.itemized = line


class WhatIf(Pricing):
    """A stage that books one model's spend to another, at its prices of today and the same token counts.

    Where the other model's price cannot be known, the dollars become unknown.

    Args:
        models: For each model, as `report` names it, the one to put in its place.
        node: Only at this node, and those nested in it.
        prices: Your own rates, as the `prices` option takes them.

    Examples:
        >>> report(Corpus(stages=[WhatIf({"gpt-4.1": "gpt-5.4"}, node="write")]))
    """

    def __init__(
        self, models: Mapping[str, str], node: str | None = None, prices: PriceSource = None
    ) -> None:
        super().__init__(prices)
        self.models, self.node = dict(models), node
        probe = BillLine(int(datetime.now(UTC).timestamp()), items={STREAMS[0]: (1, None)})
        for model in self.models.values():
            priced = self._prices.reprice(probe, model)
            if priced is None or priced.unpriced:
                raise ValueError(f"there is no price for {model[:80]!r}; check the name, or give its rates")

    def covers(self, node: str) -> bool:
        return self.node is None or f"{node}/".startswith(f"{self.node}/")

    def may_change(self, model: str | None, node: str) -> bool:
        return model in self.models and self.covers(node)

    def _change_lines(self, attempt: Attempt, cost: Cost, lines: list[BillLine]) -> None:
        if not self.covers(attempt.node):
            return
        for at, line in enumerate(lines):
            if model := self.models.get(line.model or ""):
                priced = self._prices.reprice(_today(line), model) or _without_prices(line, model)
                lines[at] = replace(priced, at=line.at)
                _rename(attempt, line.model, priced)
        cost.replace_lines(lines)

    def _change_sums(self, run: RunRecord, attempt: Attempt, cost: Cost, split: dict[str, Cost]) -> None:
        if not self.covers(attempt.node) or self.models.keys().isdisjoint(split):
            return
        changed: dict[str, Cost] = {}
        for name, part in split.items():
            if model := self.models.get(name):
                part.itemized = self._priced_sum(run, attempt, name, part, model)
                part.usd = part.itemized.known_usd if part.itemized else None
                priced = part.itemized or BillLine(0, model)
                _rename(attempt, name, priced)
                is_taken = priced.model in changed or (priced.model != name and priced.model in split)
                name = f"{priced.model} (for {name})" if is_taken else priced.model or model
            changed[name] = part
        if cost.ext and cost.ext.model_tokens is not None:
            cost.ext.model_tokens = changed
        dollars = [part.usd for part in changed.values()]
        cost.usd = None if None in dollars else sum(filter(None, dollars))


def _today(line: BillLine) -> BillLine:
    """Move a line to today, since the other model may be newer. Its time of day stays, for off-peak rates."""
    return replace(line, at=int(datetime.now(UTC).timestamp()) // 86_400 * 86_400 + line.at % 86_400)


def _without_prices(line: BillLine, model: str) -> BillLine:
    items: Items = {name: (count, None) for name, (count, _) in line.items.items()}
    return replace(line, model=model, provider=None, items=items, saved=None, stated=False)


def _rename(attempt: Attempt, name: str | None, line: BillLine) -> None:
    if attempt.model_name == name:
        attempt.model = ModelRef(line.model, line.model, line.provider)


def _as_lines(run: RunRecord, attempt: Attempt, name: str, cost: Cost) -> Iterator[BillLine]:
    """The sums as a line without prices, under each name that the model goes by."""
    if cost.input_tokens is None or cost.output_tokens is None:
        return
    counts = {stream: getattr(cost, stream) or 0 for stream in STREAMS}
    tokens = Tokens(
        reasoning=cost.reasoning_tokens,
        cache_write_5m=cost.cache_creation_5m_tokens,
        cache_write_1h=cost.cache_creation_1h_tokens,
    )
    if (tokens.reasoning or 0) > cost.output_tokens or (tokens.cache_write_1h or 0) > (
        cost.cache_creation_tokens or 0
    ):
        return
    line = BillLine(
        at=int((attempt.started or run.started or datetime.now(UTC)).timestamp()),
        model=name,
        items={stream: (count, None) for stream, count in counts.items() if count},
        requests=cost.requests or 1,
        details=details_of(tokens),
    )
    if cost.requests != 1:  # a sum does not say how large each request was
        line.inputs = 0, line.tokens.all_input
    if attempt.model is None or name != attempt.model_name:
        yield line
        return
    asked = _requested_model(run, attempt) if cost is attempt.cost else None
    for served in filter(None, dict.fromkeys((attempt.model.raw, attempt.model.id))):
        yield replace(line, provider=attempt.model.provider, asked=asked or served, served=served)


def _requested_model(run: RunRecord, attempt: Attempt) -> str | None:
    """The model name that the attempt asked for, such as a deployment's. A user's rate may be under it."""
    configuration = run.configuration
    if run.producer != PRODUCER_NAME or configuration is None:
        return None
    setting = (
        canonical_setting(attempt.setting) if attempt.setting else configuration.settings.get(attempt.node)
    )
    name = setting["model"] if setting else None
    return name if isinstance(name, str) else None
