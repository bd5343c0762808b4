"""`ocp delete` takes what was asked for, all of it, and nothing else. Also run on S3."""

import json
import os
from datetime import datetime
from pathlib import Path
from uuid import UUID

import pytest

import ocp_integrations as ocp
from ocp_integrations.archive import delete_runs
from ocp_integrations.reading import Corpus, Selection
from ocp_integrations.storage.spool import Spool
from tests.archive.samples import part, work
from tests.production.processes import wait_until
from tests.reading.documents import priced

pytestmark = pytest.mark.foreign

ACME, OTHER = {"tenant": "acme"}, {"tenant": "other"}
ERASE = ("delete", "--label", "tenant=acme")


def journals():
    folder = Path(os.environ.get("OCP_SPOOL") or os.environ["OCP_OUTPUT"])
    return b"".join(path.read_bytes() for path in folder.rglob("*.journal")).decode()


def test_a_tenant_is_erased_from_every_kind_of_file(place, cli):
    archived, continued = work(1, labels=ACME), work(2, "failed", labels=ACME)
    work(500, labels=OTHER)
    place.archive()
    ocp.open_run(archived).score("late", 1)
    work(4, resumes=continued)
    paused = work(8, None, labels=ACME)
    paused.run.known_as("thread-of-acme")
    paused.end("paused")
    work(6000, labels=OTHER)
    place.store.write("a copy.ocp.json", place.loose()[f"{paused.run.id}.ocp.json"])
    ids, before = sorted([archived, continued, paused.run.id]), place.everything()

    told = cli(*ERASE).stdout
    assert told.startswith("Would delete 3 runs: 4 documents, 2 archived rows, 1 alias.")
    assert (all(each in told for each in ids), place.everything()) == (True, before)

    assert json.loads(cli(*ERASE, "--yes", "--json").stdout)["runs"] == ids
    assert not [each for each in ("acme", *ids) if each in place.everything()]
    assert place.total() == (2, 6500)
    assert cli(*ERASE, "--yes").stdout == "No run matches.\n"


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(
    ("conditions", "left"),
    [
        ("--id a", "ab c"),
        ("--id b", "ab c"),
        ("--id ab --id c", "a"),
        ("--older-than 2026-05-03", "a c"),
        ("--older-than 2d --label tenant=acme", "a ab"),
        ("--id c --label tenant=other", "a ab c"),
        ("--label tenant=acme'--", "a ab c"),
        ("--older-than 1d", ""),
    ],
)
def test_a_run_goes_whole_if_it_meets_all_the_conditions(place, cli, archived, conditions, left):
    place.put(part("a"), part("b", "a", "finished", day=9), priced(1, id="ab"))
    place.put(part("c", None, "finished", day=5, labels=ACME))
    if archived:
        place.archive()

    cli("delete", *conditions.split(), "--yes")

    assert sorted(run.id for run in Corpus()) == left.split()
    assert len(list(Corpus().documents())) == len(left.split()) + ("a" in left.split())


@pytest.mark.parametrize("arguments", [[], ["--older-than", ""], ["--label", ""], ["", "--id", "a"]])
def test_an_empty_condition_deletes_nothing(place, cli, arguments):
    place.put(priced(1, id="a"))

    assert cli("delete", *arguments, "--yes", code=2).stderr.startswith("Error")

    assert len(place.loose()) == 1


def test_an_age_that_may_mean_months_deletes_nothing(place, cli):
    place.put(priced(1))

    assert "minutes or months" in cli("delete", "--older-than", "6m", "--yes", code=2).stderr
    with pytest.raises(ValueError, match="needs a time zone"):
        delete_runs(place.location, before=datetime(2026, 6, 1))

    assert cli("delete", "--older-than", "6minutes").stdout.startswith("Would delete 1 run")


@pytest.mark.parametrize("archived", [False, True])
def test_labels_and_ids_are_asked_for_as_they_were_given_to_the_recorder(place, cli, archived):
    values = [7, True, UUID(int=1), "x" * 600, "caf\udce9"]
    for value in (*values, "acme", "a"):
        work(1, labels={"tenant": value})
    work(20, run_id="ORD-12")
    place.archive() if archived else place.names()

    assert len(list(Corpus(stages=[Selection(labels={"tenant": "acme"})]))) == 1
    assert len(delete_runs(place.location, labels={"tenant": values}).runs) == len(values)
    cli("signal", "ORD-12", "stars=4")
    assert "stars 4" in cli("show", "ORD-12").stdout
    cli("delete", "--id", "ORD-12", "--yes")

    assert place.total() == (2, 2)


def test_a_run_that_took_over_an_id_keeps_its_alias_and_its_journal(place, cli, start):
    work(1, run_id="chat-1", labels=ACME)
    place.archive()
    paused = work(20, None, run_id="chat-1", labels=OTHER)
    paused.run.known_as("thread")
    paused.end("paused")
    place.names()
    program = start("""
        from tests.archive.samples import work
        call = work(111111, None, resumes="thread")
        input()
    """)
    wait_until(lambda: "111111" in journals())
    program.kill()

    assert cli(*ERASE, "--yes").stdout.startswith("Deleted 1 run: 1 archived row.")

    cli("recover")
    assert place.total() == (1, 111131)


def test_a_journal_that_cannot_be_checked_fails_the_command(place, cli):
    Spool((place.location, os.environ.get("OCP_SPOOL"))).folder().write("gone.journal", b'{"acme\n')

    assert "gone.journal: damaged" in cli(*ERASE, "--yes", code=1).stderr


def test_a_dead_processes_journal_loses_the_tenant_and_keeps_the_rest(place, cli, start):
    program = start("""
        from tests.archive.samples import work
        import contextvars
        for tenant, tokens in (("acme", 111111), ("other", 222222)):
            call = contextvars.Context().run(work, tokens, None, labels={"tenant": tenant})
            globals()[tenant] = call
        input()
    """)
    wait_until(lambda: "111111" in journals() and "222222" in journals())
    assert "still being recorded" in cli(*ERASE, "--yes", code=1).stderr
    program.kill()

    assert "1 journal" in cli(*ERASE, "--yes").stdout

    assert "acme" not in journals() and "111111" not in journals()
    cli("recover")
    assert place.total() == (1, 222222)


def test_a_live_journal_loses_the_lines_of_a_run_that_has_ended(place, cli, start):
    program = start("""
        from tests.archive.samples import work
        import contextvars
        acme, other = (
            contextvars.Context().run(work, tokens, None, labels={"tenant": tenant})
            for tenant, tokens in (("acme", 111111), ("other", 222222))
        )
        input()
        acme.end()
        print(ocp.flush(60))
        input()
    """)
    wait_until(lambda: "111111" in journals() and "222222" in journals())
    program.go_on()
    program.hear()

    cli(*ERASE, "--yes")

    assert "acme" not in journals()
    program.kill()
    cli("recover")
    assert place.total() == (1, 222222)


def test_a_file_that_cannot_be_checked_fails_the_command_unless_it_is_named_after_the_run(place, cli):
    place.put(priced(1, labels=ACME))
    place.store.write("cut.ocp.json", b'{"ocp": "0.3", "run": {"labels": {"tenant": "acme"')

    assert "Could not check" in cli(*ERASE, "--yes", code=1).stderr
    cli("delete", "--id", "cut", "--yes")

    assert place.loose() == {}


def test_a_journaled_continuation_goes_with_its_run_though_it_has_no_label(place, cli, start):
    first = work(1, labels=ACME)
    ocp.flush()
    program = start(f"""
        from tests.archive.samples import work
        with ocp.run():
            work(2)
            call = work(111111, None, resumes={first!r})
            input()
    """)
    wait_until(lambda: "111111" in journals())
    program.kill()

    cli(*ERASE, "--yes")

    assert first not in place.everything() + journals() and "111111" not in journals()


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("listed", [True, False])
def test_a_long_run_goes_with_its_parts(place, cli, archived, listed):
    run_id = work(1, "paused", labels=ACME)
    for _ in range(35):
        ocp.flush()
        work(1, "paused", resumes=run_id)
    work(1, resumes=run_id)
    (name,) = (each for each in place.loose() if "-part-" in each)
    if not listed:  # as a write that lost a race leaves one
        part_id = name.removesuffix(".ocp.json")
        stray = f"{run_id}-part-{'0' * 12}"
        place.store.write(
            f"{stray}.ocp.json", place.store.read(name).replace(part_id.encode(), stray.encode())
        )
    if archived:
        place.archive()

    cli("delete", "--id", run_id, "--yes")

    assert not [each for each in ("acme", run_id) if each in place.everything() + journals()]
