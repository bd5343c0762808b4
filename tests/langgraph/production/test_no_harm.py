import asyncio
from contextlib import nullcontext
from functools import cache

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END
from langgraph.types import Command, interrupt

from ocp_integrations.langgraph import OCPCallbackHandler, OCPCheckpointer
from tests.langgraph.graphs import asks, gpt, line, plain
from tests.production import faults
from tests.production.no_harm import NoHarm, failure_of
from tests.support.script import MARKER, Fail


@tool
def look_up(query: str) -> str:
    """Finds a thing."""
    return query


@cache
def model(url):
    return gpt(base_url=url)


def builder(provider):
    def approve(state):
        return {"log": [look_up.invoke(MARKER), interrupt(MARKER)]}

    inner = line(tidy=plain).compile()
    graph = line(write=asks(model(provider.openai_url)), inner=inner, approve=approve)
    return graph.add_conditional_edges("approve", lambda state: "ok", {"ok": END, "revise": "write"})


async def streamed(graph, config):
    items = graph.astream({"log": []}, config, stream_mode=["updates", "messages"])
    return [item[0].text if mode == "messages" else _without_ids(item) async for mode, item in items]


def _without_ids(result):
    return {**result, "__interrupt__": [each.value for each in result.get("__interrupt__", ())]}


class LangGraph(NoHarm):
    shim = "langgraph"
    run_count = 3

    def work(self, provider, setup):
        saver, callbacks = setup or (InMemorySaver(), [])
        graph = builder(provider).compile(checkpointer=saver)
        first, second, third = ({"configurable": {"thread_id": n}, "callbacks": callbacks} for n in "123")
        paused = _without_ids(graph.invoke({"log": []}, first))
        resumed = graph.invoke(Command(resume="yes"), first)
        items = asyncio.run(streamed(graph, second))
        provider.script(Fail())
        return paused, resumed, items, failure_of(graph.invoke, {"log": []}, third)

    def instrument(self, peer, tracer_provider):
        if peer == "OpenInference":
            from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
        else:
            from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
        Instrumentor().instrument(tracer_provider=tracer_provider)


class TestCheckpointer(LangGraph):
    def recording(self, **options):
        return nullcontext((OCPCheckpointer(**options), []))


class TestHandler(LangGraph):
    def recording(self, **options):
        return nullcontext((InMemorySaver(), [OCPCallbackHandler(**options)]))


@pytest.mark.foreign  # most of the runs are broken off
def test_what_a_signal_handler_raises_in_a_callback_reaches_the_host():
    fake = FakeListChatModel(responses=["ok"])

    def work():
        graph = line(write=asks(fake), approve=lambda state: {"log": [interrupt("?")]})
        graph = graph.compile(checkpointer=OCPCheckpointer())
        for given in ({"log": []}, Command(resume="yes")):
            graph.invoke(given, {"configurable": {"thread_id": "1"}})

    assert faults.lines_that_swallow_a_signal(work, "langgraph", "recording") == []
