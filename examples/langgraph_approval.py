"""Fan out, pause for a person, resume: one document, recorded by the callback handler alone.

    python examples/langgraph_approval.py

With no key it runs on a scripted model and opens no connection. With OPENAI_API_KEY set (and
OPENAI_BASE_URL, if you use one) it calls the real model.
"""

import operator
import os
from typing import Annotated, TypedDict

import httpx
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

import ocp_integrations as ocp
from ocp_integrations.langgraph import OCPCallbackHandler

API_KEY = os.environ.get("OPENAI_API_KEY")
BASE_URL = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
MODEL = "gpt-5-mini"


def ask(prompt: str) -> str:
    """LangChain's chat models are recorded by themselves. A call made without one is reported in a line."""
    if not API_KEY:
        ocp.current_run().usage(MODEL, input_tokens=40 + len(prompt), output_tokens=320)
        return "A scripted paragraph."
    with httpx.Client(
        base_url=BASE_URL, headers={"Authorization": f"Bearer {API_KEY}"}, timeout=300
    ) as client:
        question = {"model": MODEL, "messages": [{"role": "user", "content": prompt}]}
        reply = client.post("chat/completions", json=question).raise_for_status().json()
    ocp.current_run().usage(reply)
    return reply["choices"][0]["message"]["content"]


class State(TypedDict, total=False):
    changes: list[str]
    notes: Annotated[list[str], operator.add]
    announcement: str
    objection: str


def describe(change: str) -> State:
    return {"notes": [ask(f"Explain this change to customers in one sentence: {change}")]}


def announce(state: State) -> State:
    prompt = f"Write a short release announcement from: {state['notes']} {state.get('objection', '')}"
    return {"announcement": ask(prompt)}


def approval(state: State) -> State:
    return {"objection": interrupt(state["announcement"])["objection"]}


builder = StateGraph(State).add_sequence([describe, announce, approval])
builder.add_conditional_edges(
    START, lambda state: [Send("describe", c) for c in state["changes"]], ["describe"]
)
builder.add_conditional_edges(
    "approval",
    lambda state: "reject" if state["objection"] else "approve",
    {"reject": "announce", "approve": END},
)
handler = OCPCallbackHandler(settings={"describe": MODEL, "announce": MODEL})
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    if not API_KEY:
        print("OPENAI_API_KEY is not set, so the model is scripted and nothing is spent.\n")
    config = {"configurable": {"thread_id": "release-42"}, "callbacks": [handler]}
    graph.invoke({"changes": ["dark mode", "CSV export", "faster search"]}, config)
    # In a service, each answer would come in a later request, perhaps to another process.
    for objection in ("Lead with the export.", ""):
        with ocp.run() as run:
            graph.invoke(Command(resume={"objection": objection}), config)
    print(f"{run.summary()}\n\nSaved to {run.path}")
