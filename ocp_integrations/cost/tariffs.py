"""Which model a request used, and whose rates apply to it. Worked out once, then kept."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from ocp_integrations.cost.hosts import LOCAL, route, split_prefix, undated
from ocp_integrations.cost.rates import Rates
from ocp_integrations.cost.tokens import Tokens
from ocp_integrations.cost.user_prices import UserPrices
from ocp_integrations.document.text import WORD_LENGTH, fit
from ocp_integrations.document.vocabulary import Json

if TYPE_CHECKING:
    from ocp_integrations.cost.table import Listing


class Tariff(NamedTuple):
    model_id: str | None
    provider: str | None
    source: Json  # `cost.tariff`
    rates: Rates | None = None
    usd_with_breakdowns: Callable[[Tokens], float | None] | None = None
    gap: str = "it is not in the price table"  # why a request may still have no price


class _Match(NamedTuple):
    """What is known about one of a request's two names."""

    host: str | None
    listing: "Listing | None"
    own_name: str | None  # in the user's rates
    aliased: bool


@lru_cache(maxsize=4096)
def tariff_for(
    user: UserPrices,
    requested: str | None,
    served: str | None,
    provider: str | None,
    service_tier: str | None,
    minute: int,
) -> Tariff:
    when = datetime.fromtimestamp(minute * 60, UTC)
    dated = {"date": when.date().isoformat()}
    if not (name := requested or served):
        return Tariff(None, route(provider, "")[0], dated)
    match = _match(user, provider, name)
    if served and served != name:
        match = _better(_match(user, match.host, served), match)
    listing = match.listing
    model_id, host = (listing.model.id, listing.provider.id) if listing else (None, match.host)
    if match.own_name:
        gap = "your rates leave out a stream that it used: output, cached_input or cache_creation(_1h)"
        return Tariff(model_id, host, {"id": user.name} | dated, user.rates[match.own_name], gap=gap)
    if listing:
        return _listed_tariff(listing, when, service_tier, dated)
    return Tariff(None, host, dated, gap="it runs locally") if host in LOCAL else Tariff(None, host, dated)


def _listed_tariff(listing: "Listing", when: datetime, service_tier: str | None, dated: Json) -> Tariff:
    from ocp_integrations.cost import table

    tariff = Tariff(listing.model.id, listing.provider.id, {"id": table.current_table().name} | dated)
    price = listing.price(when, service_tier)
    if price is None:
        return tariff._replace(gap=f"service tier {fit(service_tier or '', WORD_LENGTH)!r} is not listed")
    return tariff._replace(
        rates=table.rates_of(price),
        usd_with_breakdowns=partial(table.usd_with_breakdowns, price),
        gap="its bill depends on more than the counts that came with the reply",
    )


def _match(user: UserPrices, provider: str | None, name: str) -> _Match:
    from ocp_integrations.cost.table import current_table

    find = current_table().find
    host, bare = route(provider, name)
    spellings = [each.lower() for each in (name, bare, split_prefix(bare)[1], undated(bare))]
    alias = next((user.aliases[each] for each in spellings if each in user.aliases), None)
    if alias is None:
        listing = find(host, bare)
    else:
        listing = (None if split_prefix(alias)[0] else find(host, alias)) or find(None, alias)
        spellings.append(alias.lower())
    if listing:
        spellings.append(listing.model.id.lower())
    own_name = next((each for each in spellings if each in user.rates), None)
    return _Match(host, listing, own_name, alias is not None)


def _better(served: _Match, requested: _Match) -> _Match:
    """The served model counts, unless its name says less than the requested one."""
    if served.own_name or served.aliased:
        return served
    if requested.own_name:
        swapped = served.listing and requested.listing and served.listing.model is not requested.listing.model
        return served if swapped else requested._replace(listing=served.listing or requested.listing)
    # On Bedrock the requested id also says which region's price applies.
    if requested.listing and requested.listing.provider.id == "aws":
        return requested
    return requested if requested.aliased and not served.listing else served
