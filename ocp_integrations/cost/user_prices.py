"""The user's own rates and aliases, from a mapping or a TOML file."""

import hashlib
import json
import os
import time
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from math import nan
from typing import Any, NamedTuple

from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.rates import Rates
from ocp_integrations.document.vocabulary import Json

_LARGEST_FILE_BYTES = 1_000_000
_FILE_CLOCK_TICK_NS = 20_000_000


class UserPrices:
    """Checked rates and aliases, by lower-case name. Equal sources give the same object."""

    def __init__(self, as_json: str) -> None:
        self.as_mapping: Json = json.loads(as_json)
        listed = self.as_mapping.get("models", {})
        self.rates = {name.lower(): _rates(rates) for name, rates in listed.items()}
        self.aliases = {name.lower(): to for name, to in self.as_mapping.get("aliases", {}).items()}
        self.discounts: dict[str, float] = self.as_mapping.get("discounts", {})
        self.fees: dict[str, float] = self.as_mapping.get("fees", {})
        self.name = f"user prices {hashlib.sha256(as_json.encode()).hexdigest()[:12]}"


class _File(NamedTuple):
    prices: UserPrices  # from the file's last good contents
    version: tuple[int, ...] | None  # `_version` when it was last read


class _UnreadableError(ValueError):
    pass


_shared = lru_cache(maxsize=64)(UserPrices)
_files: dict[str, _File] = {}


def user_prices(source: Mapping[str, Any] | str | os.PathLike[str] | None) -> UserPrices:
    if isinstance(source, str | os.PathLike):
        return _from_file(os.fspath(source))
    if not (source is None or isinstance(source, Mapping)):
        raise TypeError(f"prices takes a mapping or the path of a TOML file, not {type(source).__name__}")
    return _checked(source, "prices") if source else _shared("{}")


def _from_file(path: str) -> UserPrices:
    """The prices in a file, read again only when it has changed.

    After one good read, a bad file only warns.
    """
    known, version = _files.get(path), _version(path)
    if known and version and version == known.version:
        return known.prices
    try:
        prices = _parsed(_content(path), path)
    except ValueError as error:
        if known is None:
            raise
        warn_once(("prices file", path), "%s. The prices last read from it stay in use.", str(error))
        # may be temporary, as when file descriptors run out, so read it again next time
        if isinstance(error, _UnreadableError):
            return known.prices
        prices = known.prices
    _files[path] = _File(prices, version)
    return prices


def _version(path: str) -> tuple[int, ...] | None:
    """A fingerprint of the file, which changes when it does.

    None if it is missing, or so new that another edit could leave its times as they are.
    """
    try:
        status = os.stat(os.path.expanduser(path))
    except OSError:
        return None
    if abs(time.time_ns() - status.st_mtime_ns) < _FILE_CLOCK_TICK_NS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _content(path: str) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return file.read(_LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise _UnreadableError(f"{path}: cannot read the prices file: {error.strerror}") from None


@lru_cache(maxsize=8)
def _parsed(content: bytes, path: str) -> UserPrices:
    if len(content) > _LARGEST_FILE_BYTES:
        raise ValueError(f"{path}: a prices file may hold at most {_LARGEST_FILE_BYTES:,} bytes")
    if not content.strip():
        raise ValueError(f"{path}: the prices file is empty")
    try:
        return _checked(tomllib.loads(content.decode("utf-8-sig")), path)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; save the prices file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply to be a prices file") from None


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
