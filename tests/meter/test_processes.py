"""A child process's requests count in the run that started it, and under its limits."""

import json
import multiprocessing
import tempfile
import urllib.request
from concurrent.futures import ProcessPoolExecutor

import pytest

import ocp_integrations as ocp
from ocp_integrations.document.vocabulary import UNMETERED_REASONS
from tests.support.script import MARKER

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
FORK = multiprocessing.get_context("fork")


def ask(url):
    body = {"model": "gpt-5", "messages": [{"role": "user", "content": MARKER}]}
    with urllib.request.urlopen(f"{url}/chat/completions", json.dumps(body).encode()) as response:
        return json.load(response)


def in_a_child(context, function, *args):
    child = context.Process(target=function, args=args)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.fixture(params=["fork", "spawn", "forkserver"])
def context(request):
    return multiprocessing.get_context(request.param)


@pytest.fixture(autouse=True)
def leaves_no_file(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert list(folder.glob("ocp-*")) == []


def test_a_pools_requests_count_once(context, provider, exact, runs):
    with ocp.run() as run, context.Pool(2) as pool:
        for response in pool.map(ask, [provider.openai_url] * 4):
            run.usage(response)

    exact(run, requests=4)
    assert runs.one()["attempts"][0]["cost"]["requests"] == 4


def test_a_grandchild_pays_in_the_step_that_started_its_parent(context, provider, runs):
    workflow = ocp.Workflow("fan-out", harness="test", pieces=(ocp.Piece("work"),))

    with ocp.RunRecorder().start_call(workflow) as call, call.start_step("work"):
        in_a_child(context, in_a_child, context, ask, provider.openai_url)

    assert [(each["node"], each["cost"]["requests"]) for each in runs.one()["attempts"]] == [("work", 1)]


def test_a_limit_counts_the_parent_and_all_children(context, provider, exact):
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=3) as run:
        ask(provider.openai_url)
        in_a_child(context, ask, provider.openai_url)
        with ProcessPoolExecutor(1, context) as pool:
            list(pool.map(ask, [provider.openai_url] * 3))

    exact(run, requests=3)


def test_a_child_that_asks_no_model_leaves_the_total_complete(context):
    with ocp.run() as run:
        in_a_child(context, int)

    assert (run.totals.requests, run.totals.complete) == (0, True)


def ask_and_flush(url):
    ask(url)
    ocp.flush()


def test_a_worker_that_outlives_the_run_is_outside_any(provider, exact, runs):
    with ocp.install(), ProcessPoolExecutor(1, FORK) as pool:
        with ocp.run() as run:
            pool.submit(ask, provider.openai_url).result()
        exact(run)
        pool.submit(ask_and_flush, provider.openai_url).result()

    assert [each["attempts"][0]["cost"]["requests"] for each in runs.all()] == [1, 1]


def test_without_a_temporary_folder_the_total_is_marked(tmp_path, monkeypatch, runs):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    with ocp.run() as run:
        in_a_child(FORK, int)

    assert not run.totals.complete
    assert runs.one()["attempts"][0]["ext"][UNMETERED_REASONS] == ["child_process"]
