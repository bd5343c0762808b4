import errno
import os
import shutil
import subprocess

import pytest

import ocp_integrations as ocp
from ocp_integrations.mapping.history import History
from ocp_integrations.storage import outbox, rendering
from tests.production.processes import command, wait_until
from tests.production.work import begin, record, spend, spends, statuses, tokens_in, work_files
from tests.support.runs import Runs, ext
from tests.support.script import MARKER

IN_A_MOUNT_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]


@pytest.fixture
def blocked(runs):
    """A file stands where the folder should be. Call this to clear the way."""
    runs.folder.write_text("")
    yield runs.folder.unlink
    if runs.folder.is_file():
        runs.folder.unlink()


@pytest.fixture
def on_a_small_disk(start, runs):
    """Starts a program whose output is a real file system of 256 kB, which only that program sees."""
    runs.folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", str(runs.folder)]
    if not shutil.which("unshare") or subprocess.run([*IN_A_MOUNT_NAMESPACE, *mount]).returncode:
        pytest.skip("this system gives no mount namespaces to its users")
    opening = f"""
        import contextlib, shutil, subprocess
        from pathlib import Path
        subprocess.run({mount!r}, check=True)
        output = Path(os.environ["OCP_OUTPUT"])
    """
    ending = """
        print(len(work_files(output)))
        shutil.copytree(output, "copy")
    """
    return lambda code: start(opening + code + ending, before=IN_A_MOUNT_NAMESPACE)


@pytest.mark.parametrize(
    ("trouble", "remedy", "reason"),
    [
        ("(output / 'ballast').write_bytes(bytes(300_000))", "(output / 'ballast').unlink()", errno.ENOSPC),
        (
            "subprocess.run(['mount', '-o', 'remount,ro', output], check=True)",
            "subprocess.run(['mount', '-o', 'remount,rw', output], check=True)",
            errno.EROFS,
        ),
    ],
    ids=["full", "read-only"],
)
def test_runs_outlast_a_disk_that_takes_nothing(on_a_small_disk, tmp_path, trouble, remedy, reason):
    program = on_a_small_disk(f"""
        with contextlib.suppress(OSError):
            {trouble}
        call = begin(1)
        input()
        call.end()
        record(2), record(3)
        print(ocp.flush(), ocp.flush(0.01), len(list(output.glob("*.json"))))
        {remedy}
        print(ocp.flush())
    """)
    wait_until(lambda: "crash journal" in program.errors)
    program.go_on()
    assert program.finish() == ["False", "False", "0", "True", "0"]
    assert spends(Runs(tmp_path / "copy").all()) == [1, 2, 3]
    journal_line, write_line = program.errors.splitlines()
    assert os.strerror(reason) in journal_line
    assert os.strerror(reason) in write_line
    assert "OCP_OUTPUT" in write_line


def test_a_failed_write_is_tried_again_without_being_asked(runs, blocked, warnings_logged):
    announced = []
    record(1, on_document=announced.append)
    record(2)
    assert announced == []
    blocked()
    wait_until(lambda: len(runs.all()) == 2 and announced)
    assert ocp.flush()
    assert len(announced) == len(warnings_logged) == 1


def test_a_waiting_run_is_still_readable_and_takes_more_facts(runs, blocked):
    with ocp.run() as run:
        record(5)
    run.score("quality", 0.5)
    assert run.document.run.signals[0].value == 0.5
    blocked()
    assert ocp.flush()
    assert (tokens_in(runs.one()), len(runs.one()["run"]["signals"])) == (5, 1)


def test_a_resume_joins_a_pause_that_is_still_waiting(runs, blocked):
    run_id = record(100, "paused")
    call = begin(20, resumes=run_id)
    assert call.run.totals().input_tokens == 120
    blocked()
    call.end()
    assert ocp.flush()
    assert (runs.one()["run"]["id"], tokens_in(runs.one())) == (run_id, 120)


@pytest.mark.parametrize(("bound", "value"), [("MAX_RUNS", 3), ("MAX_FACTS", 20)])
def test_past_the_bound_the_oldest_go_and_flush_says_so(
    runs, blocked, monkeypatch, warnings_logged, bound, value
):
    monkeypatch.setattr(outbox, bound, value)
    for tokens in range(1, 7):
        record(tokens)
    blocked()
    assert not ocp.flush(30)
    assert spends(runs.all()) == [4, 5, 6]
    assert sum("being lost" in line for line in warnings_logged) == 1


def test_a_run_that_is_lost_past_the_bound_leaves_memory_though_it_was_journaled(runs, blocked, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_RUNS", 1)
    call = begin(1)
    journal = wait_until(lambda: call.run.draft.journal)
    call.end()
    assert journal._followed
    record(2)
    assert not journal._followed


def test_one_run_that_keeps_failing_holds_up_no_other(runs, blocked, tmp_path):
    record(1, resumes="stuck")
    record(2)
    (tmp_path / "next" / "stuck.ocp.json").mkdir(parents=True)
    runs.folder.with_name("link").symlink_to(tmp_path / "next")
    runs.folder.with_name("link").replace(runs.folder)
    wait_until(lambda: not ocp.flush() and len(list(runs.folder.glob("2*.ocp.json"))) == 1)
    (runs.folder / "stuck.ocp.json").rmdir()
    assert ocp.flush()
    assert spends(runs.all()) == [1, 2]


def test_an_exit_says_what_it_could_not_write(start, blocked):
    program = start("record(1), record(2)")
    program.finish()
    assert "Exiting with 2 runs that could not be written" in program.errors


def test_a_deleted_folder_is_made_again(runs, warnings_logged):
    with ocp.run() as run:
        record(5)
    shutil.rmtree(runs.folder)
    run.label(late="yes")
    assert tokens_in(runs.one()) == 5
    shutil.rmtree(runs.folder)
    record(6)
    assert tokens_in(runs.one()) == 6
    assert warnings_logged == []


def test_a_file_system_without_hard_links(runs, monkeypatch):
    def refuse(*paths, **how):
        raise PermissionError(errno.EPERM, "no hard links")

    monkeypatch.setattr(os, "link", refuse)
    record(1, run_id="same"), record(2, run_id="same")
    assert spends(runs.all()) == [1, 2]
    assert work_files(runs.folder) == []


def test_a_callback_that_raises_or_flushes_harms_nothing(runs, blocked, warnings_logged):
    def callback(document):
        ocp.flush()
        raise RuntimeError(MARKER)

    record(1, on_document=callback)
    blocked()
    assert ocp.flush()
    record(2, on_document=callback)
    assert spends(runs.all()) == [1, 2]
    assert sum("on_document" in line for line in warnings_logged) == 1


@pytest.mark.parametrize("timeout", [-1, float("nan"), float("inf")])
def test_flush_refuses_a_bad_timeout(timeout):
    with pytest.raises(ValueError, match="timeout"):
        ocp.flush(timeout)


def broken(*args):
    raise RuntimeError(MARKER)


@pytest.mark.faulty
def test_a_fault_in_the_mapping_keeps_the_spend(runs, monkeypatch, warnings_logged):
    call = begin(100)
    with monkeypatch.context() as patch:
        patch.setattr(History, "_add_check", broken)
        spend(call, 20, "b").start_check("guard").end()
        call.end("paused")
    document = runs.one()
    assert (tokens_in(document), ext(document["run"], "ending")) == (120, "paused")
    assert ext(document["run"], "spend_only")
    assert len(warnings_logged) == 1

    record(3, resumes=call.run.id)
    assert tokens_in(runs.one()) == 123
    assert statuses(runs.one())[0] == ("a.a1", "settled_unverified")


@pytest.mark.faulty
def test_a_run_that_cannot_be_mapped_at_all_is_left_for_recovery(runs, monkeypatch):
    monkeypatch.setattr(rendering, "build_document", broken)
    record(100)
    assert not ocp.flush()
    assert runs.all() == []
    assert command("recover").startswith("Stored ")
    assert (tokens_in(runs.one()), ext(runs.one()["run"], "ending")) == (100, "finished")
