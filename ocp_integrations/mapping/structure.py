"""The document's nodes and edges."""

from functools import lru_cache
from itertools import chain
from operator import attrgetter

from ocp_integrations.document.vocabulary import RELATION, Json
from ocp_integrations.mapping.configuration import Configuration
from ocp_integrations.mapping.graphs import Edge, reachable, successors_of, without_cycles
from ocp_integrations.mapping.history import History
from ocp_integrations.mapping.records import Attempt

Edges = tuple[Edge, ...]


def node_records(history: History, configuration: Configuration, attempts: dict[str, Json]) -> list[Json]:
    """The document's `nodes`: every piece of the workflows that were called, and whatever else ran.

    A node that never ran has no `state`.
    """
    nodes: dict[str, Json] = {
        piece: {"id": piece, "kind": "task", "vertex": piece} for piece in configuration.pieces
    }
    for layout in history.calls.layouts.values():
        for node in layout.nodes.values():
            if node not in nodes:
                nodes[node] = {"id": node, "kind": "task"}
        for gate in layout.gates:
            nodes[gate]["kind"] = "gate"
    for node, attempt in history.latest.items():
        record = nodes.get(node) or nodes.setdefault(node, {"id": node, "kind": "task"})
        status = attempts[attempt.id]["status"]
        record["state"] = "failed" if status == "lost" else status  # nodes have no state `lost`
        if attempt.check:
            record["kind"] = "gate"
        if attempt.vertex is not None:
            record["vertex"] = attempt.vertex
    for attempt in history.attempts:
        if attempt.stop is not None and attempt.stop.ending == "paused":
            nodes[attempt.node]["state"] = "blocked"
    for call in history.calls.all:
        for node in call.blocked:
            nodes.setdefault(node, {"id": node, "kind": "task"})["state"] = "blocked"
    return list(nodes.values())


def edge_records(history: History) -> list[Json]:
    order, fan_ins = _declared_order(history), history.verdicts.fan_ins
    handoffs = {(each.handed_from.node, each.node): None for each in history.attempts if each.handed_from}
    checks = {(judged.node, gate.node): None for judged, gate in fan_ins}
    declared, acyclic = _node_edges(order, tuple(checks), tuple(handoffs))
    edges = list(declared)
    for judged, gate in fan_ins:
        if (judged.node, gate.node) in acyclic:
            tier = "heuristic" if gate.gate and not gate.gate.declared else "verified"
            edges.append(_between(judged, gate, "fan_in", tier))
    for attempt in history.attempts:
        if attempt.checked is not None and attempt.check in ("input", "tool"):
            edges.append(_between(attempt.checked, attempt, "spawn"))
        elif attempt.enclosing is not None:
            edges.append(_between(attempt.enclosing, attempt, "spawn"))
        if source := attempt.handed_from:
            kind = "dep" if (source.node, attempt.node) in acyclic else "spawn"
            edges.append({**_between(source, attempt, kind), "ext": {RELATION: "handoff"}})
    for producer, reader, artifact in history.artifacts.flows():
        edges.append({**_between(producer, reader, "artifact", "reported"), "artifact": artifact})
    return edges


def _declared_order(history: History) -> Edges:
    order = tuple(chain.from_iterable(map(attrgetter("order"), history.calls.layouts.values())))
    if len(history.calls.layouts) > 1:  # workflows that share pieces may order them differently
        return tuple(without_cycles(list(dict.fromkeys(order)), [source for source, _ in order]))
    return order


@lru_cache(maxsize=64)
def _node_edges(order: Edges, checks: Edges, handoffs: Edges) -> tuple[list[Json], set[Edge]]:
    """The edge records of the declared order, and the set of edges that stay acyclic with checks and
    handoffs.

    `dep` and `fan_in` edges together may have no cycle.
    """
    successors, acyclic = successors_of(order), set(order)
    for source, target in (*checks, *handoffs):
        if (source, target) not in acyclic and source not in reachable(successors, [target]):
            acyclic.add((source, target))
            successors.setdefault(source, []).append(target)
    taken = set(handoffs)  # a handoff gets a record of its own, which names its attempts
    declared = [
        {"from": source, "to": target, "kind": "dep", "tier": "verified"}
        for source, target in order
        if (source, target) not in taken
    ]
    return declared, acyclic


def _between(source: Attempt, target: Attempt, kind: str, tier: str = "verified") -> Json:
    return {
        "from": source.node,
        "to": target.node,
        "kind": kind,
        "tier": tier,
        "from_attempt": source.id,
        "to_attempt": target.id,
    }
