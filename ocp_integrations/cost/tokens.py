"""What one model request came to, in OCP's token streams."""

from typing import Literal, NamedTuple


class Tokens(NamedTuple):
    """Token streams that do not overlap, then breakdowns of them. `None` is unknown."""

    input: int = 0  # uncached
    output: int = 0  # includes reasoning
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int | None = None
    cache_write_5m: int | None = None
    cache_write_1h: int | None = None
    other: tuple[tuple[str, int], ...] = ()  # named breakdowns that OCP has no field for


class Reply(NamedTuple):
    """How a request ended. A billed reply without `tokens` is unmetered, not free."""

    tokens: Tokens | None = None
    model: str | None = None  # as served
    kind: Literal["billed", "refused", "replayed"] = "billed"  # an HTTP error; a local cache's hit
    service_tier: str | None = None
    usd: float | None = None  # only what the provider itself reported
    response_id: str | None = None
    provider: str | None = None  # only when the reply knows better than the request


UNMETERED = Reply()
REFUSED = Reply(kind="refused")
REPLAYED = Reply(kind="replayed")
