"""Which routes lead back, which routers are therefore gates, and what each of their routes means."""

from collections import deque
from dataclasses import dataclass, field
from math import inf

from ocp_integrations.mapping import evidence
from ocp_integrations.mapping.declared import DeclaredGate, Gates, Piece, Route, Router, Workflow
from ocp_integrations.mapping.evidence import Cited, WayBack, WayOn
from ocp_integrations.mapping.facts import Finding
from ocp_integrations.mapping.graphs import Edge, reachable, successors_of
from ocp_integrations.mapping.words import Sense, sense_of, stance, words_of

# A piece, its router's name and one route that it took.
Taken = tuple[str, str | None, Route]
# What the state said when a run took each of some routes.
Observed = tuple[tuple[Taken, Finding], ...]


@dataclass(eq=False, slots=True)
class RouterGate:
    name: str  # the piece, or `<piece>/<router>` when the router judges and the piece does the work
    piece: str
    router: str | None
    declared: DeclaredGate | None
    refusals: dict[Route, Cited]
    bodies: dict[str, set[str]]  # for each piece that work goes back to, the pieces that then run again
    once: set[str]  # those pieces that cannot run twice without a decision in between
    detours: set[Route] = field(default_factory=set)  # routes that decide nothing
    ways_on: dict[Route, WayOn] = field(default_factory=dict)


def routes_of(router: Router) -> tuple[Route, ...]:
    return tuple(dict.fromkeys((*router.routes, *router.likely)))


def all_edges(workflow: Workflow, *, likely: bool) -> list[Edge]:
    routed = (
        (piece.name, target)
        for piece in workflow.pieces
        for router in piece.routers
        for _, target in (routes_of(router) if likely else router.routes)
        if target is not None
    )
    names = {piece.name for piece in workflow.pieces}
    return [edge for edge in dict.fromkeys((*workflow.edges, *routed)) if names.issuperset(edge)]


def may_repeat(workflow: Workflow) -> set[str]:
    """The pieces whose routers may send work back, other than to tools. Only there is the state read."""
    routers = [(piece.name, router) for piece in workflow.pieces for router in piece.routers]
    if not all(router.routes for _, router in routers):
        return {name for name, _ in routers}
    after = successors_of(all_edges(workflow, likely=False))

    def returns(name: str, router: Router) -> bool:
        targets = (route[1] for route in router.routes if route[1] is not None and not _calls_tools(route))
        return name in reachable(after, targets)

    return {name for name, router in routers if returns(name, router)}


def entries_of(workflow: Workflow) -> tuple[str, ...]:
    return workflow.entries or tuple(piece.name for piece in workflow.pieces[:1])


def find_router_gates(
    workflow: Workflow, gates: Gates | None, observed: Observed
) -> tuple[list[RouterGate], set[Edge]]:
    """The gates, and the routes back that may or may not be repair. Declared gates switch inference off."""
    shape = _Shape(workflow)
    if gates is not None:
        declared = dict(gates)
        return list(filter(None, (shape.declare(piece, declared) for piece in workflow.pieces))), set()
    found = (
        shape.infer(piece.name, router, observed) for piece in workflow.pieces for router in piece.routers
    )
    inferred = list({gate.name: gate for gate in found if gate}.values())
    refusals = {(gate.piece, target) for gate in inferred for target in gate.bodies}
    # A router that only refused work reaches decides who repairs it, or whether to try again.
    judging = [gate for gate in inferred if not shape.follows_only(gate.piece, refusals)]
    repairing = set[str]().union(*(body for gate in judging for body in gate.bodies.values()))
    return judging, {edge for edge in shape.undecided if edge[0] not in repairing}


class _Shape:
    """A workflow as a directed graph, with the routes that its routers' code suggests."""

    def __init__(self, workflow: Workflow) -> None:
        edges = all_edges(workflow, likely=True)
        self.names = {piece.name for piece in workflow.pieces}
        self.after = successors_of(edges)
        self.before = successors_of((target, source) for source, target in edges)
        # An undeclared router hides the way to the pieces behind it, so those count as starts.
        self.starts = [*entries_of(workflow), *(name for name in self.names if name not in self.before)]
        self.deciding = {
            piece.name for piece in workflow.pieces if any(len(routes_of(each)) > 1 for each in piece.routers)
        }
        self.undecided: set[Edge] = set()
        self._bypassing: dict[str | None, set[str]] = {None: reachable(self.after, self.starts)}

    def infer(self, piece: str, router: Router, observed: Observed) -> RouterGate | None:
        routes = routes_of(router)
        backs = self.ways_back(piece, routes)
        if not backs:
            return None
        ways_on = tuple(route for route in routes if route not in backs)
        labels = {label for label, _ in routes}
        # A label is weighed as a label, and not again as a name in the code.
        telling = router._replace(clues=tuple(clue for clue in router.clues if clue not in labels))
        named = any(evidence.says_redo(*route) for route in backs)
        refusals: dict[Route, Cited] = {}
        undecided = []
        for label, target in backs:
            # If one route back is named for redoing work, the others are taken to serve something else.
            may_refuse = not named or (label == target and evidence.makes_work(target, piece))
            if not (evidence.says_redo(label, target) or may_refuse) or _calls_tools((label, target)):
                continue
            found = tuple(each for taken, each in observed if taken == (piece, router.name, (label, target)))
            before, is_earlier = self.step_before(piece, target), self.precedes(target, piece)
            way = WayBack(piece, telling, label, target, before, is_earlier, ways_on, found)
            weight = evidence.weigh(way)
            if weight.total >= evidence.REFUSAL:
                refusals[label, target] = weight.cited
            elif not weight.is_other:
                undecided.append((piece, target))
        if not refusals:
            self.undecided.update(undecided)
            return None
        is_split = _router_judges(piece, router.name) or any(target == piece for _, target in refusals)
        return self.gate(_own_name(piece, router) if is_split else piece, piece, router, None, refusals)

    def declare(self, piece: Piece, declared: dict[str, DeclaredGate]) -> RouterGate | None:
        routers = piece.routers or (Router(None),)
        for router in routers:
            own_name = _own_name(piece.name, router)
            gate = declared.get(own_name) or declared.get(piece.name)
            if gate is None or gate.repair not in self.names:
                continue
            routes = routes_of(router)
            backs = self.ways_back(piece.name, routes)
            refusals: dict[Route, Cited] = {
                (label, target): ("declared",)
                for label, target in routes
                if target == gate.repair or ((label, target) in backs and sense_of(label) & Sense.BAD)
            }
            if not refusals:  # the way to the repair leads through other nodes
                ways = (way for way in backs if gate.repair in self.body(piece.name, way[1]))
                refusals = dict.fromkeys(ways, ("declared",))
            if refusals or own_name in declared or router is routers[-1]:
                name = own_name if own_name in declared or gate.repair == piece.name else piece.name
                return self.gate(name, piece.name, router, gate, refusals)
        return None

    def gate(
        self,
        name: str,
        piece: str,
        router: Router,
        declared: DeclaredGate | None,
        refusals: dict[Route, Cited],
    ) -> RouterGate:
        repairs = [
            *([declared.repair] if declared else ()),
            *(target for _, target in refusals if target is not None),
        ]
        own = {piece} if name != piece else set()
        bodies = {target: own | self.body(piece, target) for target in repairs}
        once = {each for each in set().union(*bodies.values()) if not self.loops(each, avoiding=piece)}
        gate = RouterGate(name, piece, router.name, declared, refusals, bodies, once)
        others = [route for route in routes_of(router) if route not in refusals]
        gate.detours = {route for route in others if self.is_detour(gate, route)}
        others = [route for route in others if route not in gate.detours]
        backs = self.ways_back(piece, routes_of(router))
        stances = {route: _stance(route) for route in others}
        exits = {route[0] for route in others if route not in backs and stances[route] is not False}
        has_limit_route = any(map(_runs_out, others))
        for route in others:
            is_plain = route not in backs and True not in stances.values()
            is_exclusive = has_limit_route and (stances[route] is True or exits == {route[0]})
            way = WayOn(route[0], stances[route], is_plain, is_exclusive)
            if route not in backs and _may_be_next_stage(route):
                way = WayOn(route[0], None, is_plain=False, is_exclusive=False)
            gate.ways_on[route] = way
        return gate

    def ways_back(self, piece: str, routes: tuple[Route, ...]) -> list[tuple[str, str]]:
        """The routes that repeat work, provided that another route goes on.

        In nested loops every route returns in the end. The way back is then the one that returns past the
        fewest other decisions.
        """
        if len(routes) < 2:
            return []
        distances = self.distances_to(piece)
        distance = {route: distances.get(route[1], inf) for route in routes}
        looping = [
            (label, target)
            for label, target in routes
            if target is not None and target in distances and not evidence.says_pass(label, target)
        ]
        if len(looping) == len(routes) and len(set(distance.values())) == 1:
            named = [route for route in looping if evidence.says_redo(*route)]
            return named if len(named) < len(routes) else []
        nearest = min((distance[route] for route in looping), default=inf)
        backs = [
            route
            for route in looping
            if distance[route] == nearest or evidence.says_redo(*route) or self.precedes(route[1], piece)
        ]
        return backs if len(backs) < len(routes) else [way for way in backs if distance[way] == nearest]

    def distances_to(self, piece: str) -> dict[str | None, float]:
        """For each piece that leads to `piece`, the fewest decisions on the way."""
        distances: dict[str | None, float] = {piece: 0}
        queue = deque([piece])
        while queue:
            later = queue.popleft()
            for name in self.before.get(later, ()):
                if name not in distances:
                    decides = name in self.deciding
                    distances[name] = distances[later] + decides
                    (queue.append if decides else queue.appendleft)(name)
        return distances

    def body(self, piece: str, repair: str) -> set[str]:
        """The pieces that run again when `piece` sends work back to `repair`."""
        leading_here = reachable(self.before, [piece])
        return ({repair} | (reachable(self.after, [repair], avoiding=[piece]) & leading_here)) - {piece}

    def step_before(self, piece: str, target: str) -> str | None:
        """The one piece that always leads from the loop's other work to `piece`, if there is one."""
        last = self.body(piece, target).intersection(self.before[piece])
        return last.pop() if len(last) == 1 and last.isdisjoint({target, *self.deciding}) else None

    def loops(self, piece: str, avoiding: str) -> bool:
        return piece in reachable(self.after, self.after.get(piece, ()), avoiding=[avoiding])

    def is_detour(self, gate: RouterGate, route: Route) -> bool:
        """Whether a route returns to the judge with no work redone, as the judge's own tool calls do."""
        (label, target), piece = route, gate.piece
        if target is None or evidence.says_pass(label, target):
            return False
        if target == piece:
            return gate.name == piece
        if self.precedes(target, piece):
            return False
        earlier = {name for name in self.before.get(piece, ()) if self.precedes(name, piece)}
        work = earlier.union(*gate.bodies.values()) - {piece}
        return piece in reachable(self.after, [target], avoiding=work | (self.deciding - {piece, target}))

    def precedes(self, earlier: str, piece: str) -> bool:
        """Whether every path to `piece` passes `earlier`."""
        if earlier not in self._bypassing:
            self._bypassing[earlier] = reachable(self.after, self.starts, avoiding=[earlier])
        return piece in self._bypassing[None] and piece not in self._bypassing[earlier]

    def follows_only(self, piece: str, edges: set[Edge]) -> bool:
        """Whether every way into `piece` is one of `edges`."""
        sources = [source for source in self.before.get(piece, ()) if source != piece]
        return piece not in self.starts and bool(sources) and all((each, piece) in edges for each in sources)


def _own_name(piece: str, router: Router) -> str:
    return f"{piece}/{router.name or 'router'}"


def _router_judges(piece: str, router: str | None) -> bool:
    """Whether the node does the work, and only its router looks at it."""
    if router is None or evidence.judges(piece):
        return False
    # `route_after_review` names its node's job, not its own.
    return evidence.judges(router) and "after" not in words_of(router)


def _stance(route: Route) -> bool | None:
    label, target = route
    if (said := stance(sense_of(label))) is not None:
        return said
    return False if sense_of(target) & (Sense.LIMIT | Sense.QUIT | Sense.BAD | Sense.FAULT) else None


def _may_be_next_stage(route: Route) -> bool:
    """Whether a route such as `polish` could either follow a pass or make up for a failure.

    Only the judge's flag can tell which.
    """
    label, target = route
    against = Sense.BAD | Sense.FAULT | Sense.LIMIT | Sense.QUIT
    return label == target and bool(sense_of(label) & Sense.REDO) and not sense_of(label) & against


def _calls_tools(route: Route) -> bool:
    return bool(sense_of(route[1]) & Sense.TOOL) and not evidence.says_redo(*route)


def _runs_out(route: Route) -> bool:
    return any(sense_of(name) & Sense.LIMIT for name in route)
