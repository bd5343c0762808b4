"""Each benchmark runs to its end on a small input. Nothing here looks at a time."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.production.processes import ROOT

BRIEFLY = "--starts 1 --rounds 1"
ALL_SET_UPS = "--also installed --also limited --also with_metrics"
# The library that each needs, its command, and a part of what it prints.
BENCHMARKS = [
    ("langgraph", f"overhead langgraph {BRIEFLY} --peer openllmetry", "| 5 nodes, rebuilt each run |"),
    ("langgraph", f"overhead langgraph --clients {BRIEFLY} {ALL_SET_UPS}", "| stream of 500 chunks |"),
    ("agents", f"overhead openai_agents {BRIEFLY} --peer openllmetry", "| 100 turns |"),
    ("agents", f"overhead openai_agents --clients {BRIEFLY}", "| 7 turns with a handoff |"),
    ("agents", f"overhead openai_agents --clients --latency 0.02 {BRIEFLY} --peer openllmetry", "| 7 turns"),
    ("agents", f"overhead otel {BRIEFLY}", "| 200 turns |"),
    ("crewai", f"overhead crewai {BRIEFLY} --peer openllmetry", "| 30 tasks |"),
    ("crewai", f"overhead crewai --clients {BRIEFLY} --peer openllmetry", "| 5 tasks"),
    ("langgraph", "exactness", "| Exact, of 12 | 12 |"),
    ("langgraph", "meter", "chunk"),
    ("langgraph", "load loop", "ms"),
    ("duckdb", "report --archived 2000 --loose 300 --repeats 1", "show"),
    ("langgraph", "startup --repeats 1", "ocp report"),
]


@pytest.mark.foreign
@pytest.mark.parametrize(("command", "printed"), [each[1:] for each in BENCHMARKS if find_spec(each[0])])
def test_a_benchmark_runs(command, printed):
    arguments = [sys.executable, "-m", *f"benchmarks.{command}".split()]

    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert printed in result.stdout
