"""What the log says, what the sinks hear, and what the state of the world must not change."""

import json
import logging
import platform
import time

import pytest

import ocp_integrations as ocp
from ocp_integrations._guard import guarded
from ocp_integrations._trouble import warn_once
from ocp_integrations.reading import Corpus
from ocp_integrations.recording import live
from ocp_integrations.recording.run import run_of
from ocp_integrations.storage import sinks
from tests.production.processes import wait_until
from tests.production.work import begin, journaled, record, recover, spend, tokens_in, work_files
from tests.support.script import MARKER


def test_many_warnings_of_one_kind_use_up_no_others(warnings_logged):
    for number in range(5000):
        warn_once(("no price", number), "No price for %d.", number)
    warn_once(("write", 28), "The disk is full.")
    assert len(warnings_logged) == 101
    assert warnings_logged[-2:] == [
        "No price for 99. Further warnings of this kind are left out.",
        "The disk is full.",
    ]


@pytest.mark.faulty
def test_a_faults_warning_is_enough_to_report_it(warnings_logged):
    guarded(lambda: int(MARKER))()
    (line,) = warnings_logged
    for wanted in ("ValueError", "test_diagnosis:", ocp.__version__, platform.python_version()):
        assert wanted in line


def test_the_debug_log_says_what_became_of_each_run(runs, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "ocp_integrations")
    assert f"Stored run {record(1)} in {runs.folder}" in caplog.text
    ocp.RunRecorder().hold_run().release()
    assert "no hook saw a call or a request" in caplog.text
    monkeypatch.setenv("OCP_DISABLED", "1")
    assert f"Run {record(1)} is not stored: OCP_DISABLED" in caplog.text


@pytest.mark.parametrize("jump_seconds", [-3600, 3600])
def test_a_step_of_the_wall_clock_changes_no_duration(runs, monkeypatch, jump_seconds):
    began = time.perf_counter()
    call = begin(1)
    monkeypatch.setattr(live, "time_ns", lambda: time.time_ns() + jump_seconds * 10**9)
    time.sleep(0.01)
    call.end()
    (run,) = Corpus(runs.folder)
    assert 0.01 <= run.seconds <= time.perf_counter() - began


def test_a_thread_that_is_paused_as_it_reads_the_clocks_shifts_no_time(monkeypatch):
    pauses = iter([0.3])

    def slow_clock():
        if pause := next(pauses, 0):
            time.sleep(pause)
        now = time.time_ns()
        if pause:
            time.sleep(pause)
        return now

    monkeypatch.setattr(live, "time_ns", slow_clock)
    call = begin(1)
    before, now, after = time.time_ns() // 1000, call.run.now(), time.time_ns() // 1000
    call.end()
    assert before - 290_000 < now < after + 290_000


def test_a_verdict_of_work_that_no_hook_saw_is_about_the_run(runs, warnings_logged):
    with ocp.run() as run:
        run.verdict("no call", False, of="writer")
        record(1)
        run.verdict("not run yet", False, of="b")
    run_of(begin(2, resumes="gone").run).verdict("before the pause", False, of="other")
    signals = runs.all()[0]["run"]["signals"]
    assert [(each["name"], "at_attempt" in each) for each in signals] == [
        ("no call", False),
        ("not run yet", False),
    ]
    assert len(warnings_logged) == 3


@pytest.mark.parametrize(
    "node", ["editor", "write", "rewriter", "writers", "Writer", "step21", "editor/lint"]
)
def test_a_verdict_of_a_node_in_a_workflow_that_no_hook_saw_is_about_the_run(runs, warnings_logged, node):
    seen = ocp.Workflow("seen", "custom", (ocp.Piece("writer"), ocp.Piece("step12")))
    with ocp.run() as run:
        with ocp.RunRecorder().start_call(seen) as call:
            spend(call, 1, "writer").end()
        run.verdict("review", False, of=node)
    (signal,) = runs.one()["run"]["signals"]
    assert (signal["value"], "at_attempt" in signal) == ("reject", False)
    assert ["there is: writer" in line for line in warnings_logged] == [True]


def test_totals_that_lack_the_time_before_a_pause_are_not_complete():
    with begin(2, resumes="gone") as call:
        assert not call.run.totals().complete
    with begin(2, resumes=record(1, "paused")) as call:
        assert call.run.totals().complete


def test_a_discarded_run_leaves_nothing(runs):
    call = begin(1)
    wait_until(lambda: journaled(runs.folder))
    call.run.discard()
    call.end()
    assert ocp.flush()
    assert (runs.all(), work_files(runs.folder)) == ([], [])


def test_a_sink_hears_of_each_write_once(runs, start, monkeypatch):
    def sink(change, options):
        tokens = [data and tokens_in(json.loads(data)) for data in (change.before, change.after)]
        heard.append((change.source, *tokens))

    heard = []
    monkeypatch.setattr(sinks, "_sinks", {})
    sinks.add_sink(sink), sinks.add_sink(sink)
    call = begin(20, resumes=record(100, "paused"))
    call.end()
    spend(call, 3).end()
    ocp.open_run(call.run.id).verdict("helpful", True)
    assert heard[:2] == [("run", None, 100), ("run", 100, 120)]
    assert heard[2:] == [("run", 120, 123), ("run", 123, 123), ("signal", 123, 123)]

    assert ocp.flush()
    crashing = start("call = begin(7); input()")
    wait_until(lambda: b"RequestEnded" in journaled(runs.folder))
    crashing.kill()
    recover(runs), recover(runs)
    assert heard[5:] == [("recovery", None, 7)]
