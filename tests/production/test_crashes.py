import json
import shutil
import signal
import threading

import pytest

import ocp_integrations as ocp
from ocp_integrations.reading import read_run
from ocp_integrations.storage import journal, service
from tests.production.processes import command, wait_until
from tests.production.work import (
    begin,
    journaled,
    record,
    recover,
    spend,
    spends,
    statuses,
    tokens_in,
    work_files,
)
from tests.support.runs import ext
from tests.support.script import MARKER

MID_RUN = f"""
    prices = dict(models={{"gpt-4o": dict(input=1000.0, output=1.0)}})
    call = begin(100, labels=dict(tenant="acme"), prices=prices)
    call.start_step("b").end(error=ValueError("{MARKER}"))
    spend(call, 20, "b").start_request("gpt-4o")
    input()
    call.end()
"""


def wait_for_journal(runs, requests):
    wait_until(lambda: journaled(runs.folder).count(b'"RequestSent"') >= requests)


@pytest.fixture
def writer(start, runs):
    """A process in the middle of a run, all of which is in its journal."""
    program = start(MID_RUN)
    wait_for_journal(runs, 3)
    return program


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_recover_writes_a_killed_run(writer, runs, how):
    writer.process.send_signal(how)
    writer.finish(-how)
    assert runs.all() == []
    assert MARKER.encode() not in journaled(runs.folder)

    printed = command("recover")

    document = runs.one()
    assert printed == f"Recovered {runs.folder / document['run']['id']}.ocp.json\n"
    assert statuses(document) == [("a.a1", "settled_unverified"), ("b.a1", "failed"), ("b.a2", "lost")]
    assert tokens_in(document) == 120
    assert document["attempts"][0]["cost"]["usd"] == pytest.approx(0.1)
    assert ext(document["attempts"][2], "unmetered_requests") == 1
    assert ext(document["run"], "ending") == "lost"
    assert document["run"]["labels"] == {"tenant": "acme"}
    assert work_files(runs.folder) == []
    assert command("recover", runs.folder) == "Nothing to recover.\n"


def test_a_run_killed_with_no_step_at_work_is_not_complete_either(start, runs):
    program = start("""
        with ocp.run() as run:
            run.usage("gpt-4o", input_tokens=100)
            input()
    """)
    wait_for_journal(runs, 1)
    program.kill()
    recover(runs)

    assert (statuses(runs.one()), tokens_in(runs.one())) == ([("run.a1", "lost")], 100)
    assert not read_run(runs.one()).spend.complete


def test_a_live_run_is_never_touched(writer, runs):
    assert "live processes" in command("recover", "--all-hosts")
    assert runs.all() == []
    writer.go_on()
    writer.finish()
    assert ext(runs.one()["run"], "ending") == "finished"
    assert work_files(runs.folder) == []


def test_a_later_process_recovers_by_itself_however_short_its_life(writer, runs, start):
    writer.kill()
    start("record(7)").finish()
    assert spends(runs.all()) == [7, 120]


def test_a_later_process_recovers_while_it_goes_on(writer, runs, start):
    writer.kill()
    start("call = begin(7); input()")
    assert tokens_in(wait_until(runs.all)[0]) == 120


def test_another_hosts_journal_is_taken_only_when_told(start, runs):
    program = start("""
        import socket
        socket.gethostname = lambda: "another"
        call = begin(100)
        input()
    """)
    wait_for_journal(runs, 1)
    program.kill()
    record(7)
    assert ocp.flush()
    assert "--all-hosts" in command("recover")
    assert spends(runs.all()) == [7]
    command("recover", "--all-hosts")
    assert spends(runs.all()) == [7, 100]


def test_a_journal_cut_anywhere_is_read_up_to_the_cut(writer, runs):
    writer.kill()
    (path,) = runs.folder.rglob("*.journal")
    whole = path.read_bytes()
    for cut in range(len(whole)):
        lines = whole[:cut].count(b"\n")
        assert sum(len(part.facts) for part in journal.read(whole[:cut])) == max(0, lines - 1)

    path.write_bytes(whole[: whole.rindex(b'"RequestEnded"') + 20] + bytes(50))
    recover(runs)
    assert tokens_in(runs.one()) == 100


@pytest.mark.parametrize("damage", [(b'"version":1', b'"version":99'), (b'"StepEnded"', b"}{")])
def test_a_journal_that_cannot_be_read_is_named_and_kept(writer, runs, damage):
    writer.kill()
    (path,) = runs.folder.rglob("*.journal")
    path.write_bytes(path.read_bytes().replace(*damage))
    assert path.name in command("recover", status=1)
    assert path.exists()


@pytest.mark.parametrize("flaw", ["call.start_step('b').note('odd', object())", "call.start_step(7)"])
def test_one_flawed_run_costs_the_others_in_its_journal_nothing(start, runs, flaw):
    program = start(f"call = begin(1); {flaw}; other = begin(30303); input()")
    wait_until(lambda: b"[30303," in journaled(runs.folder))
    program.kill()
    recover(runs)
    assert 30303 in spends(runs.all())


def test_recover_names_a_folder_that_is_not_there(tmp_path):
    assert "no folder" in command("recover", tmp_path / "typo", status=2)


def test_a_run_that_was_stored_just_before_the_crash_is_left_as_it_is(writer, runs, tmp_path):
    shutil.copytree(runs.folder / ".ocp", tmp_path / "before")
    writer.go_on()
    writer.finish()
    finished = runs.one()
    shutil.copytree(tmp_path / "before", runs.folder / ".ocp", dirs_exist_ok=True)
    assert recover(runs).lost == []
    assert runs.one() == finished


def test_only_open_runs_are_recovered_from_a_journal_that_has_been_compacted(start, runs):
    program = start("""
        from ocp_integrations.storage import journal
        journal._MIN_WASTE = 0
        calls = [begin(tokens) for tokens in range(1, 11)]
        input()
        for call in calls[2:]:
            call.end()
        input()
        calls[1].end()
        print("ended")
        input()
    """)
    wait_for_journal(runs, 10)
    program.go_on()
    wait_until(lambda: journaled(runs.folder).count(b'"RequestSent"') == 2)
    program.go_on()
    program.hear()
    program.kill()
    for path in runs.folder.glob("*.ocp.json"):
        path.unlink()  # shipped elsewhere
    recover(runs)
    assert tokens_in(runs.one()) == 1


def test_a_crash_after_a_resume_keeps_the_spend_from_before_the_pause(start, runs):
    run_id = record(100, "paused")
    program = start(f"call = begin(20, resumes={run_id!r}); spend(call, 3, 'b'); input()")
    wait_for_journal(runs, 2)
    program.kill()
    recover(runs)
    assert (runs.one()["run"]["id"], tokens_in(runs.one())) == (run_id, 123)
    assert statuses(runs.one())[-1] == ("b.a2", "lost")


def test_a_writer_killed_while_it_stores_leaves_only_whole_documents(start, runs):
    program = start("""
        run = ocp.open_run(record(1))
        print("writing")
        while True:
            record(1)
            run.event("tick")
    """)
    program.hear()
    wait_until(lambda: len(list(runs.folder.iterdir())) > 20)
    program.kill()
    for path in runs.folder.iterdir():
        assert path.name.startswith(".") or tokens_in(json.loads(path.read_bytes())) == 1
    ocp.open_run(runs.all()[0]["run"]["id"]).event("its lock is free")


def test_a_journal_survives_the_deletion_of_its_folder(start, runs):
    program = start("call = begin(100); input(); spend(call, 20, 'b'); input()")
    wait_for_journal(runs, 1)
    shutil.rmtree(runs.folder)
    program.go_on()
    wait_for_journal(runs, 2)
    assert recover(runs).in_use == 1
    program.kill()
    recover(runs)
    assert tokens_in(runs.one()) == 120


def test_the_journal_follows_a_run_to_another_output(runs, tmp_path):
    call = begin(100)
    wait_for_journal(runs, 1)
    with call, ocp.run(output=tmp_path / "other"):
        wait_until(lambda: journaled(tmp_path / "other"))
        assert work_files(runs.folder) == []
    assert work_files(tmp_path / "other") == []


def test_runs_that_close_while_they_are_journaled_are_each_stored_once(runs, monkeypatch):
    monkeypatch.setattr(service, "_TICK_SECONDS", 1e-4)
    monkeypatch.setattr(journal, "_GATHER_SECONDS", 0)
    stop = threading.Event()

    def tick_without_rest():
        while not stop.is_set():
            service.current._tick()

    ticker = threading.Thread(target=tick_without_rest)
    ticker.start()
    for tokens in range(1, 41):
        call = begin(tokens)
        stop.wait(tokens % 3 / 1000)
        call.end()
    stop.set()
    ticker.join()
    wait_until(lambda: work_files(runs.folder) == [])
    assert spends(runs.all()) == list(range(1, 41))


def test_runs_still_open_at_a_normal_exit_are_written(start, runs):
    program = start("kept = spend(begin(100), 20, 'b'); spend(begin(3), 4, 'b'); sys.exit(3)")
    program.finish(3)
    assert program.errors == ""
    assert spends(runs.all()) == [7, 120]
    assert {statuses(document)[-1] for document in runs.all()} == {("b.a1", "canceled")}
    assert work_files(runs.folder) == []


def test_sigterm_can_be_made_a_normal_exit(start, runs):
    program = start("""
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        call = begin(100)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    """)
    program.finish(143)
    assert (tokens_in(runs.one()), ext(runs.one()["run"], "ending")) == (100, "canceled")


def test_a_run_that_nothing_refers_to_is_written_without_being_asked(runs):
    spend(begin(100), 20, "b")
    (document,) = wait_until(runs.all)
    assert (tokens_in(document), ext(document["run"], "ending")) == (120, "canceled")


def test_ctrl_c_while_a_run_is_stored_reaches_the_host_and_loses_nothing(start, runs):
    program = start("""
        link = os.link
        def interrupted(*paths, **how):
            os.link = link
            raise KeyboardInterrupt
        os.link = interrupted
        try:
            record(100)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert program.finish() == ["interrupted"]
    assert ext(runs.one()["run"], "ending") == "finished"
    assert work_files(runs.folder) == []
