"""A signal handler can run between any two lines of ours. What it raises is the host's, and it may flush."""

import gc
import linecache
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

import pytest

import ocp_integrations as ocp
from ocp_integrations._guard import guarded, ignoring
from ocp_integrations.storage import folder
from tests.production.faults import handled_by, traced_by
from tests.production.processes import wait_until
from tests.production.work import begin, record, spends, work_files
from tests.support.runs import ext

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="no such signal on this system")


@pytest.fixture
def no_stalls(monkeypatch):
    """For a loop over a save's lines. Behind a stalled disk, its runs could overflow the queue."""
    monkeypatch.setattr(folder, "SLOW_SECONDS", 600)


def time_is_up(number, frame):
    raise TimeoutError  # an OSError, like a failed write


def tidy(number, frame):
    del number, frame
    raise TimeoutError


def only_once(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise TimeoutError


class Limit:
    def __call__(self, reason, number, frame):
        del number, frame
        raise TimeoutError


@contextmanager
def handler_called_at_line(number, handler):
    """Calls it as Python would, before that line of ours. The list stays empty if there are fewer."""
    called, lines = [], 0

    def trace(frame, event, argument):
        nonlocal lines
        if not frame.f_globals.get("__name__", "").startswith("ocp_integrations.storage"):
            return None
        # A real handler cannot run between the end of a `with` block and its exit, where a tracer can.
        is_with = "with " in linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
        lines += event == "line" and not is_with
        if lines == number and not called:
            called.append(True)
            handler(signal.SIGUSR1, frame)
        return trace

    with traced_by(trace):
        yield called


@pytest.mark.parametrize("handler", [time_is_up, tidy, only_once, partial(Limit(), "soft")])
def test_the_guard_knows_a_handlers_exception(handler):
    interrupted = guarded(lambda: signal.raise_signal(signal.SIGUSR1))
    with handled_by(handler), pytest.raises(TimeoutError):
        interrupted()
    with handled_by(handler), pytest.raises(TimeoutError), ignoring(OSError):
        signal.raise_signal(signal.SIGUSR1)


@pytest.mark.foreign  # too many to check
@pytest.mark.usefixtures("no_stalls")
@pytest.mark.parametrize("resumed", [False, True])
def test_an_exception_at_any_line_of_a_save_reaches_the_host_and_loses_nothing(runs, resumed):
    record(0)
    for line in range(1, 10_000):
        call = begin(1, resumes=record(0, "paused") if resumed else None)
        reached = False
        try:
            with handled_by(time_is_up), handler_called_at_line(line, time_is_up) as called:
                call.end()
        except TimeoutError:
            reached = True
        assert reached == bool(called), line
        if not called:
            break
    del call
    gc.collect()  # a run that was interrupted early stays open while a traceback's cycle holds it
    assert line > 50
    assert ocp.flush(60)
    assert spends(runs.all()) == [0] + [1] * line


@pytest.mark.foreign
@pytest.mark.usefixtures("no_stalls")
def test_a_flush_at_any_line_of_a_save_stores_the_run_once(runs):
    announced, flushed = [], []

    def flush(number, frame):
        flushed.append((ocp.flush(60), call.run.is_open or len(list(runs.folder.glob("*.json"))) == line))

    for line in range(1, 10_000):
        call = begin(1, on_document=announced.append)
        with handler_called_at_line(line, flush) as called:
            call.end()
        if not called:
            break
    assert ocp.flush(60)
    assert set(flushed) == {(True, True)}
    assert len(announced) == len(runs.all()) == line
    wait_until(lambda: work_files(runs.folder) == [])


def test_a_handler_can_flush_while_the_library_is_being_imported(tmp_path, runs):
    program = """
import signal, sys, ocp_integrations as ocp

class Interrupter:
    def find_spec(self, name, *rest):
        if name.startswith(("ocp_integrations.", "filelock")):
            signal.raise_signal(signal.SIGUSR1)

signal.signal(signal.SIGUSR1, lambda *_: print(ocp.flush(60)))
sys.meta_path.insert(0, Interrupter())
with ocp.run() as run:
    run.usage("gpt-5", input_tokens=1, output_tokens=1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)

    assert (set(done.stdout.split()), done.stderr) == ({"True"}, "")
    assert spends(runs.all()) == [1]


def test_an_interrupted_exit_prints_no_traceback(start, runs):
    program = start("""
        import signal
        from ocp_integrations.storage import folder

        def interrupt_and_hang(*arguments):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        call = begin(1)
        folder._publish = interrupt_and_hang
    """)
    program.finish()
    assert "Traceback" not in program.errors


def test_a_run_that_a_later_exit_hook_ends_is_stored_without_new_threads(start, runs):
    program = start("""
        import _thread, atexit
        from ocp_integrations.storage import background

        background._IDLE_SECONDS = 0

        def refuse(*arguments):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        atexit.register(record, 2)
        call = begin(1)
        atexit.register(setattr, _thread, "start_new_thread", refuse)
    """)
    program.finish()
    assert program.errors == ""
    assert [ext(each["run"], "ending") for each in runs.all()] == ["canceled", "finished"]


def test_an_exception_at_any_line_of_a_timed_write_leaves_the_folder_unstalled(monkeypatch):
    for line in count(1):
        pace = folder.Pace()
        with suppress(TimeoutError), handler_called_at_line(line, time_is_up) as called:
            pace.time(int, is_write=True)
        if not called:
            break
        with monkeypatch.context() as later:
            later.setattr(folder, "SLOW_SECONDS", 0)
            assert not pace.is_stalled, line
    assert line > 3
