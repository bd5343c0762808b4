"""Reading values that a client hands over as a dict on one route and as an object on the next."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

# Any JSON but an object. As `Shape | Other`, a field of the wrong type does not spoil the rest of a reply.
Other = str | int | float | bool | list[Any] | None

_Shape = TypeVar("_Shape", bound=Struct)
_MOST_DOLLARS = 1e15  # more is no price, and could overflow a sum
_NOTHING: dict[str, Any] = {}


def field(holder: Any, name: str) -> Any:
    if holder is None or isinstance(holder, Struct):
        return getattr(holder, name, None)
    return holder.get(name) if _is_mapping(holder.__class__) else getattr(holder, name, None)


@lru_cache(maxsize=256)
def _is_mapping(kind: type) -> bool:
    """Whether `kind` is a mapping. Cached, since `issubclass` on an abstract class runs Python code."""
    return issubclass(kind, Mapping)


def getter(holder: Any) -> Callable[[str], Any]:
    """A function that reads `holder`'s fields by name, and is faster than `field` for several of them."""
    if type(holder) is dict:
        return holder.get
    if holder is None:
        return _NOTHING.get
    if isinstance(holder, Struct):
        return asdict(holder).get
    extra = getattr(holder, "__pydantic_extra__", _NOTHING)
    if extra is not _NOTHING:  # a pydantic model is slow to say that it lacks a field
        fields: dict[str, Any] = vars(holder) | extra if extra else vars(holder)
        return fields.get
    return partial(field, holder)


def shaped(holder: Any, shape: type[_Shape]) -> _Shape:
    """`holder` as a struct. Its values are not checked or converted, and a missing one is None."""
    return holder if type(holder) is shape else shape(*map(getter(holder), shape.__struct_fields__))


def entries(holder: Any, name: str) -> list[Any]:
    listed = field(holder, name)
    return listed if isinstance(listed, list) else []


def word(value: Any) -> str | None:
    """`value` as a name: a string that is not empty, or an enum member's. Anything else gives None."""
    if value is None or type(value) is str:
        return value or None
    value = getattr(value, "value", value)
    return str(value) if isinstance(value, str) and value else None


def dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_DOLLARS else None
