import asyncio
import threading

import openai
import pytest

from tests.support.script import MARKER, Say

MODEL = "gpt-5.4"
CLAUDE = "claude-sonnet-4-6"
PROMPT = f"A question. {MARKER}"


def pydantic_agent(name, model=f"openai-chat:{MODEL}", **options):
    from pydantic_ai import Agent

    Agent.instrument_all()
    return Agent(model, name=name, instructions=MARKER, **options)


def ask_directly(model=MODEL, **options):
    return openai.OpenAI().chat.completions.create(
        model=model, messages=[{"role": "user", "content": PROMPT}], **options
    )


def agent_span(tracer, name):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes)


async def cancel_in_flight(provider, work):
    release = threading.Event()
    provider.script(Say(wait_for=release))
    task = asyncio.ensure_future(work)
    await asyncio.to_thread(provider.wait_for_requests, 1)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    release.set()


def spend(document):
    """Each attempt's requests and unmetered requests. The tokens are checked against the ledger anyway."""
    return {
        each["id"]: (
            each.get("cost", {}).get("requests", 0),
            each.get("ext", {}).get("dev.ocp_integrations.unmetered_requests", 0),
        )
        for each in document["attempts"]
    }


def tool_counts(attempt):
    tools = attempt["ext"].get("dev.ocp_integrations.tools", {})
    return {name: (used["calls"], used["errors"]) for name, used in tools.items()}
