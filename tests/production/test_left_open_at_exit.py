"""What a program leaves open is dropped as Python shuts down, when nothing can be written any more."""

import subprocess
import sys

import pytest

START = """
import sys, urllib.request, ocp_integrations as ocp
from ocp_integrations.storage import service

service.EXIT_WAIT_SECONDS = 3600  # so that a wait for a thread that is gone never ends

def ask():
    return urllib.request.urlopen(sys.argv[1], b'{"model": "gpt-5", "messages": [], "stream": true}')
"""
LEFT_OPEN = {
    "a reply": "with ocp.run():\n    reply = ask()\n    reply.readline()",
    "a block": "def steps():\n    with ocp.run():\n        yield ask().read()\nleft = steps()\nnext(left)",
}


@pytest.mark.foreign  # the stream has no usage
@pytest.mark.parametrize("program", LEFT_OPEN.values(), ids=LEFT_OPEN)
def test_the_run_is_stored_and_the_exit_does_not_wait(program, provider, runs):
    command = [sys.executable, "-c", START + program, f"{provider.openai_url}/chat/completions"]

    done = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert (done.returncode, " raised " in done.stderr) == (0, False)
    assert runs.one()
