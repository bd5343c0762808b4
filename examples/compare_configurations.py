"""Run two prompts over a small task list, and end each run with a verdict.

Needs the `langgraph` extra. It runs on a scripted model and opens no connection.
"""

import subprocess
import sys
from typing import TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, StateGraph

import ocp_integrations as ocp

TASKS = {"add-small": (7, 5), "add-medium": (48, 25), "add-large": (1234, 5678), "add-huge": (99999, 12345)}
PROMPTS = {"terse": "{a} + {b}", "careful": "Work step by step, then give the sum: {a} + {b}"}


class ScriptedModel(BaseChatModel):
    """Spends more when asked to work step by step, and otherwise gets long sums wrong."""

    model_name: str = "gpt-5-mini"

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": self.model_name}

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        *instructions, a, _, b = messages[-1].content.split()
        answer = int(a) + int(b) + (0 if instructions or len(a) < 2 else 10)
        output = 220 if instructions else 90
        usage = {"input_tokens": 400, "output_tokens": output, "total_tokens": 400 + output}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(str(answer), usage_metadata=usage))])


class State(TypedDict):
    text: str


model = ScriptedModel()
builder = StateGraph(State)
builder.add_node("solve", lambda state: {"text": model.invoke(state["text"]).content})
builder.add_edge(START, "solve")
graph = builder.compile().with_config(callbacks=[ocp.OCPCallbackHandler()])

print("Running on a scripted model.")
for name, prompt in PROMPTS.items():
    for task, (a, b) in TASKS.items():
        with ocp.run(
            task=task, acceptance="correct", variant={"prompt": name}, labels={"prompt": name}
        ) as run:
            answer = graph.invoke({"text": prompt.format(a=a, b=b)})["text"]
            run.verdict("correct", answer == str(a + b), tier="verified")

if run:
    print(f"Wrote {len(PROMPTS) * len(TASKS)} runs to {run.path.parent}", flush=True)
    subprocess.run([sys.executable, "-m", "ocp_integrations", "report", "--by", "label:prompt"], check=True)
