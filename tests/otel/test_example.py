import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.otel.helpers import spend
from tests.support.runs import verdicts

EXAMPLE = Path(__file__).parents[2] / "examples" / "opentelemetry_own_agents.py"


@pytest.fixture
def run_example(runs, tmp_path):
    def run():
        offline = (
            "from tests.support import offline; import sys; sys.addaudithook(offline._refuse_other_hosts)"
        )
        command = [
            sys.executable,
            "-c",
            f"{offline}; import runpy; runpy.run_path(sys.argv[1], run_name='__main__')",
        ]
        environment = os.environ | {"PYTHONPATH": str(EXAMPLE.parents[1])}
        printed = subprocess.check_output([*command, EXAMPLE], cwd=tmp_path, env=environment, text=True)
        document = runs.one()
        assert spend(document) == {"writer.a1": (1, 0), "writer/analyst.a1": (1, 0)}
        assert verdicts(document) == [("brevity", "accept", "reported")]
        assert "analyst" in printed
        assert f"{document['run']['id']}.ocp.json" in printed
        return printed

    return run


def test_without_a_key_the_model_is_scripted(run_example):
    assert "scripted" in run_example()


def test_with_a_key_it_calls_the_provider(provider, run_example):
    assert "scripted" not in run_example()
    assert len(provider.ledger) == 2
