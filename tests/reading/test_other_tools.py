"""What loopmath writes for other tools, in one report with our own runs."""

import subprocess
import sys

import pytest

from ocp_integrations.reading import read_run
from tests.reading import tool_stores
from tests.reading.documents import record
from tests.reading.tool_stores import CACHED, FRESH, OUTPUT

pytestmark = pytest.mark.foreign

FROM_LOGS = ["claude-code", "codex"]
METERED = [*FROM_LOGS, "opencode", "pi", "omp", "otel-genai"]
UNMETERED = ["bb", "paseo", "orca", "atrium"]
CONVERT = """
import sys
from loopmath.cli import main

for command in sys.argv[1:]:
    assert not main(command.split("|")), command
"""


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    commands = []
    for tool in (*METERED, *UNMETERED):
        (home / tool).mkdir()
        store = getattr(tool_stores, tool.replace("-", "_"))(home / tool)
        source = (
            f"graph|--all|--workspace|{tool}|--logs|{store}" if tool in FROM_LOGS else f"adapt|{tool}|{store}"
        )
        commands.append(f"{source}|--out|{home}/runs/{tool}.ocp.json")
    result = subprocess.run(
        [sys.executable, "-c", CONVERT, *commands], env={"HOME": str(home)}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return home / "runs"


@pytest.mark.parametrize("tool", METERED)
def test_tokens_arrive_stream_by_stream(converted, reported, tool):
    total = reported(converted / f"{tool}.ocp.json")["total"]

    assert [total[f"{stream}_tokens"] for stream in ("input", "cached_input", "output")] == [
        2 * FRESH,
        2 * CACHED,
        2 * OUTPUT,
    ]


@pytest.mark.parametrize("tool", UNMETERED)
def test_a_tool_that_records_no_tokens_costs_an_unknown_amount(converted, cli, tool):
    spend = read_run(converted / f"{tool}.ocp.json").spend

    assert (spend.usd, spend.tokens, spend.complete) == (None, None, False)
    assert "cost unknown" in cli("show", converted / f"{tool}.ocp.json").stdout


def test_all_of_them_share_a_report_with_our_own(converted, reported, runs, cli):
    record()

    report = reported(runs.folder, converted, "--by", "harness")

    assert (report["runs"], report["skipped"]) == (11, [])
    assert report["rows"].keys() >= {"test", "claude-code", "codex", "opencode", "pi", "omp", "bb"}
    assert report["total"]["input_tokens"] == 1000 + len(METERED) * 2 * FRESH
    assert len(cli("export", converted, "--per", "run", "--reprice").stdout.splitlines()) == 11
