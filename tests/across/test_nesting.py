"""One framework started inside another's step is one document, with or without a block."""

import asyncio
from contextlib import nullcontext
from itertools import permutations

import agents
import crewai
import pytest
from crewai.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

import ocp_integrations as ocp
from tests.support.runs import edges
from tests.support.script import MARKER, Say, call_tool

MODEL = "gpt-4.1-mini"


@pytest.fixture(autouse=True)
def hooks(provider):
    def use_the_tool_once(asked):
        wants_tool = "inner_work" in str(asked.body.get("tools")) and "inner result" not in asked.text
        return call_tool("inner_work") if wants_tool else Say(f"Final Answer: {MARKER}")

    provider.answer = use_the_tool_once
    processor, listener = ocp.OCPProcessor(), ocp.OCPListener()
    agents.set_trace_processors([processor])
    yield
    processor.close()
    listener.close()
    agents.set_trace_processors([])


def run_graph(inner=None):
    def node(state):
        if inner:
            inner()
        return {"messages": ChatOpenAI(model=MODEL).invoke(MARKER)}

    builder = StateGraph(MessagesState).add_node("langgraph", node).add_edge(START, "langgraph")
    builder.compile().invoke({"messages": MARKER}, {"callbacks": [ocp.OCPCallbackHandler()]})


def as_tool_function(inner):
    def inner_work() -> str:
        """Do the inner work."""
        inner()
        return "inner result"

    return inner_work


def run_crew(inner=None):
    tools = [tool("inner_work")(as_tool_function(inner))] if inner else []
    agent = crewai.Agent(role=MARKER, goal=MARKER, backstory=MARKER, llm=crewai.LLM(model=MODEL), tools=tools)
    task = crewai.Task(name="crewai", description=MARKER, expected_output=MARKER, agent=agent)
    crewai.Crew(agents=[agent], tasks=[task]).kickoff()


def run_agent(inner=None):
    tools = [agents.function_tool(as_tool_function(inner))] if inner else []
    agent = agents.Agent("openai-agents", instructions=MARKER, model=MODEL, tools=tools)
    config = agents.RunConfig(model_provider=agents.OpenAIProvider())
    asyncio.run(agents.Runner.run(agent, MARKER, run_config=config))


RUNNERS = {"langgraph": run_graph, "crewai": run_crew, "openai-agents": run_agent}


@pytest.mark.parametrize("around", [nullcontext, ocp.run])
@pytest.mark.parametrize(("outer", "inner"), list(permutations(RUNNERS, 2)))
def test_one_inside_another(runs, outer, inner, around):
    seen = []

    def inner_work():
        seen.append(ocp.current_run().id)
        RUNNERS[inner]()

    with around():
        RUNNERS[outer](inner_work)

    document = runs.one()
    placed = [(each["node"], each["harness"], each["vertex"]) for each in document["attempts"]]
    assert placed == [(outer, outer, outer), (f"{outer}/{inner}", inner, outer)]
    assert edges(document, "spawn") == {(outer, f"{outer}/{inner}")}
    assert document["attempts"][1]["cost"]["requests"] == 1
    assert seen == [document["run"]["id"]]


@pytest.mark.parametrize("order", [*permutations(RUNNERS), ("langgraph", "openai-agents", "langgraph")])
def test_three_deep(runs, order):
    outer, middle, inner = order
    RUNNERS[outer](lambda: RUNNERS[middle](RUNNERS[inner]))

    nodes = [each["node"] for each in runs.one()["attempts"]]
    assert nodes == [outer, f"{outer}/{middle}", f"{outer}/{middle}/{inner}"]


def test_side_by_side_in_a_block(runs):
    with ocp.run(acceptance="tests") as run:
        for runner in RUNNERS.values():
            runner()
        run.verdict("tests", True)

    document = runs.one()
    assert [(each["node"], each["harness"]) for each in document["attempts"]] == list(
        zip(RUNNERS, RUNNERS, strict=True)
    )
    assert list(document["run"]["configuration"]["settings"]) == list(RUNNERS)


@pytest.mark.parametrize("framework", RUNNERS)
async def test_concurrent_requests_keep_their_own_labels(runs, framework):
    async def serve(tenant):
        async with ocp.run(labels={"tenant": tenant}):
            await asyncio.to_thread(RUNNERS[framework], lambda: ocp.current_run().label(user=tenant))

    await asyncio.gather(*map(serve, "abcd"))

    documents = runs.all()
    labels = sorted((each["run"]["labels"]["tenant"], each["run"]["labels"]["user"]) for each in documents)
    assert labels == [(tenant, tenant) for tenant in "abcd"]
    assert [len(each["attempts"]) for each in documents] == [1] * 4
