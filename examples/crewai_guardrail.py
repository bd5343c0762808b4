"""A researcher and a writer in CrewAI, with a guardrail on the writer, recorded by one line.

    python examples/crewai_guardrail.py

With no key it runs on a scripted model and opens no connection. With OPENAI_API_KEY set (and
OPENAI_BASE_URL, if you use one) it calls the real model.
"""

import os

# CrewAI reads these when it is imported. They keep it from calling home.
os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")
os.environ.setdefault("CREWAI_TRACING_ENABLED", "false")
os.environ.setdefault("CREWAI_DISABLE_VERSION_CHECK", "true")

from crewai import LLM, Agent, BaseLLM, Crew, Task
from crewai.events.types.llm_events import LLMCallType
from crewai.llms.base_llm import llm_call_context

from ocp_integrations.crewai import OCPListener

API_KEY = os.environ.get("OPENAI_API_KEY")
MOST_WORDS = 6


class Scripted(BaseLLM):
    """Gives each answer in turn, and reports its input and output tokens as a real client does."""

    script: list[tuple[str, int, int]]

    def call(self, messages, *args, **kwargs):
        text, prompt_tokens, completion_tokens = self.script.pop(0)
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
        with llm_call_context():
            self._emit_call_started_event(messages)
            self._emit_call_completed_event(text, LLMCallType.LLM_CALL, usage=usage)
        return f"Final Answer: {text}"

    def get_input_tokens_count(self, *args, **kwargs):
        return self.script[0][1]


def model(name, *script):
    return LLM(model=f"openai/{name}") if API_KEY else Scripted(model=name, script=list(script))


def short_enough(output):
    if len(output.raw.split()) > MOST_WORDS:
        return False, f"Use at most {MOST_WORDS} words."
    return True, output.raw


researcher = Agent(
    role="Researcher",
    goal="Find what sets {product} apart",
    backstory="You know the trade.",
    llm=model("gpt-5", ("It grows above the clouds, and is picked at dawn.", 640, 890)),
)
writer = Agent(
    role="Copywriter",
    goal="Sell {product} in a few words",
    backstory="You cut every spare word.",
    llm=model(
        "gpt-5-mini",
        ("Our tea is a very nice tea that you will probably like a lot.", 410, 620),
        ("A fine tea that grows above the clouds.", 930, 540),
        ("Mountain tea, picked at dawn.", 1380, 480),
    ),
)
research = Task(
    name="research",
    description="Name two things that make {product} special.",
    expected_output="One sentence.",
    agent=researcher,
)
write = Task(
    name="write",
    description="Write a slogan for {product}.",
    expected_output="The slogan alone.",
    agent=writer,
    context=[research],
    guardrail=short_enough,
)
crew = Crew(name="slogan", agents=[researcher, writer], tasks=[research, write])

listener = OCPListener()  # the one line

if __name__ == "__main__":
    if not API_KEY:
        print("OPENAI_API_KEY is not set, so the models are scripted and nothing is spent.\n")
    result = crew.kickoff({"product": "mountain tea"})
    run = listener.run_of(result)
    print(f"Slogan: {result.raw}\n\n{run.summary()}\n\nSaved to {run.path}")
