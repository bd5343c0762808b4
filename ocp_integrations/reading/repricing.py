"""Dollars worked out again from tokens, wherever an attempt's sums are enough to get them right."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from ocp_integrations.cost.prices import REPORTED_TARIFF, Prices
from ocp_integrations.cost.tokens import Reply, Tokens
from ocp_integrations.document.configuration_id import canonical_setting
from ocp_integrations.document.vocabulary import PRODUCER_NAME
from ocp_integrations.reading.records import Attempt, Cost, ModelRef
from ocp_integrations.reading.run import RunRecord

_Price = Callable[[Tokens], float | None]


class Repricing:
    """A stage that prices each attempt with the user's rates over the installed table, as of its start.

    An attempt that cannot be repriced keeps its recorded dollars and counts in `attempts_not_repriced`.
    """

    def __init__(self, prices: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
        self._prices = Prices(prices)

    def __reduce__(self) -> tuple[Any, ...]:
        return Repricing, (self._prices.as_mapping,)

    def __call__(self, runs: Iterator[RunRecord]) -> Iterator[RunRecord]:
        for run in runs:
            for attempt in run.attempts:
                if (cost := attempt.cost) is not None:
                    usd = None if _needs_more_than_streams(cost) else self._new_usd(run, attempt, cost)
                    if usd is None:
                        cost.kept_price = cost.usd is not None
                    else:
                        cost.usd = usd
            yield run

    def _new_usd(self, run: RunRecord, attempt: Attempt, cost: Cost) -> float | None:
        started = attempt.started or run.started or datetime.now(UTC)
        at_us = int(started.timestamp()) * 1_000_000
        if (split := cost.by_model) is not None:
            return self._reprice_split(attempt, cost, split, at_us)
        model = attempt.model or ModelRef()
        for name in filter(None, (model.raw, model.id)):
            price = partial(self._usd, _requested_model(run, attempt), name, model.provider, at_us)
            if (usd := _usd_of(cost, price)) is not None:
                return usd
        return None

    def _reprice_split(
        self, attempt: Attempt, cost: Cost, split: dict[str, Cost], at_us: int
    ) -> float | None:
        total = 0.0
        for name, part in split.items():
            provider = attempt.model.provider if attempt.model and name == attempt.model_name else None
            part.usd = _usd_of(part, partial(self._usd, None, name, provider, at_us))
            if part.usd is None:
                return None
            total += part.usd
        if not (split and cost.ext):
            return None
        cost.ext.model_tokens = msgspec.to_builtins(split)
        return total

    def _usd(
        self, requested: str | None, served: str, provider: str | None, at_us: int, tokens: Tokens
    ) -> float | None:
        return self._prices.quote(requested, provider, Reply(tokens, served), at_us).usd


def _requested_model(run: RunRecord, attempt: Attempt) -> str | None:
    """A user's rate may be under the name that was asked for, such as a deployment's."""
    configuration = run.configuration
    if run.producer != PRODUCER_NAME or configuration is None:
        return None
    setting = (
        canonical_setting(attempt.setting) if attempt.setting else configuration.settings.get(attempt.node)
    )
    name = setting["model"] if setting else None
    return name if isinstance(name, str) else None


def _needs_more_than_streams(cost: Cost) -> bool:
    billed_as_reported = cost.tariff is not None and REPORTED_TARIFF in (cost.tariff.id or "")
    return billed_as_reported or bool(cost.ext and (cost.ext.other_tokens or cost.ext.service_tiers))


def _usd_of(cost: Cost, price: _Price) -> float | None:
    if cost.input_tokens is None or cost.output_tokens is None:
        return None
    tokens = Tokens(
        input=cost.input_tokens,
        output=cost.output_tokens,
        cache_read=cost.cached_input_tokens or 0,
        cache_write=cost.cache_creation_tokens or 0,
        reasoning=cost.reasoning_tokens,
        cache_write_5m=cost.cache_creation_5m_tokens,
        cache_write_1h=cost.cache_creation_1h_tokens,
    )
    if (tokens.reasoning or 0) > tokens.output or (tokens.cache_write_1h or 0) > tokens.cache_write:
        return None
    usd = price(tokens)
    if usd is None or _retention_matters(tokens, usd, price):
        return None
    if cost.requests == 1:
        return usd
    # Long-context tiers and fees apply to each request, and a sum does not say how large each one was.
    # Its price is right only if it equals what the tokens would cost one at a time.
    singly = _usd_one_at_a_time(tokens, price)
    return usd if singly is not None and math.isclose(usd, singly) else None


def _retention_matters(tokens: Tokens, usd: float, price: _Price) -> bool:
    """Cache writes that do not say how long they were kept may have been billed at either rate."""
    if not tokens.cache_write or tokens.cache_write_5m is not None or tokens.cache_write_1h is not None:
        return False
    long_lived = price(replace(tokens, cache_write_1h=tokens.cache_write))
    return long_lived is not None and not math.isclose(usd, long_lived)


def _usd_one_at_a_time(tokens: Tokens, price: _Price) -> float | None:
    reasoning, long_lived = tokens.reasoning or 0, tokens.cache_write_1h or 0
    units = (
        (tokens.input, Tokens(input=1)),
        (tokens.cache_read, Tokens(cache_read=1)),
        (tokens.cache_write - long_lived, Tokens(cache_write=1)),
        (long_lived, Tokens(cache_write=1, cache_write_1h=1)),
        (tokens.output - reasoning, Tokens(output=1)),
        (reasoning, Tokens(output=1, reasoning=1)),
    )
    total = 0.0
    for count, unit in units:
        if count:
            if (usd := price(unit)) is None:
                return None
            total += count * usd
    return total
