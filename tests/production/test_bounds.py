"""Counts, not times: `benchmarks/load.py` has the times."""

import _thread
import os
import time

import pytest

import ocp_integrations as ocp
from ocp_integrations.storage import background, service
from ocp_integrations.storage.background import Worker
from ocp_integrations.storage.journal import Journal
from ocp_integrations.storage.service import Storage
from tests.production.faults import traced_by
from tests.production.processes import wait_until
from tests.production.work import WORKFLOW, begin, journaled, record, spend


@pytest.mark.foreign  # too many to check
def test_memory_and_threads_are_flat_over_10_000_runs(start):
    program = start("""
        import gc

        def some_runs(count):
            for number in range(count):
                call = begin(1, labels={"number": number})
                if number % 10:  # the rest are abandoned
                    call.end("paused" if number % 10 == 1 else None)
                threads.add(len(sys._current_frames()))
            gc.collect()
            assert ocp.flush()
            gc.collect()
            return sys.getallocatedblocks()

        threads = set()
        before = some_runs(500)
        print(some_runs(10_000) - before, max(threads), len(os.listdir(os.environ["OCP_OUTPUT"])))
    """)
    more_objects, most_threads, files = map(int, program.finish())
    assert more_objects < 5000
    assert most_threads <= 4
    assert files >= 10_500


def test_idle_threads_go_away_and_come_back(start, runs):
    program = start("""
        from pathlib import Path
        from tests.production.processes import wait_until

        for _ in range(2):
            call = begin(1)
            wait_until(lambda: journaled(Path(os.environ["OCP_OUTPUT"])))
            del call
            wait_until(lambda: len(sys._current_frames()) == 1)
    """)
    program.finish()
    assert len(runs.all()) == 2


@pytest.mark.foreign  # too large to check
def test_the_work_grows_in_step_with_the_attempts(monkeypatch):
    # Only the longer run would live to be journaled, which adds a few lines to each fact.
    monkeypatch.setattr(Journal, "follow", lambda self, draft: None)

    def lines_run(attempts):
        count = 0

        def trace(frame, event, argument):
            nonlocal count
            count += 1
            return trace

        with traced_by(trace), ocp.RunRecorder().start_call(WORKFLOW) as call:
            for number in range(attempts):
                spend(call, 1, "ab"[number % 2]).end()
        return count

    lines_run(2)
    assert lines_run(10_000) <= 10.1 * lines_run(1000)


def test_a_run_that_waits_wakes_no_thread_and_a_burst_of_facts_is_one_round(runs, monkeypatch):
    rounds = []
    for owner, name in ((Storage, "_tick"), (Journal, "_catch_up")):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda self, work=work: rounds.append(work.__name__) or work(self))
    monkeypatch.setattr(service, "current", Storage())
    call = begin(1)
    wait_until(lambda: b"StepEnded" in journaled(runs.folder))
    time.sleep(0.5)
    assert rounds == ["_tick", "_catch_up"]

    spend(call, 2, "b").end()
    wait_until(lambda: journaled(runs.folder).count(b"StepEnded") == 2)
    time.sleep(0.5)
    assert rounds[2:] in (["_catch_up"], ["_catch_up"] * 2)  # a busy machine can cut the burst in two
    call.end()


def test_a_thread_that_is_slow_to_start_is_started_once(monkeypatch):
    started = []
    monkeypatch.setattr(_thread, "start_new_thread", lambda *arguments: started.append(arguments))
    monkeypatch.setattr(background, "_idle", [])
    worker = Worker(lambda: None)
    for _ in range(100):
        worker.wake()
    assert len(started) == 1


def test_one_thread_serves_one_flush_after_another(start):
    program = start("""
        from ocp_integrations.storage import background
        from tests.production.processes import wait_until

        background._IDLE_SECONDS = 600
        record(1)
        assert ocp.flush()
        wait_until(lambda: len(background._idle) == len(sys._current_frames()) - 1)
        threads = set(sys._current_frames())
        for _ in range(20):
            assert ocp.flush()
            wait_until(lambda: len(background._idle) == len(sys._current_frames()) - 1)
        print(threads == set(sys._current_frames()))
    """)
    assert program.finish() == ["True"]


def test_a_forked_child_does_not_write_to_its_parents_journal(start, runs):
    program = start("""
        from pathlib import Path
        from tests.production.processes import wait_until

        output, call = Path(os.environ["OCP_OUTPUT"]), begin(1)
        wait_until(lambda: b"StepEnded" in journaled(output))
        time.sleep(0.3)
        before = journaled(output)
        if os.fork() == 0:
            spend(call, 2, "b").end()
            time.sleep(0.5)
            os._exit(0)
        os.wait()
        print(journaled(output) == before)
        call.end()
    """)
    assert program.finish() == ["True"]


@pytest.mark.foreign
def test_a_flush_does_not_look_into_every_output_that_was_ever_used(tmp_path, monkeypatch):
    for number in range(150):
        record(1, output=tmp_path / str(number))
    assert ocp.flush()
    listed, listdir = set(), os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.add(path) or listdir(path))
    wait_until(lambda: listed.clear() or (ocp.flush() and 0 < len(listed) <= 8), 20)
