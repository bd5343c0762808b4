"""Validates the user's prices, with an error message for each kind of mistake."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from ocp_integrations.cost.hosts import host_id
from ocp_integrations.cost.tokens import UNITS
from ocp_integrations.document.vocabulary import Json

_Rate = Annotated[float, Field(strict=True, ge=0, le=1_000_000, allow_inf_nan=False)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _share(discount: object) -> float:
    """A discount as a fraction. A bare 1 or 15 is refused, since it could be a share or a percentage."""
    if isinstance(discount, str) and (percent := re.fullmatch(r"\s*(\d\d?(?:\.\d+)?)\s*%\s*", discount)):
        return float(percent[1]) / 100
    if isinstance(discount, int | float) and not isinstance(discount, bool) and 0 <= discount < 1:
        return discount
    raise ValueError('should be the share taken off, below the whole: 0.15 or "15%"')


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _ModelRates(_Section):
    """Dollars per million tokens, under the names of OCP's streams."""

    input: _Rate
    output: _Rate | None = None
    cached_input: _Rate | None = None
    cache_creation: _Rate | None = None
    cache_creation_1h: _Rate | None = None


class _PriceList(_Section):
    models: dict[_Name, _ModelRates] = {}
    aliases: dict[_Name, _Name] = {}
    discounts: dict[_Name, Annotated[float, BeforeValidator(_share)]] = {}
    fees: dict[_Name, _Rate] = {}


def checked_price_list(source: Mapping[str, Any], origin: str) -> Json:
    try:
        listed = _PriceList.model_validate(source)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the better thing to report.
        first = min(error.errors(), key=lambda each: each["type"] == "missing")
        raise ValueError(f"{origin}: {_explained(first)}") from None
    for section, names in (("models", listed.models), ("aliases", listed.aliases)):
        seen: dict[str, str] = {}
        for name in names:
            if (twin := seen.setdefault(name.lower(), name)) != name:
                raise ValueError(f"{origin}: {section} has both {twin!r} and {name!r}; case does not count")
    for name in listed.fees.keys() - UNITS:
        raise ValueError(f"{origin}: fees.{name}: unknown key; the keys here are {', '.join(UNITS)}")
    listed.discounts = _by_provider_id(listed.discounts, origin)
    return listed.model_dump(exclude_defaults=True)


def _by_provider_id(discounts: dict[str, float], origin: str) -> dict[str, float]:
    if not discounts:
        return {}
    from ocp_integrations.cost.table import lists_provider

    by_id = {}
    for name, share in discounts.items():
        provider = host_id(name)
        if not lists_provider(provider):
            raise ValueError(
                f"{origin}: discounts.{name}: no such provider; use a name such as openai or aws"
            )
        if provider in by_id:
            raise ValueError(f"{origin}: discounts has two entries for {provider}")
        by_id[provider] = share
    return by_id


def _explained(error: ErrorDetails) -> str:
    path = error["loc"]
    key = ".".join(part if part.isidentifier() else json.dumps(part) for part in map(str, path))
    if len(path) > 1 and isinstance(error["input"], dict) and error["type"] != "missing":
        return f'{key}: expected a value, not a table; put a name that has a dot in quotes: "gpt-4.1"'
    if error["type"] == "extra_forbidden":
        known = _PriceList if len(path) == 1 else _ModelRates
        return f"{key}: unknown key; the keys here are {', '.join(known.model_fields)}"
    if error["type"] == "model_type":
        return f"{key}: expected rates by stream, such as input and output"
    return f"{key}: {error['msg'].replace('Input should', 'should').removeprefix('Value error, ')}"
