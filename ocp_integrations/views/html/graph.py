"""A run's steps and the links between them, including the repairs and retries that attempts' causes show."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import RunRecord
from ocp_integrations.reading.records import Edge
from ocp_integrations.views.html.layout import Wire, can_lay_out, layout_of

# Past these a drawing cannot be read, and laying it out takes seconds to minutes.
MOST_NODES = 60
MOST_EDGES = 150
_HUBS_KEPT = 5

_SENT_BACK = ("sent_back", "gate_failed")
_BACKWARD = ("repair", "unused repair")
_LABELLED = ("repair", "retry", "handoff")


class Link(NamedTuple):
    source: str
    target: str
    kind: str


def graph_of(run: RunRecord, dearest_first: list[str]) -> Json:
    names = list(dict.fromkeys([*(node.id for node in run.nodes), *dearest_first]))
    links = _links(run, set(names))
    kept = set(islice(dict.fromkeys([*_hubs(links), *dearest_first, *names]), MOST_NODES))
    position = {name: index for index, name in enumerate(name for name in names if name in kept)}
    drawn = [link for link in links if link.source in kept and link.target in kept][:MOST_EDGES]
    wires = tuple(
        Wire(position[source], position[target], kind in _BACKWARD, kind in _LABELLED)
        for source, target, kind in drawn
    )
    gates = {node.id for node in run.nodes if node.kind in ("gate", "review")}
    blocked = {node.id for node in run.nodes if node.state == "blocked"}
    return {
        "nodes": [{"id": name, "gate": name in gates, "blocked": name in blocked} for name in position],
        "edges": [{**link._asdict(), "count": links[link]} for link in drawn],
        "nodesLeftOut": len(names) - len(position),
        "edgesLeftOut": len(links) - len(drawn),
        "layout": layout_of(len(position), wires) if can_lay_out() else None,
    }


def _hubs(links: Counter[Link]) -> list[str]:
    """The steps with most links.

    They are drawn however little they cost, to hold a cut-down graph together.
    """
    ends = Counter(end for link in links for end in (link.source, link.target))
    return [name for name, _ in ends.most_common(_HUBS_KEPT)]


def _links(run: RunRecord, nodes: set[str]) -> Counter[Link]:
    """Each link, and how often the document has it.

    Repairs and retries come first, so they are always drawn.
    """
    links = Counter(_ways_back(run))
    for gate, piece in _declared_repairs(run):
        if Link(gate, piece, "repair") not in links:
            links[Link(gate, piece, "unused repair")] = 0
    links.update(Link(edge.source, edge.target, _kind(edge)) for edge in run.edges)
    return Counter(
        {
            link: count
            for link, count in links.items()
            if nodes.issuperset(link[:2])
            and not (link.kind == "dep" and link._replace(kind="handoff") in links)
        }
    )


def _kind(edge: Edge) -> str:
    if edge.is_handoff:
        return "handoff"
    if edge.kind in ("dep", "fan_in", None):
        return "dep"
    return edge.kind if edge.kind in ("spawn", "launch", "artifact") else "other"


def _ways_back(run: RunRecord) -> Iterator[Link]:
    node_of = {attempt.id: attempt.node for attempt in run.attempts}
    for attempt in run.attempts:
        if cause := attempt.cause:
            source = node_of.get(cause.ref or "", attempt.node)
            if cause.type in _SENT_BACK:
                yield Link(source, attempt.node, "repair")
            elif cause.by == "retry":
                yield Link(source, attempt.node, "retry")


def _declared_repairs(run: RunRecord) -> Iterator[tuple[str, str]]:
    match run.configuration and run.configuration.workflow:
        case {"control": {"repair": dict(repairs)}}:
            yield from ((gate, piece) for gate, piece in repairs.items() if isinstance(piece, str))
