"""The user's own rates and aliases, from a mapping or a TOML file."""

import hashlib
import json
import os
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from math import nan
from typing import Any

from ocp_integrations.cost.rates import Rates
from ocp_integrations.document.vocabulary import Json

_LARGEST_FILE_BYTES = 1_000_000


class UserPrices:
    """Checked rates and aliases, by lower-case name. Equal sources give the same object."""

    def __init__(self, as_json: str) -> None:
        self.as_mapping: Json = json.loads(as_json)
        listed = self.as_mapping.get("models", {})
        self.rates = {name.lower(): _rates(rates) for name, rates in listed.items()}
        self.aliases = {name.lower(): to for name, to in self.as_mapping.get("aliases", {}).items()}
        self.name = f"user prices {hashlib.sha256(as_json.encode()).hexdigest()[:12]}"


_shared = lru_cache(maxsize=64)(UserPrices)


def user_prices(source: Mapping[str, Any] | str | os.PathLike[str] | None) -> UserPrices:
    if isinstance(source, str | os.PathLike):
        return _from_file(os.fspath(source))
    if not (source is None or isinstance(source, Mapping)):
        raise TypeError(f"prices takes a mapping or the path of a TOML file, not {type(source).__name__}")
    return _checked(source, "prices") if source else _shared("{}")


def _from_file(path: str) -> UserPrices:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(_LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"{path}: cannot read the prices file: {error.strerror}") from None
    if len(content) > _LARGEST_FILE_BYTES:
        raise ValueError(f"{path}: a prices file may hold at most {_LARGEST_FILE_BYTES:,} bytes")
    return _parsed(content, path)


@lru_cache(maxsize=8)
def _parsed(content: bytes, path: str) -> UserPrices:
    if not content.strip():
        raise ValueError(f"{path}: the prices file is empty")
    try:
        return _checked(tomllib.loads(content.decode("utf-8-sig")), path)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; save the prices file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path}: not valid TOML: {error}") from None


def _checked(source: Mapping[str, Any], origin: str) -> UserPrices:
    from ocp_integrations.cost.price_list import checked_price_list  # pydantic is slow to import

    return _shared(json.dumps(checked_price_list(source, origin), sort_keys=True))


def _rates(listed: Mapping[str, float]) -> Rates:
    unlisted_cache = nan if listed["input"] else 0.0  # free input is free from a cache too
    output = listed.get("output", nan)
    return Rates(
        input=listed["input"],
        output=output,
        cache_read=listed.get("cached_input", unlisted_cache),
        cache_write=listed.get("cache_creation", unlisted_cache),
        cache_write_1h=listed.get("cache_creation_1h", unlisted_cache),
        reasoning=output,
    )
