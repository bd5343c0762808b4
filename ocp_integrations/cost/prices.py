"""Token streams to dollars: a price is right or unknown."""

import os
from collections.abc import Mapping
from math import isnan
from typing import Any

from msgspec import Struct

from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.cache_lifetimes import MIXED_LIFETIMES
from ocp_integrations.cost.tariffs import Tariff, tariff_for
from ocp_integrations.cost.tokens import Reply
from ocp_integrations.cost.user_prices import user_prices
from ocp_integrations.document.text import fit
from ocp_integrations.document.vocabulary import Json

# This `tariff.id` marks a cost that its streams alone cannot price again.
REPORTED_TARIFF = "reported by the provider"

_MIXED_LIFETIMES_WARNING = (
    "A request asked for both 5-minute and 1-hour caching, and its client dropped the split, so its tokens "
    "are recorded without dollars. Use one lifetime, or a route that keeps the split (docs/costs.md)."
)
_MINUTE_US = 60_000_000  # listed prices change on the minute: by date, and off-peak by time of day


class Quote(Struct, gc=False):
    model_id: str | None
    provider: str | None
    usd: float | None
    tariff: Json | None  # shared between quotes: copy it before changing it


class Prices:
    """The user's rates and aliases over the genai-prices table. A bad source raises at once."""

    def __init__(self, source: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
        self._user = user_prices(source)
        self.as_mapping: Json = self._user.as_mapping

    def quote(self, requested: str | None, provider: str | None, reply: Reply, at_us: int) -> Quote:
        """Name the model and price one request. `usd` is None without tokens or without a rate."""
        tokens, served, minute = reply.tokens, reply.model, at_us // _MINUTE_US
        tariff = tariff_for(
            self._user, requested, served, provider or reply.provider, reply.service_tier, minute
        )
        model_id, provider, source, rates, usd_with_breakdowns, _ = tariff
        if tokens is None:
            return Quote(model_id, provider, None, None)
        if reply.usd is not None:
            return Quote(model_id, provider, reply.usd, source | {"id": REPORTED_TARIFF})
        if tokens.other and MIXED_LIFETIMES in dict(tokens.other):
            warn_once("mixed cache lifetimes", _MIXED_LIFETIMES_WARNING)
            return Quote(model_id, provider, None, None)
        if tokens.other and usd_with_breakdowns:
            usd = usd_with_breakdowns(tokens)
        else:
            usd = rates.usd(tokens) if rates else None
        if usd is None or isnan(usd):
            _warn_unpriced(served or requested, tariff)
            return Quote(model_id, provider, None, None)
        return Quote(model_id, provider, usd, source)


def _warn_unpriced(name: str | None, tariff: Tariff) -> None:
    if not name:
        warn_once("unnamed model", "A request named no model, so its tokens are recorded without dollars.")
        return
    name = fit(name)
    warn_once(
        ("unpriced", name),
        "No price for model %r (%s), so its tokens are recorded without dollars. Give dollars per million "
        "tokens, prices={'models': {%r: {'input': 1.0, 'cached_input': 0.1, 'output': 4.0}}}, or a listed "
        "model that it stands for, prices={'aliases': {%r: 'gpt-4o'}}.",
        name,
        tariff.gap,
        name,
        name,
    )
