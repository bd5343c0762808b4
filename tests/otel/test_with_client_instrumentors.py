"""Spans that are made around a provider's client: their counts, and several of them for one request."""

from contextlib import ExitStack

import anthropic
import boto3
import openai
import pytest
from opentelemetry.trace import get_tracer

import ocp_integrations as ocp
from tests.otel.helpers import CLAUDE, MODEL, PROMPT, agent_span, ask_directly, pydantic_agent, spend
from tests.support.script import Bill, Say

TO_CLAUDE = {"model": CLAUDE, "messages": [{"role": "user", "content": PROMPT}]}


@pytest.fixture
def switch_on(tracer):
    def instrument(project, library, name):
        instrumentor = getattr(pytest.importorskip(f"{project}.instrumentation.{library}"), name)()
        instrumentor.instrument()
        stack.callback(instrumentor.uninstrument)

    with ExitStack() as stack:
        yield instrument


@pytest.fixture(params=[True, False], ids=["meter", "spans alone"])
def watch_clients(request, register):
    register(watch_clients=request.param)
    return request.param


@pytest.mark.parametrize("library", ["bedrock", "botocore"])
def test_bedrocks_input_count_leaves_out_the_cache(cloud, runs, tracer, switch_on, watch_clients, library):
    switch_on("opentelemetry", library, f"{library.title()}Instrumentor")
    client = boto3.Session().client("bedrock-runtime")
    asked = {
        "modelId": f"us.anthropic.{CLAUDE}",
        "messages": [{"role": "user", "content": [{"text": PROMPT}]}],
    }
    cloud.script(Say(bill=Bill(input=10, output=20, cache_read=5000)))
    with agent_span(tracer, "mine"):
        client.converse(**asked)
        list(client.converse_stream(**asked)["stream"])
    assert spend(runs.one()) == {"mine.a1": (2, 0)}


def test_counting_tokens_is_no_request(provider, runs, tracer, switch_on, watch_clients):
    switch_on("openinference", "anthropic", "AnthropicInstrumentor")
    with agent_span(tracer, "mine"):
        anthropic.Anthropic().messages.count_tokens(**TO_CLAUDE)
        anthropic.Anthropic().messages.create(**TO_CLAUDE, max_tokens=9)
    assert spend(runs.one()) == {"mine.a1": (1, 0)}


@pytest.mark.parametrize("is_left", [True, False], ids=["left", "read"])
@pytest.mark.parametrize("traced_by", ["OpenInference", "Pydantic AI"])
async def test_a_stream_is_complete_only_at_its_end(provider, register, switch_on, traced_by, is_left):
    register(watch_clients=False)
    provider.script(Say(bill=Bill(input=100, output=1)))  # as much as the first event says
    with ocp.run(watch_clients=False) as run:
        if traced_by == "OpenInference":
            switch_on("openinference", "anthropic", "AnthropicInstrumentor")
            with anthropic.Anthropic().messages.create(**TO_CLAUDE, max_tokens=9, stream=True) as stream:
                next(iter(stream)) if is_left else list(stream)
        else:
            async with pydantic_agent("writer", f"anthropic:{CLAUDE}").run_stream(PROMPT) as result:
                if not is_left:
                    await result.get_output()
    assert (run.totals.tokens, run.totals.complete) == (101, not is_left)


def test_logfires_log_of_a_stream_that_was_left(register):
    register(watch_clients=False)
    chat = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic"}
    with ocp.run(watch_clients=False) as run:
        get_tracer("logfire.anthropic").start_span(
            "streaming response", attributes=chat | usage(100, 1)
        ).end()
    assert (run.totals.tokens, run.totals.unmetered_requests) == (101, 1)


def test_a_span_that_is_made_after_its_sibling_has_ended(provider, runs, tracer, switch_on, watch_clients):
    """OpenLLMetry makes such spans for Responses. Its instrumentor cannot be switched off again."""
    switch_on("openinference", "openai", "OpenAIInstrumentor")
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL}
    provider.answer = lambda asked: Say(bill=Bill(input=100, output=20))
    with agent_span(tracer, "mine"):
        for _ in range(2):
            response = openai.OpenAI().responses.create(model=MODEL, input=PROMPT)
            told = usage(100, 20) | {"gen_ai.response.id": response.id}
            tracer.start_span("openai.response", attributes=chat | told).end()
    assert spend(runs.one()) == {"mine.a1": (2, 0)}


def test_logfires_log_of_a_stream_repeats_the_clients_own_span(provider, runs, tracer, watch_clients):
    """Logfire's span ends before the first event, and the usage comes in a second one."""
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": CLAUDE}
    provider.script(Say(bill=Bill(input=100, output=20)))
    with agent_span(tracer, "mine"):
        with tracer.start_as_current_span("request", attributes=chat):
            stream = anthropic.Anthropic().messages.create(**TO_CLAUDE, max_tokens=9, stream=True)
        first, *_ = stream
        told = usage(100, 20) | {"gen_ai.response.id": first.message.id}
        tracer.start_span("streaming response", attributes=chat | told).end()
    assert spend(runs.one()) == {"mine.a1": (1, 0)}


@pytest.mark.parametrize("has_ended", [True, False], ids=["after the reply", "at its last chunk"])
def test_a_span_that_is_made_when_a_stream_is_over(provider, runs, tracer, either_way, has_ended):
    """LiteLLM's callback makes one in another thread, with an id of its own. OpenInference's has none."""
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL}
    provider.chunked = True
    with agent_span(tracer, "mine"):
        stream = ask_directly(stream=True, stream_options={"include_usage": True})
        for chunk in list(stream) if has_ended else stream:
            if chunk.usage:
                told = usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
                tracer.start_span("litellm", attributes=chat | told | {"gen_ai.response.id": "own"}).end()
                tracer.start_span("completion", attributes=chat | told).end()
    assert spend(runs.one()) == {"mine.a1": (1, 0)}


def usage(input, output):
    return {"gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output}
