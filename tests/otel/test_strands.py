from contextlib import aclosing

import openai
import pytest
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder

import ocp_integrations as ocp
from tests.otel.helpers import MODEL, PROMPT, cancel_in_flight, spend, tool_counts
from tests.support.runs import attempt, edges, story
from tests.support.script import MARKER, Fail, Say, call_tool


def strands_agent(name, *tools):
    model = OpenAIModel(model_id=MODEL)
    return Agent(model, name=name, tools=list(tools), system_prompt=MARKER, callback_handler=None)


def test_tools_and_delegation_without_the_sums_on_agent_spans(provider, runs, either_way):
    @tool
    def research(topic: str) -> str:
        """Ask the researcher."""
        ocp.current_run().label(asked="yes")
        return str(strands_agent("researcher")(topic))

    @tool
    def broken() -> str:
        """Always fails."""
        raise ValueError(MARKER)

    provider.script(call_tool("research", topic=MARKER), Say(), call_tool("broken"), call_tool(MARKER))
    strands_agent("lead", research, broken)(PROMPT)

    document = runs.one()
    assert spend(document) == {"lead.a1": (4, 0), "lead/researcher.a1": (1, 0)}
    assert edges(document, "spawn") == {("lead", "lead/researcher")}
    assert document["run"]["labels"] == {"asked": "yes"}
    lead = attempt(document, "lead.a1")
    assert tool_counts(lead) == {"research": (1, 0), "broken": (1, 1)}
    assert lead["model"]["provider"] == "openai"
    assert lead["cost"]["usd"] > 0


async def test_each_streamed_turn_of_a_chat_is_a_run(provider, runs, either_way):
    agent = strands_agent("writer")

    for _ in range(2):
        assert [event async for event in agent.stream_async(PROMPT)]

    assert [spend(each) for each in runs.all()] == [{"writer.a1": (1, 0)}] * 2


async def test_an_abandoned_stream_is_canceled(provider, runs, processor):
    async with aclosing(strands_agent("writer").stream_async(PROMPT)) as events:
        async for event in events:
            if "data" in event:
                break

    assert story(runs.one()) == [("writer.a1", "initial", 1, "canceled")]
    assert spend(runs.one()) == {"writer.a1": (0, 1)}


def test_a_graph_is_one_run_whose_pieces_are_its_agents(provider, runs, processor):
    builder = GraphBuilder()
    for name in ("plan", "draft", "research"):
        builder.add_node(strands_agent(name), name)
    builder.add_edge("plan", "draft")
    builder.add_edge("plan", "research")
    builder.set_max_node_executions(5)

    builder.build()(PROMPT)

    document = runs.one()
    assert spend(document) == {"plan.a1": (1, 0), "draft.a1": (1, 0), "research.a1": (1, 0)}
    workflow = document["run"]["configuration"]["workflow"]
    assert {piece["id"] for piece in workflow["pieces"]} == {"plan", "draft", "research"}
    assert workflow["id"].startswith("graph-")


def test_an_error_fails_the_attempt(provider, runs, either_way):
    provider.script(Fail(400))

    with pytest.raises(openai.BadRequestError):
        strands_agent("writer")(PROMPT)

    assert attempt(runs.one(), "writer.a1")["outcome"]["reason"] == "BadRequestError"
    assert spend(runs.one()) == {"writer.a1": (1, 0)}


async def test_cancellation_is_not_a_finish(provider, runs, either_way):
    await cancel_in_flight(provider, strands_agent("writer").invoke_async(PROMPT))

    assert story(runs.one()) == [("writer.a1", "initial", 1, "canceled")]
    assert spend(runs.one()) == {"writer.a1": (0, 1)}


def test_zeros_in_place_of_usage_are_unmetered(provider, runs, either_way):
    provider.script(Say(usage=False))

    strands_agent("writer")(PROMPT)

    assert spend(runs.one()) == {"writer.a1": (0, 1)}
