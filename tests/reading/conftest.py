import gzip
import json
from importlib.resources import files

import pytest
from typer.testing import CliRunner

from ocp_integrations._trouble import logger
from ocp_integrations.cli.app import app


@pytest.fixture
def cli(monkeypatch):
    """Runs a command in this process, and checks its exit code."""
    monkeypatch.setattr(logger, "disabled", False)  # so that it is put back after a --reprice

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def reported(cli):
    """`ocp report --json`, with the rows by their keys."""

    def invoke(*arguments):
        report = json.loads(cli("report", *arguments, "--json").stdout)
        keys = (row["key"] for row in report["rows"])
        hashable = (tuple(key) if isinstance(key, list) else key for key in keys)
        return report | {"rows": dict(zip(hashable, report["rows"], strict=True))}

    return invoke


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The runs that ship with loopmath: their folder, and the documents."""
    folder = tmp_path_factory.mktemp("bundle")
    archives = (each for each in (files("loopmath") / "priors/bundle").iterdir() if each.name.endswith(".gz"))
    lines = [line for archive in archives for line in gzip.decompress(archive.read_bytes()).splitlines()]
    for number, line in enumerate(lines):
        (folder / f"{number}.ocp.json").write_bytes(line)
    return folder, [json.loads(line) for line in lines]
