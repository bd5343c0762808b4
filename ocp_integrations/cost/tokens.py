"""What one model request came to, in OCP's token streams."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ocp_integrations.cost.gaps import Gap

_MOST_TOKENS = 2**53  # past this, a JSON reader loses digits
STANDARD_TIERS = frozenset({None, "default", "standard", "auto", "on_demand", "unspecified"})
DEFERRED_TIERS = {"2h": "background_2h", "8h": "background_8h"}  # by a background response's window
# What `Reply.units` can count, under genai-prices' names where it has one.
UNITS = (
    "web_searches",
    "social_searches",
    "storage_searches",
    "maps_searches",
    "code_executions",
    "rerank_searches",
    "retrievals",
    "classifications",
    "images",
    "audio_seconds",
    "input_characters",
    "input_text_messages",
    "input_document_pages",
    "input_annotated_document_pages",
    "citation_tokens",
    "routed_input_tokens",
    "guardrail_checks",
    "refusals",
    "other_tool_calls",
)


class Requested(NamedTuple):
    """What a request asks for, in the client's own spelling."""

    model: str | None = None
    provider: str | None = None
    effort: str | None = None


class Tokens(Struct, frozen=True, array_like=True, gc=False):
    """A request's tokens: four streams that do not overlap, then breakdowns. `None` is unknown.

    Attributes:
        input: Input that was neither read from a cache nor written to one.
        output: All output, reasoning included.
        other: Named breakdowns that OCP has no field for.
        by_medium: Whether `other` has all audio, image and video output, so that the rest is text.

    Examples:
        >>> Tokens(input=1200, output=300, cache_read=4096, reasoning=100)
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int | None = None
    cache_write_5m: int | None = None
    cache_write_1h: int | None = None
    other: tuple[tuple[str, int], ...] = ()
    by_medium: bool = False

    @property
    def all_input(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Reply(Struct, frozen=True, array_like=True, gc=False):
    """How a request ended. A billed reply with no tokens, units or dollars is unmetered, not free.

    Attributes:
        tokens: What it used, if that is known.
        model: The model as it was served.
        kind: `"billed"`, `"refused"` for an HTTP error, or `"replayed"` for a local cache's hit.
        usd: The whole request's cost, as the provider or the user stated it.
        provider: For a request that named none.
        units: What is billed besides tokens, such as `("web_searches", 2)`.
        parts: Shares of the request that are billed apart, such as an advisor's turn.
        region: The one region that it was kept to, which some models charge more for.
        partial: Whether the reply was cut short, so that its counts are a lower bound.
        gap: Why its usage is missing or in doubt, where that is known, such as `"batch"`.

    Examples:
        >>> step.start_request("gpt-5-mini").end(Reply(Tokens(input=1200, output=300)))
    """

    tokens: Tokens | None = None
    model: str | None = None
    kind: Literal["billed", "refused", "replayed"] = "billed"
    service_tier: str | None = None
    usd: float | None = None
    response_id: str | None = None
    provider: str | None = None
    units: tuple[tuple[str, float], ...] = ()
    parts: "tuple[Reply, ...]" = ()
    region: str | None = None
    partial: bool = False
    gap: Gap | None = None

    @property
    def is_metered(self) -> bool:
        return self.tokens is not None or self.usd is not None or bool(self.units or self.parts)


UNMETERED = Reply()
CUT_SHORT = Reply(partial=True)  # no whole reply came, so the provider may have billed any amount
REFUSED = Reply(kind="refused")
REPLAYED = Reply(kind="replayed")


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < _MOST_TOKENS


def checked_units(**counts: Any) -> tuple[tuple[str, float], ...]:
    """For `Reply.units`: the counts that are numbers above zero."""
    return tuple((name, n) for name, n in counts.items() if type(n) in (int, float) and 0 < n < _MOST_TOKENS)


def checked_tokens(
    input: Any,
    output: Any,
    *,
    input_includes_cache: bool,
    cache_read: Any = None,
    cache_write: Any = None,
    cache_write_5m: Any = None,
    cache_write_1h: Any = None,
    reasoning: Any = None,
    other: tuple[tuple[str, Any], ...] = (),
    by_medium: bool = False,
) -> Tokens | None:
    """Streams from a provider's counts, or None when those cannot be a bill.

    Every request has some input, so none at all is a client's stand-in for usage that never came.
    """
    read, written, thought = cache_read or 0, cache_write or 0, reasoning or 0
    if cache_write_5m or cache_write_1h:
        cache_write_5m, cache_write_1h = cache_write_5m or 0, cache_write_1h or 0
        if not (is_count(cache_write_5m) and is_count(cache_write_1h) and is_count(written)):
            return None
        # some clients zero the total once they have the split by lifetime
        written = written or cache_write_5m + cache_write_1h
        if cache_write_5m + cache_write_1h > written:
            return None
    else:
        cache_write_5m = cache_write_1h = None
    if not int is type(input) is type(output) is type(read) is type(written) is type(thought):
        return None
    if not (0 <= thought <= output < _MOST_TOKENS and 0 <= input < _MOST_TOKENS):
        return None
    if not (0 <= read < _MOST_TOKENS and 0 <= written < _MOST_TOKENS):
        return None
    if input_includes_cache:
        input -= read + written
    if input < 0 or not input + read + written:
        return None
    if other:
        other = tuple([(name, count) for name, count in other if count and is_count(count)])
    reasoning = thought if type(reasoning) is int else None
    return Tokens(input, output, read, written, reasoning, cache_write_5m, cache_write_1h, other, by_medium)
