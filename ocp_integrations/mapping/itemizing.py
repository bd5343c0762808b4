"""Groups an attempt's requests into the lines of its bill."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from ocp_integrations.cost.lines import BillLine, details_of, rounded_usd
from ocp_integrations.cost.prices import Quote
from ocp_integrations.cost.tokens import STANDARD_TIERS, Reply
from ocp_integrations.document.text import WORD_LENGTH, fit
from ocp_integrations.mapping.same_request import RequestReport

Quoted = tuple[RequestReport, Quote]

# midnight in every time zone, and every off-peak period, starts on a quarter hour
_QUARTER_HOUR_US = 900_000_000
# The input sizes above which some model's rates change. Requests on different sides of one never share a
# line.
LONG_CONTEXTS = (32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000)


def shares_of(reply: Reply, quote: Quote) -> Iterable[tuple[Reply, Quote]]:
    """A reply, and then each of the parts that are billed apart from it."""
    return ((reply, quote), *zip(reply.parts, quote.parts, strict=True)) if reply.parts else ((reply, quote),)


def billed_model(reply: Reply, quote: Quote) -> str | None:
    return quote.model_id or reply.model or quote.requested


def lines_of(requests: list[Quoted]) -> list[BillLine]:
    lines: dict[object, BillLine] = {}
    for request, whole in requests:
        if request.reply.kind == "replayed":
            continue
        for reply, quote in shares_of(request.reply, whole):
            names = (
                quote.requested,
                reply.model,
                quote.model_id,
                quote.provider,
                reply.service_tier,
                reply.region,
            )
            size = reply.tokens.all_input if reply.tokens else None
            key = _key(request, reply, quote, names, size) if len(requests) > 1 or whole.parts else None
            if (line := lines.get(key)) is None:
                at = request.sent.at // 1_000_000
                line = lines[key] = replace(
                    _named_line(*names), at=at, stated=quote.stated, items={}, details={}
                )
            _add(line, reply, quote, size, is_part=reply is not request.reply)
    for line in lines.values():
        for name, (count, usd) in line.items.items():
            line.items[name] = count, usd and rounded_usd(usd)
        line.saved = line.saved and rounded_usd(line.saved)
        if line.requests == 1:  # the items already give a single request's size
            line.inputs = None
    return list(lines.values())


def _add(line: BillLine, reply: Reply, quote: Quote, size: int | None, *, is_part: bool) -> None:
    tokens, items = reply.tokens, line.items
    if not is_part:
        is_metered = reply.is_metered
        line.requests += is_metered or reply.kind == "refused"
        line.unmetered += reply.kind == "billed" and (reply.partial or not is_metered)
    for name, item in quote.items.items():
        if name in items:
            (count, usd), (count_so_far, usd_so_far) = item, items[name]
            item = count_so_far + count, None if usd is None else (usd_so_far or 0) + usd
        items[name] = item
    if quote.saved is not None:
        line.saved = (line.saved or 0.0) + quote.saved
    if size is not None:
        line.inputs = (min(size, line.inputs[0]), max(size, line.inputs[1])) if line.inputs else (size, size)
    if tokens and (tokens.reasoning or tokens.cache_write or tokens.other):
        for name, count in details_of(tokens).items():
            line.details[name] = line.details.get(name, 0) + count


def _key(request: RequestReport, reply: Reply, quote: Quote, names: object, size: int | None) -> object:
    """The grouping key: requests with equal keys share a line."""
    # An item with a price stays apart from one without, or its dollars would be lost in their sum.
    unpriced = (
        ()
        if quote.usd and not quote.stated
        else tuple(name for name, (_, usd) in quote.items.items() if usd is None)
    )
    period, context = request.sent.at // _QUARTER_HOUR_US, bisect_left(LONG_CONTEXTS, size or 0)
    return names, period, context, quote.stated, unpriced, reply is request.reply


@lru_cache(maxsize=1024)
def _named_line(
    requested: str | None,
    served: str | None,
    model_id: str | None,
    provider: str | None,
    tier: str | None,
    region: str | None,
) -> BillLine:
    """A line with names and no counts. It is shared: copy it before changing it."""
    model = model_id or served or requested
    line = BillLine(0, model and fit(model), provider and fit(provider, WORD_LENGTH), requests=0)
    if requested and requested != model:
        line.asked = fit(requested)
    if served and served != (requested or model):
        line.served = fit(served)
    if tier and tier not in STANDARD_TIERS:
        line.tier = fit(tier, WORD_LENGTH)
    if region:
        line.region = fit(region, WORD_LENGTH)
    return line
