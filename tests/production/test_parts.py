"""A long run is written as parts. Joined, they say what one document would have said."""

import json
import random
import sys

import pytest
from msgspec.json import encode
from msgspec.structs import replace

import ocp_integrations as ocp
from ocp_integrations.mapping import pruning
from ocp_integrations.reading import Corpus
from ocp_integrations.reading.parse import parse
from ocp_integrations.recording.limits import limit_reached
from ocp_integrations.recording.run import run_of
from ocp_integrations.storage import merging, parts, rendering
from ocp_integrations.storage.draft import State
from ocp_integrations.storage.folder import Folder
from ocp_integrations.storage.sinks import Writes
from tests.core.test_mapping_properties import RandomHost
from tests.production.work import WORKFLOW, begin, record, spend, spends, tokens_in
from tests.support.checks import check_document
from tests.support.runs import ext

ROUTER = ocp.Router("decide", (("revise", "write"), ("approve", "publish")))
REVIEWED = ocp.Workflow(
    "essay",
    "test",
    (ocp.Piece("plan"), ocp.Piece("write"), ocp.Piece("review", routers=(ROUTER,)), ocp.Piece("publish")),
    (("plan", "write"), ("write", "review")),
)


@pytest.fixture
def early_parts(monkeypatch):
    monkeypatch.setattr(rendering, "MOST_SEGMENTS", 3)


def reviewed_turn(run_id, route="revise", **options):
    """A person judges what was written before the pause."""
    call = ocp.RunRecorder(**options).start_call(REVIEWED, resumes=run_id)
    if run_id is None:
        spend(call, 1000, "plan").end()
    else:
        review = call.start_step("review", work="review")
        review.routed("decide", (route, "write" if route == "revise" else "publish"))
        review.end()
    if route == "revise":
        write = spend(call, 10, "write")
        write.touched("essay.md")
        write.end()
        call.start_step("review", work="review").end("paused")
    call.end("paused" if route == "revise" else None)
    return call.run


def assert_as_if_unsplit(lives, folder):
    prices = lives[0].draft.options["prices"]
    data = rendering.render(lives[0].id, {live.draft.segment: live.draft.facts for live in lives}, prices)
    expected, (read,) = parse(data, None), Corpus(folder)
    assert not read.lacks_record
    for name in ("attempts", "edges", "signals", "nodes"):
        assert sorted(map(encode, getattr(read, name))) == sorted({*map(encode, getattr(expected, name))}), (
            name
        )
    for name in ("id", "labels", "ending", "started", "ended", "waited_seconds", "acceptance", "rework_ids"):
        assert getattr(read, name) == getattr(expected, name), name
    assert read.configuration == expected.configuration
    assert lives[-1].totals().input_tokens == tokens_in(json.loads(data))
    whole = json.loads(parts.joined((folder / f"{read.id}.ocp.json").read_bytes(), Folder(str(folder))))
    check_document(whole)
    assert whole["attempts"] == json.loads(data)["attempts"]


def test_an_ordinary_run_of_pauses_is_one_document(runs):
    run_id = None
    for _ in range(30):
        run_id = reviewed_turn(run_id).id
    assert ext(runs.one()["run"], "parts") is None


def test_a_review_loop_reads_the_same_across_its_parts(runs, early_parts):
    lives = [reviewed_turn(None, labels={"tenant": "acme"}, acceptance="shipped")]
    for turn in range(12):
        lives.append(reviewed_turn(lives[0].id))
        run_of(lives[-1]).score("turn", turn)
        if turn == 2:
            run_of(lives[-1]).verdict("shipped", True)
        if turn == 9:
            run_of(lives[-1]).verdict("plan is good", False, of="plan")
        assert lives[-1].totals().input_tokens == 1020 + 10 * turn
    lives.append(reviewed_turn(lives[0].id, "approve"))

    assert len(runs.all()) > 4
    assert_as_if_unsplit(lives, runs.folder)
    (run,) = Corpus(runs.folder)
    assert (run.rework.tokens, run.acceptance.result) == (1120, "accepted")
    assert len(run_of(lives[-1]).document.attempts) == len(run.attempts)


@pytest.mark.parametrize("seed", range(20))
def test_with_any_facts_each_attempt_and_token_is_in_one_part(runs, early_parts, seed):
    host, lives = RandomHost(random.Random(seed)), []
    for _ in range(12):
        with ocp.run():
            live, _ = host.drive(resumes=lives[0].id if lives else None)
            host.calls[0][0].end("paused")
        lives.append(live)
    billed = sum(bill.input + bill.output + bill.cache_read + bill.cache_write for bill in host.ledger)
    (run,) = Corpus(runs.folder)
    assert run.spend.tokens == billed == lives[-1].totals().tokens
    assert len({attempt.id for attempt in run.attempts}) == len(run.attempts)
    check_document(json.loads(run_of(lives[-1]).document.model_dump_json(by_alias=True, exclude_unset=True)))


def test_the_work_of_a_resume_does_not_grow_with_the_turns(runs):
    def calls_in_turns(count):
        nonlocal run_id
        calls = 0

        def profile(frame, event, argument):
            nonlocal calls
            calls += 1

        sys.setprofile(profile)
        try:
            for _ in range(count):
                run_id = reviewed_turn(run_id).id
        finally:
            sys.setprofile(None)
        return calls

    run_id, cycle = None, rendering.MOST_SEGMENTS - 1
    _, early, _, late = map(calls_in_turns, (cycle + 2, cycle, 3 * cycle, cycle))
    assert late < 1.05 * early


def test_late_signals_and_limits_reach_a_split_run_by_its_id(runs, early_parts):
    run_id = reviewed_turn(None).id
    for turn in range(9):
        ocp.open_run(run_id).score(f"turn {turn}", turn)
        assert reviewed_turn(run_id).id == run_id
    with ocp.run() as resumed:
        reviewed_turn(run_id)
        assert resumed.totals.requests == 12
        assert resumed.totals.known_usd == pytest.approx(1110 * 2.5e-6)
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_usd=1100 * 2.5e-6):
        call = ocp.RunRecorder().start_call(REVIEWED, resumes=run_id)
        assert limit_reached(call.run)
        call.end("paused")
    (run,) = Corpus(runs.folder)
    assert len(run.scores) == 9


def test_a_writer_whose_facts_are_in_a_part_adds_to_them_and_repeats_none(runs, early_parts):
    first = begin(1000)
    first.end("paused")
    old = replace(first.run.draft.snapshot(), state=State.SENT)
    for _ in range(8):
        record(1, "paused", resumes=first.run.id)
    merging.save(old, Writes(Folder(str(runs.folder))))
    run_of(first.run).verdict("late", True)
    spend(first, 20).end()

    (run,) = Corpus(runs.folder)
    assert (run.spend.tokens, [signal.name for signal in run.signals]) == (1028, ["late"])
    assert first.run.totals().input_tokens == 1020


@pytest.mark.parametrize("ending", [None, "paused"])
def test_a_run_too_large_for_one_document(runs, small_limits, ending):
    announced = []
    call = ocp.RunRecorder(on_document=announced.append).start_call(WORKFLOW)
    for _ in range(300):
        spend(call, 1, work="same").end(error="TimeoutError")
    call.end(ending)

    assert max(path.stat().st_size for path in runs.folder.glob("*.json")) < 25_000
    assert sorted(each.run.id for each in announced) == sorted(each["run"]["id"] for each in runs.all())
    assert_as_if_unsplit([call.run], runs.folder)
    run_of(call.run).verdict("late", True)
    record(7, resumes=call.run.id)
    (run,) = Corpus(runs.folder)
    assert (run.spend.tokens, len(run.signals), sum(spends(runs.all()))) == (307, 1, 307)


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 20_000)
    monkeypatch.setattr(rendering, "MOST_FACTS", 500)
    monkeypatch.setattr(pruning, "_SMALL_FAN_OUT", 10)


def fan_out(call, name):
    for number in range(300):
        spend(call, 1, name, work=f"{name} {number}", wave=1).end()


@pytest.mark.parametrize("ending", [None, "paused"])
def test_a_huge_last_fan_out_is_split(runs, small_limits, ending):
    first = ocp.RunRecorder().start_call(WORKFLOW)
    fan_out(first, "a")
    first.end(ending)
    assert max(path.stat().st_size for path in runs.folder.glob("*.json")) < 25_000
    lives = [first.run]
    if ending:
        with ocp.RunRecorder().start_call(WORKFLOW, resumes=first.run.id) as resumed:
            spend(resumed, 1, "a", wave=1).end()
            spend(resumed, 1, "b", wave=2).end()
        lives.append(resumed.run)
    assert_as_if_unsplit(lives, runs.folder)


def test_a_huge_fan_out_that_awaits_a_gate_is_read_and_judged_whole(runs, small_limits, monkeypatch):
    monkeypatch.setattr("ocp_integrations.reading.sources.MAX_BYTES", 20_000)
    call = ocp.RunRecorder().start_call(REVIEWED)
    fan_out(call, "write")
    call.start_step("review", work="review").end("paused")
    call.end("paused")
    assert [run.spend.tokens for run in Corpus(runs.folder)] == [300]
    assert_as_if_unsplit([call.run, reviewed_turn(call.run.id)], runs.folder)
    assert [run.rework.tokens for run in Corpus(runs.folder)] == [300]


class Overtaken(Folder):
    """Like a bucket, it takes no lock. `rival` writes between this store's first read and its write."""

    def update(self, name, edit):
        if name.endswith(".json") and self.rival:
            edit(self.read(name))
            self.rival()
            self.rival = None
        super().update(name, edit)


@pytest.mark.parametrize("rivals_ending", [None, "paused"])
def test_a_write_that_loses_a_race_takes_back_its_parts(runs, early_parts, rivals_ending):
    run_id = record(1000, "paused")
    record(100, "paused", resumes=run_id), record(100, "paused", resumes=run_id)
    loser, store = begin(20, resumes=run_id), Overtaken(str(runs.folder))
    loser.run.discard()  # the test stores it itself
    loser.end("paused")
    store.rival = lambda: record(3, rivals_ending, resumes=run_id)
    merging.save(loser.run.draft.snapshot(), Writes(store))

    (run,) = Corpus(runs.folder)
    assert (sum(spends(runs.all())), run.spend.tokens, run.spend.complete) == (1223, 1223, True)


def test_a_huge_run_whose_id_is_taken_is_stored_once(runs, small_limits):
    record(1000, run_id="same")
    with ocp.RunRecorder().start_call(WORKFLOW, run_id="same") as call:
        fan_out(call, "a")
    assert sum(spends(runs.all())) == sum(run.spend.tokens for run in Corpus(runs.folder)) == 1300


def test_a_part_that_is_missing_shows_and_one_that_is_not_listed_does_not_count(runs, early_parts):
    run_id = record(1000, "paused")
    for _ in range(12):
        record(1, "paused", resumes=run_id)
    part = next(each for each in runs.all() if ext(each["run"], "continues") and tokens_in(each))
    path = runs.folder / f"{part['run']['id']}.ocp.json"
    part["run"]["id"] += "0"
    (runs.folder / "stray.ocp.json").write_text(json.dumps(part))
    (run,) = Corpus(runs.folder)
    assert (run.spend.tokens, run.spend.complete) == (1012, True)

    path.unlink()
    (run,) = Corpus(runs.folder)
    assert not run.spend.complete
