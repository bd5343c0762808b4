import json
import logging
import os
from contextlib import suppress

import pytest

from tests.support import offline, tracing

offline.go_offline()
tracing.let_threads_take_turns()
os.environ["HF_HUB_OFFLINE"] = "1"  # LiteLLM would fetch tokenizers
pytest.register_assert_rewrite("tests.support.checks", "tests.costs.matrix")

from ocp_integrations import _guard, _trouble  # noqa: E402
from tests.support import checks  # noqa: E402
from tests.support.cloud import cloud  # noqa: E402, F401
from tests.support.provider import Provider  # noqa: E402
from tests.support.runs import Runs  # noqa: E402
from tests.support.script import MARKER  # noqa: E402


@pytest.fixture
def provider(monkeypatch):
    """The loopback provider. The OpenAI and Anthropic clients find it through the environment."""
    server = Provider()
    monkeypatch.setenv("OPENAI_API_KEY", f"key-{MARKER}")
    monkeypatch.setenv("OPENAI_BASE_URL", server.openai_url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"key-{MARKER}")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    yield server
    server.close()


@pytest.fixture
def warnings_logged():
    """The library's log lines so far in this test."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(handler.format(record))
    _trouble._warned.clear()
    _trouble.logger.addHandler(handler)
    yield lines
    _trouble.logger.removeHandler(handler)


@pytest.fixture(autouse=True)
def runs(request, tmp_path, monkeypatch, warnings_logged):
    """Points `OCP_OUTPUT` at a new folder, and afterwards checks every document under `tmp_path`."""
    for name in [name for name in os.environ if name.startswith("OCP_")]:
        monkeypatch.delenv(name)
    folder = tmp_path / "ocp-runs"
    monkeypatch.setenv("OCP_OUTPUT", str(folder))
    faults = []
    if not request.node.get_closest_marker("faulty"):
        monkeypatch.setattr(_guard, "report_fault", lambda hook, error: faults.append(error))
    server = request.getfixturevalue("provider") if "provider" in request.fixturenames else None

    yield Runs(folder)

    if faults:
        raise faults[0]
    refused, offline.refused_hosts[:] = list(offline.refused_hosts), []
    assert refused == []
    assert MARKER not in "\n".join(warnings_logged)
    if request.node.get_closest_marker("foreign"):
        return
    paths = set(tmp_path.rglob("*.ocp.json"))
    documents = [json.loads(path.read_bytes()) for path in paths]
    for document in documents:
        checks.check_document(document)
        checks.check_text_only_in_ext(document)
    if not request.node.get_closest_marker("full_privacy"):
        for path in paths | {path for path in folder.rglob("*") if path.is_file()}:
            with suppress(FileNotFoundError):  # the journal's thread removes its files in the background
                assert MARKER.encode() not in path.read_bytes(), path
    if server is not None:
        checks.check_ledger(documents, server.ledger)
