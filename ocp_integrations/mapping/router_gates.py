"""Which routers are gates, and what each of their routes means."""

from dataclasses import dataclass
from enum import Enum, auto

from ocp_integrations.mapping import words
from ocp_integrations.mapping.declared import Gate, Gates, Piece, Route, Router, Workflow
from ocp_integrations.mapping.graphs import Edge, reachable, successors_of


class Meaning(Enum):
    REFUSE = auto()
    ACCEPT = auto()
    GO_ON = auto()  # acceptance or giving up: only the run's history can tell
    UNCLEAR = auto()  # the round is over, with no verdict
    DETOUR = auto()  # the judge has not decided yet, as when it calls a tool


@dataclass(eq=False, slots=True)
class RouterGate:
    name: str  # the piece, or `<piece>/<router>` when the router judges and the piece does the work
    piece: str
    router: str | None
    declared: Gate | None
    meanings: dict[Route, Meaning]
    bodies: dict[str, set[str]]  # for each piece that work goes back to, the pieces that then run again
    once: set[str]  # those of them that cannot run twice without a decision in between


def all_edges(workflow: Workflow) -> list[Edge]:
    routed = (
        (piece.name, target)
        for piece in workflow.pieces
        for router in piece.routers
        for _, target in router.routes
        if target is not None
    )
    names = {piece.name for piece in workflow.pieces}
    return [edge for edge in dict.fromkeys((*workflow.edges, *routed)) if names.issuperset(edge)]


def entries_of(workflow: Workflow) -> tuple[str, ...]:
    return workflow.entries or tuple(piece.name for piece in workflow.pieces[:1])


def find_router_gates(workflow: Workflow, gates: Gates | None) -> list[RouterGate]:
    """The declared gates, or the inferred ones when none is declared."""
    shape = _Shape(workflow)
    if gates is None:
        found = (shape.infer(piece.name, router) for piece in workflow.pieces for router in piece.routers)
    else:
        declared = dict(gates)
        found = (shape.declare(piece, declared) for piece in workflow.pieces)
    return list({gate.name: gate for gate in found if gate}.values())


class _Shape:
    def __init__(self, workflow: Workflow) -> None:
        edges = all_edges(workflow)
        self.names = [piece.name for piece in workflow.pieces]
        self.after = successors_of(edges)
        self.before = successors_of((target, source) for source, target in edges)
        # An undeclared router hides the way to the pieces behind it, so those count as starts.
        self.starts = [*entries_of(workflow), *(name for name in self.names if name not in self.before)]

    def infer(self, piece: str, router: Router) -> RouterGate | None:
        node_judges, router_judges = words.node_judges(piece, router.routes), words.router_judges(router.name)
        router_is_judge = (
            router_judges and not node_judges and not words.router_only_reads_verdict(router.name)
        )

        says_yes = any(words.accepts(label) for label, _ in router.routes)
        in_tool_loop = any(words.runs_tools(target) for _, target in router.routes)
        judge = piece if node_judges else router.name if router_is_judge else None

        def redoes_work(label: str, target: str | None) -> bool:
            """A judging name is not enough: debates, quizzes, searches and batches have one too."""
            if words.redoes_nothing(target):
                return False
            if says_yes or words.tries_again(label):
                return True
            return judge is not None and not in_tool_loop and words.makes_work(target, judge)

        def refuses(label: str, target: str | None) -> bool:
            judged = words.refuses(label) or ((node_judges or router_judges) and redoes_work(label, target))
            if not judged or words.accepts(label) or words.iterates(piece, router.name, label):
                return False
            if target == piece:  # only a router that judges has work of that node to send back
                return router_is_judge and words.tries_again(label)
            return self.leads_back(piece, target)

        refusals = [route for route in router.routes if refuses(*route)]
        if not refusals:
            return None
        name = f"{piece}/{router.name}" if router_is_judge else piece
        repairs = [target for _, target in refusals if target is not None]
        gate = self.gate(name, piece, router, None, refusals, repairs)
        goes_on = any(self.goes_on(piece, route, gate) for route in router.routes if route not in refusals)
        return gate if goes_on else None

    def declare(self, piece: Piece, declared: dict[str, Gate]) -> RouterGate | None:
        routers = piece.routers or (Router(None),)
        for router in routers:
            own_name = f"{piece.name}/{router.name or 'router'}"
            gate = declared.get(own_name) or declared.get(piece.name)
            if gate is None or gate.repair not in self.names:
                continue
            refusals = [
                (label, target)
                for label, target in router.routes
                if target == gate.repair or (words.denies(label) and self.leads_back(piece.name, target))
            ]
            if refusals or own_name in declared or router is routers[-1]:
                name = own_name if own_name in declared or gate.repair == piece.name else piece.name
                repairs = [gate.repair, *(target for _, target in refusals if target is not None)]
                return self.gate(name, piece.name, router, gate, refusals, repairs)
        return None

    def gate(
        self,
        name: str,
        piece: str,
        router: Router,
        declared: Gate | None,
        refusals: list[Route],
        repairs: list[str],
    ) -> RouterGate:
        leading_here = reachable(self.before, [piece])
        own = {piece} if name != piece else set()
        bodies = {target: own | self.body(piece, target, leading_here) for target in repairs}
        once = {each for each in set().union(*bodies.values()) if not self.loops(each, avoiding=piece)}
        gate = RouterGate(name, piece, router.name, declared, {}, bodies, once)
        for route in router.routes:
            gate.meanings[route] = Meaning.REFUSE if route in refusals else self.meaning(piece, route, gate)
        if Meaning.ACCEPT in gate.meanings.values():  # where one way on says yes, the others do not
            gate.meanings |= {
                route: Meaning.UNCLEAR for route, it in gate.meanings.items() if it is Meaning.GO_ON
            }
        return gate

    def body(self, piece: str, repair: str, leading_here: set[str]) -> set[str]:
        return ({repair} | (reachable(self.after, [repair], avoiding=[piece]) & leading_here)) - {piece}

    def loops(self, piece: str, avoiding: str) -> bool:
        return piece in reachable(self.after, self.after.get(piece, ()), avoiding=[avoiding])

    def meaning(self, piece: str, route: Route, gate: RouterGate) -> Meaning:
        label, target = route
        if self.is_detour(piece, route, gate):
            return Meaning.DETOUR
        if target == piece or words.denies(label):
            return Meaning.UNCLEAR
        if words.accepts(label):
            return Meaning.ACCEPT
        if words.gives_up(label) or words.gives_up(target) or not self.goes_on(piece, route, gate):
            return Meaning.UNCLEAR
        return Meaning.ACCEPT if gate.declared else Meaning.GO_ON

    def goes_on(self, piece: str, route: Route, gate: RouterGate) -> bool:
        label, target = route
        if target == piece or self.is_detour(piece, route, gate):
            return False
        return words.accepts(label) or not self.leads_back(piece, target)

    def is_detour(self, piece: str, route: Route, gate: RouterGate) -> bool:
        """Whether a route returns to the judge without any of the judged work being done again."""
        label, target = route
        if target is None or words.accepts(label):
            return False
        if target == piece:
            return gate.name == piece
        if self.leads_back(piece, target):
            return False
        earlier = {
            name for name in self.before.get(piece, ()) if name != piece and self.precedes(name, piece)
        }
        work = earlier.union(*gate.bodies.values()) - {piece}
        return piece in reachable(self.after, [target], avoiding=work)

    def leads_back(self, piece: str, target: str | None) -> bool:
        if target is None or target == piece or piece not in reachable(self.after, [target]):
            return False
        return words.repairs(target) or self.precedes(target, piece)

    def precedes(self, earlier: str, piece: str) -> bool:
        """Whether every path to `piece` passes `earlier`."""
        if piece not in reachable(self.after, self.starts):
            return False
        return piece not in reachable(self.after, self.starts, avoiding=[earlier])
