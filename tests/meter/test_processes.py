"""A child process's model request marks the runs that it may be for, and the child is never held up."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from contextvars import Context
from multiprocessing.reduction import ForkingPickler

import pytest

import ocp_integrations as ocp
from ocp_integrations.document.vocabulary import OUTSIDE_RUNS, UNMETERED_REASONS
from ocp_integrations.recording.children import children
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
def no_earlier_children():
    yield
    children.start_as_child(())


def test_the_total_is_marked_and_the_reason_named(context, provider, runs):
    with ocp.run() as run:
        ask(provider.openai_url)
        in_a_child(context, ask, provider.openai_url)

    assert (run.totals.requests, run.totals.complete) == (1, False)
    assert runs.one()["attempts"][0]["ext"][UNMETERED_REASONS] == ["child_process"]


def test_a_grandchild_marks_it_too(provider):
    with ocp.run() as run:
        in_a_child(FORK, in_a_child, FORK, ask, provider.openai_url)
        assert not run.totals.complete


def test_a_child_that_asks_no_model_leaves_the_total_complete(context):
    with ocp.run() as run:
        in_a_child(context, int)

    assert (run.totals.requests, run.totals.complete) == (0, True)


@pytest.mark.foreign  # one mark stands for several requests
def test_a_shared_pool_is_on_no_runs_bill_and_under_no_runs_limit(context, provider):
    def serve():
        with ocp.run() as run:
            list(pool.map(ask, [provider.openai_url] * 2))
        return run

    with ProcessPoolExecutor(1, context) as pool:
        with ocp.run(max_requests=1, max_usd=1) as starter:
            pool.submit(int).result()
            beside = Context().run(serve)
            ask(provider.openai_url)
        later = serve()
        with ocp.run() as idle:
            pool.submit(int).result()

    totals = [(each.totals.requests, each.totals.complete) for each in (starter, beside, later, idle)]
    assert totals == [(1, False), (0, False), (0, False), (0, True)]


def work(url, with_stray):
    with ocp.run():
        ask(url)
    if with_stray:
        ask(url)


@pytest.mark.parametrize("with_stray", [False, True])
def test_a_forked_worker_records_by_itself(with_stray, provider, runs):
    with ocp.install(), ocp.run() as run:
        in_a_child(FORK, work, provider.openai_url, with_stray)

    paid = [each for each in runs.all() if any("cost" in attempt for attempt in each["attempts"])]
    assert sorted(OUTSIDE_RUNS in each["run"]["ext"] for each in paid) == [False, True][: 1 + with_stray]
    assert run.totals.complete != with_stray


def test_a_child_starts_where_the_library_is_not_installed():
    with ocp.run():
        config = ForkingPickler.dumps(multiprocessing.Process()._config["ocp_integrations"])
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer), 'ocp_integrations' in sys.modules)"

    done = subprocess.run([sys.executable, "-IS", "-c", program], input=bytes(config), capture_output=True)

    assert b"ocp-children" in bytes(config)
    assert (done.stdout.split(), done.stderr) == ([b"None", b"False"], b"")


def test_a_fork_from_a_signal_handler_waits_for_no_lock():
    is_held, has_forked = threading.Event(), threading.Event()

    def hold():
        with run._live.locked():
            is_held.set()
            has_forked.wait(60)

    def fork(*_):
        os.waitpid(os.fork() or os._exit(0), 0)

    earlier = signal.signal(signal.SIGUSR1, fork)
    with ocp.run(max_usd=1) as run:
        holder = threading.Thread(target=hold)
        holder.start()
        is_held.wait(60)
        signal.raise_signal(signal.SIGUSR1)
        assert holder.is_alive()
        has_forked.set()
    signal.signal(signal.SIGUSR1, earlier)


def test_without_a_temporary_folder_any_child_marks_the_total(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    with ocp.run() as run:
        in_a_child(FORK, int)

    assert not run.totals.complete
