"""What a Converse request is billed for beside its tokens."""

import pytest

from tests.costs.replies import BEDROCK, reply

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
