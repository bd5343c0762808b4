"""Whatever is archived, every answer is that of the loose documents."""

import json
import random
import shutil
import tempfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

import ocp_integrations as ocp
from ocp_integrations.archive import archive_runs, writing
from ocp_integrations.reading import (
    DIMENSIONS,
    Corpus,
    Selection,
    archived_sums,
    caching,
    question_sql,
    report,
    reports,
)
from ocp_integrations.reading.database import Database
from ocp_integrations.reading.durations import Band, Ordered
from ocp_integrations.reading.sums import Question
from tests.archive.samples import work
from tests.reading.conftest import bundle  # noqa: F401
from tests.reading.documents import (
    EXT,
    PRICES,
    RULE,
    billed,
    document,
    priced,
    record,
    signal,
    spend,
    workflow,
)

pytestmark = pytest.mark.foreign

EPOCH = datetime(2026, 4, 26, tzinfo=UTC)
BY = [name.replace("KEY", "it's") for name in DIMENSIONS]
PREFERENCE = {"id": "p", "winner": "r0"}

words = st.sampled_from(["a", "b", "it's", "", "\0", "書\\"])
times = st.integers(0, 9 * 24).map(lambda hours: EPOCH + timedelta(hours=hours))
dollars = st.integers(0, 64).map(lambda eighths: eighths / 8)  # these add up exactly in any order
streams = "input cached_input cache_creation_5m output reasoning".split()
counts = dict.fromkeys(["requests", *(f"{name}_tokens" for name in streams)], st.integers(0, 999))
parts = st.fixed_dictionaries({}, optional=counts | {"usd": dollars})
splits = st.dictionaries(words, parts, max_size=2).map(lambda split: {"dev.loopmath.model_tokens": split})
costs = st.fixed_dictionaries(
    {}, optional=counts | {"usd": dollars, "basis": st.just("allocated"), "ext": splits}
)
attempts = st.fixed_dictionaries(
    {"node": words, "status": st.sampled_from(["done", "rejected", "failed", "lost"])},
    optional={
        "model": st.fixed_dictionaries({"raw": words}, optional={"provider": words}),
        "cost": costs,
        "harness": words,
        "session": words,
        "cause": st.fixed_dictionaries({"type": words}),
        "started_at": times.map(datetime.isoformat),
        "ended_at": times.map(datetime.isoformat),
    },
)
signals = st.builds(signal, st.just("tests"), st.sampled_from(["pass", "fail"])) | st.builds(
    signal, words, dollars, kind=st.just("score")
)
fields = {
    "labels": st.dictionaries(words, words | st.integers(0, 1), max_size=2),
    "task": st.fixed_dictionaries({"id": words}),
    "acceptance_rule": st.just(RULE),
    "signals": st.lists(signals, max_size=2),
    "preferences": st.lists(st.fixed_dictionaries({"id": words, "winner": st.just("r0")}), max_size=1),
    "configuration": st.fixed_dictionaries({"workflow": st.fixed_dictionaries({"id": words})}),
}
selections = st.builds(
    Selection, st.none() | times, st.none() | times, st.dictionaries(words, st.sets(words), max_size=1)
)
dimensions = st.lists(st.sampled_from(BY), min_size=1, max_size=2)
questions = st.builds(
    Question,
    run_keys=st.sampled_from([(), ("day",), ("task", "label")]),
    line_keys=st.sampled_from([(), ("model", "fee"), ("week", "node")]),
    itemized=st.just(True),
    runs=st.booleans(),
    usd=st.booleans(),
    tools=st.booleans(),
    spent=st.none() | st.tuples(times, times),
).filter(lambda question: not (question.usd and question.spent))  # a run's figures have no part in a window


@pytest.fixture(autouse=True)
def always_ranking(monkeypatch):
    monkeypatch.setattr(question_sql, "_FEW_GROUPS", 0)


@st.composite
def histories(draw):
    """Documents, of which some continue others."""
    made = []
    for number, start in enumerate(sorted(draw(st.lists(times, min_size=1, max_size=8)))):
        ending = draw(st.sampled_from(["finished", "finished", "failed", "refused", "lost", "paused", None]))
        ext = {EXT + "ending": ending}
        if number and draw(st.integers(0, 3)) == 3:
            ext[EXT + "continues"] = f"r{draw(st.integers(0, number - 1))}"
        ended = start + timedelta(seconds=draw(st.integers(0, 99)))
        steps = [each | {"id": f"s{at}"} for at, each in enumerate(draw(st.lists(attempts, max_size=3)))]
        run = draw(st.fixed_dictionaries({}, optional=fields))
        run |= {
            "started_at": start.isoformat(),
            "ended_at": None if ending == "paused" else ended.isoformat(),
        }
        made.append(document(*steps, id=f"r{number}", ext=ext, **run))
    return draw(st.permutations(made))


def plain(sums):
    runs = {
        key: (
            each.count,
            each.usd,
            each.usd_squared,
            each.preferences_won,
            sorted(each.durations),
            each.scores,
        )
        for key, each in sums.runs.items()
    }
    lines = {(key, of): astuple(spend) for key, spends in sums.lines.items() for of, spend in spends.items()}
    return runs, lines, dict(sums.tools), sums.preference_ids


def answers(folder, selection, by, top, question):
    corpus = Corpus(folder, stages=[selection])
    return (
        report(corpus, by, top).to_json(),
        *plain(*corpus.sums([question])),
        sorted(corpus.documents()),
        [[(run.id, run.spend) for run in pick(3)] for pick in (corpus.latest, corpus.costliest)],
    )


@settings(
    max_examples=25,
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@example(
    [document(id="r0", started_at=EPOCH.isoformat(), ended_at=EPOCH.isoformat(), preferences=[PREFERENCE])],
    EPOCH + timedelta(days=1),
    Selection(),
    ["model"],
    None,
    Question(("task", "label"), itemized=True),
)
@given(
    histories(),
    times,
    selections | st.just(Selection()),
    dimensions,
    st.none() | st.integers(1, 3),
    questions,
)
def test_any_runs_archived_in_any_order_give_the_same_answers(history, cutoff, selection, by, top, question):
    with tempfile.TemporaryDirectory() as loose, tempfile.TemporaryDirectory() as mixed:
        for half, before in ((history[::2], cutoff), (history[1::2], datetime.now(UTC))):
            for folder in (loose, mixed):
                for each in half:
                    Path(folder, f"{each['run']['id']}.ocp.json").write_text(json.dumps(each))
            expected = answers(loose, selection, by, top, question)
            for _ in range(2):
                for answer, right in zip(answers(mixed, selection, by, top, question), expected, strict=True):
                    assert answer == right
                archive_runs(mixed, before)


def test_a_report_by_run_over_an_archive_is_cut_and_keeps_its_total(place, cli, monkeypatch):
    monkeypatch.setattr(reports, "_MOST_ARCHIVED_ROWS", 2)
    place.put(*map(priced, (1, 2, 4, 8)))
    place.archive()

    cut, whole = (
        json.loads(cli("report", "--by", "run", "--json", *top).stdout) for top in ([], ["--top", "9"])
    )

    assert (len(cut["rows"]), len(whole["rows"]), cut["others"]["usd"], cut["total"]["usd"]) == (2, 4, 3, 15)


@pytest.mark.parametrize(
    "by",
    ["run,model", "day,run", "session", "session,node", "run,tool", "run,acceptance", "configuration,task"],
)
def test_the_database_gives_only_the_dearest_rows_whatever_the_keys(place, monkeypatch, by):
    for number in range(1, 41):
        with ocp.run(task=f"T{number}", prices=PRICES):
            for session in [f"s{number}", f"t{number}"][: 1 + (number == 39)]:
                call = ocp.RunRecorder().start_call(workflow("write"), session=session)
                with call, call.start_step("write") as step:
                    spend(step, number)
                    step.used_tool("search", 10**6)
    place.total()
    expected = report(Corpus(), by, 3).to_json()
    place.archive()
    fetched, rows = [], Database.rows
    monkeypatch.setattr(Database, "rows", lambda *given: fetched.append(rows(*given)) or fetched[-1])
    monkeypatch.setattr(reports, "_MOST_ARCHIVED_ROWS", 3)
    monkeypatch.setattr(question_sql, "_RANKING_MEMORY", "400kB")  # so that it ranks in shares
    monkeypatch.setattr(question_sql, "_SHARES", (1, 3))
    monkeypatch.setattr(archived_sums, "_BAND", "0")  # else their number would depend on the machine's speed

    assert report(Corpus(), by, 3).to_json() == expected
    by_default = caching(Corpus(), by)

    assert (len(by_default.rows), by_default.total.spend.usd) == (3, 859)
    assert sum(row.spend.usd for row in (*by_default.rows, by_default.others)) == 859
    assert max(map(len, fetched)) < 10


@pytest.mark.parametrize("top", [1, None])
def test_rows_that_tie_keep_their_order_though_one_key_is_empty_and_one_unknown(place, top):
    place.put(priced(1, id="a", labels={"team": ""}), priced(1, id="b"))

    for _ in range(2):
        assert report(Corpus(), "label:team", top).rows[0].key == (None,)
        place.archive()


@pytest.mark.parametrize("by", ["run", "task"])
def test_durations_have_the_same_quantiles_when_most_rows_are_cut(place, by):
    chance, made = random.Random(1), []
    for number in range(200):
        seconds = chance.choice([0, 1, chance.random(), 30 + chance.random(), chance.expovariate(0.01)])
        ended = EPOCH + timedelta(seconds=seconds if number % 9 else -1)
        run = {
            "started_at": EPOCH.isoformat(),
            "ended_at": ended.isoformat(),
            "task": {"id": str(number % 70)},
        }
        made.append(priced(number / 8, ext={EXT + "ending": chance.choice(["finished", "failed"])}, **run))
    place.put(*made)
    expected = report(Corpus(), by, 3).to_json()
    place.archive()

    for loose in (0, 20):
        place.put(*made[:loose])
        assert report(Corpus(), by, 3).to_json() | {"repeated": 0} == expected


@given(st.lists(st.tuples(st.floats(0, 5), st.sampled_from(["loose", "one group", "another"]))))
def test_banded_durations_are_in_order_with_the_others(placed):
    groups = defaultdict(list)
    for seconds, group in placed:
        groups[None if group == "loose" else (group, seconds // 1)].append(seconds)
    others = sorted(groups.pop(None, []))
    bands = [Band(number, min(each), len(each), json.dumps(each)) for (_, number), each in groups.items()]

    assert list(Ordered(bands, others)) == sorted(seconds for seconds, _ in placed)


def approximately(text):
    """Sums of dollars depend on their order in the last digits."""
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), rel=1e-9, abs=1e-8))


def test_recorded_runs_give_the_same_output_from_every_command(place, cli, monkeypatch):
    monkeypatch.setattr(writing, "_BATCH_BYTES", 1)
    monkeypatch.setattr(writing, "_GROUP_BYTES", 20_000)
    for number in range(6):
        labels = {"team": f"team {number % 2}"}
        record(number + 1, refusals=number % 3, passes=number != 4, task=f"T-{number % 3}", labels=labels)
    work(5, resumes=work(70, "failed"))
    with ocp.run() as run:
        run.usage("gpt-4.1", input_tokens=1000, cached_input_tokens=500, output_tokens=10)
        run.usage("search", usd=0.008)
    place.total()
    commands = [
        *(["report", "--by", by] for by in (*BY, "label:team")),
        ["bill", f"{datetime.now(UTC):%Y-%m}"],
        ["report", "--by", "run", "--top", "2"],
        ["report", "--reprice", "--label", "team=team 1"],
        ["compare", place.location, place.location],
    ]
    before = [approximately(cli(*each, "--json").stdout) for each in commands]
    exported = sorted(cli("export").stdout.splitlines())

    assert (place.archive().runs, place.loose()) == (8, {})

    assert [json.loads(cli(*each, "--json").stdout) for each in commands] == before
    assert sorted(cli("export").stdout.splitlines()) == exported


def test_a_label_with_a_value_for_each_run_is_left_out(place):
    place.put(*(document(labels={"request": str(number), "team": "a"}) for number in range(3)))
    place.archive()

    (sums,) = Corpus().sums([Question(run_keys=("label",), top=2)])

    assert (sums.crowded_labels, list(sums.runs)) == ({"request"}, [(("team", "a"),)])


def test_the_runs_that_ship_with_loopmath(bundle, tmp_path, cli):  # noqa: F811
    folder = shutil.copytree(bundle[0], tmp_path / "runs")
    commands = [
        ["report", folder, "--by", by, "--json"] for by in ("model,outcome", "configuration", "month")
    ]
    before = [approximately(cli(*each).stdout) for each in commands]

    assert archive_runs(folder, datetime.now(UTC)).runs

    assert [json.loads(cli(*each).stdout) for each in commands] == before


def test_fees_and_the_provider_of_an_unnamed_model_are_the_same_keys(place):
    with ocp.RunRecorder().start_call(workflow("search")) as call, call.start_step("search") as step:
        step.start_request(None, provider="acme").end(ocp.Reply(usd=0.5))
    billed(("write", ocp.Reply(usd=2)))

    def keys(name):
        (sums,) = Corpus().sums([Question(line_keys=(name,))])
        return {key: spend.usd for (key, _), spend in sums.lines[()].items()}

    for _ in ("loose", "archived"):
        assert (keys("provider"), keys("fee")) == ({"acme": 0.5, None: 2}, {"charge": 2.5})
        place.archive()
