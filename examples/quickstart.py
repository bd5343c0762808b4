"""A writer and a reviewer in LangGraph, recorded by one line.

    python examples/quickstart.py

With no key it runs on a scripted model and opens no connection. With OPENAI_API_KEY set (and
OPENAI_BASE_URL, if you use one) it calls the real model.
"""

import json
import os
from typing import TypedDict
from urllib.request import Request, urlopen

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, StateGraph

import ocp_integrations as ocp
from ocp_integrations.langgraph import OCPCheckpointer

API_KEY = os.environ.get("OPENAI_API_KEY")
MOST_DRAFTS = 3


class Chat(BaseChatModel):
    """Stands in for `ChatOpenAI`, so that this file needs nothing but LangGraph."""

    model: str
    script: list[tuple[str, int, int]]  # with no key: each answer, with its input and output tokens

    @property
    def _llm_type(self):
        return "openai"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": self.model}

    def _generate(self, messages, stop=None, run_manager=None):
        if API_KEY:
            text, usage = self._ask_openai(messages[-1].text)
        else:
            text, prompt_tokens, completion_tokens = self.script.pop(0)
            usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
        answer = AIMessage(text, response_metadata={"token_usage": usage})
        return ChatResult(generations=[ChatGeneration(message=answer)])

    def _ask_openai(self, prompt):
        base_url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        request = Request(
            f"{base_url.rstrip('/')}/chat/completions",
            json.dumps({"model": self.model, "messages": [{"role": "user", "content": prompt}]}).encode(),
            {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"},
        )
        with urlopen(request, timeout=300) as response:
            reply = json.load(response)
        return reply["choices"][0]["message"]["content"] or "", reply.get("usage")


writer = Chat(
    model="gpt-5-mini",
    script=[
        ("Our tea is a very nice tea that you will probably like a lot.", 410, 620),
        ("Tea worth waking for.", 930, 540),
        ("Mountain tea, picked at dawn.", 1380, 480),
    ],
)
reviewer = Chat(
    model="gpt-5",
    script=[("Too long and too vague.", 520, 310), ("Say where it grows.", 490, 280), ("APPROVED", 500, 150)],
)


class State(TypedDict, total=False):
    brief: str
    draft: str
    feedback: str
    drafts: int


def write(state: State) -> State:
    prompt = f"Write one slogan. Brief: {state['brief']}"
    if "draft" in state:
        prompt += f"\nYour last one: {state['draft']}\nThe reviewer said: {state['feedback']}"
    return {"draft": writer.invoke(prompt).text, "drafts": state.get("drafts", 0) + 1}


def review(state: State) -> State:
    prompt = f"Brief: {state['brief']}\nSlogan: {state['draft']}\nAnswer APPROVED, or say what to change."
    return {"feedback": reviewer.invoke(prompt).text}


def decide(state: State) -> str:
    if state["feedback"].strip().upper().startswith("APPROVED"):
        return "accept"
    return "revise" if state["drafts"] < MOST_DRAFTS else "give_up"


builder = StateGraph(State).add_sequence([write, review]).add_edge(START, "write")
builder.add_conditional_edges("review", decide, {"accept": END, "revise": "write", "give_up": END})
graph = builder.compile(checkpointer=OCPCheckpointer())  # the one line

if __name__ == "__main__":
    if not API_KEY:
        print("OPENAI_API_KEY is not set, so the models are scripted and nothing is spent.\n")
    # The block is optional. It names the task, and gives us the run to print.
    with ocp.run(task="tea-slogan") as run:
        brief = "a mountain tea; at most six words"
        result = graph.invoke({"brief": brief}, {"configurable": {"thread_id": "quickstart"}})
    print(f"Slogan: {result['draft']}\n\n{run.summary()}\n\nSaved to {run.path}")
