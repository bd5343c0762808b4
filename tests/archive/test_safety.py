"""No run is missing or counted twice after a kill, with two archivers or beside writers. Also run on S3."""

import signal
from itertools import count

import pytest

import ocp_integrations as ocp
from ocp_integrations.archive import delete_runs, deleting, moving, writing
from ocp_integrations.reading import Corpus, chunks, report
from tests.archive.samples import part, work
from tests.reading.documents import priced

pytestmark = pytest.mark.foreign

# For each line of input, a child does CALL and kills itself just before its nth change to a file or object.
KILLED = """
    from datetime import UTC, datetime
    from itertools import count
    from ocp_integrations.archive import archive_runs, delete_runs
    from ocp_integrations.storage import remote

    steps, perform = count(), remote.perform

    def step():
        if next(steps) == int(last_step):
            os.kill(os.getpid(), 9)

    def request(url, kind, *arguments):
        if "put" in kind.__name__ or "delete" in kind.__name__:
            step()
        return perform(url, kind, *arguments)

    def watch(event, arguments):
        if event in ("os.rename", "os.remove", "os.link") and str(arguments[0]).startswith(output):
            step()

    import duckdb, pyarrow.parquet
    pyarrow.array([])  # loads the rest of it, once for all the children
    remote.perform = request
    for line in sys.stdin:
        last_step, output = line.strip().split(" ", 1)
        if not (child := os.fork()):
            sys.addaudithook(watch)
            CALL
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
ARCHIVING = """
    import threading
    from datetime import UTC, datetime
    from ocp_integrations.archive import archive_runs

    told = threading.Thread(target=sys.stdin.read)
    told.start()
    print("ready")
    while told.is_alive():
        archive_runs(os.environ["OCP_OUTPUT"], datetime.now(UTC))
"""


def was_killed(killer, place, step):
    print(step, place.location, file=killer.process.stdin, flush=True)
    status = int(killer.hear())
    assert status in (0, -signal.SIGKILL), killer.errors
    return status != 0


def half_archived(place, step):
    """An archived run with a late verdict and a loose continuation, and a loose run on each of two days."""
    place = type(place)(f"{place.location}/{step}")
    place.put(part("a", ending="failed", labels={"tenant": "acme"}), priced(16, id="stays"))
    place.archive()
    ocp.open_run("a", output=place.location).score("late", 1)
    other_day = priced(8, id="d", started_at="2026-04-01T00:00:00Z", labels={"tenant": "acme"})
    place.put(part("b", "a", "finished", day=3, labels={"tenant": "acme"}), priced(4, id="c"), other_day)
    return place


def answers(place):
    runs = sorted((run.id, run.spend.usd, run.scores) for run in Corpus(place.location))
    return runs, report(Corpus(place.location), "run").to_json()


def test_a_kill_at_any_step_of_archiving_changes_no_answer(place, start):
    killer = start(KILLED.replace("CALL", "archive_runs(output, datetime.now(UTC))"))
    for step in count():
        here = half_archived(place, step)
        before = answers(here)

        killed = was_killed(killer, here, step)

        ids = [row["id"] for row in here.rows()]
        assert (answers(here), len(ids)) == (before, len(set(ids)))
        with pytest.MonkeyPatch.context() as later:
            later.setattr(moving, "_TOMBSTONE_SECONDS", -60)
            here.archive()
        assert (answers(here), here.loose(), len(here.rows())) == (before, {}, 4)
        assert not [name for name in here.names() if ".staged" in name]
        if not killed:
            break
    assert step >= 6


def test_a_delete_that_is_killed_at_any_step_can_be_finished(place, start):
    killer = start(KILLED.replace("CALL", "delete_runs(output, labels={'tenant': ['acme']})"))
    for step in count():
        here = half_archived(place, step)

        killed = was_killed(killer, here, step)

        delete_runs(here.location, labels={"tenant": ["acme"]})
        assert "acme" not in here.everything()
        assert [run[:2] for run in answers(here)[0]] == [("c", 4), ("stays", 16)]
        if not killed:
            break
    assert step >= 4


@pytest.mark.parametrize("archived", [False, True])
def test_a_killed_delete_is_finished_though_only_a_continuation_matched(place, start, archived):
    killer = start(KILLED.replace("CALL", "delete_runs(output, labels={'tenant': ['acme']})"))
    for step in count():
        here = type(place)(f"{place.location}/{step}")
        here.put(part("first", ending="failed"), priced(1, id="stays"))
        if archived:
            here.archive()
        here.put(part("second", "first", "finished", day=3, labels={"tenant": "acme"}))

        killed = was_killed(killer, here, step)

        assert delete_runs(here.location, labels={"tenant": ["another"]}).runs == []
        delete_runs(here.location, labels={"tenant": ["acme"]})
        assert ([run.id for run in Corpus(here.location)], "first" in here.everything()) == (["stays"], False)
        if not killed:
            break
    assert step >= 3


@pytest.mark.parametrize(
    "late",
    [lambda run_id: ocp.open_run(run_id).score("late", 1), lambda run_id: work(2, resumes=run_id)],
    ids=["verdict", "continuation"],
)
def test_what_comes_while_its_run_is_being_deleted_goes_too(place, monkeypatch, late):
    run_id, _ = work(1, "failed", labels={"tenant": "acme"}), work(20)
    place.archive()
    once_before(monkeypatch, deleting._Plan, "carry_out", lambda: (late(run_id), place.names()))

    deleted = delete_runs(place.location, labels={"tenant": ["acme"]})

    assert (deleted.runs.count(run_id), run_id in place.everything(), place.total()) == (1, False, (1, 20))


def test_two_archivers_beside_writers_and_a_reader(place, start):
    archivers = [start(ARCHIVING) for _ in range(2)]
    assert [each.hear() for each in archivers] == ["ready"] * 2
    judged, runs, tokens = work(1), 1, 1

    for turn in range(8):
        failed = work(10, "failed")
        work(100, run_id="reused")
        place.names()
        ocp.open_run(judged).score(f"score {turn}", turn)
        work(1000, resumes=failed)
        runs, tokens = runs + 2, tokens + 1110
        assert place.total() == (runs, tokens)
        assert sum(run.spend.tokens for run in Corpus()) == tokens

    assert [each.finish() for each in archivers] == [[], []]
    place.archive()
    assert (place.total(), len(place.rows()), place.loose()) == ((runs, tokens), runs, {})
    assert len(Corpus().find(judged).scores) == 8


def once_before(monkeypatch, owner, name, action, skip=0):
    """Have `action` happen in the middle of other work: just before a call of `owner.name`."""
    original, calls = getattr(owner, name), count()

    def interrupted(*arguments):
        if next(calls) == skip:
            action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


def test_a_verdict_that_comes_while_its_run_is_being_archived_is_kept(place, monkeypatch):
    run_id = work(1)
    once_before(monkeypatch, writing.Rewrite, "finish", lambda: ocp.open_run(run_id).score("late", 1))

    assert place.archive().documents == 0

    assert (place.total(), Corpus().find(run_id).scores) == ((1, 1), {"late": 1})


@pytest.mark.parametrize("skip", range(3))
@pytest.mark.parametrize("read", [list, lambda corpus: report(corpus, "run").rows], ids=["runs", "sums"])
def test_runs_that_move_while_they_are_read_are_counted_once(place, monkeypatch, skip, read):
    place.put(priced(1), priced(2), part("a"), part("b", "a", "finished", day=2))
    monkeypatch.setattr("ocp_integrations.reading.sources._CACHE_BYTES", 0)
    corpus = Corpus()
    once_before(monkeypatch, chunks, "_each", place.archive, skip)

    assert sorted(each.spend.usd for each in read(corpus)) == [1, 2, 2]
    assert place.loose() == {}
