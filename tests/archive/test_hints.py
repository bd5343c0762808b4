"""Documents whose names mislead are found in a copy, and among too many to search. Also run on S3."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

import ocp_integrations as ocp
from ocp_integrations.reading import Corpus, Selection, report, survey
from ocp_integrations.recording import live
from tests.archive.samples import timed, work
from tests.support import checks

pytestmark = pytest.mark.foreign


@pytest.fixture
def crowded(place, monkeypatch):
    monkeypatch.setattr(survey, "_FEW_FILES", 0)
    monkeypatch.setattr(survey, "_FEW_OBJECTS", 0)
    place.put(*(timed(hours_ago) for hours_ago in range(3, 60)))
    return place


def work_hours_ago(hours, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(live, "time_ns", lambda: time.time_ns() - hours * 3600 * 10**9)
        run_id = work(*arguments, **options)
    ocp.flush()
    return run_id


def keep_only_documents(place):
    """As a copy would that takes `*.ocp.json` and the archive."""
    (tree,) = Corpus().sources.documents
    for name in place.names():
        if not (name.endswith(".ocp.json") or name.startswith("archive/")):
            tree.erase(name)


def dollars(since, until):
    return report(Corpus(stages=[Selection.parsed(since, until)])).total.spend.usd


def tokens(since, until):
    return report(Corpus(stages=[Selection.parsed(since, until)])).total.spend.streams["input_tokens"]


@pytest.mark.parametrize("archived", [False, True])
def test_a_finished_run_has_its_continuation_however_it_is_asked_for(crowded, cli, archived):
    first = work_hours_ago(100, 5000)
    if archived:
        crowded.archive()
    with ocp.run() as block:
        work(200)
        work(30, resumes=first)
    keep_only_documents(crowded)
    crowded.put(*(timed(hours_ago) for hours_ago in range(3, 60)))
    assert not block.id.startswith(first)

    found = [Corpus().find(first), *Corpus().costliest(1), Corpus().latest(1000)[-1]]

    assert [(run.id, run.spend.tokens) for run in found] == [(first, 5230)] * 3
    assert tokens("101h", "99h") == 5230
    assert first in cli("show", first).stdout

    cli("delete", "--id", first, "--yes")
    assert not [each for each in (first, block.id) if each in crowded.everything()]


@pytest.mark.parametrize("archived", [False, True])
def test_a_backdated_span_is_in_its_window_with_its_late_verdict(crowded, archived):
    with ocp.run(acceptance=["good"]):
        run_id = work(7000, started_us=int((time.time() - 86400 * 5) * 1e6))
    if archived:
        crowded.archive()
        assert not crowded.loose()
        crowded.put(*(timed(hours_ago) for hours_ago in range(60)))
    ocp.open_run(run_id).verdict("good", True)
    keep_only_documents(crowded)

    summed = report(Corpus(stages=[Selection.parsed("6d", "4d")]), "day")

    assert (summed.runs, summed.total.spend.tokens, summed.total.stats.accepted) == (1, 7000, 1)
    assert summed.total.spend.complete


def test_a_run_that_began_long_after_the_time_in_its_id_is_in_its_window(crowded):
    work(7000, run_id=timed(50)["run"]["id"])
    keep_only_documents(crowded)

    assert tokens("1h", None) == 7000


def test_a_hint_is_a_valid_document_and_no_run(place):
    with ocp.run() as run:
        work(1, started_us=1_000_000)

    (hint,) = (data for name, data in place.loose().items() if "-part-" in name)

    checks.check_document(json.loads(hint))
    assert place.total() == (1, 1)
    (tree,) = Corpus().sources.documents
    tree.erase(f"{run.id}.ocp.json")
    assert place.total() == (0, None)


@pytest.mark.parametrize("ending", ["failed", "finished"])
@pytest.mark.parametrize("archived", [False, True])
def test_a_continuation_from_the_first_release_is_found_from_either_end(crowded, archived, ending):
    first = timed(100, ending, release="0.1.0")
    crowded.put(first)
    if archived:
        crowded.archive()
    last = timed(2, continues=first["run"]["id"], release="0.1.0")
    crowded.put(last, *(timed(hours_ago) for hours_ago in range(10, 90)))
    crowded.put(*(timed(hours_ago, release="0.1.0") for hours_ago in range(10, 90)))

    assert (dollars("101h", "99h"), dollars("150m", None)) == (2, None)
    for each in (first, last):
        assert Corpus().find(each["run"]["id"][:22]).spend.usd == 2


@pytest.mark.parametrize(("named", "began"), [(1, 200), (300, 200)])
def test_a_run_from_the_first_release_is_in_its_window_whatever_its_name(crowded, named, began):
    started = datetime.now(UTC) - timedelta(hours=began)
    crowded.put(timed(named, release="0.1.0", started_at=started.isoformat()))
    crowded.put(*(timed(hours_ago, release="0.1.0") for hours_ago in range(10, 90)))

    assert dollars("201h", "199h") == 1


def test_a_run_that_was_resumed_after_many_others_began_is_the_latest(place, cli):
    place.put(*(timed(hours_ago) for hours_ago in range(3, 90)))
    first = work_hours_ago(100, 1, "paused")
    time.sleep(place.is_remote)  # a bucket's write times are in whole seconds
    work(2, resumes=first)
    keep_only_documents(place)

    assert first in cli("show").stdout
    place.archive()
    assert first in cli("show").stdout


def test_an_ordinary_run_gets_no_hint(place):
    work(2, resumes=work_hours_ago(100, 1, "paused"))
    work(4, resumes=work(3))
    work(5, started_us=10**15, labels={"named": "by its start"})

    assert not [name for name in place.names() if "-part-" in name]
