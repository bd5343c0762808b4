"""Reading values that a client hands over as a dict on one route and as an object on the next."""

from math import isfinite
from typing import Any


def field(holder: Any, name: str) -> Any:
    if isinstance(holder, dict):
        return holder.get(name)
    return None if holder is None else getattr(holder, name, None)


def word(value: Any) -> str | None:
    """A name, which some clients keep in an enum. Anything else is no name."""
    if type(value) is not str:
        value = getattr(value, "value", value)
    return str(value) if isinstance(value, str) and value else None


def dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and value >= 0 and isfinite(value) else None
