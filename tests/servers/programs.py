"""Real servers on loopback, started from PATH. `.ci/servers` installs them."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from tests.production.processes import wait_until

HOST = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH; .ci/servers installs it")


def accepts(port):
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


class Server:
    """A process group of our own, with its output in a file."""

    def __init__(self, command, log, **popen):
        self.log = log
        with open(log, "ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **popen
            )

    def wait_until(self, ready):
        def alive_and_ready():
            assert self.process.poll() is None, self.log.read_text()
            return ready()

        wait_until(alive_and_ready)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


S3_KEY, S3_SECRET = "test-key", "test-secret"


def seaweedfs(folder):
    """The server and its S3 port."""
    roles = ("master", "volume", "filer", "s3")
    flags = [f"-{role}.port{kind}" for role in roles for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    identity = {
        "name": "test",
        "credentials": [{"accessKey": S3_KEY, "secretKey": S3_SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        *(program("weed"), "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *(f"{flag}={port}" for flag, port in ports.items()),
        *("-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"),
        *("-volume.max=100", "-volume.minFreeSpace=0"),
        *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
        *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"),
    ]
    return Server(command, folder / "log", cwd=folder), ports["-s3.port"]


def redis(folder):
    """The server and its port."""
    (port,) = free_ports(1)
    command = [program("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    return Server(command, folder / "log", cwd=folder), port


def postgres(folder):
    """The server and its port."""
    (port,) = free_ports(1)
    how = {"cwd": folder}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        how["user"] = "nobody"
        shutil.chown(folder, "nobody")
    data = folder / "data"
    initdb = [program("initdb"), data, "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync"]
    subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, **how)
    command = [program("postgres"), "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
    return Server(command, folder / "log", **how), port
