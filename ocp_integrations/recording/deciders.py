"""A function that decides where work goes, and ways to look at its variables without running any code."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, EnumType
from functools import lru_cache, partial
from inspect import getattr_static
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple
from weakref import ref

from ocp_integrations.mapping.evidence import clue_in
from ocp_integrations.mapping.facts import Finding, Source
from ocp_integrations.mapping.words import Sense, counts_tries, known_words, sense_of
from ocp_integrations.recording.comparisons import Test, results_of, tests_in
from ocp_integrations.recording.router_code import NAME, TEXT_METHODS, Value, read_code

MISSING: Any = object()

_MOST_HELPERS = 8
_MOST_WRAPPERS = 8
_MOST_CLUES = 16
_EQUALS = ("==", "!=")
_RECORDS = frozenset(("__dataclass_fields__", "__pydantic_fields__", "model_fields"))
_LIBRARIES = sys.stdlib_module_names | {"crewai", "langchain", "langchain_core", "langgraph", "pydantic"}


def item(owner: Any, step: str | int) -> Any:
    """A key, an index or an attribute, or `MISSING`. No property, `__getitem__` or `__getattr__` runs."""
    kind = type(owner)
    if issubclass(kind, dict):
        return dict.get(owner, step, MISSING)
    if isinstance(step, int):
        return owner[step] if kind in (list, tuple) and -len(owner) <= step < len(owner) else MISSING
    if kind is str:
        return TEXT_METHODS[step](owner) if step in TEXT_METHODS else MISSING
    if issubclass(kind, Enum) and step in ("name", "value"):
        step = f"_{step}_"
    if issubclass(kind, tuple) and step in (fields := getattr_static(kind, "_fields", ())):
        return tuple.__getitem__(owner, fields.index(step))
    found = getattr_static(owner, step, MISSING)
    if type(found) is MemberDescriptorType:  # a slot
        with suppress(AttributeError, TypeError):
            return found.__get__(owner)
        return MISSING
    return MISSING if type(found) is property else found


def fields_of(value: Any) -> dict[Any, Any] | None:
    """The fields of a dict, a pydantic model or a dataclass, else None.

    Read them with `dict`'s own methods, which a subclass cannot override.
    """
    kind = type(value)
    if issubclass(kind, dict):
        fields: dict[Any, Any] = value
        return fields
    is_record = kind.__dictoffset__ and not _RECORDS.isdisjoint(vars(kind))
    return object.__getattribute__(value, "__dict__") if is_record else None


class Bound(NamedTuple):
    """A function with the object that it is a method of. Held weakly: either may refer to its graph."""

    function: ref[FunctionType]
    owner: ref[Any] | None
    state: str  # the parameter that is given the state

    def value_of(self, value: Value, state: object = None, written: object = None) -> Any:
        """What `value` stands for now, or `MISSING`. What the code computed is looked for in `written`."""
        if value.origin == "constant":
            return value.constant
        if not value.path:
            return MISSING
        first, *steps = value.path
        found: Any
        if value.origin == "computed":
            found, steps = written, [value.key]
        elif value.origin == "outer":
            found = _outer(self.function(), str(first))
        elif first == self.state:
            found = state
        elif first == "self" and steps[:1] == ["state"]:
            found, steps = state, steps[1:]
        else:
            found = self.owner() if first == "self" and self.owner else MISSING
        for position, step in enumerate(steps, 1):
            if found is MISSING or found is None:
                return MISSING
            found = item(found, step)
            if found is MISSING and position == len(steps) and value.constant is not None:
                found = value.constant
        return found + value.offset if type(found) in (int, float) else found


class Decider:
    """The code of a router, or of a node that judges. Make one for each function and keep it.

    Args:
        function: Any callable. One that is not written in Python tells nothing.
        is_router: True if choosing is all that it does. Then all its names count, and those of its helpers.
            Of a node, which also writes prompts and calls models, only the conditions count.
        owner: The object or class whose method it is, if it is not bound.
    """

    def __init__(self, function: object, *, is_router: bool, owner: object = None) -> None:
        self._tests: list[tuple[Test, Bound]] = []
        self.mentions: frozenset[str] = frozenset()  # every name in its code
        names: set[str] = set()
        labels: dict[str, None] = {}
        compared: list[Any] = []
        for position, (found, bound, chooses) in enumerate(_with_helpers(function, owner, is_router)):
            code = read_code(found.__code__)
            self._tests += [(each, bound) for each in tests_in(found.__code__) if chooses or each.may_limit]
            if not chooses:
                continue
            self.mentions |= code.names
            names |= code.tested | code.names if is_router else code.tested
            compared += (bound.value_of(each.right) for each in code.comparisons if each.operator in _EQUALS)
            if is_router and position == 0:
                results = (label_of(bound.value_of(each)) for each in code.results)
                labels = dict.fromkeys(each for each in results if each and NAME.fullmatch(each))
        # What its choice may rest on, with the strings that its named constants hold.
        self.words = frozenset(word.lower() for word in (*names, *map(label_of, compared)) if word)
        self.labels = tuple(labels)  # the constants that it returns
        self.keys, self.clues = _keys_and_clues(frozenset(names))
        # A name that hints at a limit on tries, for where the comparison itself cannot be followed.
        self.counter = _counter_in(self.mentions, is_vague=is_router and not self._tests)
        if not (is_router or self.counter) and any(test.may_limit for test, _ in self._tests):
            self.counter = "tries"
        self.asks_person = not self.mentions.isdisjoint(("input", "interrupt"))

    @property
    def safe_labels(self) -> dict[str, str]:
        """For each label that it returns, the known words in it, which are all that may be stored."""
        return {label: safe for label in self.labels if (safe := known_words(label))}

    def findings(self, state: object, written: object, source: Source) -> Iterable[Finding]:
        """Repeat its comparisons on the plain numbers and strings of the state, and give what they show."""
        if not self._tests:
            return ()
        values = (
            (test, bound.value_of(test.subject, state, written), bound.value_of(test.bound, state, written))
            for test, bound in self._tests
        )
        return results_of(values, source)


@lru_cache(maxsize=1024)
def _keys_and_clues(names: frozenset[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names that may be keys of the state, and those that hint at what the code decides on."""
    ordered = sorted(names)
    keys = (name for name in ordered if name.isidentifier() and not name.startswith("__"))
    clues = (name if name.isidentifier() else known_words(name) for name in filter(clue_in, ordered))
    return tuple(keys), tuple(clues)[:_MOST_CLUES]


@lru_cache(maxsize=1024)
def _counter_in(names: frozenset[str], is_vague: bool) -> str | None:
    """The name that counts tries, if any. With `is_vague`, no comparison was read, so any count may do."""
    for name in sorted(filter(str.isidentifier, names)):
        if counts_tries(name) or (is_vague and sense_of(name) & (Sense.COUNT | Sense.LIMIT)):
            return name
    return "messages" if is_vague and {"len", "messages"} <= names else None


def label_of(value: Any) -> str | None:
    """A string, or the string that a member of an enum stands for."""
    if type(value) is not str and isinstance(type(value), EnumType):
        value = item(value, "value") if type(item(value, "value")) is str else item(value, "name")
    return value if type(value) is str else None


def _with_helpers(
    function: object, owner: object, is_router: bool
) -> Iterator[tuple[FunctionType, Bound, bool]]:
    """A function and those that it calls, each with whether it takes part in the choice.

    A router's helpers do, and so does what a node merely wraps. A node's other helpers may hold its limit.
    """
    # each with its owner, whether its first argument is the state, and whether it chooses
    queue = [(function, owner, True, True)]
    seen: set[FunctionType] = set()
    for candidate, given_owner, takes_state, chooses in queue:  # `queue` grows during the loop
        found, its_owner = _unwrapped(candidate, given_owner)
        if found is None or found in seen or len(seen) > _MOST_HELPERS:
            continue
        if seen and str(found.__module__).partition(".")[0] in _LIBRARIES:
            continue
        seen.add(found)
        code = found.__code__
        parameters = [name for name in code.co_varnames[: code.co_argcount] if name not in ("self", "cls")]
        state = parameters[0] if takes_state and parameters and "state" not in parameters else "state"
        is_held = its_owner is not None and type(its_owner).__weakrefoffset__
        bound = Bound(ref(found), ref(its_owner) if is_held else None, state)
        yield found, bound, chooses
        read = read_code(code)
        only_wraps = len(read.calls) == 1 and not read.tested
        for call in read.calls if chooses else ():
            # From a node, follow only plain functions and its own methods: `model.invoke` holds no limit.
            if is_router or only_wraps or call.path[:-1] in ((), ("self",)):
                helper = bound.value_of(call)
                if type(helper) in (FunctionType, MethodType, partial, staticmethod):
                    its = its_owner if call.path[0] == "self" else None
                    queue.append((helper, its, only_wraps, is_router or only_wraps))


def _unwrapped(function: Any, owner: object) -> tuple[FunctionType | None, object]:
    for _ in range(_MOST_WRAPPERS):
        kind = type(function)
        if kind is MethodType:
            function, owner = function.__func__, function.__self__
        elif kind is partial:
            function = function.func
        elif kind is FunctionType:
            if "__wrapped__" not in function.__dict__:
                return function, owner
            function = function.__dict__["__wrapped__"]
        elif (wrapped := item(function, "__wrapped__")) is not MISSING:
            function = wrapped
        elif type(call := item(function, "__call__")) is FunctionType:
            function, owner = call, function
        else:
            break
    return None, None


def _outer(function: FunctionType | None, name: str) -> Any:
    if function is None:
        return MISSING
    free = function.__code__.co_freevars
    if name not in free:
        return dict.get(function.__globals__, name, MISSING)
    try:
        return (function.__closure__ or ())[free.index(name)].cell_contents
    except ValueError:  # not assigned yet
        return MISSING
