from datetime import UTC, datetime, timedelta

import pytest

from ocp_integrations.reading.sums import RunSums, Sums
from ocp_integrations.views.html.groups import CENSUS, MOST_GROUPS, Cube, plan_cubes
from tests.view import samples
from tests.view.pages import listed, unpacked


def census(days, kinds, **labels):
    """A million runs of so many kinds each day, with so many values of each label."""
    by_day, by_label = map(Sums, CENSUS)
    for day in range(days):
        for kind in range(kinds):
            key = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day), kind
            by_day.take_run_group(key, RunSums(10**6 // days // kinds))
    for key, count in labels.items():
        for value in range(count):
            by_label.take_run_group(((key, str(value)),), RunSums(10**6 // count + 1))
    return by_day, by_label


@pytest.mark.parametrize(
    ("runs", "cubes"),
    [
        (census(2, 10), [("hour", ())]),
        (census(30, 10, plan=3, tenant=20), [("day", ()), ("day", ("plan", "tenant"))]),
        (census(30, 10, plan=3, tenant=50), [("day", ()), ("day", ("plan",)), ("day", ("tenant",))]),
        (census(365, 10, tenant=100), [("day", ()), ("month", ("tenant",))]),
        (census(365, 10, tenant=900, user=5000), [("day", ())]),
        ((*census(30, 10, tenant=50), 32), [("day", ()), ("week", ("tenant",))]),
        (census(365, MOST_GROUPS // 100), [("week", ())]),
    ],
)
def test_the_sums_are_as_fine_as_a_small_page_allows(runs, cubes):
    assert plan_cubes(*runs) == [Cube(*each) for each in cubes]


@pytest.mark.foreign
def test_every_cube_holds_every_run_and_the_skipped_files_are_named(few_listed, page_data, runs, tmp_path):
    samples.four_days()
    (runs.folder / "20260501-000000-000000-000000000000.ocp.json").write_text("{")

    result = samples.view("-o", tmp_path / "page.html")
    data = page_data()

    assert "sums for all, and details for the 4 latest and 2 costliest" in result.stdout
    assert "20260501-000000" in result.stderr
    assert len(data["skipped"]) == 1
    assert sorted(listed(data, "task")) == ["T30", "T40", "T42", "T43", "T44", "T45"]
    assert len(data["cubes"]) == 2
    for groups in (unpacked(cube["groups"]) for cube in data["cubes"]):
        assert sum(group["runs"] for group in groups) == 24
        assert sum(group["cost"][0] for group in groups) == pytest.approx(2.72)
