"""What a router's code decides on, read from its bytecode. Nothing of it runs.

One pass follows each value back to where it was read: `state.get("review")["score"] >= 8` is a comparison
of the path `state, review, score` with a constant. What the pass cannot follow is unknown.
"""

import dis
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple

NAME = re.compile(r"[\w -]{1,40}")  # a longer or stranger constant is a prompt or a log line
_UNSEEN = frozenset(
    "CACHE COPY_FREE_VARS EXTENDED_ARG KW_NAMES MAKE_CELL NOP NOT_TAKEN PRECALL PUSH_NULL RESUME "
    "TO_BOOL".split()
)
_COMMON_CONSTANTS = {repr(each): each for each in (True, False, "", -1)}  # since Python 3.15
_CONVERSIONS = (("bool",), ("float",), ("int",), ("str",))
_LOGGING = frozenset(("debug", "error", "exception"))  # a logger's methods say nothing about the work
TEXT_METHODS: dict[str, Callable[[str], str]] = {
    f"{name}()": getattr(str, name) for name in ("casefold", "lower", "strip", "upper")
}


class Value(NamedTuple):
    """A value on the interpreter's stack."""

    # `outer` is a global or a closure's variable, and `computed` is what the code itself worked out.
    origin: Literal["constant", "argument", "outer", "computed"] = "computed"
    path: tuple[str | int, ...] = ()  # the variable, then its attributes and keys
    constant: Any = None  # its value, or the default of the `get` that read it
    offset: int = 0  # a constant added to it, as in `tries + 1`
    names: frozenset[str] = frozenset()  # every name that went into it

    @property
    def key(self) -> str:
        """The last name in the path."""
        names = (step for step in reversed(self.path) if isinstance(step, str) and step not in TEXT_METHODS)
        return next(names, "")


class Comparison(NamedTuple):
    left: Value
    operator: str  # as in the source; `in` for `not in` too, and `starts` for `right.startswith(left)`
    right: Value


class Code(NamedTuple):
    names: frozenset[str]  # attributes, keys, globals and short strings
    tested: frozenset[str]  # the names that its conditions depend on
    comparisons: tuple[Comparison, ...]
    calls: tuple[Value, ...]
    results: tuple[Value, ...]  # what it may return


@lru_cache(maxsize=1024)
def read_code(code: CodeType) -> Code:
    reader = _Reader(code)
    for instruction in dis.get_instructions(code):
        reader.read(instruction)
    return Code(
        frozenset(reader.names),
        frozenset(reader.tested),
        tuple(reader.comparisons),
        tuple(dict.fromkeys(reader.calls)),
        tuple(reader.results),
    )


class _Reader:
    """Simulates the stack in code order. It does not follow jumps, so only the stack's top is reliable."""

    def __init__(self, code: CodeType) -> None:
        self.names: set[str] = set()
        self.tested: set[str] = set()
        self.comparisons: list[Comparison] = []
        self.calls: list[Value] = []
        self.results: list[Value] = []
        self._outer = code.co_freevars
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self._locals = {name: Value("argument", (name,)) for name in arguments}
        self._assigned: dict[str, list[Value]] = {}
        self._stack: list[Value] = []
        self._choices: list[Value] = []  # the arms of the conditional expression that is being read
        self._defaulted: dict[int, Value] = {}  # the `a` of each `a or b`, by where the expression ends
        self._previous = ""

    def read(self, instruction: dis.Instruction) -> None:
        name, argument = instruction.opname, instruction.argval
        if instruction.is_jump_target and self._stack:
            self._merge(self._defaulted.get(instruction.offset))
        if name in _UNSEEN:
            return
        if "_FAST" in name or name.endswith("_DEREF"):
            variables = argument if isinstance(argument, tuple) else (argument,)  # 3.13 joins two in one
            for action, variable in zip(re.findall("LOAD|STORE", name), variables, strict=False):
                (self._load if action == "LOAD" else self._store)(variable)
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST", "LOAD_COMMON_CONSTANT"):
            if name == "LOAD_COMMON_CONSTANT":
                argument = _COMMON_CONSTANTS.get(instruction.argrepr)
            self._push(Value("constant", (), argument, 0, frozenset(_names_in(argument))))
        elif name == "LOAD_GLOBAL":
            self._push(Value("outer", (argument,), None, 0, frozenset((argument,))))
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._descend(self._pop(), argument)
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
            key = self._pop()
            self._look_up(self._pop(), key)
        elif name == "BINARY_OP" and instruction.argrepr in ("+", "+="):
            self._add(self._pop(), self._pop())
        elif name in ("CALL", "CALL_KW"):
            arguments = [self._pop() for _ in range(argument + (name == "CALL_KW"))]
            self._call(self._pop(), arguments[::-1])
        elif name in ("COMPARE_OP", "CONTAINS_OP"):
            right, left = self._pop(), self._pop()
            self.comparisons.append(Comparison(left, argument if name == "COMPARE_OP" else "in", right))
            self._push_computed(left, right)
        elif "JUMP_" in name and "_IF_" in name:
            condition = self._pop()
            self.tested |= condition.names
            if "_IF_TRUE" in name and (name.endswith("_OR_POP") or self._previous == "COPY"):
                self._defaulted[argument] = condition
        elif name == "COPY":
            self._stack.append(self._stack[-argument] if len(self._stack) >= argument else Value())
        elif name != "RETURN_VALUE":
            self._read_other(instruction)
        if name.startswith("RETURN_"):
            self._return(self._pop())
        self._previous = name

    def _merge(self, defaulted: Value | None) -> None:
        """Handle a jump target, where two paths' values meet. Only `state.get("tries") or 0` is followed."""
        value = self._pop()
        if defaulted is not None and not value.names:
            self._stack.append(defaulted._replace(constant=value.constant))
        else:
            self._choices.append(value)
            self._push_computed(value)

    def _read_other(self, instruction: dis.Instruction) -> None:
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if instruction.opname.startswith(("JUMP", "POP_", "STORE_", "DELETE_")):
            if instruction.opname.startswith("JUMP") and self._stack:
                self._choices.append(self._pop())
            del self._stack[max(0, len(self._stack) + effect) :]
        elif effect > 0:
            self._stack += [Value()] * effect
        else:
            self._push_computed(*(self._pop() for _ in range(1 - effect)))

    def _pop(self) -> Value:
        return self._stack.pop() if self._stack else Value()

    def _push(self, value: Value) -> None:
        self.names |= value.names
        self._stack.append(value)

    def _push_computed(self, *parts: Value) -> None:
        self._stack.append(Value(names=frozenset().union(*(part.names for part in parts))))

    def _load(self, variable: str) -> None:
        if variable in self._outer:
            self._push(Value("outer", (variable,), None, 0, frozenset((variable,))))
        else:
            self._stack.append(self._locals.get(variable) or Value(path=(variable,)))

    def _store(self, variable: str) -> None:
        value = self._pop()
        self._assigned.setdefault(variable, []).extend((*self._choices, value))
        self._choices = []
        if value.origin == "computed" or variable in self._locals:
            # What went into a model's reply says nothing about the reply.
            value = Value(path=(variable,), names=value.names.intersection(value.path[-1:]))
        self._locals[variable] = value._replace(names=value.names | {variable})

    def _return(self, value: Value) -> None:
        for each in (*self._choices, value):
            is_local = each.origin == "computed" and len(each.path) == 1
            self.results += self._assigned.get(each.key, ()) if is_local else (each,)
        self._choices = []
        self._stack.clear()

    def _descend(self, owner: Value, step: str | int, default: object = None) -> None:
        names = owner.names | set(_names_in(step))
        if step not in _LOGGING or not any("log" in name.lower() for name in owner.names):
            self.names.update(_names_in(step))
        origin = "computed" if owner.origin == "constant" else owner.origin
        self._stack.append(Value(origin, (*owner.path, step), default, 0, names))

    def _look_up(self, owner: Value, key: Value, default: Value | None = None) -> None:
        if key.origin == "constant" and type(key.constant) in (str, int):
            self._descend(owner, key.constant, default.constant if default else None)
        else:
            self._push_computed(owner, key)

    def _add(self, right: Value, left: Value) -> None:
        if right.origin == "constant" and type(right.constant) is int:
            self._stack.append(left._replace(offset=left.offset + right.constant))
        else:
            self._push_computed(left, right)

    def _call(self, function: Value, arguments: list[Value]) -> None:
        method = function.path[-1] if len(function.path) > 1 else None
        owner = function._replace(path=function.path[:-1])
        if method == "get" and len(arguments) in (1, 2):
            self._look_up(owner, *arguments)
        elif function.path == ("getattr",) and len(arguments) in (2, 3):
            self._look_up(*arguments)
        elif f"{method}()" in TEXT_METHODS and not arguments:
            self._stack.append(owner._replace(path=(*owner.path, f"{method}()")))
        elif function.path in _CONVERSIONS and len(arguments) == 1:
            self._stack.append(arguments[0])
        elif method == "startswith" and len(arguments) == 1:
            self.comparisons.append(Comparison(arguments[0], "starts", owner))
            self._push_computed(owner, *arguments)
        else:
            self.calls.append(function)
            self._push_computed(function, *arguments)


def _names_in(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        if NAME.fullmatch(constant) and constant.count(" ") < 3:
            yield constant
    elif isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from _names_in(each)
    elif isinstance(constant, CodeType):
        yield from read_code(constant).names
