"""What a chat request is billed for beyond its model's usual rates, where its counts do not show it."""

import pytest

from tests.costs.replies import CHAT, MESSAGES, priced, reply, streams, unpriced

COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100}
GATEWAY = "gateway.example.com/v1/chat/completions"


@pytest.mark.parametrize("host", ["api.groq.com/openai/v1", "gateway/openai/v1", "gateway/v1/desk/groq"])
def test_groqs_built_in_tools(host):
    kinds = ["browser_search"] * 4 + ["python", "visit"]
    tools = [{"index": index, "type": kind} for index, kind in enumerate(kinds)]
    chunks = [
        {"choices": [{"delta": {"executed_tools": [tool]}}]} for tool in tools for _ in ("start", "end")
    ]
    address = f"{host}/chat/completions"

    whole = reply(address, {"choices": [{"message": {"executed_tools": tools}}], "usage": COUNTS})
    streamed = reply(address, events=[*chunks, {"x_groq": {"usage": COUNTS}}, b"[DONE]"])

    assert whole.units == streamed.units
    assert dict(whole.units) == {"web_searches": 4, "code_executions": 1, "other_tool_calls": 1}


def test_azures_router_charges_on_top_of_the_model_that_it_picks():
    address = "desk.openai.azure.com/openai/deployments/model-router/chat/completions"
    answer = {"model": "gpt-5-nano-2025-08-07", "usage": COUNTS}

    without_fee = priced(address, answer)
    with_fee = priced(address, answer, prices={"fees": {"routed_input_tokens": 1e-6}})

    assert unpriced(without_fee) == ["routed_input_tokens"]
    assert with_fee.usd == pytest.approx(without_fee.known_usd + 0.001)


@pytest.mark.parametrize("tier", ["fast", "ultrafast"])
def test_the_tier_asked_for_holds_unless_the_reply_names_another(tier):
    assert reply(CHAT, {"usage": COUNTS}, service_tier=tier).service_tier == tier
    assert (
        reply(CHAT, {"usage": COUNTS, "service_tier": "default"}, service_tier=tier).service_tier == "default"
    )


@pytest.mark.parametrize(
    ("model", "more", "expected"),
    [
        ("claude-opus-4-6", {"speed": "fast"}, ("fast", None, ())),
        ("claude-opus-4-6", {"speed": "standard", "inference_geo": "global"}, (None, None, ())),
        ("claude-opus-4-6", {"inference_geo": "us"}, (None, "us", ())),
        (
            "gemini-3-pro",
            {"prompt_tokens_details": {"web_search_requests": 3}},
            (None, None, (("web_searches", 3),)),
        ),
        (
            "gemini-2.5-pro",
            {"prompt_tokens_details": {"web_search_requests": 3}},
            (None, None, (("web_searches", 1),)),
        ),
    ],
)
def test_a_stream_through_litellms_proxy_which_states_no_dollars(model, more, expected):
    found = reply(GATEWAY, events=[{"model": model, "usage": COUNTS | more}, b"[DONE]"])

    assert (found.service_tier, found.region, found.units) == expected


@pytest.mark.parametrize(
    ("read_at_start", "expected"), [(0, (0, 1000, 0, 100)), (1000, (1000, 1000, 0, 100))]
)
def test_input_that_a_stream_later_finds_cached_counts_once(read_at_start, expected):
    opening = {"input_tokens": 1000, "cache_read_input_tokens": read_at_start, "output_tokens": 1}
    closing = {"input_tokens": 0, "cache_read_input_tokens": 1000, "output_tokens": 100}
    events = [
        {"type": "message_start", "message": {"usage": opening}},
        {"type": "message_delta", "usage": closing},
    ]

    assert streams(reply(MESSAGES, events=events).tokens) == expected
