"""Finding a model in the genai-prices table. Importing this module loads the table."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

import genai_prices

from ocp_integrations._guard import ignoring
from ocp_integrations.cost.hosts import LOCAL, split_prefix, undated
from ocp_integrations.cost.listed_rates import listed_rates
from ocp_integrations.cost.rates import Rates
from ocp_integrations.cost.tokens import STANDARD_TIERS

# These providers' clients are also used for gateways, other makers and self-hosted servers, so they do not
# identify the host.
_OPEN_APIS = (None, "openai", "anthropic")
# These makers' closed models have one list price, whoever passes the request on.
_CLOSED_MAKERS = ("openai", "anthropic", "google", "x-ai")
# In front of a slash these may be a model's publisher, as in "openai/gpt-oss-120b", and not its host.
_PUBLISHERS = frozenset("openai google deepseek mistral moonshotai minimax cohere meta zai arcee".split())
_OPEN_WEIGHTS = re.compile(r"gpt-oss|gemma")
# Names that only one provider's API answers to, besides those of `_CLOSED_MAKERS`.
_API_NAMES = re.compile(
    r"deepseek-(chat|reasoner)$|[a-z]+stral-.*latest$|mistral-(embed|ocr)|voyage-|muse-|composer-|jev-|eleven_"
    r"|moonshot-v1|databricks-"
)
_OLLAMA_TAG = re.compile(r":(latest|[\d.]+b)")
_BEDROCK_ID = re.compile(r"arn:aws|[a-z-]+\.[a-z]")


class Listing(NamedTuple):
    provider: str
    model_id: str
    name: str  # a name that finds this model in the table, which its id may not

    def rates(self, when: datetime, service_tier: str | None) -> Rates | None:
        """The rates at `when`.

        None for an unlisted service tier, which genai-prices would price as standard.
        """
        calculate = partial(_calculation, self.provider, self.name, genai_request_timestamp=when)
        if service_tier in STANDARD_TIERS:
            return listed_rates(calculate)
        # Providers have three names for the same choice.
        context = dict.fromkeys(("service_tier", "speed", "processing"), service_tier)
        in_tier = partial(calculate, price_context=context)
        sample = {"input_tokens": 1000, "output_tokens": 1000, "audio_seconds": 60, "input_document_pages": 1}
        standard = calculate(**sample)
        is_listed = in_tier(**sample).total_price != standard.total_price or _has_variant(
            standard, context, when
        )
        return listed_rates(in_tier) if is_listed else None

    def is_at(self, provider: str) -> bool:
        """Whether the table takes this spelling, such as "amazon", for the listing's provider."""
        there = _listing(provider, self.name)
        return there is not None and there.provider == self.provider

    @property
    def table_name(self) -> str:
        """The `tariff.id`: genai-prices' version, and the date of the host's `UpdatePrices` if it ran."""
        try:  # far quicker than a calculation, but not public
            snapshot = genai_prices.data_snapshot.get_snapshot()
            updated = snapshot.timestamp if snapshot.from_auto_update else None
        except AttributeError:
            updated = getattr(_calculation(self.provider, self.name), "auto_update_timestamp", None)
        return f"genai-prices {genai_prices.__version__}" + (f", updated {updated.date()}" if updated else "")


def _calculation(provider: str | None, name: str, **fields: Any) -> Any:
    options = {key: fields.pop(key) for key in ("genai_request_timestamp", "price_context") if key in fields}
    return genai_prices.calc_price(genai_prices.Usage(**fields), name, provider_id=provider, **options)


def _has_variant(calculation: Any, context: dict[str, Any], when: datetime) -> bool:
    """Whether the table lists this service tier for the model, even at the standard price.

    A model that is borrowed from another provider's list has no tiers.
    """
    with ignoring(Exception):
        model = calculation.model
        return any(model is each for each in calculation.provider.models) and any(
            variant.when.items() <= context.items()
            and (not variant.constraint or variant.constraint.active(when))
            for variant in model.price_variants or ()
        )
    return False


def find(host: str | None, name: str) -> Listing | None:
    """The listing that prices a request to `host`. Another host's price is never used in its place."""
    return _found(host, name, False, int(time.time() // 60))


def find_named(host: str | None, name: str) -> Listing | None:
    """A model that the user names: at `host` if it is listed there and has no prefix, else wherever it is."""
    at_host = None if split_prefix(name)[0] else find(host, name)
    return at_host or _found(None, name, True, int(time.time() // 60))


@lru_cache(maxsize=1024)
def _found(host: str | None, name: str, is_named: bool, _minute: int) -> Listing | None:
    """The cached look-up. `_minute` makes entries expire, since the host can update the table."""
    if host in LOCAL:
        return None
    # A document holds Bedrock's regional models under an id that is not one of their names.
    for spelling in dict.fromkeys((name, undated(name), name.removeprefix("regional."))):
        for provider, model_name in _candidates(host, spelling, is_named):
            if provider and (listing := _listing(provider, model_name)):
                return listing
    return None


def _listing(provider: str | None, name: str) -> Listing | None:
    """The model's listing at `provider`, or with none, at the model's maker."""
    try:
        found = _calculation(provider, name)
    except LookupError:
        return None
    return Listing(found.provider.id, found.model.id, name)


def lists_provider(host: str) -> bool:
    try:
        _calculation(host, "?")
    except LookupError as error:
        return "find provider" not in str(error)  # the same error type also means an unknown model
    return True


def _candidates(host: str | None, name: str, is_named: bool) -> Iterator[tuple[str | None, str]]:
    """Where a name may be listed, likeliest first."""
    last_part = name.rpartition("/")[2]
    if host and host not in _OPEN_APIS and lists_provider(host):
        yield from ((host, each) for each in (name, split_prefix(name)[1], last_part))
        return
    maker = _closed_maker(last_part)
    if host in _OPEN_APIS:
        has_one_price = bool(is_named or maker or _API_NAMES.match(last_part.lower()))
        yield from _candidates_by_name(host, name, has_one_price)
    yield maker, last_part


def _closed_maker(name: str) -> str | None:
    if _OPEN_WEIGHTS.search(name.lower()):
        return None
    listing = _listing(None, name) or _listing("openai", name)
    if listing:
        return listing.provider if listing.provider in _CLOSED_MAKERS else None
    # OpenRouter lists some of their models under names that they do not use themselves.
    return "openai" if re.match("claude|gemini|gpt-|grok", name) else None


def _candidates_by_name(host: str | None, name: str, has_one_price: bool) -> Iterator[tuple[str | None, str]]:
    """Where to look a model up when the client does not identify the host.

    Anyone may serve open weights, at any price, so such a name must itself say who did.
    """
    prefix, rest = split_prefix(name)
    # Hugging Face's names look the same as OpenRouter's, but have capitals.
    on_openrouter = has_one_price and "/" in name and name.islower()
    if on_openrouter and host == "openai":
        yield "openrouter", name
    names_publisher = prefix in _PUBLISHERS and name[: -len(rest)].endswith("/")
    if name.islower() and (has_one_price or not names_publisher):
        yield prefix, rest
    if on_openrouter:
        yield "openrouter", name
    if _BEDROCK_ID.match(name):
        yield "aws", name.rpartition("/")[2]
    elif name.startswith(("accounts/", "@cf/")) or (
        has_one_price and not ("/" in name or _OLLAMA_TAG.search(name))
    ):
        yield host, name
        if listing := _listing(None, name):
            yield listing.provider, name


def provider_at(url: str) -> str | None:
    """The provider at `url`, by the table's URL patterns. genai-prices has no public function for this."""
    with ignoring(Exception):
        from genai_prices.data_snapshot import get_snapshot

        # Some patterns would also match the start of a longer host's name.
        whole_host = r"(?:{})(?:(?<=[./])|(?![\w.-]))".format
        return next(
            each.id for each in get_snapshot().providers if re.match(whole_host(each.api_pattern), url)
        )
    return None


_listing("openai", "gpt-4o")  # the first look-up loads the table
