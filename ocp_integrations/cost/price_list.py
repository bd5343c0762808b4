"""The shape of the user's prices, and what to say about a source that does not have it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from ocp_integrations.document.vocabulary import Json

_Rate = Annotated[float, Field(strict=True, ge=0, le=1_000_000, allow_inf_nan=False)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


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
    return listed.model_dump(exclude_defaults=True)


def _explained(error: ErrorDetails) -> str:
    place = error["loc"]
    key = ".".join(part if part.isidentifier() else json.dumps(part) for part in map(str, place))
    if len(place) > 1 and isinstance(error["input"], dict) and error["type"] != "missing":
        return f'{key}: expected a value, not a table; put a name that has a dot in quotes: "gpt-4.1"'
    if error["type"] == "extra_forbidden":
        known = _PriceList if len(place) == 1 else _ModelRates
        return f"{key}: unknown key; the keys here are {', '.join(known.model_fields)}"
    if error["type"] == "model_type":
        return f"{key}: expected rates by stream, such as input and output"
    return f"{key}: {error['msg'].replace('Input should', 'should')}"
