"""What loopmath writes for other tools, in one report with our own runs."""

import subprocess
import sys
from itertools import product

import pytest

from ocp_integrations.reading import read_run
from tests.reading import tool_stores
from tests.reading.documents import record
from tests.reading.tool_stores import CACHED, CLAUDE, FRESH, GPT, OUTPUT

pytestmark = pytest.mark.foreign

FROM_LOGS = ["claude-code", "codex"]
METERED = [*FROM_LOGS, "opencode", "pi", "omp", "otel-genai"]
UNMETERED = ["bb", "paseo", "orca", "atrium"]
SWITCHING = ["opencode", "pi", "omp"]
SESSIONS = {"mixed": (CLAUDE, CLAUDE, GPT), "unnamed": (CLAUDE, None)}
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
    for tool, (kind, models) in product(SWITCHING, SESSIONS.items()):
        store = getattr(tool_stores, tool)(home / kind / tool, models)
        commands.append(f"adapt|{tool}|{store}|--out|{home}/{kind}/{tool}.ocp.json")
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


@pytest.mark.parametrize("tool", SWITCHING)
def test_a_session_that_switched_models_is_split_between_them(converted, reported, tool):
    session = converted.parent / "mixed" / f"{tool}.ocp.json"

    report = reported(session, "--reprice")

    assert {model: row["input_tokens"] for model, row in report["rows"].items()} == {
        CLAUDE: 2 * FRESH,
        GPT: FRESH,
    }
    claude = 2 * (FRESH * 3 + CACHED * 0.3 + OUTPUT * 15) / 1e6
    gpt = (FRESH * 1.25 + CACHED * 0.125 + OUTPUT * 10) / 1e6
    assert [row["usd"] for row in (*report["rows"].values(), report["total"])] == pytest.approx(
        [claude, gpt, claude + gpt]
    )
    assert read_run(session).attempts[0].model_name == CLAUDE


@pytest.mark.parametrize(("tool", "dollars"), [("opencode", [1 / 3, 1 / 6]), ("pi", [0.5, 0.25])])
def test_each_model_keeps_the_tools_own_dollars(converted, reported, tool, dollars):
    rows = reported(converted.parent / "mixed" / f"{tool}.ocp.json")["rows"]

    assert [rows[CLAUDE]["usd"], rows[GPT]["usd"]] == pytest.approx(dollars)


@pytest.mark.parametrize("tool", SWITCHING)
def test_a_request_that_names_no_model_is_not_put_down_to_another(converted, reported, tool):
    rows = reported(converted.parent / "unnamed" / f"{tool}.ocp.json")["rows"]

    assert {model: row["input_tokens"] for model, row in rows.items()} == {"(several models)": 2 * FRESH}
