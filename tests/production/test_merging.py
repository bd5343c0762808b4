"""Several writers of one run. Whatever their order, each token is in exactly one document."""

import errno
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import ocp_integrations as ocp
from ocp_integrations.recording.run import run_of
from ocp_integrations.storage import merging
from ocp_integrations.storage.draft import State
from ocp_integrations.storage.folder import Folder
from ocp_integrations.storage.outbox import Outbox
from ocp_integrations.storage.sinks import Writes
from tests.production.work import WORKFLOW, begin, record, spend, spends, tokens_in
from tests.support.checks import check_document
from tests.support.runs import Runs, ext


def signal_names(document):
    return [signal["name"] for signal in document["run"].get("signals", ())]


def test_a_late_signal_survives_a_resume_and_a_late_fact(runs):
    run_id = record(100, "paused")
    ocp.open_run(run_id).score("while paused", 1)
    call = begin(20, resumes=run_id)
    call.end()
    ocp.open_run(run_id).score("after the end", 2)
    spend(call, 3, "b").end()
    assert tokens_in(runs.one()) == 123
    assert signal_names(runs.one()) == ["while paused", "after the end"]


def test_a_request_before_the_resume_in_a_block_is_in_the_paused_run(runs):
    run_id = record(100, "paused")
    with ocp.run() as run:
        run.usage("text-embedding-3-small", input_tokens=3)
        assert run.totals.input_tokens == 3
        record(20, resumes=run_id)
    assert (run.id, run.totals.input_tokens, tokens_in(runs.one())) == (run_id, 123, 123)


def test_the_second_resume_of_one_pause_is_a_run_of_its_own(runs):
    run_id = record(100, "paused")
    first, second = begin(20, resumes=run_id), begin(3, resumes=run_id)
    assert second.run.totals().input_tokens == 103
    first.end(), second.end("paused")
    record(4, resumes=run_id)
    joined, split = runs.all()
    assert (joined["run"]["id"], tokens_in(joined)) == (run_id, 120)
    assert (split["run"]["id"], tokens_in(split)) == (second.run.id, 7)
    assert ext(split["run"], "continues") == run_id


def test_what_the_pausing_process_says_after_another_ended_the_run(runs):
    paused = begin(100)
    paused.end("paused")
    record(20, resumes=paused.run.id)
    run = run_of(paused.run)
    run.score("quality", 1), run.label(plan="pro"), run.score("speed", 2)
    assert signal_names(runs.one()) == ["quality", "speed"]
    assert runs.one()["run"]["labels"] == {"plan": "pro"}

    spend(paused, 3).end()
    joined, split = runs.all()
    assert (tokens_in(joined), tokens_in(split), signal_names(split)) == (120, 3, [])


def test_an_alias_names_the_newest_paused_run(runs):
    for tokens in (1, 100):
        paused = begin(tokens)
        paused.run.known_as("trace/1")
        paused.end("paused")
    resumed = begin(20, resumes="trace/1")
    assert resumed.run.totals().input_tokens == 120
    assert resumed.run.id == paused.run.id
    resumed.end()
    assert spends(runs.all()) == [1, 120]


@pytest.mark.foreign
@pytest.mark.parametrize("content", ["", "[]", '{"run": 1}', '{"run": {"id": "taken", "ext": null}}'])
def test_a_file_that_is_not_ours_is_never_overwritten(runs, content):
    runs.folder.mkdir()
    taken = runs.folder / "taken.ocp.json"
    taken.write_text(content)
    run_ids = record(1, run_id="taken"), record(2, resumes="taken")
    assert taken.read_text() == content
    documents = [json.loads((runs.folder / f"{run_id}.ocp.json").read_bytes()) for run_id in run_ids]
    assert spends(documents) == [1, 2]


def test_processes_that_resume_one_run_at_once(start, runs):
    run_id = record(1000, "paused")
    code = f"call = begin(TOKENS, resumes={run_id!r}); print('ready'); input(); call.end('paused')"
    programs = [start(code.replace("TOKENS", str(tokens))) for tokens in (1, 20, 300)]
    for program in programs:
        program.hear()
    for program in programs:
        program.go_on()
    for program in programs:
        program.finish()
    assert tokens_in(runs.one()) == 1321


class Unsure(Folder):
    """Stores a document, and then says that it failed."""

    def create(self, name, data):
        if super().create(name, data):
            raise OSError(errno.EIO, "no answer")
        return False

    def write(self, name, data):
        super().write(name, data)
        raise OSError(errno.EIO, "no answer")


MOVES = st.tuples(st.integers(0, 3), st.sampled_from(["paused", "finished"]), st.sampled_from("-urf"))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(MOVES, min_size=1, max_size=8))
@example([(0, "paused", "-"), (1, "finished", "-"), *((writer, "paused", "-") for writer in (0, 1, 0))])
def test_any_order_of_writers_retries_and_replays(moves):
    """Writer 0 began the run, and the others resume it.

    `u` is an unsure write, `r` an old snapshot again, and `f` a writer that never learns its run's id.
    """
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Outbox, "take", lambda *_, **how: None)  # the test stores the snapshots itself
        calls, firsts, changes = {}, {}, []
        for number, (writer, ending, twist) in enumerate(moves):
            if writer not in calls:
                how = {"resumes": "run"} if writer else {"run_id": "run"}
                calls[writer] = ocp.RunRecorder().start_call(WORKFLOW, **how)
            spend(calls[writer], 2**number).end()
            calls[writer].end(ending)
            draft = calls[writer].run.draft
            snapshot, writes = draft.snapshot(), Writes(Unsure(folder) if twist == "u" else Folder(folder))
            draft.state = max(draft.state, State.SENT)
            if twist == "u":
                with pytest.raises(OSError, match="no answer"):
                    merging.save(snapshot, writes)
                snapshot, writes.store = replace(snapshot, state=draft.state), Folder(folder)
            saved = merging.save(snapshot, writes)
            if twist != "f":
                draft.note_saved(saved)
            firsts.setdefault(writer, replace(snapshot, state=State.SENT))
            if twist == "r":
                merging.save(firsts[writer], writes)
            changes += writes.changes
        documents = Runs(Path(folder)).all()
    assert sum(spends(documents)) == 2 ** len(moves) - 1
    heard = [
        tokens_in(json.loads(data)) if data else 0
        for change in changes
        for data in (change.before, change.after)
    ]
    assert sum(heard[1::2]) - sum(heard[::2]) == 2 ** len(moves) - 1
    if len(moves) % 4 == 0:
        for document in documents:
            check_document(document)
