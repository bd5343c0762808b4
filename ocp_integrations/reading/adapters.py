"""Usage by model, which loopmath's adapters for OpenCode, Pi and OMP each keep in a shape of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.records import Attempt, AttemptExt, Cost, CostExt, ModelRef
from ocp_integrations.reading.spend import Spend, spend_of

_Parts = Iterator[tuple[str, Json]]  # a model, and some of its usage under OCP's names
_PI_STREAMS = ("input", "cache_read", "cache_write", "output")


def adopt_split(attempt: Attempt) -> None:
    """Move an adapter's usage by model into `cost.ext`.

    Without that, a whole OMP session would be booked to its last model.
    """
    cost = attempt.cost
    if cost is None or attempt.ext is None or (spends := _spends(attempt, attempt.ext)) is None:
        return
    if sum(spend.tokens or 0 for spend in spends.values()) != spend_of([attempt]).tokens:
        spends = {}  # some requests name no model, so no split adds up
    elif len(spends) <= 1:
        return
    split = {model: {**spend.streams, "usd": spend.usd} for model, spend in spends.items()}
    cost.ext = msgspec.structs.replace(cost.ext or CostExt(), model_tokens=split)
    main = max(spends, key=lambda model: spends[model].tokens or 0, default=None)
    attempt.model = ModelRef(raw=main) if main else None


def _spends(attempt: Attempt, ext: AttemptExt) -> dict[str, Spend] | None:
    """The adapter's usage summed by model, or None if it has none that can be read."""
    sources: tuple[tuple[Any, Callable[[Json], _Parts]], ...] = (
        (ext.opencode, _opencode),
        (ext.pi, _pi),
        (ext.omp, _omp),
    )
    shares = defaultdict(list)
    try:
        for model, usage in (part for said, parts in sources if said for part in parts(said)):
            if isinstance(model, str):
                shares[model].append(msgspec.structs.replace(attempt, cost=msgspec.convert(usage, Cost)))
    except (LookupError, TypeError, AttributeError, ValueError):
        return None
    return {model: spend_of(each) for model, each in shares.items()} or None


def _opencode(ext: Json) -> _Parts:
    return ((usage["model"], usage) for usage in ext["model_usage"])


def _pi(ext: Json) -> _Parts:
    for record in ext["usage_records"]:
        counts = map(record.get("tokens", {}).get, _PI_STREAMS)
        usage = dict(zip(STREAMS, counts, strict=True))
        yield record.get("model"), {**usage, "requests": 1, "usd": record.get("usd", {}).get("total")}


def _omp(ext: Json) -> _Parts:
    for group, price in zip(ext["usage_by_model"], ext["pricing_by_model"], strict=True):
        usage = {stream: group[f"known_{stream}"] for stream in STREAMS}
        yield group["model"], {**usage, "requests": group["calls"], "usd": price["usd"]}
