"""Agno and smolagents, traced by OpenInference."""

from contextlib import contextmanager
from contextvars import copy_context

import pytest

import ocp_integrations as ocp
from tests.otel.helpers import CLAUDE, MODEL, PROMPT, spend, tool_counts
from tests.support.runs import attempt, edges, ext
from tests.support.script import MARKER, Bill, Fail, Say, call_tool

agno = pytest.importorskip("openinference.instrumentation.agno")
smolagents = pytest.importorskip("smolagents")


@contextmanager
def instrumented(instrumentor):
    instrumentor.instrument()
    yield
    instrumentor.uninstrument()


@pytest.fixture(autouse=True)
def traced(tracer):
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor

    with instrumented(agno.AgnoInstrumentor()), instrumented(SmolagentsInstrumentor()):
        yield


@pytest.fixture(params=[True, False], ids=["meter", "spans alone"])
def processor(request, register):
    return register(watch_clients=request.param)


def agno_agent(name, model=None, **options):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    return Agent(name=name, model=model or OpenAIChat(MODEL), telemetry=False, **options)


def smolagent(name, **options):
    model = smolagents.OpenAIModel(MODEL, client_kwargs={"max_retries": 0})
    return smolagents.ToolCallingAgent(
        [], model, name=name, description="Works.", verbosity_level=-1, **options
    )


def answer():
    return call_tool("final_answer", answer=MARKER)


@pytest.mark.parametrize("how", ["run", "stream", "arun"])
async def test_an_agno_agent_with_a_tool(provider, runs, processor, how):
    def look_up() -> str:
        """Finds a thing."""
        return MARKER

    provider.script(call_tool("look_up"))
    agent = agno_agent("writer", tools=[look_up], session_id="chat-1")
    if how == "arun":
        await agent.arun(PROMPT)
    else:
        list(agent.run(PROMPT, stream=True)) if how == "stream" else agent.run(PROMPT)

    assert spend(runs.one()) == {"writer.a1": (2, 0)}
    only = attempt(runs.one(), "writer.a1")
    assert (tool_counts(only), only["model"]["raw"]) == ({"look_up": (1, 0)}, MODEL)


def test_agno_with_anthropics_cache_and_its_own_genai_names(provider, runs, processor, monkeypatch):
    from agno.models.anthropic import Claude

    monkeypatch.setenv("OPENINFERENCE_ENABLE_GENAI_SEMCONV", "true")
    agno.AgnoInstrumentor().uninstrument()
    agno.AgnoInstrumentor().instrument()
    agno_agent("writer", Claude(CLAUDE)).run(PROMPT)
    assert spend(runs.one()) == {"writer.a1": (1, 0)}


def test_agno_with_bedrocks_cache(provider, runs, processor):
    import boto3
    from agno.models.aws import AwsBedrock

    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)
    agno_agent("writer", AwsBedrock(f"us.anthropic.{CLAUDE}", client=client)).run(PROMPT)
    assert spend(runs.one()) == {"writer.a1": (1, 0)}


@pytest.mark.parametrize("watch_clients", [True, False])
def test_only_the_meter_knows_whether_agnos_gemini_thought(cloud, register, watch_clients):
    from agno.models.google import Gemini

    register(watch_clients=watch_clients)
    cloud.script(Say(bill=Bill(input=100, output=20)))
    with ocp.run(watch_clients=watch_clients) as run:
        agno_agent("writer", Gemini("gemini-2.5-flash", api_key="unused")).run(PROMPT)
    assert (run.totals.tokens, run.totals.complete) == (120, watch_clients)


def test_an_agno_workflow_is_one_run(provider, runs, processor):
    from agno.workflow import Workflow

    Workflow(name="notes", steps=[agno_agent("writer"), agno_agent("editor")], telemetry=False).run(PROMPT)
    assert spend(runs.one()) == {"writer.a1": (1, 0), "editor.a1": (1, 0)}


def test_a_smolagent_and_the_agent_that_it_manages(provider, runs, register):
    register()
    provider.script(call_tool("researcher", task=PROMPT), answer(), answer())
    smolagent("boss", managed_agents=[smolagent("researcher")]).run(PROMPT)

    assert spend(runs.one()) == {"boss.a1": (2, 0), "boss/researcher.a1": (1, 0)}
    assert edges(runs.one(), "spawn") == {("boss", "boss/researcher")}


def test_a_smolagent_that_raised_does_not_swallow_the_next(provider, runs, register):
    def work():
        with pytest.raises(smolagents.AgentGenerationError):
            smolagent("first").run(PROMPT)
        smolagent("second").run(PROMPT)

    register()
    provider.script(Fail(), answer())
    copy_context().run(work)  # the instrumentation leaves its span in the context
    seen = [(list(spend(each)), ext(each["run"], "ending")) for each in runs.all()]
    assert seen == [(["first.a1"], "failed"), (["second.a1"], "finished")]


@pytest.mark.parametrize("recording", [ocp.install, ocp.run])
def test_with_no_processor(provider, runs, recording):
    with recording(labels_from=["tenant"]):
        agno_agent("writer", metadata={"tenant": "acme", "user": MARKER}).run(PROMPT)
    assert (spend(runs.one()), runs.one()["run"]["labels"]) == ({"writer.a1": (1, 0)}, {"tenant": "acme"})
