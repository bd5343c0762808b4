"""An attempt's cost as lines that can be added: one for each provider, model, hour and fee."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from ocp_integrations.cost.charges import Charge, Spend, counted
from ocp_integrations.cost.lines import CHARGE, BillLine
from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.reading.records import SEVERAL_MODELS, Attempt, Cost

__all__ = ["Spend", "SpendLine", "attempt_lines", "counted", "spend_of"]

_STREAMS = frozenset(STREAMS)
_UNUSED = (0, 0.0)


class SpendLine(Charge, gc=False):
    """A charge, with all that a question may group it by. A plain step has one line with no cost.

    Attributes:
        rework: The attempt was rejected or failed, or is nested in one that was.
        tools: The tools that the attempt called, one name a line.
        fee: The name of what was charged for, such as a search; None for tokens.
        hour: When it was spent, in UTC. Where the document does not say, when the attempt began.
        last_hour: Only where the document does not say, and the attempt ended on a later day.
    """

    rework: bool = False
    node: str | None = None
    harness: str | None = None
    session: str | None = None
    cause: str | None = None
    outcome: str | None = None
    tools: str | None = None
    provider: str | None = None
    model: str | None = None
    fee: str | None = None
    hour: datetime | None = None
    last_hour: datetime | None = None


def spend_of(attempts: Iterable[Attempt]) -> Spend:
    """What some attempts cost."""
    return Spend.of([line for attempt in attempts for line in attempt_lines(attempt)])


def attempt_lines(attempt: Attempt, *, detailed: bool = False) -> list[SpendLine]:
    """The attempt's lines, the main model's first. Hours and dollars by stream are set if `detailed`."""
    cost = attempt.cost
    ext = None if cost is None else cost.ext
    if (
        cost is None
        or ext is None
        # A bill with one line has the attempt's sums, model and provider, so it need not be decoded.
        or (not detailed and cost.usd is not None and attempt.model and len(ext.lines or ()) == 1)
    ):
        lines = [_summed_line(attempt, attempt.model_name, cost)]
    elif bill := cost.lines:
        lines = _billed_lines(attempt, cost, bill, detailed)
    else:
        lines = _split_lines(attempt, cost)
    if attempt.status == "lost":
        for line in lines:
            line.gap = None
        lines[0].gap = "lost"
    elif (attempt.ext and attempt.ext.unmetered_requests) or (cost is None and attempt.model):
        next((line for line in lines if line.gap), lines[0]).gap = "usage"
    if len(lines) > 1:
        _mark_repeats(lines)
    if detailed and lines[0].hour is None:
        _estimate_hours(attempt, lines)
    return lines


def hour_of(time: datetime | None) -> datetime | None:
    return time and time.replace(minute=0, second=0, microsecond=0)


def _summed_line(attempt: Attempt, model: str | None, cost: Cost | None) -> SpendLine:
    line = SpendLine(
        node=attempt.node,
        harness=attempt.harness,
        session=attempt.session,
        cause=attempt.cause.type if attempt.cause else None,
        outcome=attempt.status,
        provider=attempt.model.provider if attempt.model else None,
        model=model,
    )
    if attempt.ext and attempt.ext.tools:
        line.tools = "\n".join(sorted(attempt.tools)) or None
    if cost is None:
        return line
    whole = attempt.cost or cost
    if whole.kept_price or whole.basis == "allocated":
        line.basis = "allocated" if whole.basis == "allocated" else "kept"
    line.price = "missing" if cost.usd is None else "known"
    line.input_tokens = cost.input_tokens
    line.cached_input_tokens = cost.cached_input_tokens
    line.cache_creation_tokens = cost.cache_creation_tokens
    line.output_tokens = cost.output_tokens
    line.reasoning_tokens = 0 if cost.output_tokens == 0 else cost.reasoning_tokens
    line.requests = cost.requests
    line.usd = cost.usd
    if cost.cache_creation_tokens:
        line.cache_creation_5m_tokens = cost.cache_creation_5m_tokens
        line.cache_creation_1h_tokens = cost.cache_creation_1h_tokens
    elif cost.cached_input_tokens == 0:
        line.cache_saved_usd = 0.0
    if cost.itemized:
        _itemize(line, cost.itemized)
    return line


def _itemize(line: SpendLine, billed: BillLine) -> None:
    line.input_usd, line.cached_input_usd, line.cache_creation_usd, line.output_usd = (
        billed.items.get(stream, _UNUSED)[1] or 0.0 for stream in STREAMS
    )
    if billed.saved is not None:
        line.cache_saved_usd = billed.saved


def main_model_first(attempt: Attempt, bill: list[BillLine]) -> list[BillLine]:
    return bill if len(bill) == 1 else sorted(bill, key=lambda billed: billed.model != attempt.model_name)


def _billed_lines(attempt: Attempt, cost: Cost, bill: list[BillLine], detailed: bool) -> list[SpendLine]:
    lines = []
    for billed in main_model_first(attempt, bill):
        # Most attempts have one line and no fee, and then `cost` has its sums already.
        if len(bill) == 1 and cost.usd is not None and _STREAMS.issuperset(billed.items):
            own = [_summed_line(attempt, billed.model, cost)]
        else:
            own = _item_lines(attempt, cost, billed)
        if billed.unmetered:
            own[0].gap = "usage"
        if detailed and own[0].usd is not None and own[0].fee is None and CHARGE not in billed.items:
            _itemize(own[0], billed)
        for line in own:
            line.provider = billed.provider
            if detailed:
                line.hour = datetime.fromtimestamp(billed.at - billed.at % 3600, UTC)
        lines += own
    return lines


def _item_lines(attempt: Attempt, whole: Cost, billed: BillLine) -> list[SpendLine]:
    """Split a line of the bill into one line for its tokens, and one for each fee."""
    if not (billed.items or billed.requests):
        return [_summed_line(attempt, billed.model, None)]
    dollars = [usd for name, (_, usd) in billed.items.items() if name in _STREAMS]
    fees = {name: item for name, item in billed.items.items() if name not in _STREAMS}
    if CHARGE in fees:  # one stated amount for all of it
        dollars, fees = (
            ([billed.known_usd], {}) if dollars else ([], {CHARGE: (billed.requests, billed.known_usd)})
        )
    lines = []
    if dollars or not fees:
        known = [usd for usd in dollars if usd is not None]
        usd = sum(known) if known or not dollars else None
        lines.append(_summed_line(attempt, billed.model, _token_cost(billed, whole, usd)))
        if known and None in dollars:
            lines.append(_tokenless_line(attempt, billed.model, None))
    for name, (units, usd) in fees.items():
        lines.append(line := _tokenless_line(attempt, billed.model, usd))
        line.fee, line.units = name, units
    lines[0].requests = billed.requests
    return lines


def _token_cost(billed: BillLine, whole: Cost, usd: float | None) -> Cost:
    tokens = billed.tokens
    reasoning = tokens.reasoning or (None if whole.reasoning_tokens is None else 0)
    if whole.ext and len(whole.ext.lines or ()) == 1:
        reasoning = whole.reasoning_tokens  # unknown if any of the line's requests left it out
    return Cost(
        input_tokens=tokens.input,
        cached_input_tokens=tokens.cache_read,
        cache_creation_tokens=tokens.cache_write,
        cache_creation_5m_tokens=tokens.cache_write_5m,
        cache_creation_1h_tokens=tokens.cache_write_1h,
        output_tokens=tokens.output,
        reasoning_tokens=reasoning,
        usd=usd,
    )


def _tokenless_line(attempt: Attempt, model: str | None, usd: float | None) -> SpendLine:
    streams: dict[str, Any] = dict.fromkeys(STREAMS, 0)
    return _summed_line(attempt, model, Cost(**streams, requests=0, usd=usd))


def _split_lines(attempt: Attempt, cost: Cost) -> list[SpendLine]:
    """The lines of a cost that has no bill, only a split by model, perhaps of its tokens alone."""
    split = cost.by_model
    if split is None or len(split) <= 1:
        name = attempt.model_name if split is None else next(iter(split), SEVERAL_MODELS)
        return [_summed_line(attempt, name, cost)]
    names = sorted(split, key=lambda name: name != attempt.model_name)
    lines = [_summed_line(attempt, name, split[name]) for name in names]
    if cost.usd is not None and any(line.usd is None for line in lines):
        rest = max(0.0, cost.usd - sum(line.usd or 0.0 for line in lines))
        for line in lines:
            line.price = "unsplit" if line.usd is None else line.price
        lines.append(_tokenless_line(attempt, SEVERAL_MODELS, rest))
    for line in lines:
        line.provider = line.provider if line.model == attempt.model_name else None
    return lines


def _mark_repeats(lines: list[SpendLine]) -> None:
    """Mark an attempt's later lines, so that a sum counts the attempt once, and each of its gaps once."""
    models: set[str | None] = set()
    is_unpriced = is_unmetered = False
    for line in lines:
        if models:
            line.part = "more" if line.model in models else "model"
        models.add(line.model)
        if line.price == "missing":
            line.price, is_unpriced = "missing_again" if is_unpriced else "missing", True
        if line.gap == "usage":
            line.gap, is_unmetered = "usage_again" if is_unmetered else "usage", True


def _estimate_hours(attempt: Attempt, lines: list[SpendLine]) -> None:
    first, last = hour_of(attempt.started), hour_of(attempt.ended)
    for line in lines:
        line.hour = first or last
        if first and last and first.date() < last.date():
            line.last_hour = last
