"""A host that spends in its own exit hooks, or whose logging is out of order."""

import subprocess
import sys

import pytest

from tests.meter.clients import CHAT, chat_url

START = f"""
import atexit, logging, sys, httpx, ocp_integrations as ocp

def ask(**changes):
    print(httpx.post(sys.argv[1], json={CHAT!r} | changes).status_code)
"""
RAISING_HANDLER = """
handler = logging.Handler()
handler.emit = lambda record: 1 / 0
logging.getLogger().addHandler(handler)
"""


def output_of(program, provider):
    command = [sys.executable, "-c", START + program, chat_url(provider)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240).stdout.split()


def test_a_request_from_an_exit_hook_that_runs_after_ours_is_recorded(provider, runs):
    assert output_of("atexit.register(ask)\nocp.install()", provider) == ["200"]
    assert runs.one()["attempts"][0]["cost"]["requests"] == 1


@pytest.mark.parametrize("trouble", ["sys.stderr.close()", RAISING_HANDLER], ids=["closed", "raising"])
def test_a_warning_that_cannot_be_logged_costs_neither_the_host_nor_the_run(trouble, provider, runs):
    program = f"{trouble}\nwith ocp.run():\n    ask(model='unlisted')\nprint('done')"

    assert output_of(program, provider) == ["200", "done"]
    assert runs.one()["attempts"][0]["cost"]["requests"] == 1
