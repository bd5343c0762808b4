"""The document's nodes and edges."""

from ocp_integrations.document.vocabulary import RELATION, Json
from ocp_integrations.mapping.configuration import Configuration
from ocp_integrations.mapping.graphs import Edge, reachable, successors_of, without_cycles
from ocp_integrations.mapping.history import History
from ocp_integrations.mapping.records import Attempt


def node_records(history: History, configuration: Configuration, statuses: dict[str, str]) -> list[Json]:
    """Every piece of the workflows that were called, and all that ran. One that never ran has no state."""
    nodes: dict[str, Json] = {
        piece: {"id": piece, "kind": "task", "vertex": piece} for piece in configuration.pieces
    }
    for (_, plan), ids in history.calls.layouts.items():
        for node in ids.values():
            if node not in nodes:
                nodes[node] = {"id": node, "kind": "task"}
        for gate in (*plan.checks, *plan.judges):
            nodes[ids[gate]]["kind"] = "gate"
    for node, attempt in history.latest.items():
        record = nodes.get(node) or nodes.setdefault(node, {"id": node, "kind": "task"})
        status = statuses[attempt.id]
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
    order = _declared_order(history)
    acyclic = _Acyclic(order)
    edges = [
        _between(judged, gate, "fan_in", "heuristic" if gate.gate and not gate.gate.declared else "verified")
        for judged, gate in history.verdicts.fan_ins
        if acyclic.admits(judged.node, gate.node)
    ]
    handoffs = set()
    for attempt in history.attempts:
        if attempt.check in ("input", "tool") and attempt.checked is not None:
            edges.append(_between(attempt.checked, attempt, "spawn"))
        elif attempt.enclosing is not None:
            edges.append(_between(attempt.enclosing, attempt, "spawn"))
        if source := attempt.handed_from:
            kind = "dep" if acyclic.admits(source.node, attempt.node) else "spawn"
            edges.append({**_between(source, attempt, kind), "ext": {RELATION: "handoff"}})
            handoffs.add((source.node, attempt.node))
    for producer, reader, artifact in history.artifacts.flows():
        edges.append({**_between(producer, reader, "artifact", "reported"), "artifact": artifact})
    declared = [
        {"from": source, "to": target, "kind": "dep", "tier": "verified"}
        for source, target in order
        if (source, target) not in handoffs
    ]
    return declared + edges


def _declared_order(history: History) -> list[Edge]:
    layouts = history.calls.layouts
    order = [
        (ids[source], ids[target]) for (_, plan), ids in layouts.items() for source, target in plan.order
    ]
    if len(layouts) > 1:  # workflows that share pieces may order them differently
        return without_cycles(list(dict.fromkeys(order)), [source for source, _ in order])
    return order


def _between(source: Attempt, target: Attempt, kind: str, tier: str = "verified") -> Json:
    return {
        "from": source.node,
        "to": target.node,
        "kind": kind,
        "tier": tier,
        "from_attempt": source.id,
        "to_attempt": target.id,
    }


class _Acyclic:
    """`dep` and `fan_in` edges together may have no cycle."""

    def __init__(self, order: list[Edge]) -> None:
        self._order = order
        self._successors: dict[str, list[str]] = {}
        self._answers: dict[Edge, bool] = {}

    def admits(self, source: str, target: str) -> bool:
        if not self._answers:
            self._successors = successors_of(self._order)
            self._answers = dict.fromkeys(self._order, True)
        admitted = self._answers.get((source, target))
        if admitted is None:
            admitted = self._answers[source, target] = source not in reachable(self._successors, [target])
            if admitted:
                self._successors.setdefault(source, []).append(target)
        return admitted
