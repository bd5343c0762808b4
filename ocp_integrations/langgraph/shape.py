"""What a compiled graph declares: its nodes, edges, routers and models."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langgraph.constants import END, START
from langgraph.types import Send
from langgraph.version import __version__ as langgraph_version

from ocp_integrations.langgraph.model_choices import Choices, Reader, choices_in
from ocp_integrations.langgraph.model_search import Search, Variable
from ocp_integrations.shim import Decider, Piece, Route, Router, Workflow, may_repeat, telling_keys

HARNESS = "langgraph"
_UNNAMED = "LangGraph"


class Branch(NamedTuple):
    """A conditional edge, or with no name the destinations of a node's `Command`."""

    name: str | None
    routes: dict[Hashable, Route]  # keyed by what the router returns; empty with no path map
    run_name: str | None = None  # its name in callbacks; None if it makes none
    code: Decider | None = None
    node_code: Decider | None = None


_UNDECLARED_COMMAND = Branch(None, {})


@dataclass(eq=False)
class Shape:
    workflow: Workflow
    branches: dict[str, list[Branch]]
    commands: dict[str, Branch]
    error_handlers: Collection[str] = ()  # their choices say nothing about the work before them
    variables: Collection[Variable] = ()
    telling_keys: Collection[str] = ()
    # For each node whose models a caller can choose: how it reads the choice, and its subgraphs.
    configurable: dict[str, tuple[Reader | None, list["Shape"]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.nodes = {piece.name for piece in self.workflow.pieces}

    @cached_property
    def may_repeat(self) -> set[str]:
        return may_repeat(self.workflow)

    def workflow_for(self, configurable: object, context: object) -> Workflow:
        """The workflow with the models that one call's settings choose."""
        choices = choices_in(configurable, context) if self.configurable else ()
        return self._with_models(choices) if choices else self.workflow

    def _with_models(self, choices: Choices) -> Workflow:
        pieces = []
        for piece in self.workflow.pieces:
            reader, inner = self.configurable.get(piece.name, (None, []))
            chosen = {shape.workflow: shape._with_models(choices) for shape in inner}
            models = reader.models(piece.models, choices) if reader else piece.models
            pieces.append(
                piece._replace(models=models, inner=tuple(chosen.get(each, each) for each in piece.inner))
            )
        return self.workflow._replace(pieces=tuple(pieces))

    def command_of(self, node: str) -> Branch:
        return self.commands.get(node, _UNDECLARED_COMMAND)

    def routes(self, branch: Branch, chosen: Any) -> tuple[Route, ...]:
        """A router's answer as declared labels and node names. Anything else is the user's data."""
        routes: dict[Route, None] = {}
        for choice in chosen if isinstance(chosen, list | tuple) else (chosen,):
            is_send = isinstance(choice, Send)
            if not is_send and isinstance(choice, Hashable) and choice in branch.routes:
                routes[branch.routes[choice]] = None
            elif isinstance(node := choice.node if is_send else choice, str):
                routes.update(dict.fromkeys(self.routes_to(branch, node)))
        return tuple(routes)

    def routes_to(self, branch: Branch, node: str) -> list[Route]:
        if node != END and node not in self.nodes:
            return []
        direct = _route(node, node)
        labelled = [route for route in branch.routes.values() if route[1] == direct[1]]
        return labelled if len(labelled) == 1 else [direct]


def undeclared(name: str) -> Workflow:
    return Workflow(name, HARNESS, harness_version=langgraph_version)


_shapes: WeakKeyDictionary[Any, Shape] = WeakKeyDictionary()


def shape_of(graph: Any, around: tuple[Any, ...] = ()) -> Shape:
    """A graph's shape, cached. `around` holds the graphs being read, as a node may name its own graph."""
    identity = _identity(graph)
    shape = _shapes.get(identity)
    if shape is None or any(map(Variable.has_changed, shape.variables)):
        shape = _shapes[identity] = _read(graph, (*around, identity))
    if shape.nodes and (name := _name_of(graph)) != shape.workflow.name:  # copies may have other names
        return replace(shape, workflow=shape.workflow._replace(name=name))
    return shape


def _name_of(graph: Any) -> str:
    """The graph's name, from `compile(name=)` or else `with_config(run_name=)`."""
    name: str = graph.get_name()
    given = (graph.config or {}).get("run_name") if name == _UNNAMED else None
    return given if type(given) is str and given else name


def _identity(graph: Any) -> Any:
    """The cache key: an object that each compilation makes anew, and that `with_config` copies share."""
    return next(iter(graph.nodes.values()), graph)


def _read(graph: Any, around: tuple[Any, ...]) -> Shape:
    builder = getattr(graph, "builder", None)
    if builder is None:  # the functional API
        name = next(iter(graph.nodes)) if len(graph.nodes) == 1 else graph.get_name()
        return Shape(undeclared(name), {}, {})
    search = Search()
    specs = {name: spec for name, spec in builder.nodes.items() if name in graph.nodes}
    functions = {name: _function_of(spec.runnable) for name, spec in specs.items()}
    branches = {
        node: _branches(found, functions.get(node)) for node, found in builder.branches.items() if found
    }
    commands = {
        name: _command(spec.ends or (), functions[name])
        for name, spec in specs.items()
        if spec.ends or _names_command(functions[name])
    }
    edges = {*builder.edges, *((start, end) for starts, end in builder.waiting_edges for start in starts)}
    configurable: dict[str, tuple[Reader | None, list[Shape]]] = {}

    def piece_of(name: str, *runnables: object) -> Piece:
        choices = [*branches.get(name, ()), *([commands[name]] if name in commands else ())]
        routers = tuple([_router(each, specs) for each in choices])
        runnables += tuple(each.path for each in builder.branches.get(name, {}).values())
        models, graphs, reader = search.within(*runnables)
        inner = [shape_of(each, around) for each in graphs if _identity(each) not in around]
        for shape in inner:
            search.variables += shape.variables
        if reader or any(shape.configurable for shape in inner):
            configurable[name] = reader, inner
        return Piece(name, models, (), routers, tuple(dict.fromkeys(shape.workflow for shape in inner)))

    start = piece_of(START)
    pieces, error_handlers = [start] if start.models or start.inner else [], set()
    for name, spec in specs.items():
        piece = piece_of(name, spec.runnable)
        if handler := getattr(spec, "error_handler_node", None):
            edges.add((name, handler))
        if getattr(spec, "is_error_handler", False):
            edges.update((name, end) for end in _targets(piece))
            piece = piece._replace(routers=())
            error_handlers.add(name)
        pieces.append(piece)

    names = {piece.name for piece in pieces}
    entries = [START] if START in names else [*(end for at, end in edges if at == START), *_targets(start)]
    workflow = undeclared(_name_of(graph))._replace(
        pieces=tuple(pieces),
        edges=tuple(sorted(filter(names.issuperset, edges))),
        entries=tuple(sorted(names.intersection(entries))),
    )
    keys = telling_keys(builder.channels) if branches or commands else ()
    return Shape(workflow, branches, commands, error_handlers, search.variables, keys, configurable)


def _targets(piece: Piece) -> list[str]:
    return [end for router in piece.routers for _, end in router.routes if end]


def _branches(declared: dict[str, Any], node: object) -> list[Branch]:
    branches = []
    for name, branch in declared.items():
        routes = {label: _route(label, end) for label, end in (branch.ends or {}).items()}
        if getattr(branch.path, "trace", True):
            code = Decider(_function_of(branch.path), is_router=True)
            branches.append(
                Branch(name, routes, branch.path.get_name(), code, Decider(node, is_router=False))
            )
        else:  # one of LangChain's own
            branches.append(Branch(name, routes))
    return branches


def _command(ends: Any, node: object) -> Branch:
    labels = ends if isinstance(ends, dict) else {}
    routes = {end: _route(labels.get(end) or end, end) for end in ends}
    return Branch(None, routes, node_code=Decider(node, is_router=False))


def _router(branch: Branch, nodes: Collection[str]) -> Router:
    routes = tuple(branch.routes.values())
    code = branch.code or branch.node_code
    if code is None:
        return Router(branch.name, routes)
    asks_person = any(each and each.asks_person for each in (code, branch.node_code))
    likely = () if routes else tuple(_route(end, end) for end in code.labels if end == END or end in nodes)
    return Router(branch.name, routes, code.clues, likely, asks_person)


def _function_of(runnable: Any) -> object:
    """The user's own function in a node or a router, if that is what it is."""
    fields = vars(runnable)
    return fields.get("func") or fields.get("afunc")


def _names_command(function: Any) -> bool:
    """Whether a node without declared destinations may yet choose one."""
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is FunctionType and "Command" in function.__code__.co_names


def _route(label: object, end: str) -> Route:
    node = end.value if isinstance(end, Enum) else end
    return label.name if isinstance(label, Enum) else str(label), None if node == END else node
