"""The lines of an attempt's bill, and pricing them again."""

import json
from decimal import Decimal

import msgspec
import pytest
from pytest import approx

import ocp_integrations as ocp
from ocp_integrations.cost.lines import LINES, BillLine, rounded_usd
from ocp_integrations.cost.prices import Prices
from ocp_integrations.cost.tokens import Reply, Tokens
from ocp_integrations.mapping.attempt_cost import quoted
from ocp_integrations.mapping.facts import RequestSent
from ocp_integrations.mapping.itemizing import lines_of
from ocp_integrations.mapping.same_request import RequestReport
from tests.costs.matrix import spender
from tests.costs.quoting import WHEN

ADVISED = {
    "type": "message",
    "model": "claude-sonnet-4-6",
    "usage": {
        "input_tokens": 1000,
        "output_tokens": 100,
        "server_tool_use": {"web_search_requests": 1},
        "iterations": [
            {
                "type": "advisor_message",
                "model": "claude-opus-4-8",
                "input_tokens": 2000,
                "output_tokens": 200,
            }
        ],
    },
}


def lines_in(cost):
    return msgspec.convert(cost["ext"][LINES], list[BillLine])


def lines_for(*replies, model="gpt-4.1", seconds_apart=1):
    times = [(int(WHEN.timestamp()) + n * seconds_apart) * 1_000_000 for n in range(len(replies))]
    sent = [RequestSent(at, 0, None, model, "openai", None, False) for at in times]
    return lines_of(quoted(map(RequestReport, sent, replies), Prices()))


def test_one_request_is_one_short_line(runs):
    with ocp.run() as run:
        run.usage("gpt-4.1", input_tokens=1000, cached_input_tokens=500, output_tokens=50)

    (line,) = spender(runs.one())["cost"]["ext"][LINES]
    assert line == {
        "at": line["at"],
        "model": "gpt-4.1",
        "provider": "openai",
        "items": {
            "input_tokens": [1000, 0.002],
            "cached_input_tokens": [500, 0.00025],
            "output_tokens": [50, 0.0004],
        },
        "saved": 0.00075,
    }


def test_writing_to_a_cache_that_is_never_read_loses_money():
    (line,) = lines_for(Reply(Tokens(10, cache_write=1000)), model="claude-sonnet-4-6")

    assert line.saved == approx(-0.00075)


def test_requests_are_booked_when_they_were_sent():
    lines = lines_for(*[Reply(Tokens(1000, 100))] * 4, seconds_apart=600)

    assert [(line.at - WHEN.timestamp(), line.requests) for line in lines] == [(0, 2), (1200, 1), (1800, 1)]


def test_each_model_has_its_own_dollars_and_an_embedder_is_not_the_attempts_model(runs):
    with ocp.run() as run:
        run.usage("text-embedding-3-small", input_tokens=50_000)
        run.usage(ADVISED)
        run.usage("tavily-search", usd=Decimal("0.008"))

    found = spender(runs.one())
    dollars = {line.model: line.known_usd for line in lines_in(found["cost"])}
    expected = {
        "text-embedding-3-small": 0.001,
        "claude-sonnet-4-6": 0.0145,
        "claude-opus-4-8": 0.015,
        "tavily-search": 0.008,
    }
    split = found["cost"]["ext"]["dev.loopmath.model_tokens"]
    assert dollars == approx(expected) == {name: each["usd"] for name, each in split.items()}
    assert found["cost"]["usd"] == run.totals.usd == approx(sum(expected.values()))
    assert (found["model"]["id"], found["cost"]["requests"]) == ("claude-sonnet-4-6", 3)
    assert sum(line.requests for line in lines_in(found["cost"])) == 3


def test_a_fee_without_a_price_leaves_the_total_incomplete_and_is_named(runs):
    with ocp.run() as run:
        run.usage("gpt-4.1", input_tokens=1000, code_executions=1)
        run.usage("gpt-4.1", input_tokens=1000)

    cost = spender(runs.one())["cost"]
    assert [(line.known_usd, line.unpriced) for line in lines_in(cost)] == [
        (0.002, ["code_executions"]),
        (0.002, []),
    ]
    assert ("usd" in cost, run.totals.complete, run.totals.known_usd) == (False, False, 0.004)
    assert "Incomplete" in run.summary()


@pytest.mark.parametrize(
    "response",
    [ADVISED, ADVISED | {"model": "unlisted"}, json.loads(json.dumps(ADVISED).replace("opus-4-8", "new"))],
)
@pytest.mark.parametrize("usd", [0, 0.5])
def test_the_parts_add_up_to_stated_dollars(response, usd, runs, warnings_logged):
    with ocp.run() as run:
        run.usage(response, usd=usd)

    cost = spender(runs.one())["cost"]
    lines, split = lines_in(cost), cost["ext"]["dev.loopmath.model_tokens"]
    assert cost["usd"] == usd == approx(sum(line.known_usd for line in lines))
    assert sum(each["usd"] for each in split.values()) == approx(usd)
    assert ([line.unpriced for line in lines], run.totals.complete, warnings_logged) == ([[], []], True, [])


def test_another_model_is_priced_at_each_requests_own_context_length():
    lines = lines_for(*(Reply(Tokens(size, 1000)) for size in (150_000, 160_000, 300_000)))

    found = [Prices().reprice(line, "gpt-5.4") for line in lines]

    assert [line.known_usd for line in found] == approx(
        [(310_000 * 2.5 + 2000 * 15) / 1e6, (300_000 * 5 + 1000 * 22.5) / 1e6]
    )
    assert {line.model for line in found} == {"gpt-5.4"}


def test_a_line_on_both_sides_of_a_threshold_is_not_priced():
    line = BillLine(
        int(WHEN.timestamp()), "gpt-4.1", "openai", {"input_tokens": (400_000, 0.8)}, 2, inputs=(0, 400_000)
    )

    assert Prices().reprice(line).known_usd == approx(0.8)
    assert Prices().reprice(line, "gpt-5.4") is None


@pytest.mark.parametrize(
    ("model", "host"),
    [("claude-sonnet-4-6", "anthropic"), ("deepseek-v4-pro", "deepseek"), ("azure/gpt-4o", "azure")],
)
def test_another_model_is_found_at_its_own_provider(model, host):
    (line,) = lines_for(Reply(Tokens(1000, 100)))

    found = Prices().reprice(line, model)

    assert (found.provider, found.unpriced) == (host, [])


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (
            "desk",
            Reply(
                Tokens(1000, 100, 500), "gpt-5-2025-08-07", service_tier="flex", units=(("web_searches", 2),)
            ),
        ),
        ("gpt-5.4", Reply(Tokens(1000, 100, reasoning=30), region="eu")),
        ("gpt-audio", Reply(Tokens(1000, 100, other=(("input_audio_tokens", 700),), by_medium=True))),
        ("whisper-1", Reply(units=(("audio_seconds", 12.5),))),
    ],
)
def test_the_same_prices_give_the_same_dollars(model, reply):
    (line,) = lines_for(reply, reply, model=model)

    again = Prices().reprice(line)

    assert line.known_usd > 0
    assert (again.known_usd, again.saved, again.unpriced) == (approx(line.known_usd), approx(line.saved), [])


def test_stated_dollars_are_not_priced_again():
    (line,) = lines_for(Reply(Tokens(1000, 100), usd=0.5))

    assert Prices().reprice(line) is None


@pytest.mark.parametrize("usd", [0.1 + 0.2, 999.123456789012345, 123456.78, 1e300])
def test_dollars_of_any_size_are_rounded_as_python_does(usd):
    assert rounded_usd(usd) == round(usd, 12)
