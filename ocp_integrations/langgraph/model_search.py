"""Finds the models and subgraphs that a node will use, before it runs.

The search follows only what the node's code names: closures, globals, attributes and dictionary keys.
It reads instance dictionaries, so that none of the user's properties or factories runs.
"""

import sys
from collections.abc import Callable, Iterable
from dis import get_instructions
from functools import lru_cache, partial
from inspect import unwrap
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from weakref import ref

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from ocp_integrations.langgraph.internals import default_model_of, functions_of
from ocp_integrations.langgraph.model_choices import Reader
from ocp_integrations.langgraph.usage import declared, requested
from ocp_integrations.shim import Model, ignoring, raise_if_hosts

_MOST_OBJECTS = 2000  # the most that are visited for one node
_MOST_ITEMS = 64  # of one container; a longer one is taken to be data
_LIBRARIES = sys.stdlib_module_names | frozenset(
    "anthropic httpx langchain langchain_core langgraph langsmith ocp_integrations openai pydantic".split()
)
_HOLDERS = ("types", "langchain.")  # the only library objects that are searched: namespaces and middleware
# matched by module name, since importing their classes is slow
_HOLDING_NONE = ("langchain_core.prompts", "langchain_core.output_parsers")
_SETTINGS = frozenset(("configurable", "context", "from_context", "from_runnable_config"))

Names = frozenset[str]
_NO_NAMES: Names = frozenset()
_Read = Callable[[Any, Any], Any]


class Variable(NamedTuple):
    """A variable in which a model was found, kept to notice when the user assigns another model to it."""

    owner: ref[Any]
    read: _Read
    slot: int | str
    value: ref[Any]

    def has_changed(self) -> bool:
        owner = self.owner()
        return owner is not None and self.read(owner, self.slot) is not self.value()


class Search:
    """Searches the nodes of one graph, and remembers the models that they share."""

    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self._declared: dict[int, Model] = {}
        self._models: set[Model] = set()
        self._graphs: list[Any] = []
        self._tools: list[BaseTool] = []
        self._seen: set[tuple[int, Names]] = set()
        self._names = _NO_NAMES
        self._reads_settings = False
        self._defaults: dict[str, Model | None] = {}

    def within(self, *runnables: object) -> tuple[tuple[Model, ...], list[Any], Reader | None]:
        """One node's models and subgraphs, and a `Reader` if it lets the caller choose a model."""
        self._names, self._reads_settings, self._defaults = _NO_NAMES, False, {}
        self._models, self._graphs, self._tools, self._seen = set(), [], [], set()
        # The user's objects can raise anything. A model that is missed here still shows in its attempt.
        with ignoring(Exception):
            self._each(runnables, _NO_NAMES)
            # A node with a model only describes its tools to that model. A node without one runs them, so
            # their models count.
            for tool in () if self._models else self._tools:
                self._runnable(tool, _NO_NAMES)
        models = self._models
        names = self._names if self._reads_settings else _NO_NAMES
        reader = Reader(names, tuple(self._defaults.items())) if names or self._defaults else None
        return tuple(sorted(models, key=str) if len(models) > 1 else models), self._graphs, reader

    def _visit(self, value: object, names: Names) -> None:
        """Search `value`. `names` are the attributes and keys that the code which holds it mentions."""
        kind: type = type(value)
        visit = _visitor(kind)
        if visit is not None:
            key = id(value), names
            if key not in self._seen and len(self._seen) < _MOST_OBJECTS:
                self._seen.add(key)
                visit(self, value, names)

    def _each(self, values: Iterable[object], names: Names) -> None:
        for value in tuple(values):
            self._visit(value, names)

    def _variable(self, owner: Any, read: _Read, slot: Any, names: Names) -> None:
        value = read(owner, slot)
        kind: type = type(value)
        visit = _visitor(kind)
        if visit in _RUNNABLES and type(owner).__weakrefoffset__ and kind.__weakrefoffset__:
            self.variables.append(Variable(ref(owner), read, slot, ref(value)))
        if visit is not None:
            self._visit(value, names)

    def _model(self, model: Any, names: Names) -> None:
        if found := self._declared_by(model):
            self._models.add(found)

    def _declared_by(self, model: Any) -> Model | None:
        found = self._declared.get(id(model))
        if found is None:
            try:
                name, _, effort = declared(model)
            except Exception as error:  # a model class of the user's; its requests will still name it
                raise_if_hosts(error)
                return None
            found = self._declared[id(model)] = Model(name, effort)
        return found if found.name else None

    def _binding(self, binding: Any, names: Names) -> None:
        if not isinstance(binding.bound, BaseLanguageModel):
            self._visit(binding.bound, _NO_NAMES)
        elif found := self._declared_by(binding.bound):
            name, _, effort = requested(None, binding.kwargs)
            self._models.add(Model(name or found.name, effort or found.effort))

    def _configurable(self, model: Any, names: Names) -> None:
        name, _, effort = requested(None, given := default_model_of(model))
        default = None
        if name:
            has_prefix = not given.get("model_provider") and ":" in name
            default = Model(name.partition(":")[2] if has_prefix else name, effort)
            self._models.add(default)
        fields = vars(model)
        if (allowed := fields.get("_configurable_fields") or ()) == "any" or "model" in allowed:
            self._defaults[f"{fields.get('_config_prefix', '')}model"] = default

    def _graph(self, graph: Any, names: Names) -> None:
        self._graphs.append(graph)

    def _tool(self, tool: BaseTool, names: Names) -> None:
        self._tools.append(tool)

    def _runnable(self, runnable: object, names: Names) -> None:
        self._each(vars(runnable).values(), _NO_NAMES)
        if not _is_library(type(runnable).__module__):
            self._instance(runnable, frozenset(("invoke", "ainvoke", "_run", "_arun")))

    def _node(self, node: Any, names: Names) -> None:
        for function in functions_of(node):
            self._visit(function, _NO_NAMES)

    def _function(self, function: FunctionType, _: Names) -> None:
        names, global_names = _names_in(function.__code__)
        for index in range(len(function.__closure__ or ())):
            self._variable(function, _cell, index, names)
        if function.__defaults__ or function.__kwdefaults__:
            self._each((*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()), names)
        if not _is_library(function.__globals__.get("__name__")):
            self._names |= names.difference(global_names)
            self._reads_settings |= not _SETTINGS.isdisjoint(names)
            for name in global_names:
                self._variable(function, _global, name, names)

    def _method(self, method: Any, _: Names) -> None:
        self._call(method.__func__, (method.__self__,))

    def _partial(self, given: Any, _: Names) -> None:
        self._call(given.func, (*given.args, *given.keywords.values()))

    def _call(self, function: object, arguments: Iterable[object]) -> None:
        self._visit(function, _NO_NAMES)
        named = function.__func__ if type(function) is MethodType else function
        named = unwrap(named) if type(named) is FunctionType else None
        self._each(arguments, _names_in(named.__code__)[0] if type(named) is FunctionType else _NO_NAMES)

    def _sequence(self, items: Any, names: Names) -> None:
        self._each(islice(items, _MOST_ITEMS), names)

    def _mapping(self, items: dict[Any, Any], names: Names) -> None:
        named = [dict.__getitem__(items, name) for name in sorted(names) if dict.__contains__(items, name)]
        self._each(named or islice(dict.values(items), _MOST_ITEMS), names)

    def _module(self, module: Any, names: Names) -> None:
        if not _is_library(_attribute(module, "__name__")):
            for name in sorted(names):
                self._variable(module, _attribute, name, names)

    def _instance(self, instance: Any, names: Names) -> None:
        is_class = isinstance(instance, type)
        owner = instance if is_class else type(instance)
        if _is_library(owner.__module__) and not owner.__module__.startswith(_HOLDERS):
            return
        own = {} if is_class or not owner.__dictoffset__ else object.__getattribute__(instance, "__dict__")
        for name in sorted(names.intersection(own)):
            self._variable(instance, _attribute, name, names)
        left = (names | {"__call__"}).difference(own)
        for scope in map(vars, owner.__mro__[:-1]):
            for name in sorted(found := left.intersection(scope)):
                if type(value := scope[name]) is FunctionType:
                    self._call(value, (instance,))
                else:
                    self._visit(value, names)
            left -= found


_Visitor = Callable[[Search, Any, Names], None]
_VISITORS: tuple[tuple[Any, _Visitor | None], ...] = (
    ((str, bytes, int, float, type(None)), None),
    (BaseLanguageModel, Search._model),
    (RunnableBinding, Search._binding),
    (Pregel, Search._graph),
    (BaseTool, Search._tool),
    (Runnable, Search._runnable),
    (FunctionType, Search._function),
    (MethodType, Search._method),
    (partial, Search._partial),
    ((list, tuple), Search._sequence),
    (dict, Search._mapping),
    (ModuleType, Search._module),
)
_PRIVATE_VISITORS = {"_ConfigurableModel": Search._configurable, "RunnableCallable": Search._node}
_RUNNABLES = {Search._model, Search._binding, Search._configurable, Search._graph, Search._runnable}


def _cell(function: Any, index: int) -> Any:
    try:
        return function.__closure__[index].cell_contents
    except ValueError:  # not assigned yet
        return None


def _global(function: FunctionType, name: str) -> Any:
    return function.__globals__.get(name)


def _attribute(instance: object, name: str) -> Any:
    return object.__getattribute__(instance, "__dict__").get(name)


@lru_cache(maxsize=1024)
def _visitor(kind: type) -> _Visitor | None:
    if str(kind.__module__).startswith(_HOLDING_NONE):
        return None
    if kind.__name__ in _PRIVATE_VISITORS:
        return _PRIVATE_VISITORS[kind.__name__]
    return next((visit for kinds, visit in _VISITORS if issubclass(kind, kinds)), Search._instance)


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[Names, tuple[str, ...]]:
    """All the names and strings in a function and in those it defines, and the globals among them."""
    loaded = {each.argval: None for each in get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    words = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_words, inner_loaded = _names_in(constant)
            words |= inner_words
            loaded.update(dict.fromkeys(inner_loaded))
    return frozenset(words), tuple(loaded)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES
