"""Which model a request used, and whose rates apply to it. The result is cached."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ocp_integrations._guard import raise_if_hosts
from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.hosts import LOCAL, regional_factor, route, split_prefix, undated
from ocp_integrations.cost.rates import Rates
from ocp_integrations.cost.user_prices import UserPrices
from ocp_integrations.document.text import WORD_LENGTH, fit
from ocp_integrations.document.vocabulary import Json

if TYPE_CHECKING:
    from ocp_integrations.cost.table import Listing

_NO_RATES = Rates()


class Tariff(NamedTuple):
    model_id: str | None
    provider: str | None
    source: Json  # `cost.tariff`
    rates: Rates
    gap: str  # why tokens may have no price


class _Match(NamedTuple):
    """What is known about a request's requested name, or about its served one."""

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
    region: str | None,
    minute: int,
    is_named: bool = False,
) -> Tariff:
    """The tariff for a request.

    `is_named` is for a model that the user chose, which `provider` need not list.
    """
    when = datetime.fromtimestamp(minute * 60, UTC)
    try:
        match = _best_match(user, requested, served, provider, is_named)
        return _tariff(user, match, when, service_tier, region)
    except Exception as error:  # any release of genai-prices may be installed
        raise_if_hosts(error)
        warn_once("price table", "The genai-prices table cannot be used (%s).", type(error).__name__)
        return Tariff(
            None,
            provider,
            {"id": "", "date": when.date().isoformat()},
            _NO_RATES,
            "the price table cannot be used",
        )


def _tariff(user: UserPrices, match: _Match, when: datetime, tier: str | None, region: str | None) -> Tariff:
    listing, rates, sources = match.listing, _NO_RATES, []
    model_id, host = (listing.model_id, listing.provider) if listing else (None, match.host)
    gap = "it runs locally" if host in LOCAL else "it is not in the price table, or its host is not known"
    if listing and (listed := listing.rates(when, None if match.own_name else tier)):
        company = listing.provider.removesuffix("-decisions")
        discounts = (off for name, off in user.discounts.items() if name == company or listing.is_at(name))
        share = 1 - next(discounts, 0.0)
        # The table can list a point release, which may have a premium, under the id of one that has none.
        release = listing.name if listing.name.startswith(f"{listing.model_id}.") else listing.model_id
        premium = regional_factor(company, release) if region else 1.0
        rates = listed.scaled(share * premium, share)
        sources = [listing.table_name] if share == 1 else [listing.table_name, user.name]
        gap = "its bill depends on more than the counts that came with the reply"
    elif listing:
        gap = f"service tier {fit(tier or '', WORD_LENGTH)!r} is not listed"
    if match.own_name:
        rates, sources = replace(user.rates[match.own_name], units=rates.units), [user.name]
        gap = "your rates leave out a stream that it used: output, cached_input or cache_creation(_1h)"
    if user.fees:
        rates = rates.with_fees(user.fees)
        sources = list(dict.fromkeys([*sources, user.name]))
    return Tariff(model_id, host, {"id": " + ".join(sources), "date": when.date().isoformat()}, rates, gap)


def _best_match(
    user: UserPrices, requested: str | None, served: str | None, provider: str | None, is_named: bool
) -> _Match:
    name = requested or served
    if not name:
        return _Match(route(provider, "")[0], None, None, False)
    match = _match(user, provider, name, is_named)
    if served and served != name and not match.aliased:
        return _better(_match(user, match.host, served, is_named), match)
    return match


def _match(user: UserPrices, provider: str | None, name: str, is_named: bool) -> _Match:
    from ocp_integrations.cost import table

    host, bare = route(provider, name)
    spellings = [each.lower() for each in (name, bare, split_prefix(bare)[1], undated(bare))]
    alias = next((user.aliases[each] for each in spellings if each in user.aliases), None)
    listing = table.find_named(host, alias or bare) if alias or is_named else table.find(host, bare)
    if alias:
        spellings.append(alias.lower())
    if listing:
        spellings.append(listing.model_id.lower())
    own_name = next((each for each in spellings if each in user.rates), None)
    return _Match(host, listing, own_name, alias is not None)


def _better(served: _Match, requested: _Match) -> _Match:
    """Choose the match to price by: the served name's, unless the requested name says more."""
    if served.own_name or served.aliased:
        return served
    if requested.own_name:
        swapped = served.listing and requested.listing and served.listing[:2] != requested.listing[:2]
        return served if swapped else requested._replace(listing=served.listing or requested.listing)
    # On Bedrock the requested id also says which region's price applies.
    return requested if requested.listing and requested.listing.provider == "aws" else served
