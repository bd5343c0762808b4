"""What follows from a workflow's shape: its order, its gates and its repair loops. Plans are cached."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

from ocp_integrations.document.text import WORD_LENGTH, fit
from ocp_integrations.mapping.declared import Gates, Router, Workflow
from ocp_integrations.mapping.graphs import reachable, successors_of, without_cycles
from ocp_integrations.mapping.router_gates import (
    Observed,
    RouterGate,
    Taken,
    all_edges,
    entries_of,
    find_router_gates,
)


class Plan:
    def __init__(self, workflow: Workflow, gates: Gates | None, observed: Observed) -> None:
        self.workflow = workflow
        self.harness = fit(workflow.harness, WORD_LENGTH)
        self.pieces = {piece.name: piece for piece in workflow.pieces}
        self.gates, self.undecided = find_router_gates(workflow, gates, observed)
        self.gate_at = {(gate.piece, gate.router): gate for gate in self.gates}
        self.judges = {gate.piece: gate for gate in self.gates if gate.name == gate.piece}
        self.declared_routes: set[Taken] = {
            (piece.name, router.name, route)
            for piece in workflow.pieces
            for router in piece.routers
            for route in router.routes
        }
        # The gates that are not pieces themselves (guardrails, and some routers), each with the piece that it
        # checks.
        self.checks = {
            f"{piece.name}/{guardrail.name}": piece.name
            for piece in workflow.pieces
            for guardrail in piece.guardrails
        } | {gate.name: gate.piece for gate in self.gates if gate.name != gate.piece}
        self.retrying = {
            f"{piece.name}/{guardrail.name}"
            for piece in workflow.pieces
            for guardrail in piece.guardrails
            if guardrail.retries is not None
        }

        # Routes that are only guessed from a router's code count as edges when gates were inferred.
        edges = all_edges(workflow, likely=gates is None and bool(self.gates))
        ways_back = {(gate.piece, target) for gate in self.gates for target in gate.bodies}
        forward = [edge for edge in edges if edge not in ways_back]
        self.order = without_cycles(forward, (*entries_of(workflow), *self.pieces))
        known = (edge for edge in all_edges(workflow, likely=True) if edge not in ways_back)
        self._before = successors_of((target, source) for source, target in known)

        self.judged_by: dict[str, list[RouterGate]] = {}
        for gate in self.gates:
            for piece in set().union(*gate.bodies.values()) - self.judges.keys():
                self.judged_by.setdefault(piece, []).append(gate)
        self.loop_of = _loops(self.gates)

        # Hashing the whole workflow again for each of its nodes would be slow.
        shape = hash((workflow.name, workflow.harness, *self.pieces))
        self.owners: dict[str, Hashable] = {
            name: (workflow.harness, piece.models) if workflow.shares_pieces else shape
            for name, piece in self.pieces.items()
        }
        self.owners.update({check: self.owners[piece] for check, piece in self.checks.items()})

    def refuses(self, taken: Taken) -> bool:
        gate = self.gate_at.get(taken[:2])
        return gate is not None and taken[2] in gate.refusals

    def feeding(self, judge: str) -> set[str]:
        """The pieces whose work reaches `judge` directly, or through other judges only."""
        through_judges = {name: self._before.get(name, []) for name in self.judges}
        return reachable(through_judges, [judge]) - self.judges.keys()


@lru_cache(maxsize=256)
def plan_of(workflow: Workflow, gates: Gates | None, observed: Observed = ()) -> Plan:
    return Plan(workflow, gates, observed)


def with_routes(workflow: Workflow, taken: Iterable[Taken]) -> Workflow:
    """The workflow as if it had declared the routes that a run took."""
    routers = {piece.name: {each.name: each for each in piece.routers} for piece in workflow.pieces}
    for piece, name, route in taken:
        if piece in routers:
            router = routers[piece].get(name) or Router(name)
            routers[piece][name] = router._replace(routes=(*router.routes, route))
    pieces = (piece._replace(routers=tuple(routers[piece.name].values())) for piece in workflow.pieces)
    return workflow._replace(pieces=tuple(pieces))


def _loops(gates: list[RouterGate]) -> dict[str, str]:
    """For each piece in a repair loop, the name of its round counter. Loops that overlap share one."""
    members = [(gate.piece, piece) for gate in gates for body in gate.bodies.values() for piece in body]
    linked = successors_of([*members, *((piece, judge) for judge, piece in members)])
    loop_of: dict[str, str] = {}
    for gate in gates:
        if gate.piece not in loop_of:
            loop_of.update(dict.fromkeys(reachable(linked, [gate.piece]), gate.piece))
    return loop_of
