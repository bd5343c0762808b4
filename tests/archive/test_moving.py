"""What `ocp archive` moves, and what writers and readers can still do afterwards. Also run on S3."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import ocp_integrations as ocp
from ocp_integrations.reading import Corpus, Selection, archive_table, flat, report
from ocp_integrations.recording.run import run_of
from ocp_integrations.storage import parts
from ocp_integrations.storage.tree import TOMBSTONE
from tests.archive.samples import part, work
from tests.reading.documents import PRICES, attempt, document, priced, signal, spend, workflow

pytestmark = pytest.mark.foreign


def test_old_runs_move_and_give_their_files_back(place, cli):
    old = [priced(1), priced(2, started_at="2026-05-02T23:59:59-02:00", ended_at="2026-05-03T02:00:00Z")]
    place.put(*old)
    fresh = work(7)
    before = place.loose()

    assert "Archived 2 runs in 2 files" in cli("archive", "--older-than", "2d").stdout

    assert list(place.loose()) == [f"{fresh}.ocp.json"]
    assert [name for name in place.names() if name.endswith(".parquet")] == [
        "archive/day=2026-05-01/runs.parquet",
        "archive/day=2026-05-03/runs.parquet",
    ]
    assert dict(Corpus().documents()) == before
    assert cli("archive").stdout == "Nothing to archive.\n"


def test_later_runs_of_a_day_join_its_file(place):
    for tokens in (1, 20, 300):
        work(tokens)
        assert place.archive().runs == 1

    assert (place.total(), len(place.rows()), place.loose()) == ((3, 321), 3, {})


def test_what_stays_loose_is_told_with_its_reason(place, cli):
    work(1, "paused")
    soon = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    place.put(
        part("orphan", "missing", "finished"),
        priced(1, ended_at=soon),
        priced(1, signals=[signal("revert", "", soon, "event")]),
    )
    place.store.write("cut.ocp.json", b'{"ocp": "0.3"')
    before = place.loose()

    told = json.loads(cli("archive", "--older-than", "0s", "--json").stdout)

    reasons = {"not ended", "a part is missing", "ended too recently", "an event is dated in the future"}
    assert (set(told["left"]), len(told["skipped"]), place.loose()) == (reasons, 1, before)


def test_show_finds_an_archived_run(place, cli):
    _, last = work(1), work(2)
    asked = (["show"], ["show", last], ["show", last[:-4]])
    place.total()
    before = [cli(*each).stdout for each in asked]

    place.archive()

    assert [cli(*each).stdout for each in asked] == before
    assert "Several ids start with '2'" in cli("show", "2", code=2).stderr
    assert "has an id that starts with 'x'" in cli("show", "x", code=2).stderr


def test_late_verdicts_reach_an_archived_run(place, cli):
    run_id = work(5, acceptance=["tests"])
    place.archive()

    def state():
        (run,) = Corpus()
        (row,) = report(Corpus(), "acceptance").rows
        assert row.key == (run.acceptance.result,)
        return run.acceptance.result, len(run.signals), place.total()

    stored = ocp.open_run(run_id)
    assert (stored.document.run.id, place.loose()) == (run_id, {})
    stored.verdict("tests", True)
    assert state() == ("accepted", 1, (1, 5))
    place.archive()
    assert (state(), place.loose(), len(place.rows())) == (("accepted", 1, (1, 5)), {}, 1)
    cli("signal", run_id, "tests=fail")
    assert state() == ("refused", 2, (1, 5))
    with pytest.raises(LookupError):
        ocp.open_run("no-such-run")


@pytest.mark.parametrize("resumes", [False, True])
def test_a_verdict_from_the_runs_own_handle_joins_one_that_was_archived(place, resumes):
    paused = work(1, "paused") if resumes else None
    call = work(20, None, resumes=paused)
    call.end()
    place.total()
    ocp.open_run(call.run.id).score("first", 1)
    run_id = call.run.id
    place.archive()

    run_of(call.run).score("second", 2)

    for _ in range(2):
        assert place.total() == (1, 20 + resumes)
        assert Corpus().find(run_id).scores == {"first": 1, "second": 2}
        place.archive()
    assert place.loose() == {}


def test_a_continuation_joins_an_archived_run(place):
    first = work(100, "failed")
    place.archive()

    work(20, resumes=first)
    ocp.flush(60)

    for _ in range(2):
        (run,) = Corpus()
        assert (place.total(), run.id, run.ending, len(run.part_ids)) == ((1, 120), first, "finished", 2)
        assert Corpus().find(run.part_ids[1]).id == first
        place.archive()
    assert (place.loose(), len(place.rows()), len(list(Corpus().documents()))) == ({}, 1, 2)


def test_a_continuation_on_a_later_day_is_booked_with_its_run(place):
    place.put(part("a", ending="failed"))
    place.archive()
    place.put(part("b", "a", day=5), part("c", "b", "finished", day=9))

    for _ in range(2):
        assert [(row.key, row.spend.usd) for row in report(Corpus(), "day").rows] == [(("2026-05-01",), 3)]
        assert not list(Corpus(stages=[Selection.parsed(since="2026-05-02")]))
        assert report(Corpus(stages=[Selection.parsed(until="2026-05-01")])).total.spend.usd == 3
        place.archive()
    assert place.loose() == {}


def test_a_reused_id_is_another_run(place, tmp_path):
    for count, tokens in enumerate((1, 20, 300), 1):
        work(tokens, run_id="ticket-7")
        assert place.total()[0] == count
        place.archive()

    ocp.open_run("ticket-7").score("quality", 1)
    place.archive()

    assert (place.total(), place.loose()) == ((3, 321), {})
    assert [(run.spend.tokens, run.scores) for run in Corpus().latest(2)] == [(300, {"quality": 1}), (20, {})]
    (back := tmp_path / "back").mkdir()
    for name, data in Corpus().documents():
        (back / name).write_bytes(data)
    assert report(Corpus(back)).total.spend.tokens == 321
    assert Corpus(back / "ticket-7.ocp.json").latest(1)[0].spend.tokens == 300


@pytest.mark.parametrize("how", ["", "resumes=paused", "run_id='ticket-7'"])
def test_a_journal_that_is_recovered_after_its_run_was_archived_adds_nothing(place, start, cli, how):
    paused = work(100, "paused", run_id="ticket-7")
    place.total()
    program = start(f"""
        from pathlib import Path
        from tests.archive.samples import work
        paused, kept = {paused!r}, dict()
        call = work(20, None, {how})
        while not any(b'"resumed"' in each for each in kept.values()):
            time.sleep(0.05)
            folders = [os.environ.get("OCP_SPOOL") or os.environ["OCP_OUTPUT"]]
            kept = {{path: path.read_bytes() for each in folders for path in Path(each).rglob("*.journal")}}
        call.end()
        ocp.flush(60)
        ((path, data),) = kept.items()
        print(path, data.hex())
    """)
    path, data = program.finish()
    if "resumes" not in how:
        work(0, resumes=paused)
    before = place.total()
    place.archive()

    Path(path).write_bytes(bytes.fromhex(data))  # as if its writer had died just before removing it
    assert "Recovered" in cli("recover").stdout

    for _ in range(2):
        assert (place.total(), {run.ending for run in Corpus()}) == (before, {"finished"})
        place.archive()
    assert (before[1], place.loose()) == (120, {})


def test_a_tombstone_is_no_run_and_does_not_block_its_name(place):
    run_id = work(5, run_id="ticket-7")
    place.archive()
    place.store.write("ticket-7.ocp.json", TOMBSTONE + b'"left by a kill"}')

    ocp.open_run(run_id).score("a", 1)
    ocp.open_run(run_id).score("b", 2)
    work(20, run_id="ticket-7")

    for _ in range(2):
        assert (place.total(), Corpus().find(run_id).scores) == ((2, 25), {"a": 1, "b": 2})
        place.archive()
    assert "ticket-7.ocp.json" in dict(Corpus().documents())


def test_a_copy_that_differs_and_runs_that_clash_are_not_removed(place):
    whole = document(attempt("a", usd=1), attempt("b", usd=1), id="x")
    place.put(whole, priced(1, id="y"))
    for name, other in (
        ("earlier", whole | {"attempts": whole["attempts"][:1]}),
        ("same", whole),
        ("clash", priced(5, id="y", started_at="2026-04-01T00:00:00Z")),
    ):
        place.store.write(f"{name}.ocp.json", json.dumps(other).encode())
    before = report(Corpus()).total

    place.archive()

    assert set(place.loose()) == {"earlier.ocp.json", "clash.ocp.json", "y.ocp.json"}
    assert (report(Corpus()).total, place.archive().runs) == (before, 0)


def test_rows_made_under_other_rules_are_read_and_rewritten_from_their_documents(place, monkeypatch):
    place.put(priced(1), priced(2, started_at="2026-04-01T00:00:00Z"))
    with monkeypatch.context() as earlier:
        earlier.setattr(flat, "VERSION", flat.VERSION - 1)
        earlier.setattr(flat, "lines_of", lambda run: [])
        earlier.setattr(archive_table, "patterns_of", lambda attempt: [])
        place.archive()
    assert report(Corpus()).total.spend.usd == 3

    place.put(priced(4))
    place.archive()

    assert [bool(row["lines"]) for row in place.rows()] == [False, True, True]
    assert report(Corpus()).total.spend.usd == 7


@pytest.mark.parametrize("command", ["report", "show", "export", "archive --older-than 0s"])
def test_a_damaged_file_is_an_error_that_names_it(place, cli, command):
    place.put(priced(1))
    place.archive()
    place.put(priced(2))
    name = "archive/day=2026-05-01/runs.parquet"
    place.store.write(name, place.store.read(name)[:-100])

    assert name in cli(*command.split(), code=2).stderr
    assert len(place.loose()) == 1


def test_a_later_releases_table_is_refused(place, cli, monkeypatch):
    place.put(priced(1))
    with monkeypatch.context() as later:
        later.setattr("ocp_integrations.reading.archive_table.SCHEMA_VERSION", 2)
        place.archive()

    for command in ("report", "show", "export"):
        assert "from a later release" in cli(command, code=2).stderr


def test_without_the_extra_recording_works_and_reading_is_an_error(place, start):
    first = work(100, "failed", run_id="ticket-7")
    place.archive()

    said = start(f"""
        sys.modules["duckdb"] = sys.modules["pyarrow"] = None
        from typer.testing import CliRunner
        from ocp_integrations.cli.app import app
        from tests.archive.samples import work
        for command in ("report", "show", "export", "archive", "signal ticket-7 a=1", "delete --id x --yes"):
            result = CliRunner().invoke(app, command)
            print(result.exit_code == 2 and "[archive]" in result.stderr and not result.stdout)
        work(20, resumes={first!r})
        work(3, run_id="ticket-7")
    """).finish()

    assert (said, place.total()) == (["True"] * 6, (2, 123))


def test_a_long_run_moves_with_its_parts(place, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 3000)
    with ocp.RunRecorder(prices=PRICES).start_call(workflow("write")) as call:
        for _ in range(30):
            with call.start_step("write") as step:
                spend(step, 1)
    before = place.loose()
    (alone,) = Corpus(place.store.locate(f"{call.run.id}.ocp.json"))
    assert (len(before) > 2, alone.spend.usd, alone.spend.complete) == (True, 30, True)

    place.archive()

    assert (dict(Corpus().documents()), place.loose()) == (before, {})
    ocp.open_run(call.run.id).score("quality", 1)
    for _ in range(2):
        assert (len(ocp.open_run(call.run.id).document.attempts), place.total()) == (30, (1, 30_000))
        assert Corpus().find(call.run.id).scores == {"quality": 1}
        place.archive()
    assert place.loose() == {}
