"""Past a limit, no client sends a request, none tries again, and the caller gets the limit's own error."""

import asyncio
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

import ocp_integrations as ocp
from ocp_integrations.mapping.facts import RequestSent
from tests.meter.clients import (
    CHAT,
    CLIENTS,
    STREAMED_CHAT,
    aiobotocore_converse,
    botocore_converse,
    chat_url,
)
from tests.meter.test_clients import CLAUDE


async def ask_openai():
    async with openai.AsyncOpenAI() as client:
        await client.chat.completions.create(**CHAT)


async def ask_anthropic():
    async with anthropic.AsyncAnthropic() as client:
        await client.messages.create(**CLAUDE)


CALLERS = {
    **{name: lambda url, way=way: way(url, CHAT) for name, way in CLIENTS.items()},
    "openai": lambda url: openai.OpenAI().chat.completions.create(**CHAT),
    "openai streamed": lambda url: list(openai.OpenAI().chat.completions.create(**STREAMED_CHAT)),
    "openai async": lambda url: asyncio.run(ask_openai()),
    "anthropic": lambda url: anthropic.Anthropic().messages.create(**CLAUDE),
    "anthropic streamed": lambda url: list(anthropic.Anthropic().messages.create(**CLAUDE, stream=True)),
    "anthropic async": lambda url: asyncio.run(ask_anthropic()),
    "botocore": lambda url: botocore_converse(streamed=False),
    "aiobotocore": lambda url: aiobotocore_converse(streamed=True),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_a_refused_request_is_tried_once_and_not_counted(caller, cloud, exact):
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1) as run:
        CALLERS[caller](chat_url(cloud))
        with pytest.raises(ocp.LimitExceeded):
            CALLERS[caller](chat_url(cloud))

    exact(run)
    assert len(cloud.asked) == 1
    assert sum(type(fact) is RequestSent for fact in run._live.draft.facts) == 2


def test_threads_cannot_pass_an_inner_blocks_limit_together(provider, exact):
    with ocp.run() as run:
        with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=3), ThreadPoolExecutor(8) as pool:
            for _ in range(8):
                pool.submit(CALLERS["requests post"], chat_url(provider))
        CALLERS["requests post"](chat_url(provider))

    exact(run, requests=4)


def test_a_connection_can_be_used_again_after_a_refusal(provider):
    connection = http.client.HTTPConnection(provider.url.removeprefix("http://"))

    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1):
        CALLERS["openai"](None)
        connection.request("POST", "/v1/chat/completions", json.dumps(CHAT))
    connection.request("POST", "/v1/messages/count_tokens", "{}")

    assert json.load(connection.getresponse()) == {"input_tokens": 10}


def test_other_traffic_still_leaves(provider):
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1):
        CALLERS["openai"](None)
        with pytest.raises(ocp.LimitExceeded):
            CALLERS["openai"](None)
        counted = anthropic.Anthropic().messages.count_tokens(model="claude-haiku-4-5", messages=[])

    assert counted.input_tokens == 10


@pytest.mark.parametrize("kind", ["pool", "thread", "task"])
async def test_work_that_outlives_a_stopped_run_is_refused_too(kind, provider, runs):
    has_ended, refusals = threading.Event(), []

    def ask():
        CALLERS["openai"](None)

    def ask_later():
        has_ended.wait(60)
        try:
            ask()
        except ocp.LimitExceeded as refusal:
            refusals.append(refusal)

    thread = threading.Thread(target=ask_later)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1):
            if kind == "task":
                work = asyncio.create_task(asyncio.to_thread(ask_later))
            else:
                thread.start() if kind == "thread" else pool.submit(ask_later)
                work = asyncio.to_thread(thread.join if kind == "thread" else pool.shutdown)
            ask()
            ask()
        with ocp.run():
            ask()
            has_ended.set()
            await work

    assert (len(refusals), len(provider.asked)) == (1, 2)
