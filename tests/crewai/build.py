"""Real crews, with the marker in every text."""

import json
from concurrent.futures import ThreadPoolExecutor

from crewai import LLM, Agent, Crew, Task

from tests.support.script import MARKER, call_tool

INPUTS = {"topic": MARKER}


def llm(model="openai/gpt-4o-mini", **settings):
    return LLM(model=model, max_retries=0, **settings)


def agent(role="writer", **settings):
    settings = {"llm": llm(), **settings} if "llm" not in settings else settings
    return Agent(role=role, goal=f"Goal {MARKER}", backstory=f"Story {MARKER}", **settings)


def task(name=None, by=None, **settings):
    description = f"Work on {name} and {{topic}}. {MARKER}"
    return Task(name=name, description=description, expected_output=f"Text {MARKER}", agent=by, **settings)


def crew(*tasks, **settings):
    agents = list(dict.fromkeys(each.agent for each in tasks if each.agent))
    return Crew(**{"agents": agents, "tasks": list(tasks), **settings})


def simple_crew(*names, **settings):
    writer = agent()
    return crew(*(task(name, writer) for name in names or ["write"]), **settings)


def refusing(times):
    """A guardrail called `long_enough` that refuses this many outputs."""
    answers = iter([False] * times)

    def long_enough(output):
        return (True, output.raw) if next(answers, True) else (False, f"Too short. {MARKER}")

    return long_enough


def judgement(valid):
    return json.dumps({"valid": valid, "feedback": None if valid else f"Not good. {MARKER}"})


def delegate_to(role):
    return call_tool("delegate_work_to_coworker", task=f"Do {MARKER}", context=MARKER, coworker=role)


def in_new_thread(function, *args, **kwargs):
    """The thread inherits no context variable."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args, **kwargs).result()


def ids(document):
    return [each["id"] for each in document["attempts"]]


def requests_by_attempt(document):
    return {each["id"]: each["cost"]["requests"] for each in document["attempts"] if "cost" in each}


def directives(document):
    return [event["detail"] for event in document.get("events", ()) if event["type"] == "directive"]
