"""A gateway's cache replays a reply with the usage of the request that paid for it."""

import pytest

from tests.costs.replies import reply

GATEWAY = "gateway.example.com/v1/chat/completions"
ANSWER = {"model": "gpt-5", "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


@pytest.mark.parametrize("header", ["cf-aig-cache-status", "x-portkey-cache-status", "helicone-cache"])
@pytest.mark.parametrize(("status", "usd"), [("HIT", 0), ("SEMANTIC HIT", 0), ("MISS", None)])
def test_a_hit_is_free(header, status, usd):
    assert reply(GATEWAY, ANSWER, headers={header: status}).usd == usd
    assert reply(GATEWAY, events=[ANSWER, b"[DONE]"], headers={header: status}).usd == usd


@pytest.mark.parametrize(("stated", "usd", "gap"), [("0.0", None, "job"), ("0.8", 0.8, None)])
def test_work_that_is_billed_later_is_not_free(stated, usd, gap):
    found = reply(
        "gateway.example.com/v1/videos", {}, headers={"x-litellm-response-cost": stated}, prompt="a"
    )

    assert (found.usd, found.gap) == (usd, gap)
