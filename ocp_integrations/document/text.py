"""Strings and times in the form that the schema allows."""

import hashlib
import time
from functools import lru_cache

ID_LENGTH = 200
WORD_LENGTH = 100
TEXT_LENGTH = 500
PATH_LENGTH = 1000


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def fit(text: str, limit: int = ID_LENGTH) -> str:
    """Make `text` fit the schema.

    Text that is too long or not valid Unicode is cut, and gets a hash suffix.
    """
    if len(text) <= limit and text.isascii():
        return text
    encodable = text.encode(errors="replace").decode()
    if len(text) <= limit and encodable == text:
        return text
    return f"{encodable[: limit - 9]}~{digest(text)}"


def now_us() -> int:
    return time.time_ns() // 1000


def timestamp(at_us: int) -> str:
    return f"{_second(at_us // 1_000_000)}.{at_us % 1_000_000:06d}Z"


@lru_cache(maxsize=256)
def _second(epoch_seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch_seconds))
