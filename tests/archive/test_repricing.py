"""Repricing an archive's columns gives what repricing its documents does."""

import json
import random

import pytest

import ocp_integrations as ocp
from ocp_integrations.reading import Corpus, bill, caching, compare, question_sql, report
from ocp_integrations.reading.archive_table import TableFile
from ocp_integrations.reading.repricing import Repricing, WhatIf
from tests.archive.test_same_answers import approximately
from tests.reading.documents import billed, priced, used, without_lines

pytestmark = pytest.mark.foreign

TIERED = "gpt-5.4"  # dearer past 272,000 input tokens in a request
MODELS = ["gpt-4o", "claude-sonnet-4-5", TIERED, "gemini-2.5-pro", "perplexity/sonar", "ours", "unlisted"]
RECORDED = {"models": {"ours": {"input": 1, "cached_input": 0.5, "cache_creation": 2, "output": 3}}}
NEW = {
    "models": {
        "gpt-4o": {"input": 7, "cached_input": 1, "output": 11},
        "unlisted": {"input": 5, "output": 13},
    }
}


def stage_lists():
    return [
        [Repricing()],
        [Repricing(NEW)],
        [WhatIf({"gpt-4o": TIERED, "unlisted": "claude-sonnet-4-5"})],
        [WhatIf({TIERED: "gemini-2.5-pro", "ours": "perplexity/sonar"}, node="a")],
        [
            Repricing(NEW),
            WhatIf({"claude-sonnet-4-5": "gpt-4o"}, "a/b", NEW),
            WhatIf({"gpt-4o": TIERED}, "a"),
        ],
    ]


def some_reply(chance):
    if chance.random() < 0.05:
        return ocp.Reply()
    output, written = chance.choice((0, 90, 700)), chance.choice((0, 0, 0, 600))
    tokens = ocp.Tokens(
        chance.choice((0, 50, 1000, 150_000, 230_000, 300_000)),
        output,
        cache_read=chance.choice((0, 0, 2000)),
        cache_write=written,
        cache_write_1h=chance.choice((None, written, written // 3)),
        reasoning=chance.choice((None, output, output // 3)),
        other=chance.choice([()] * 9 + [(("input_audio_tokens", 20),)]),
    )
    units = chance.choice([()] * 9 + [(("web_searches", 2),)])
    return ocp.Reply(tokens, units=units, usd=chance.choice([None] * 9 + [0.25]))


def answers(stages):
    corpus = Corpus(stages=stages)
    found = [
        *(report(corpus, by) for by in ("run,node,provider,model", "run", "tool,model")),
        report(corpus, "run,model", 3),
        report(corpus, "task", 2),
        caching(corpus, "run,model"),
        bill(corpus),
        compare(Corpus(), corpus),
    ]
    answered = [each.to_json() for each in found]
    # Rows that cost the same but for the last digit may change places.
    rows = [row for each in answered for row in sorted(each.pop("rows", ()), key=lambda row: str(row["key"]))]
    return json.dumps([*rows, *answered])


@pytest.mark.parametrize("seed", range(2))
def test_any_requests_cost_the_same_loose_and_archived(place, monkeypatch, seed):
    monkeypatch.setattr(question_sql, "_FEW_GROUPS", 0)
    chance = random.Random(seed)
    for number in range(120):
        model, count = chance.choice(MODELS), chance.choice((1, 1, 1, 2, 3))
        requests = [(chance.choice([model] * 3 + MODELS[:1]), some_reply(chance)) for _ in range(count)]
        run = billed((chance.choice(("a", "a/b", "ab")), *requests), prices=RECORDED, task=f"T{number % 7}")
        if number % 20 == 0:
            without_lines(run)
    with ocp.run() as run:
        run.usage("search", usd=0.008)
    place.put(priced(3))
    before = [approximately(answers(stages)) for stages in stage_lists()]

    assert place.archive().runs == 122

    for stages, expected in zip(stage_lists(), before, strict=True):
        for part, right in zip(json.loads(answers(stages)), expected, strict=True):
            assert part == right


def test_ordinary_runs_are_repriced_without_their_documents(place, cli, monkeypatch):
    billed(("a", ("gpt-4o", used(10**6, 10**5, cache_read=10**6, reasoning=500))))
    billed(("a", ("unlisted", used(10**6))), ("b", (TIERED, used(10)), ("gpt-4o", used(10**6))))
    billed(("a", ("ours", used(10**6))), prices=RECORDED)
    with ocp.run() as run:
        run.usage("search", usd=0.5)
        run.usage(TIERED, input_tokens=10, output_tokens=0)
    place.archive()
    monkeypatch.delattr(TableFile, "documents")

    repriced = report(Corpus(stages=[Repricing(NEW)]))
    swapped = report(Corpus(stages=[WhatIf({"unlisted": "gpt-4o"}, prices=NEW)]), "node,model")

    dollars = {row.key[0]: row.spend.usd for row in repriced.rows}
    assert (dollars["gpt-4o"], dollars["unlisted"], dollars["ours"]) == (7 + 1.1 + 1 + 7, 5, 1)
    assert repriced.total.spend.attempts_not_repriced == 1
    assert swapped.total.spend.complete
