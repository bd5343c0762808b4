import pytest

import ocp_integrations as ocp
from ocp_integrations.reading import Corpus, report
from tests.view import samples
from tests.view.pages import details_of
from tests.view.samples import review_loop


def test_a_runs_cost_by_step_and_stream(page_data):
    review_loop(refusals=2, model="dear")

    details = details_of(page_data())

    steps = [(step["node"], step["cost"][0], step["rework"][0], step["streams"]) for step in details["steps"]]
    assert steps == [
        ("write", 0.6, 0.4, [3000, 0, 0, 1500]),
        ("review", 0.06, 0, [3000, 0, 0, 1500]),
        ("publish", None, None, None),
    ]
    assert [each["id"] for each in details["attempts"] if each["isRework"]] == ["write.a1", "write.a2"]


@pytest.mark.parametrize("unknown", [{"model": "unpriced"}, {"reply": ocp.Reply()}])
def test_unknown_cost_is_not_zero_and_marks_the_totals(page_data, unknown):
    review_loop(refusals=1, **unknown)

    data = page_data()

    assert details_of(data)["attempts"][0]["cost"] == [None, 1, 0]
    assert data["all"]["cost"] == [0.04, 1, 0]
    assert (data["all"]["rework"], data["all"]["reworkShare"]) == ([None, 1, 0], None)
    assert data["all"]["gaps"][0].startswith("2 attempts")


def test_configurations_are_named_by_what_sets_them_apart(page_data):
    review_loop(variant={"prompt": "v1"})
    review_loop(variant={"prompt": "v2"})
    review_loop(variant={"prompt": "v2"}, model="dear")

    names = {pool["name"] for pool in page_data()["pools"]}

    assert names == {"write: cheap, prompt=v1", "write: cheap, prompt=v2", "write: dear, prompt=v2"}


@pytest.mark.parametrize(
    ("rival", "count", "cheapest"),
    [
        ("cheap", 5, ["write: cheap"]),
        ("cheap", 4, []),  # too few runs to tell
        ("unpriced", 5, []),  # its figure is the lowest, but only a lower bound
    ],
)
def test_the_cheapest_is_named_only_on_good_grounds(page_data, rival, count, cheapest):
    for model in ["dear"] * 5 + [rival] * count:
        review_loop(model=model)

    assert [pool["name"] for pool in page_data()["pools"] if pool["cheapest"]] == cheapest


@pytest.mark.foreign
def test_other_producers_runs_show_the_reports_figures(page_data, tmp_path):
    folder = samples.foreign_runs(tmp_path / "foreign")

    data = page_data(folder)

    rows = report(Corpus(folder), "configuration").rows
    assert len(data["runs"]["id"]) == 1602
    assert {pool["id"]: (pool["runs"], pool["rate"]) for pool in data["pools"]} == {
        row.key[0]: (row.stats.runs, row.stats.acceptance_rate) for row in rows
    }
    for index, pool in enumerate(data["pools"]):
        own = [
            cost for cost, at in zip(data["runs"]["cost"], data["runs"]["pool"], strict=True) if at == index
        ]
        assert sum(usd or 0 for usd, _, _ in own) == pytest.approx(pool["cost"][0] or 0)
    assert len(data["batches"]) > 1
    for index in range(0, 1602, 80):
        assert details_of(data, index)["total"]["cost"] == data["runs"]["cost"][index]
