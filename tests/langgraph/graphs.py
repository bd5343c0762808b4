"""Small graphs and models for the tests."""

import operator
from importlib.metadata import version
from itertools import pairwise
from typing import Annotated, TypedDict

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

from tests.support.script import MARKER

PROMPT = f"A prompt. {MARKER}"
newest_only = pytest.mark.skipif(version("langgraph") == "1.0.0", reason="not in the oldest LangGraph")


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


def gpt(model="gpt-5-mini", **settings):
    return ChatOpenAI(model=model, max_retries=0, stream_usage=True, **settings)


def claude(model="claude-sonnet-4-5", **settings):
    return ChatAnthropic(model=model, max_retries=0, max_tokens=1000, **settings)


def asks(model):
    return lambda state: {"log": [model.invoke(PROMPT).text]}


def asks_async(model):
    async def node(state):
        return {"log": [(await model.ainvoke(PROMPT)).text]}

    return node


def plain(state):
    return {"log": [MARKER]}


def nodes(**functions):
    """A graph that starts at the first of these nodes, and has no other edge yet."""
    builder = StateGraph(State)
    for name, function in functions.items():
        builder.add_node(name, function)
    return builder.add_edge(START, next(iter(functions)))


def line(**functions):
    builder = nodes(**functions)
    for source, target in pairwise(functions):
        builder.add_edge(source, target)
    return builder


def review_loop(writer, reviewer):
    """The reviewer sends the work back until its answer starts with yes."""

    def decide(state):
        return "accept" if state["log"][-1].startswith("yes") else "revise"

    builder = line(write=asks(writer), review=asks(reviewer))
    return builder.add_conditional_edges("review", decide, {"accept": END, "revise": "write"})


def statuses(document):
    return [(each["id"], each["status"]) for each in document["attempts"]]


def states(document):
    return {node["id"]: node.get("state") for node in document["nodes"]}


def paying(document):
    return [each["id"] for each in document["attempts"] if "cost" in each]
