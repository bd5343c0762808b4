import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import ocp_integrations as ocp
from ocp_integrations.storage import outbox
from ocp_integrations.storage.bucket import Bucket
from tests.production.processes import command, wait_until
from tests.production.work import begin, journaled, record, spends, statuses, tokens_in
from tests.support.runs import ext
from tests.view.pages import data_of, listed


def test_a_run_is_uploaded_in_the_background(bucket, warnings_logged):
    announced = []
    with ocp.run(on_document=announced.append) as run:
        record(100)
    assert len(announced) == 1
    assert run.path == f"{bucket.url}/{run.id}.ocp.json"
    wait_until(bucket.all)
    run.score("quality", 1)
    assert len(run.document.run.signals) == 1
    assert ocp.flush()
    assert (tokens_in(bucket.one()), len(bucket.one()["run"]["signals"])) == (100, 1)
    assert (len(announced), bucket.spooled(), warnings_logged) == (2, [], [])


def test_a_short_program_uploads_before_it_exits_through_a_private_spool(bucket, start, tmp_path):
    program = start("record(1); kept = begin(2)", OCP_SPOOL="", TMPDIR=str(tmp_path))
    program.finish()
    assert (spends(bucket.all()), program.errors) == ([1, 2], "")
    (spool,) = tmp_path.glob("ocp-spool*")
    assert spool.stat().st_mode & 0o777 == 0o700

    spool.chmod(0o777)
    program = start("record(3)", OCP_SPOOL="", TMPDIR=str(tmp_path))
    program.finish()
    assert "not private" in program.errors
    assert spends(bucket.all()) == [1, 2, 3]


def test_a_program_whose_first_run_is_in_an_exit_hook_uploads_it(bucket, start):
    program = start("import atexit, threading; atexit.register(record, 1)")
    program.finish()
    assert (spends(bucket.all()), bucket.spooled(), program.errors) == ([1], [], "")


def test_every_command_reads_a_url(bucket, tmp_path):
    record(100, labels={"side": "a"})
    run_id = record(20, labels={"side": "b"})
    ocp.open_run(run_id).score("at once", 1)
    command("signal", run_id, "tests=pass")
    command("signal", f"{bucket.url}/{run_id}.ocp.json", "quality=0.5")
    assert len(bucket.all()[1]["run"]["signals"]) == 3
    assert run_id in command("show")
    assert run_id in command("show", run_id)
    report = json.loads(command("report", bucket.url, "--by", "model", "--json"))
    assert (report["runs"], report["rows"][0]["input_tokens"]) == (2, 120)
    assert command("compare", bucket.url, f"{bucket.url}/{run_id}.ocp.json")
    assert run_id in command("export", bucket.url)
    command("view", bucket.url, "-o", tmp_path / "page.html")
    assert run_id in listed(data_of((tmp_path / "page.html").read_text()), "id")


def test_trouble_with_a_url_is_one_clear_line(bucket, monkeypatch):
    with pytest.raises(ocp.UnknownRunError, match=bucket.url):
        ocp.open_run("absent")
    assert "answered 404" in command("report", "s3://absent/runs", status=2)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "check the credentials" in command("signal", "any", "tests=pass", status=2)


def test_runs_outlast_an_outage(bucket, start, link):
    link.state = "down"
    program = start(
        """
        from ocp_integrations.storage import outbox
        outbox.MAX_RUNS = 3  # the others wait on disk only
        paused = record(1000, "paused")
        for tokens in range(1, 11):
            record(tokens)
        record(200, resumes=paused)
        print(ocp.flush(0.01), ocp.flush())
        input()
        print(ocp.flush())
        """,
        AWS_ENDPOINT=link.url,
    )
    assert program.hear() == "False False"
    assert (len(bucket.spooled("*.ocp.json")), bucket.all()) == (11, [])
    link.state = "up"
    wait_until(lambda: not bucket.spooled("*.pending"))
    program.go_on()
    assert program.finish() == ["True"]
    assert spends(bucket.all()) == [*range(1, 11), 1200]
    assert (len(program.errors.splitlines()), bucket.spooled()) == (1, [])


@pytest.mark.parametrize("rescuer", ["ocp recover", "a later run", "a flush"])
def test_runs_outlast_an_outage_and_a_restart(bucket, start, link, rescuer):
    link.state = "down"
    code = "record(20, resumes=record(100, 'paused')); kept = begin(30303); input()"
    program = start(code, AWS_ENDPOINT=link.url)
    wait_until(lambda: b"[30303," in journaled(bucket.spool))
    program.kill()
    if rescuer == "ocp recover":
        command("recover", bucket.url, "--spool", bucket.spool)
    else:
        start("record(500)" if rescuer == "a later run" else "ocp.RunRecorder(); assert ocp.flush()").finish()
    finished, lost, *_ = bucket.all()
    assert (tokens_in(finished), ext(finished["run"], "ending")) == (120, "finished")
    assert (tokens_in(lost), ext(lost["run"], "ending")) == (30303, "lost")
    assert bucket.spooled() == []


def test_a_store_that_never_answers_holds_up_neither_runs_nor_the_exit(bucket, start, link):
    link.state = "silent"
    program = start(
        """
        from ocp_integrations.storage import service
        service.EXIT_WAIT_SECONDS = 0.1
        paused = record(100, "paused")
        input()
        record(20, resumes=paused)
        print(ocp.flush(0.01))
        """,
        AWS_ENDPOINT=link.url,
    )
    assert link.troubled.wait(60)
    program.go_on()
    assert program.finish() == ["False"]
    # A request that had timed out would have been logged.
    assert program.errors.startswith("Exiting with 2 runs not stored yet.")
    command("recover")
    assert tokens_in(bucket.one()) == 120


def test_an_upload_whose_answer_was_lost_is_not_repeated_as_another_run(bucket, start, link):
    link.state = "deaf"
    program = start("record(100); print(ocp.flush()); input(); print(ocp.flush(60))", AWS_ENDPOINT=link.url)
    assert program.hear() == "False"
    link.state = "up"
    program.go_on()
    assert program.finish() == ["True"]
    assert tokens_in(bucket.one()) == 100


def test_a_resume_waits_for_a_pause_that_is_uploaded_late(bucket, start, link, monkeypatch):
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 120)
    link.state = "down"
    program = start("print(record(100, 'paused')); input(); ocp.flush(60)", AWS_ENDPOINT=link.url)
    announced = []
    record(20, resumes=program.hear(), on_document=announced.append)
    assert not ocp.flush(0.5)
    link.state = "up"
    program.go_on()
    assert ocp.flush(60)
    assert statuses(bucket.one()) == [("a.a1", "settled_unverified"), ("b.a1", "settled_unverified")]
    assert [len(document.attempts) for document in announced] == [2]


def test_a_resume_whose_pause_never_comes_is_a_run_of_its_own(bucket, monkeypatch):
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.1)
    record(20, resumes="gone")
    assert ocp.flush()
    assert (tokens_in(bucket.one()), ext(bucket.one()["run"], "continues")) == (20, "gone")


def test_a_write_that_lost_a_race_is_made_again_on_the_winner(bucket):
    store, seen = Bucket(bucket.url), []

    def change(stored):
        seen.append(stored)
        if len(seen) < 3:
            store.write("file", b"rival %d" % len(seen))
        return b"%s and mine" % (stored or b"")

    store.update("file", change)
    assert (seen, store.read("file")) == ([None, b"rival 1", b"rival 2"], b"rival 2 and mine")


def test_writers_of_one_run_never_erase_each_other(bucket, start, tmp_path):
    run_id = record(1000, "paused")
    assert ocp.flush()
    code = f"""
        print("ready")
        input()
        for _ in range(5):
            record(1, "paused", resumes={run_id!r})
        assert ocp.flush(60)
    """
    programs = [start(code, OCP_SPOOL=str(tmp_path / f"spool-{number}")) for number in range(3)]
    for program in programs:
        program.hear()
    for program in programs:
        program.go_on()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: ocp.open_run(run_id).score(f"s{number}", 1), range(12)))
    for program in programs:
        program.finish()
    assert (tokens_in(bucket.one()), len(bucket.one()["run"]["signals"])) == (1015, 12)
    with begin(1, resumes=run_id) as call:
        assert call.run.totals().input_tokens == 1016


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_children_forked_after_an_upload_can_upload_and_so_can_their_parent(bucket, start):
    program = start("""
        import multiprocessing

        def record_and_flush(tokens):
            ocp.open_run(record(tokens)).score("quality", 1)
            return ocp.flush(60)

        record(100)
        ocp.flush()
        context = multiprocessing.get_context("fork")
        child = context.Process(target=record, args=(50,))
        child.start()
        child.join()
        with context.Pool(2) as pool:  # leaving it kills the workers, with uploads under way
            print(*pool.map(record_and_flush, [1, 2]))
            pool.map(record, range(3, 11))
        record(200)
    """)
    assert program.finish() == ["True", "True"]
    assert (spends(bucket.all()), program.errors) == ([*range(1, 11), 50, 100, 200], "")


@pytest.mark.parametrize("forked", [False, True])
def test_under_gevent_a_store_that_never_answers_stops_no_greenlet(bucket, start, link, forked):
    link.state = "silent"
    program = start(
        f"""
        import gevent.monkey
        if {forked}:
            import obstore
            ocp.RunRecorder()
            if os.fork():
                os._exit(os.wait()[1])
        gevent.monkey.patch_all()
        record(100)
        waiting = [gevent.spawn(ocp.flush, 60), gevent.spawn(ocp.open_run, "any")]
        for _ in range(50):
            time.sleep(0.01)
        print(*(greenlet.ready() for greenlet in waiting))
        os._exit(0)
        """,
        AWS_ENDPOINT=link.url,
    )
    assert (program.finish(), program.errors) == (["False", "False"], "")


def test_resumes_that_race_and_then_give_a_verdict_count_each_token_once(bucket, start, tmp_path):
    code = """
        from ocp_integrations.recording.run import run_of

        for line in sys.stdin:
            run_id, ending = line.split()
            call = begin(1, resumes=run_id)
            call.end(ending)
            run_of(call.run).verdict("helpful", True)
            print(ocp.flush(60))
    """
    programs = [start(code, OCP_SPOOL=str(tmp_path / f"spool-{number}")) for number in range(4)]
    for _ in range(5):
        run_id = record(100, "paused")
        assert ocp.flush()
        for program, ending in zip(programs, ["finished", "paused", "paused", "paused"], strict=True):
            print(run_id, ending, file=program.process.stdin, flush=True)
        assert {program.hear() for program in programs} == {"True"}
    assert sum(spends(bucket.all())) == 520
