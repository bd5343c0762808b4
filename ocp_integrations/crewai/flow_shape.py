"""What a flow declares."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from crewai.flow.flow_definition import FlowDefinition, FlowMethodDefinition

from ocp_integrations.crewai import internals
from ocp_integrations.crewai.crew_shape import role_of, workflow_of, workflow_of_agent
from ocp_integrations.shim import Decider, Piece, Route, Router, Seen, Step, Workflow, item, label_of

# Stands for a router's result that the flow neither declares nor listens to, which may be any text.
_UNKNOWN_ROUTE: Route = ("other", None)
# The methods of an agent's conversation that run the agent.
_AGENT_TURNS = ("converse_turn", "continue_turn")


class FlowShape(NamedTuple):
    workflow: Workflow
    routers: dict[str, Decider]
    # for a router that counts no tries: the method before it, which may count them
    judges: dict[str, Decider]
    routes: dict[str, tuple[Route, ...]]  # by label
    asks_person: frozenset[str]

    def report_route(self, step: Step, flow: Any, result: object) -> None:
        """If the step's method is a router, report where its `result` sent the work."""
        if code := self.routers.get(step.name):
            label = label_of(result) or (str(result) if type(result) in (bool, int) else None)
            routes = self.routes.get(label or "", (_UNKNOWN_ROUTE,))
            step.routed(None, *routes, seen=Seen(flow.state, code, self.judges.get(step.name), flow.state))


# A definition can refer to its flow's class, so it is held weakly too.
_shapes: WeakKeyDictionary[type, tuple[ref[FlowDefinition], FlowShape]] = WeakKeyDictionary()


def shape_of(flow: Any) -> FlowShape:
    definition = internals.definition_of(flow)
    known = _shapes.get(type(flow))
    if known is None or known[0]() is not definition:
        known = _shapes[type(flow)] = ref(definition), _shape(definition, type(flow))
    agent = internals.agent_behind(flow)
    return known[1] if agent is None else _as_conversation(known[1], agent)


def _as_conversation(shape: FlowShape, agent: Any) -> FlowShape:
    """The shape of the flow that CrewAI builds around a conversational agent.

    It has the agent's name and models. Its routers become plain edges: approving a tool call judges no work.
    """
    workflow, inner = shape.workflow, (workflow_of_agent(agent),)
    pieces = [Piece(each.name, inner=inner if each.name in _AGENT_TURNS else ()) for each in workflow.pieces]
    routed = [
        (piece.name, target)
        for piece in workflow.pieces
        for router in piece.routers
        for _, target in router.routes
        if target
    ]
    edges = tuple(dict.fromkeys((*workflow.edges, *routed)))
    workflow = workflow._replace(name=role_of(agent), pieces=tuple(pieces), edges=edges)
    return shape._replace(workflow=workflow, routers={})


def _shape(definition: FlowDefinition, owner: type) -> FlowShape:
    methods = definition.methods
    listeners: dict[str, list[str]] = {}
    for name, method in methods.items():
        for trigger in dict.fromkeys((*_triggers(method.start), *_triggers(method.listen))):
            listeners.setdefault(trigger, []).append(name)
    labels = _labels(methods, [trigger for trigger in listeners if trigger not in methods])
    code = {name: Decider(item(owner, name), is_router=True, owner=owner) for name in labels}
    judges = {
        name: Decider(item(owner, before), is_router=False, owner=owner)
        for before in methods
        for name in listeners.get(before, ())
        if name in code and not code[name].counter
    }
    asks_person = frozenset(name for name, method in methods.items() if method.human_feedback)
    routes: dict[str, tuple[Route, ...]] = {
        label: ((safe, None),) for each in code.values() for label, safe in each.safe_labels.items()
    }
    routes |= {label: ((label, None),) for declared in labels.values() for label in declared}
    routes |= {label: tuple((label, name) for name in names) for label, names in listeners.items()}

    def router_of(name: str) -> Router:
        declared = tuple(route for label in labels[name] for route in routes[label])
        returned = (route for label in code[name].labels for route in routes.get(label, (_UNKNOWN_ROUTE,)))
        likely = dict.fromkeys(route for route in returned if route not in declared)
        # A method that asks a person returns the work to be judged, so its results are not labels.
        if name in asks_person:
            return Router(None, declared, asks_person=True)
        return Router(None, declared, code[name].clues, tuple(likely), code[name].asks_person)

    workflow = workflow_of(
        definition.name,
        *(Piece(name, routers=(router_of(name),) if name in labels else ()) for name in methods),
        edges=tuple((name, later) for name in methods for later in listeners.get(name, ()) if later != name),
        entries=tuple(name for name, method in methods.items() if method.start is True),
    )
    return FlowShape(workflow, code, judges, routes, asks_person)


def _labels(methods: dict[str, FlowMethodDefinition], heard: list[str]) -> dict[str, list[str]]:
    """Each router's labels.

    A label that is listened to, and that no router declares, belongs to the router that declares none.
    """
    labels = {
        name: method.emit or (method.human_feedback and method.human_feedback.emit) or []
        for name, method in methods.items()
        if method.router
    }
    silent = [name for name, declared in labels.items() if not declared]
    if len(silent) == 1:
        claimed = set[str]().union(*labels.values())
        labels[silent[0]] = [label for label in heard if label not in claimed]
    return labels


def _triggers(condition: object) -> Iterator[str]:
    """The method names and labels in a condition, however `and_` and `or_` nest."""
    if isinstance(condition, str):
        yield condition
    elif isinstance(condition, dict):
        for branches in condition.values():
            for branch in branches:
                yield from _triggers(branch)
