from contextlib import aclosing

import pytest

from tests.otel.helpers import CLAUDE, PROMPT, spend, tool_counts
from tests.support.runs import attempt, story
from tests.support.script import MARKER, Say, call_tool

pytest.importorskip("google.adk")

TRANSFER = call_tool("transfer_to_agent", agent_name="billing")


def look_up(query: str) -> str:
    return MARKER


async def events_of_support_desk(**options):
    from google.adk.agents import Agent
    from google.adk.models.anthropic_llm import AnthropicLlm
    from google.adk.runners import InMemoryRunner
    from google.genai.types import UserContent

    model = AnthropicLlm(model=CLAUDE)
    billing = Agent(name="billing", model=model, instruction=MARKER, tools=[look_up], **options)
    runner = InMemoryRunner(Agent(name="triage", model=model, instruction=MARKER, sub_agents=[billing]))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    return runner.run_async(user_id="user", session_id=session.id, new_message=UserContent(PROMPT))


async def test_a_transfer_is_no_cancellation(provider, runs, processor):
    provider.script(TRANSFER, Say("", tools=[("look_up", {"query": MARKER})] * 2))

    assert [event async for event in await events_of_support_desk()]

    document = runs.one()
    assert spend(document) == {"triage.a1": (1, 0), "billing.a1": (2, 0)}
    assert {each["status"] for each in document["attempts"]} == {"settled_unverified"}
    assert tool_counts(attempt(document, "billing.a1")) == {"look_up": (2, 0)}


async def test_abandoning_the_events_cancels_the_agent_at_work(provider, runs, processor):
    provider.script(TRANSFER, call_tool("look_up", query=MARKER))

    async with aclosing(await events_of_support_desk()) as events:
        async for event in events:
            if event.author == "billing":
                break

    assert story(runs.one()) == [
        ("triage.a1", "initial", 1, "settled_unverified"),
        ("billing.a1", "initial", 1, "canceled"),
    ]


async def test_a_made_up_tool_that_a_callback_answers_is_not_named(provider, runs, processor):
    provider.script(TRANSFER, call_tool(MARKER))

    events = await events_of_support_desk(on_tool_error_callback=lambda **_: {"note": "no such tool"})
    assert [event async for event in events]

    assert tool_counts(attempt(runs.one(), "billing.a1")) == {}
