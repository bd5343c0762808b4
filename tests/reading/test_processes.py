"""The commands as real processes."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.reading.documents import attempt, document, priced, record, save

OCP = [sys.executable, "-m", "ocp_integrations"]
LOADED = """
import sys
from ocp_integrations.cli.app import app

for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
print(*{name.partition(".")[0] for name in sys.modules}, *sys.modules, file=sys.stderr)
"""
WITH_WORKERS = """
import time
from ocp_integrations.reading.workers import mapped

for _ in mapped(time.sleep, [0, 120], workers=2, items_a_worker=1):
    print(flush=True)
"""


def modules_after(*commands):
    result = subprocess.run(
        [sys.executable, "-c", LOADED, *commands], capture_output=True, text=True, check=True
    )
    return set(result.stderr.split())


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    shown = b""
    with subprocess.Popen([*OCP, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    return shown.decode()


def test_no_command_imports_a_framework_and_only_reprice_loads_prices(runs):
    record()
    shims = {f"ocp_integrations.{name}" for name in ("langgraph", "crewai", "openai_agents", "otel")}
    frameworks = shims | {"langgraph", "langchain_core", "crewai", "agents", "opentelemetry"}

    plain = modules_after("show", "report --by day", "export", f"compare {runs.folder} {runs.folder}")
    repricing = modules_after("report --reprice")

    assert not (plain | repricing) & frameworks
    assert "ocp_integrations.cost.table" in repricing
    assert not {"genai_prices", "ocp_integrations.cost.table", "pyarrow"} & plain


@pytest.mark.foreign
def test_a_terminal_gets_a_progress_bar_and_colour_but_no_markup(runs):
    save(runs.folder, *(priced(1) for _ in range(2000)), document(attempt(model="[red]x[/]:smile:", usd=1)))

    shown = on_a_terminal("report")

    assert all(each in shown for each in ("Reading runs", "\x1b[1m2,001 runs", "[red]x[/]:smile:"))


@pytest.mark.foreign
def test_a_closed_pipe_or_a_narrow_encoding_is_no_crash(runs):
    save(runs.folder, document(*(attempt(f"書く.{number}", usd=1) for number in range(2000))))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}

    shown = subprocess.run([*OCP, "show"], capture_output=True, text=True, env=environment)
    with subprocess.Popen([*OCP, "export"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.close()
        assert export.stderr.read() == b""

    assert r"\u66f8\u304f.1999" in shown.stdout


@pytest.mark.parametrize("command", ["show", "report --by run", "export"])
def test_a_document_can_be_piped_in(command):
    run = record()

    result = subprocess.run(
        [*OCP, *command.split(), "/dev/stdin"], input=run.path.read_text(), capture_output=True, text=True
    )

    assert (run.id in result.stdout, result.stderr) == (True, "")


def test_the_workers_of_a_killed_command_exit():
    with subprocess.Popen([sys.executable, "-c", WITH_WORKERS], stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        command.kill()

        assert command.communicate(timeout=60)[0] == b""  # the pipe closes with its last holder
