"""What a Converse request is billed for beside its tokens."""

from base64 import b64encode

import pytest

from tests.costs.replies import BEDROCK, encoded, reply

CONVERSE = BEDROCK.format("us.amazon.nova-premier-v1%3A0/converse")
COUNTS = {"usage": {"inputTokens": 100, "outputTokens": 10}}
SEARCH = {"toolUse": {"name": "nova_grounding", "type": "server_tool_use"}}


def test_web_grounding():
    whole = reply(CONVERSE, {"output": {"message": {"content": [SEARCH]}}, **COUNTS})
    streamed = reply(CONVERSE, events=[{"role": "assistant"}, {"start": SEARCH}, COUNTS])

    assert whole.units == streamed.units == (("web_searches", 1),)


@pytest.mark.parametrize("trace", [{}, {"trace": {"guardrail": {}}}])
def test_a_guardrail_with_or_without_its_trace(trace):
    found = reply(CONVERSE, COUNTS | trace, guardrailConfig={"guardrailIdentifier": "g1"})

    assert found.units == (("guardrail_checks", 1),)


def test_a_guardrail_on_invoke_model():
    address, checked = (
        BEDROCK.format("amazon.nova-pro-v1%3A0/invoke"),
        {"amazon-bedrock-guardrailAction": "NONE"},
    )
    ending = checked | {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 100, "outputTokenCount": 10}}

    whole = reply(address, COUNTS | checked)
    streamed = reply(address, events=[{"bytes": b64encode(encoded(each)).decode()} for each in ({}, ending)])

    assert whole.units == streamed.units == (("guardrail_checks", 1),)
