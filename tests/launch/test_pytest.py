import subprocess
import sys
import textwrap

import pytest

from ocp_integrations.reading import Corpus
from tests.support.runs import verdicts
from tests.support.script import MARKER, Bill, Say

PRELUDE = """
import os, threading
import openai, pytest
import ocp_integrations as ocp

def ask():
    openai.OpenAI().responses.create(model="gpt-4.1", input="Hello")

async def ask_later():
    async with openai.AsyncOpenAI() as client:
        await client.responses.create(model="gpt-4.1", input="Hello")
"""
SUITE = f"""
    @pytest.fixture(scope="session")
    def index():
        ask()

    @pytest.fixture
    def draft():
        ask()

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    def test_passes(index, draft):
        with ocp.run(task="the application's own", labels={{"app": "desk"}}):
            ask()

    def test_fails():
        ask()
        assert False

    def test_skips():
        ask()
        pytest.skip()

    def test_calls_no_model():
        with ocp.run():
            pass

    @pytest.mark.asyncio
    async def test_asyncio():
        await ask_later()

    @pytest.mark.anyio
    async def test_anyio():
        await ask_later()

    @pytest.mark.parametrize("prompt", ["short", "Tell me of {MARKER}"])
    def test_cases(prompt):
        ask()
"""
EVALUATION = """
    @pytest.mark.parametrize("case", range(12))
    def test_answer(case):
        for _ in range(int(os.environ["REQUESTS"])):
            ask()
"""


@pytest.fixture
def session(tmp_path, provider, monkeypatch):
    provider.answer = lambda asked: Say(bill=Bill(input=1000, output=1000))
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    (tmp_path / "pytest.ini").touch()

    def run(code, *options):
        (tmp_path / "test_app.py").write_text(PRELUDE + textwrap.dedent(code))
        command = [sys.executable, "-m", "pytest", "--basetemp", tmp_path / "inner", *options]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    return run


@pytest.mark.parametrize("workers", ["0", "2"])
def test_each_test_that_calls_a_model_is_a_judged_run(session, runs, workers):
    status, text = session(SUITE, "--ocp", "-n", workers)

    found = {run.task: run for run in Corpus(runs.folder)}
    assert found.pop(None).outside_runs
    (hashed,) = (task for task in found if "[" in task and "short" not in task)
    assert {
        task.partition("::")[2]: (run.acceptance.result, run.spend.usd) for task, run in found.items()
    } == {
        "test_passes": ("accepted", 0.02),
        "test_fails": ("refused", 0.01),
        "test_skips": ("unjudged", 0.01),
        "test_asyncio": ("accepted", 0.01),
        "test_anyio": ("accepted", 0.01),
        "test_cases[short]": ("accepted", 0.01),
        hashed.partition("::")[2]: ("accepted", 0.01),
    }
    assert found["test_app.py::test_passes"].labels == {"app": "desk"}
    assert status == 1 and f"$0.0900, in {runs.folder}" in text


def test_a_session_is_gated_against_a_base(session, monkeypatch):
    monkeypatch.setenv("REQUESTS", "1")
    assert session(EVALUATION, "--ocp", "--ocp-output", "base")[0] == 0

    monkeypatch.setenv("REQUESTS", "2")
    status, text = session(EVALUATION, "--ocp", "--ocp-base", "base", "-n", "2")
    assert status == 1 and "12 passed" in text and "regression" in text.lower()

    monkeypatch.setenv("REQUESTS", "1")  # the dearer runs above are in the same output, and do not count
    assert session(EVALUATION, "--ocp", "--ocp-base", "base")[0] == 0

    monkeypatch.setenv("REQUESTS", "0")
    assert session(EVALUATION, "--ocp", "--ocp-base", "base")[0] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--ocp-base=nowhere"], "nowhere"), (["--ocp-max-increase=5%"], "needs --ocp-base")],
)
def test_a_gate_that_cannot_work_stops_the_session_before_it_spends(session, provider, options, cause):
    status, text = session(SUITE, "--ocp", *options)

    assert status == pytest.ExitCode.USAGE_ERROR and cause in text
    assert provider.ledger == []


def test_without_the_flag_nothing_is_loaded(session, runs):
    code = """
        def test_modules():
            import sys
            ours = {name.partition(".")[2] for name in sys.modules if name.startswith("ocp_integrations.")}
            assert ours == {"_flush", "_version", "pytest_plugin"}
    """

    assert session(code)[0] == 0
    assert runs.all() == []


def test_a_subtest_can_fail_its_test_but_not_pass_it(session, runs):
    session(
        """
        import unittest

        class Cases(unittest.TestCase):
            def test_one_fails(self):
                for good in (False, True):
                    with self.subTest():
                        ask()
                        assert good

        def test_skips_later(subtests):
            with subtests.test():
                ask()
            pytest.skip()
        """,
        "--ocp",
    )
    assert [verdicts(each) for each in runs.all()] == [[("test", "fail", "verified")], []]
