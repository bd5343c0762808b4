"""A question opens only the documents that it needs, and its answer is that of reading them all."""

import json
import os
import shutil
import sys
import time
from datetime import UTC, datetime

import pytest

from ocp_integrations.reading import Corpus, Selection, parse, picking, read_run, report, sources, survey
from ocp_integrations.storage.remote_tree import RemoteTree
from ocp_integrations.storage.tree import LocalTree
from tests.archive.samples import timed, work
from tests.reading.documents import priced, save

pytestmark = pytest.mark.foreign


@pytest.fixture
def opened(monkeypatch):
    names, read = set(), LocalTree.read
    monkeypatch.setattr(
        LocalTree, "read", lambda tree, name, *rest: names.add(name) or read(tree, name, *rest)
    )
    return names


def dollars(since=None, until=None, where=()):
    selection = Selection.parsed(since, until)
    summed = report(Corpus(*where, stages=[selection]))
    assert summed.total == report(list(selection(iter(Corpus(*where))))).total
    return summed.total.spend.usd


def test_few_files_are_opened_even_in_a_restored_copy(place, cli, opened, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_FEW_FILES", 0)
    monkeypatch.setattr(picking, "_SEARCHED_FILES", 1)
    documents = [timed(hours_ago) for hours_ago in range(200)]
    place.put(*documents)
    copy = shutil.copytree(place.location, tmp_path / "copy")
    for number, path in enumerate(copy.iterdir()):
        os.utime(path, (number, number))
    latest, middle = (documents[at]["run"]["id"] for at in (0, 99))

    for folder in (place.location, copy):
        monkeypatch.setenv("OCP_OUTPUT", str(folder))
        for command, shown in (
            ("show", latest),
            (f"show {middle[:15]}", middle),
            ("report --since 150m", "3 runs"),
        ):
            opened.clear()
            assert shown in cli(*command.split()).stdout
            assert len(opened) < 20


def test_files_with_no_time_in_their_names_are_passed_over_by_when_they_were_written(
    place, opened, monkeypatch
):
    place.put(*(priced(1, id=f"trace_{number:032x}") for number in range(100)))
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)

    assert not list(Corpus(stages=[Selection(since=datetime.fromtimestamp(tomorrow, UTC))]))

    assert len(opened) < 20


def test_a_modification_time_that_was_set_back_hides_nothing(place):
    place.put(*(timed(0, id=f"trace_{number:032x}") for number in range(50)))
    for name in place.loose():
        os.utime(place.store.locate(name), (0, 0))

    assert dollars("1h") == 50


def test_names_that_tell_other_times_than_their_documents_are_not_trusted(place):
    place.put(*(timed(1000, started_at=datetime.now(UTC).isoformat()) for _ in range(50)))

    assert dollars("1h") == 50


def test_a_run_that_was_given_a_start_long_past_is_in_that_window(place):
    place.put(*(timed(hours_ago / 10) for hours_ago in range(100)))
    work(7000, started_us=int((time.time() - 86400 * 5) * 1e6))

    assert dollars("6d", "4d") == 7


def test_an_id_is_found_in_a_file_of_any_name(place, runs):
    place.put(*map(timed, range(30)))
    save(runs.folder, priced(3, id="needle"))

    assert Corpus().find("need").spend.usd == 3


def test_the_latest_run_is_the_one_that_ended_last(place, cli):
    long = timed(50, ended_at=datetime.now(UTC).isoformat())
    place.put(long, *map(timed, range(1, 30)))

    for _ in range(2):
        assert long["run"]["id"] in cli("show").stdout
        place.archive()


@pytest.mark.parametrize("later_runs", [3, 39, 60])
def test_the_latest_run_does_not_depend_on_the_order_of_copying(place, cli, monkeypatch, later_runs):
    monkeypatch.setattr(picking, "_SEARCHED_FILES", 40)
    long = timed(100, ended_at=datetime.now(UTC).isoformat())
    documents = [long, *map(timed, range(1, 1 + later_runs)), *map(timed, range(101, 130))]
    place.put(*documents)
    expected = documents[0 if later_runs < 40 else 1]["run"]["id"]

    for order in (documents, documents[::-1]):
        written = {f"{each['run']['id']}.ocp.json": time.time() + at for at, each in enumerate(order)}
        for kind in (LocalTree, RemoteTree):
            monkeypatch.setattr(kind, "written", lambda tree, name, written=written: written[name])
        assert expected in cli("show").stdout


def test_there_is_a_latest_run_even_if_every_name_misleads(place, cli, monkeypatch):
    monkeypatch.setattr(picking, "_SEARCHED_FILES", 1)
    times = [f"2020-01-0{day}T00:00:00Z" for day in (1, 3, 2)]
    documents = [timed(0, started_at=each, ended_at=each) for each in times]
    place.put(*documents)

    assert documents[1]["run"]["id"] in cli("show").stdout


def test_an_archive_and_its_backup_count_each_run_once(place, tmp_path):
    place.put(priced(1), priced(2))
    place.archive()
    backup = shutil.copytree(place.location, tmp_path / "back[up]*'")
    place.put(priced(4))
    place.archive()

    summed = report(Corpus(place.location, backup, f"{place.location}/archive"))

    assert (summed.total.spend.usd, summed.repeated, dollars(where=[backup])) == (7, 2, 3)


def test_each_folder_gets_an_archive_of_its_own_which_is_no_more_open_than_its_documents(place, runs):
    for team in "ab":
        save(runs.folder / team, priced(1), priced(2))
    next((runs.folder / "a").iterdir()).chmod(0o600)

    place.archive()

    private, shared = sorted(runs.folder.rglob("runs.parquet"))
    assert (dollars(), dollars(where=[runs.folder / "a"]), place.loose()) == (6, 3, {})
    assert private.stat().st_mode & 0o777 == 0o600 <= shared.stat().st_mode & 0o777


def test_the_size_limit_spares_our_own_documents(place, monkeypatch):
    for module in (parse, sources):
        monkeypatch.setattr(module, "MAX_BYTES", 100)
    ours = place.store.locate(f"{work(5)}.ocp.json")
    place.put(priced(1, title="x" * 100))

    summed = report(Corpus())

    assert (summed.total.spend.tokens, read_run(ours).spend.tokens) == (5, 5)
    assert ["larger than the limit" in each.reason for each in summed.skipped] == [True]


def test_show_opens_few_files_of_a_busy_output(place, cli, opened, monkeypatch):
    documents = [timed(seconds_ago / 3600) for seconds_ago in range(0, 3000, 10)]
    place.put(*documents)
    ends = {f"{each['run']['id']}.ocp.json": each["run"]["ended_at"] for each in documents}
    monkeypatch.setattr(LocalTree, "written", lambda _, name: datetime.fromisoformat(ends[name]).timestamp())

    assert documents[0]["run"]["id"] in cli("show").stdout
    assert len(opened) < len(documents) / 5


@pytest.mark.parametrize("archived", [False, True])
def test_a_late_verdict_finds_a_run_in_a_file_of_any_name(place, cli, archived):
    place.store.write("results.ocp.json", json.dumps(priced(1, id="nightly")).encode())
    if archived:
        place.archive()

    cli("signal", "nightly", "stars=4")

    assert [run.scores for run in Corpus()] == [{"stars": 4}]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_can_be_archived_and_read(tmp_path, cli, reported):
    folder = save(tmp_path / "caf\udce9", priced(1), priced(2))
    next(folder.iterdir()).rename(folder / "r\udce9sum\udce9.ocp.json")

    assert cli("archive", folder).stdout.startswith("Archived 2 runs")

    assert reported(folder)["total"]["usd"] == 3
