from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from ocp_integrations.views.html.graph import MOST_NODES
from ocp_integrations.views.html.layout import Wire, layout_of
from tests.view import samples
from tests.view.pages import details_of


def links(graph):
    return {(edge["source"], edge["kind"], edge["target"]): edge["count"] for edge in graph["edges"]}


def test_a_repair_loop_goes_back_without_reordering_the_steps(page_data):
    samples.review_loop(refusals=2)

    graph = details_of(page_data())["graph"]

    assert links(graph)["review", "repair", "write"] == 2
    assert [(node["id"], node["gate"]) for node in graph["nodes"]] == [
        ("write", False),
        ("review", True),
        ("publish", False),
    ]
    assert graph["layout"]["nodes"] == sorted(graph["layout"]["nodes"])


def test_a_declared_repair_that_was_not_needed_is_told_apart(page_data):
    samples.review_loop()

    assert set(links(details_of(page_data())["graph"])) == {
        ("write", "dep", "review"),
        ("review", "unused repair", "write"),
        ("review", "dep", "publish"),
    }


def test_handoffs_nested_work_and_retries(page_data):
    samples.handoffs()

    assert set(links(details_of(page_data())["graph"])) == {
        ("triage", "handoff", "billing"),
        ("billing", "handoff", "triage"),
        ("triage", "dep", "returns"),
        ("billing", "spawn", "billing/lookup"),
        ("billing/lookup", "retry", "billing/lookup"),
    }


def test_a_huge_graph_keeps_its_hub_and_dearest_steps_and_counts_the_rest(page_data):
    samples.many_steps(200)

    details = details_of(page_data())

    graph = details["graph"]
    assert ("step0", "dep", "step199") in links(graph)
    assert (len(graph["nodes"]), graph["nodesLeftOut"]) == (MOST_NODES, 200 - MOST_NODES)
    assert len(graph["edges"]) + graph["edgesLeftOut"] == 199
    assert len(details["steps"]) == 200


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.builds(Wire, st.integers(0, 9), st.integers(0, 9), st.booleans(), st.booleans()), max_size=30)
)
def test_boxes_never_overlap_and_wires_join_their_own_boxes(wires):
    layout = layout_of(10, tuple(wires))

    width, height = layout["nodeSize"]
    for (x, y), (other_x, other_y) in combinations(layout["nodes"], 2):
        assert abs(x - other_x) >= width or abs(y - other_y) >= height
    for wire, edge in zip(wires, layout["edges"], strict=True):
        for node, (x, y) in ((wire.source, edge["points"][0]), (wire.target, edge["points"][-1])):
            left, top = layout["nodes"][node]
            assert -1 <= x - left <= width + 1 and -1 <= y - top <= height + 1
