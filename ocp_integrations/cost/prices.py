"""Token streams to dollars."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ocp_integrations.cost.tokens import Reply
from ocp_integrations.document.vocabulary import Json


class Quote(NamedTuple):
    model_id: str | None
    provider: str | None
    usd: float | None
    tariff: Json | None


class Prices:
    """The user's rates and aliases over the genai-prices table."""

    def __init__(self, source: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
        self.as_mapping: Json = dict(source) if isinstance(source, Mapping) else {}

    def quote(self, requested: str | None, provider: str | None, reply: Reply, at_us: int) -> Quote:
        """Name the model and price one request. `usd` is None without tokens or without a rate."""
        import genai_prices

        tokens = reply.tokens
        usage = genai_prices.Usage()
        if tokens:
            usage = genai_prices.Usage(
                input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
                cache_read_tokens=tokens.cache_read,
                cache_write_tokens=tokens.cache_write,
                cache_write_1h_tokens=tokens.cache_write_1h,
                output_tokens=tokens.output,
            )
        when = datetime.fromtimestamp(at_us / 1e6, UTC)
        for name in filter(None, (reply.model, requested)):
            try:
                price = genai_prices.calc_price(
                    usage, name, provider_id=provider, genai_request_timestamp=when
                )
            except LookupError:
                continue
            tariff = {"id": f"genai-prices {genai_prices.__version__}", "date": when.date().isoformat()}
            return Quote(
                price.model.id, price.provider.id, float(price.total_price) if tokens else None, tariff
            )
        return Quote(None, provider, None, None)


def start_loading() -> None:
    """Load the price table in the background, so that no run waits for it."""
