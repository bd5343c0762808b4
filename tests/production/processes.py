"""Programs in processes of their own, which a test can talk to and kill."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]

PRELUDE = """\
import os, sys, time
import ocp_integrations as ocp
from tests.production.work import *
"""


def environment(**changes):
    return {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **changes}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


class Program:
    """In the code, `print` answers `hear`, and `input()` waits for `go_on`."""

    def __init__(self, folder, code, *, before=(), **variables):
        script = folder / f"program_{os.urandom(4).hex()}.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        self._errors = script.with_suffix(".log")
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*before, sys.executable, str(script)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=folder,
                env=environment(**variables),
            )

    @property
    def errors(self):
        return self._errors.read_text()

    def hear(self):
        line = self.process.stdout.readline()
        assert line, self.errors
        return line.strip()

    def go_on(self):
        print(file=self.process.stdin, flush=True)

    def finish(self, status=0):
        """The rest of its output, by words."""
        self.process.stdin.close()
        words = self.process.stdout.read().split()
        assert self.process.wait() == status, self.errors
        return words

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.process.stdin.close()
        self.process.stdout.close()


def command(*arguments, status=0):
    """What `ocp` printed, on either stream."""
    result = subprocess.run(
        [sys.executable, "-m", "ocp_integrations", *map(str, arguments)], capture_output=True, text=True
    )
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr
