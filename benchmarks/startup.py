"""How long imports and commands take, each in a new process.

    python -m benchmarks.startup

A shim's figure is what it adds once its framework is imported. Frameworks that are missing are left out.
"""

import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec

from tests.support.offline import QUIET_ENVIRONMENT

SHIMS = {
    "langgraph": "langgraph.graph",
    "crewai": "crewai",
    "openai_agents": "agents",
    "otel": "opentelemetry.sdk.trace",
}
REPEATS = 5
RECORD = """
import ocp_integrations as ocp
for number in range(100):
    with ocp.run(task=str(number % 50), acceptance="tests") as run:
        run.usage("gpt-4.1-mini", input_tokens=1000 + number, output_tokens=100)
        run.verdict("tests", True)
print(run.id)
"""


def python(*arguments, cwd=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OCP_")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment |= QUIET_ENVIRONMENT
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, text=True, check=True
    ).stdout


def import_ms(module, after="sys"):
    code = f"import time, {after}; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return min(float(python("-c", code)) for _ in range(REPEATS)) * 1000


def command_ms(arguments, folder):
    started = time.perf_counter()
    python("-m", "ocp_integrations", *arguments, cwd=folder)
    return (time.perf_counter() - started) * 1000


def main():
    print(f"import ocp_integrations: {import_ms('ocp_integrations'):.0f} ms")
    for shim, framework in SHIMS.items():
        if find_spec(framework.partition(".")[0]):
            print(f"import of the {shim} shim: {import_ms(f'ocp_integrations.{shim}', framework):.0f} ms")
    with tempfile.TemporaryDirectory() as folder:
        run_id = python("-c", RECORD, cwd=folder).strip()
        commands = ["show", "report", "compare ocp-runs ocp-runs", "view", "export", "recover"]
        for arguments in map(str.split, (*commands, f"signal {run_id} ci=pass")):
            best = min(command_ms(arguments, folder) for _ in range(REPEATS))
            print(f"ocp {arguments[0]}, 100 runs: {best:.0f} ms")


if __name__ == "__main__":
    main()
