"""Folders that stall, that several users share, and that lack what a local disk has."""

import errno
import os
import stat
import tempfile
import threading
from pathlib import Path

import pytest

import ocp_integrations as ocp
from ocp_integrations.reading import Corpus
from ocp_integrations.storage import folder
from ocp_integrations.storage.spool import waiting_for
from tests.production.processes import wait_until
from tests.production.work import begin, journaled, record, spends, tokens_in, work_files
from tests.support.runs import Runs

as_root = pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid(), reason="only root can be other users"
)


class Stall:
    """While `let_go` is clear, whatever opens or lists a file under `path` waits."""

    def __init__(self, path, monkeypatch):
        self.path, self.let_go, self.waiting_threads = path, threading.Event(), set()
        monkeypatch.setattr(folder, "SLOW_SECONDS", 0.5)
        for name in ("open", "listdir"):
            monkeypatch.setattr(os, name, self._stalling(getattr(os, name)))

    def _stalling(self, function):
        def stalled(path=".", *args, **kwargs):
            if str(path).startswith(str(self.path)) and not self.let_go.is_set():
                self.waiting_threads.add(threading.get_ident())
                self.let_go.wait(60)
            return function(path, *args, **kwargs)

        return stalled


@pytest.fixture
def stall(tmp_path, monkeypatch):
    made = Stall(tmp_path / "slow", monkeypatch)
    yield made
    made.let_go.set()


def test_a_stalled_folder_holds_up_one_write_and_nothing_else(runs, stall, warnings_logged):
    first = threading.Thread(target=record, args=(1,), kwargs={"output": stall.path})
    first.start()
    wait_until(lambda: stall.waiting_threads)
    assert not ocp.flush(0.6)

    record(2, "paused", output=stall.path)
    slow, healthy = begin(3, output=stall.path), begin(4)
    wait_until(lambda: journaled(runs.folder))
    slow.end(), healthy.end()
    assert not ocp.flush(0.1)
    assert tokens_in(runs.one()) == 4
    assert first.is_alive()
    assert threading.get_ident() not in stall.waiting_threads

    stall.let_go.set()
    assert ocp.flush(60)
    assert spends(Runs(stall.path).all()) == [1, 2, 3]
    assert sum("is slow" in line for line in warnings_logged) == 1


def test_callers_write_again_once_the_folder_is_quick(stall):
    threading.Timer(0.6, stall.let_go.set).start()
    record(1, output=stall.path)

    def is_written_at_once():
        threads = []
        record(1, output=stall.path, on_document=lambda _: threads.append(threading.current_thread()))
        return threads == [threading.current_thread()]

    wait_until(is_written_at_once)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_rewrite_keeps_a_files_permissions(runs, mode):
    run_id = record(1, "paused")
    path = runs.folder / f"{run_id}.ocp.json"
    path.chmod(mode)
    ocp.open_run(run_id).verdict("helpful", True)
    record(2, resumes=run_id)
    assert (tokens_in(runs.one()), stat.S_IMODE(path.stat().st_mode)) == (3, mode)


@as_root
@pytest.mark.parametrize(
    ("owner", "mode"), [((0, 0), 0o777), ((0, 0), 0o1777), ((0, 4000), 0o2770), ((4001, 4000), 0o755)]
)
def test_what_one_user_made_in_a_folder_shuts_no_other_out(start, owner, mode):
    with tempfile.TemporaryDirectory() as shared:  # only its owner may enter pytest's
        os.chown(shared, *owner)
        os.chmod(shared, mode)
        program = start(
            """
            from pathlib import Path
            from tests.production.processes import wait_until

            def work():
                call = begin(1)
                call.run.known_as("trace")
                wait_until(lambda: journaled(Path(os.environ["OCP_OUTPUT"])))
                call.end("paused")
                for _ in range(40):  # most of the locks
                    ocp.open_run(record(0)).verdict("helpful", True)
                record(2, resumes="trace")
                print(ocp.flush())

            os.umask(0o077)
            work()
            os.setgroups([]), os.setgid(4000), os.setuid(4001)
            os.umask(0o022)
            work()
            """,
            OCP_OUTPUT=shared,
        )
        assert (program.finish(), program.errors) == (["True", "True"], "")
        assert spends(Runs(Path(shared)).all())[-2:] == [3, 3]


@as_root
def test_a_resume_of_a_document_that_this_user_may_not_change_is_a_continuation(start):
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o1777)
        code = """
            os.umask(0o022)
            readable, private = record(100, "paused"), record(200, "paused")
            record(0, resumes=record(0, "paused"))
            os.chmod(f"{os.environ['OCP_OUTPUT']}/{private}.ocp.json", 0o600)
            os.setgid(4000), os.setuid(4001)
            record(1, resumes=readable), record(2, resumes=private)
            print(ocp.flush())
        """
        assert start(code, OCP_OUTPUT=shared).finish() == ["True"]
        assert sorted(run.spend.tokens for run in Corpus(shared)) == [0, 101, 202]


def test_a_mount_with_neither_link_nor_rename(runs, monkeypatch, warnings_logged):
    def refuse(*paths, **how):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    for name in ("link", "rename", "replace"):
        monkeypatch.setattr(os, name, refuse)
    record(1, run_id="same"), record(2, run_id="same")
    call = begin(30, resumes=record(400, "paused"))
    wait_until(lambda: journaled(runs.folder))
    call.end()
    assert ocp.flush()
    assert (spends(runs.all()), work_files(runs.folder), warnings_logged) == ([1, 2, 430], [], [])


def test_only_a_dead_writers_journal_is_waiting(start, runs, warnings_logged):
    here = start("call = begin(1); input()")
    there = start("import socket; socket.gethostname = lambda: 'pod-a'; call = begin(2); input()")
    wait_until(lambda: journaled(runs.folder).count(b'"RequestSent"') == 2)
    assert not waiting_for(str(runs.folder))
    here.kill(), there.kill()
    assert waiting_for(str(runs.folder)) == 2

    record(3)
    ocp.flush()
    assert spends(runs.all()) == [1, 3]
    assert ["ocp recover --all-hosts" in line for line in warnings_logged] == [True]
