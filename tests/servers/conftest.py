import json
import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from ocp_integrations.storage.bucket import Bucket
from ocp_integrations.storage.remote_tree import RemoteTree
from tests.production.fixtures import fresh_storage, start  # noqa: F401
from tests.servers import programs
from tests.servers.link import Link
from tests.servers.programs import HOST
from tests.support.checks import check_document
from tests.support.script import MARKER


@contextmanager
def running(start_server):
    # Not under pytest's folder, which only its owner may enter, and whose paths are too long for sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        server, port = start_server(Path(folder))
        with server:
            server.wait_until(lambda: programs.accepts(port))
            yield server, port


@pytest.fixture(scope="session")
def redis_url():
    with running(programs.redis) as (_, port):
        yield f"redis://{HOST}:{port}"


@pytest.fixture(scope="session")
def postgres_url():
    import psycopg

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    with running(programs.postgres) as (server, port):
        url = f"postgresql://test@{HOST}:{port}/postgres"
        server.wait_until(answers)
        yield url
        server.stop(signal.SIGINT)  # it frees its shared memory


@pytest.fixture(scope="session")
def s3_port():
    """Every client, here and in child processes, gets explicit credentials and this loopback endpoint.

    They are never taken away, so that not even an upload at exit looks for an instance's credentials.
    """
    with running(programs.seaweedfs) as (server, port):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_ACCESS_KEY_ID=programs.S3_KEY,
            AWS_SECRET_ACCESS_KEY=programs.S3_SECRET,
            AWS_REGION="us-east-1",
            AWS_ENDPOINT=f"http://{HOST}:{port}",
            AWS_ALLOW_HTTP="true",
            AWS_EC2_METADATA_DISABLED="true",
        )

        def takes_objects():
            with suppress(OSError):
                for name in ("bucket", "volume"):  # the first writes make these, which can take many seconds
                    Bucket("s3://runs").write(name, bytes(10_000))
                return True

        server.wait_until(takes_objects)
        yield port


class RemoteRuns:
    def __init__(self, url, spool):
        self.url, self.spool = url, spool

    def all(self):
        tree = RemoteTree(self.url)
        contents = [tree.read(name).data for name in tree.listing().documents]
        assert not any(MARKER.encode() in content for content in contents)
        documents = sorted(map(json.loads, contents), key=lambda document: document["run"]["started_at"])
        for document in documents[:50]:
            check_document(document)
        return documents

    def one(self):
        (document,) = self.all()
        return document

    def spooled(self, pattern="*"):
        return [path for path in self.spool.glob(f"*/{pattern}") if path.is_file()]


@pytest.fixture
def bucket(s3_port, runs, tmp_path, monkeypatch):
    """Points `OCP_OUTPUT` at a new prefix."""
    remote = RemoteRuns(f"s3://runs/team a/{os.urandom(4).hex()}", tmp_path / "spool")
    monkeypatch.setenv("OCP_OUTPUT", remote.url)
    monkeypatch.setenv("OCP_SPOOL", str(remote.spool))
    return remote


@pytest.fixture
def link(s3_port):
    """For programs that are started with `AWS_ENDPOINT=link.url`."""
    with Link(s3_port) as made:
        yield made


@pytest.fixture(params=["folder", "bucket"])
def output(request, runs):
    return runs if request.param == "folder" else request.getfixturevalue("bucket")
