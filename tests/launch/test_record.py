import os
import signal
import subprocess
import sys
import textwrap
import venv

import pytest

from tests.support.runs import ext
from tests.support.script import Bill, Say

ASK = 'import openai; openai.OpenAI().responses.create(model="gpt-4.1", input="Hello")'
COUNT_SIGNALS = """
    import signal, sys, time
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    print("ready", flush=True)
    while not heard:
        time.sleep(0.01)
    time.sleep(1)
    sys.exit(len(heard) + 10)
"""


@pytest.fixture(autouse=True)
def a_cent_a_request(provider):
    provider.answer = lambda asked: Say(bill=Bill(input=1000, output=1000))


def start(code, *options, python=sys.executable, ctrl_c=signal.SIG_DFL, **how):
    command = [sys.executable, "-m", "ocp_integrations", "record", *options, "--"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [*command, python, "-c", textwrap.dedent(code)],
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, ctrl_c),
        **pipes | how,
    )


def record(code, *options, given="", **how):
    process = start(code, *options, **how)
    return *process.communicate(given), process.returncode


def test_streams_and_exit_status_are_the_programs(runs):
    code = f"import sys; {ASK}; print(input().upper()); print('trouble', file=sys.stderr); sys.exit(3)"

    out, err, status = record(code, "--label", "app=desk", given="quiet\n")

    assert (out, status) == ("QUIET\n", 3)
    assert err == f"trouble\nocp: 1 run, $0.0100, in {runs.folder}\n"
    assert runs.one()["run"]["labels"] == {"app": "desk"}
    assert ext(runs.one()["run"], "outside_runs") is True


def test_python_children_are_recorded_into_the_same_folder_and_older_runs_are_not_summed(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("OCP_OUTPUT")
    (tmp_path / "elsewhere").mkdir()
    record(ASK, cwd=tmp_path)
    code = f"""
        import multiprocessing, subprocess, sys
        subprocess.run([sys.executable, "-c", {ASK!r}], cwd="elsewhere", check=True)
        for method in ("spawn", "fork"):
            worker = multiprocessing.get_context(method).Process(target=exec, args=({ASK!r},))
            worker.start()
            worker.join()
    """

    assert record(code, cwd=tmp_path)[1] == f"ocp: 3 runs, $0.0300, in {tmp_path / 'ocp-runs'}\n"


def test_a_program_that_records_itself_keeps_its_options_and_is_recorded_once(runs):
    code = f"""
        import ocp_integrations as ocp
        ocp.install(labels={{"own": "yes"}})
        with ocp.run(task="T-1"):
            {ASK}
    """

    assert record(code)[1].startswith("ocp: 1 run, $0.0100")
    assert runs.one()["run"]["labels"] == {"own": "yes"}


def test_the_programs_own_sitecustomize_runs_and_nothing_heavy_is_loaded(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWN = True")
    code = """
        import sitecustomize, sys
        ours = [each for each in sys.path if "startup" in each]
        print(sitecustomize.OWN, ours, {"ssl", "pydantic"} & {*sys.modules})
    """
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])

    assert record(code, env=os.environ | {"PYTHONPATH": path}) == ("True [] set()\n", "ocp: no runs\n", 0)


def test_a_python_without_the_library_runs_and_is_named(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    alone = os.environ | {"PYTHONPATH": ""}

    out, err, status = record("print(1)", python=tmp_path / "bare/bin/python", cwd=tmp_path, env=alone)

    assert (out, status) == ("1\n", 0)
    assert err == "ocp: no runs; a Python that cannot import ocp_integrations went unrecorded\n"


@pytest.mark.parametrize(
    "first", ["http.client", "urllib.request", "http.cookiejar", "http.server", "httpx2"]
)
def test_recording_begins_whichever_client_is_imported_first(runs, first):
    _, err, status = record(f"import {first}; {ASK}")

    assert (err, status) == (f"ocp: 1 run, $0.0100, in {runs.folder}\n", 0)


def test_a_limit_holds(provider):
    _, err, status = record(f"for _ in range(10): {ASK}", "--max-requests", "2")

    assert status == 1 and "max_requests=2" in err
    assert len(provider.ledger) in (2, 3, 4)  # a new minute is a new run


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(send):
    process = start(COUNT_SIGNALS)
    process.stdout.readline()
    send(process.pid, signal.SIGINT)

    assert (process.communicate()[1], process.returncode) == ("ocp: no runs\n", 11)


def test_death_by_a_signal_is_passed_on():
    process = start("print(flush=True); input()")
    process.stdout.readline()
    process.terminate()

    assert process.wait() == -signal.SIGTERM
    assert process.communicate()[1] == "ocp: no runs\n"


def test_an_ignored_signal_stays_ignored():
    code = "import signal; print(signal.getsignal(signal.SIGINT).name)"

    assert record(code, ctrl_c=signal.SIG_IGN)[0] == "SIG_IGN\n"


def test_a_command_that_cannot_start_or_a_bad_option_is_a_clear_error():
    assert record("", python="no-such-python")[1:] == (
        "ocp: cannot run no-such-python: No such file or directory\n",
        127,
    )
    out, err, status = record("print('ran')", "--max-usd", "0,5")
    assert (out, status) == ("", 2) and "decimal point" in err
