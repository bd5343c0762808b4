import pytest

from ocp_integrations.crewai import OCPListener


@pytest.fixture(autouse=True)
def crewai_files(tmp_path, monkeypatch):
    """CrewAI keeps task outputs and flow state in the user's data folder."""
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai-data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def listener(runs, provider):
    made = OCPListener()
    yield made
    made.close()
