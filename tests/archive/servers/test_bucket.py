"""The tests of a folder's archive again, on a real S3 server, and what only a bucket can do."""

from collections import Counter
from datetime import datetime

from ocp_integrations.archive import delete_runs, writing
from ocp_integrations.reading import Corpus, Selection, picking, report
from ocp_integrations.storage import remote
from ocp_integrations.storage.remote_tree import RemoteTree
from tests.archive.samples import timed, work
from tests.archive.test_deleting import *  # noqa: F403
from tests.archive.test_hints import *  # noqa: F403
from tests.archive.test_listing import test_the_latest_run_does_not_depend_on_the_order_of_copying  # noqa: F401
from tests.archive.test_moving import *  # noqa: F403
from tests.archive.test_repricing import test_ordinary_runs_are_repriced_without_their_documents  # noqa: F401
from tests.archive.test_safety import *  # noqa: F403
from tests.archive.test_safety import once_before
from tests.archive.test_same_answers import (  # noqa: F401
    always_ranking,
    test_recorded_runs_give_the_same_output_from_every_command,
    test_the_database_gives_only_the_dearest_rows_whatever_the_keys,
)


def test_an_archiver_that_loses_the_race_for_a_file_starts_again(place, monkeypatch):
    work(1)
    once_before(monkeypatch, writing.Rewrite, "finish", lambda: (work(20), place.archive()))

    assert place.archive().runs == 0

    assert (place.total(), len(place.rows()), place.loose()) == ((2, 21), 2, {})


def test_a_run_that_is_deleted_while_it_is_being_archived_stays_deleted(place, monkeypatch):
    doomed, _ = work(1), work(20)
    once_before(monkeypatch, writing.Rewrite, "finish", lambda: delete_runs(place.location, ids=[doomed]))

    place.archive()

    assert (place.total(), doomed in place.everything()) == ((1, 20), False)


def test_a_question_fetches_few_objects_and_each_once(place, cli, monkeypatch):
    documents = [timed(hours_ago) for hours_ago in range(300)]
    place.put(*documents)
    fetched, perform = Counter(), remote.perform

    def counting(url, request, *arguments):
        fetched[arguments[0]] += request.__name__ == "get"
        return perform(url, request, *arguments)

    def check(ask, most):
        fetched.clear()
        assert ask()
        assert fetched.total() <= most and max(fetched.values()) == 1

    def shows_the_latest():
        return documents[0]["run"]["id"] in cli("show").stdout

    monkeypatch.setattr(remote, "perform", counting)
    for ask, most in (
        (lambda: report(Corpus(stages=[Selection.parsed(since="150m")])).runs == 3, 15),
        (lambda: len(list(Corpus(stages=[Selection.parsed("630m", "450m")]))) == 3, 15),
        (lambda: documents[99]["run"]["id"] in cli("show", documents[99]["run"]["id"][:15]).stdout, 15),
    ):
        check(ask, most)
    with monkeypatch.context() as patch:  # these objects are as new as a copy's
        patch.setattr(picking, "_SEARCHED_FILES", 40)
        check(shows_the_latest, 55)
    ends = {f"{each['run']['id']}.ocp.json": each["run"]["ended_at"] for each in documents}
    monkeypatch.setattr(RemoteTree, "written", lambda _, name: datetime.fromisoformat(ends[name]).timestamp())
    check(shows_the_latest, 15)
