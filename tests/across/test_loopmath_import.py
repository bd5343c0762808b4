"""The reference reader takes what the examples write, with its workflow, its cost and its acceptance."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def loopmath(*arguments):
    command = [sys.executable, "-m", "loopmath", *arguments, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def run_and_import(example, runs, tmp_path):
    subprocess.run([sys.executable, example], cwd=tmp_path, check=True)
    home = tmp_path.parent / f"{tmp_path.name}-loopmath"  # its copies are not ours to check
    imported = loopmath("run", "import", runs.folder, "--finish", "--no-fit", "--home", home)
    assert (imported["imported"], imported["failed"]) == (len(runs.all()), 0)
    assert all(each["finished"]["validation"]["warnings"] == [] for each in imported["files"])
    costs = {each["run"]: each["finished"]["cost"] for each in imported["files"]}
    return {row["run"]: row | {"cost": costs[row["run"]]} for row in loopmath("runs", "--home", home)["runs"]}


@pytest.mark.parametrize("pattern", ["quickstart.py", "langgraph_*.py", "crewai_*.py", "openai_agents_*.py"])
def test_an_example_imports_with_its_workflow_and_cost(pattern, runs, tmp_path):
    rows = run_and_import(next(EXAMPLES.glob(pattern)), runs, tmp_path)

    assert rows
    for document in runs.all():
        row, configuration = rows[document["run"]["id"]], document["run"]["configuration"]
        assert (row["config"]["id"], row["config"]["workflow"]) == (
            configuration["id"],
            configuration["workflow"]["id"],
        )
        usd = sum(attempt.get("cost", {}).get("usd", 0) for attempt in document["attempts"])
        assert row["cost"]["usd_known"] == pytest.approx(usd, abs=1e-6)
        assert usd > 0


def test_runs_are_accepted_or_not_under_their_rule(runs, tmp_path):
    rows = run_and_import(EXAMPLES / "compare_configurations.py", runs, tmp_path)

    accepted = {}
    for run in (document["run"] for document in runs.all()):
        row = rows[run["id"]]
        accepted.setdefault((run["labels"]["prompt"], row["tier"]), []).append(row["z"])
    assert accepted == {("terse", "verified"): [1, 0, 0, 0], ("careful", "verified"): [1, 1, 1, 1]}
    assert len({row["config"]["id"] for row in rows.values()}) == 2
