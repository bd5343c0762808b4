"""Where a graph's boxes and wires go. Runs of one shape share one layout."""

from functools import cache, lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from ocp_integrations.document.vocabulary import Json

if TYPE_CHECKING:
    import graphlay

_NODE_WIDTH, _NODE_HEIGHT = 156, 72
_LABEL_SIZE = {"width": 48, "height": 14}
_MARGIN = 24
_OPTIONS: Json = {
    "effort": "fast",
    "spacing": {"layer_gap": 72, "node_gap": 28, "dummy_gap": 22, "isolated_max_columns": 6},
}
_WIDEST_UNWRAPPED = 1550
_WRAPPED = {"wrap": {"viewport_aspect": 2.4}}
_MOST_SEPARATE_WIRES = 20
_SHARED_TRUNKS = {"routing": {"merge_edges": "forks"}}
_OVER_THE_TOP: Json = {"source_port": {"side": "top"}, "target_port": {"side": "top"}}


class Wire(NamedTuple):
    source: int
    target: int
    backward: bool
    labelled: bool


@cache
def can_lay_out() -> bool:
    """Whether the `view` extra is installed."""
    return find_spec("graphlay") is not None


@lru_cache(maxsize=1024)
def layout_of(node_count: int, wires: tuple[Wire, ...]) -> Json:
    """Each box's corner and each wire's points and label, in pixels from the top left.

    The result is cached: do not change it.
    """
    import graphlay

    graph = _graph(node_count, wires)
    options = _OPTIONS | _SHARED_TRUNKS if len(wires) > _MOST_SEPARATE_WIRES else _OPTIONS
    drawing = graphlay.layout(graph, options=options)
    if drawing.bounds["max"]["x"] - drawing.bounds["min"]["x"] > _WIDEST_UNWRAPPED:
        drawing = graphlay.layout(graph, options=options | _WRAPPED)
    corner = drawing.bounds["min"]

    def placed(point: Json, shift_x: float = 0, shift_y: float = 0) -> tuple[int, int]:
        x, y = point["x"] - corner["x"] + shift_x, point["y"] - corner["y"] + shift_y
        return round(x + _MARGIN), round(y + _MARGIN)

    return {
        "size": placed(drawing.bounds["max"], _MARGIN, _MARGIN),
        "nodeSize": (_NODE_WIDTH, _NODE_HEIGHT),
        "nodes": [placed(node["center"], -_NODE_WIDTH / 2, -_NODE_HEIGHT / 2) for node in drawing.nodes],
        "edges": [
            {
                "points": [placed(point) for point in edge["points"][:: -1 if wire.backward else 1]],
                "label": placed(edge["label_anchor"]) if wire.labelled and edge["label_anchor"] else None,
            }
            for wire, edge in zip(wires, drawing.edges, strict=True)
        ],
    }


def _graph(node_count: int, wires: tuple[Wire, ...]) -> "graphlay.Graph":
    import graphlay

    graph = graphlay.Graph()
    for node in range(node_count):
        graph.node(node, width=_NODE_WIDTH, height=_NODE_HEIGHT)
    for source, target, backward, labelled in wires:
        fields: Json = {"label_size": _LABEL_SIZE} if labelled else {}
        if backward and source != target:
            # Laid out forwards and then turned round, so that a repair never reorders the steps.
            graph.edge(target, source, **fields, **_OVER_THE_TOP)
        else:
            graph.edge(source, target, **fields)
    return graph
