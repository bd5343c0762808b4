"""Every client's requests are metered, however the host reads the reply, and the host sees no difference."""

import asyncio
import gc
import pickle
import socket
import threading
from contextlib import suppress
from urllib.error import HTTPError

import aiohttp
import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3
from urllib3 import Retry
from urllib3.exceptions import MaxRetryError

import ocp_integrations as ocp
from tests.meter.clients import (
    CHAT,
    CLIENTS,
    MESSAGES,
    STREAMED_CHAT,
    WAYS,
    aiobotocore_converse,
    botocore_converse,
    chat_url,
)
from tests.support.script import MARKER, Bill, Fail, Say

CLAUDE = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": MESSAGES}


def forget(provider):
    """What it was asked, so that the same request gets the same answer again."""
    asked = [(each.path, each.text, each.headers) for each in provider.asked]
    provider.asked.clear()
    provider.ledger.clear()
    return asked


@pytest.mark.parametrize("body", [CHAT, STREAMED_CHAT], ids=["whole", "streamed"])
@pytest.mark.parametrize(("encoding", "chunked"), [(None, False), (None, True), ("gzip", True)])
@pytest.mark.parametrize("way", WAYS)
def test_a_reply_is_metered_and_unchanged(way, encoding, chunked, body, provider, exact):
    provider.encoding, provider.chunked = encoding, chunked
    unrecorded = WAYS[way](chat_url(provider), body), forget(provider)

    with ocp.run() as run:
        seen = WAYS[way](chat_url(provider), body)

    exact(run)
    assert (seen, [(each.path, each.text, each.headers) for each in provider.asked]) == unrecorded


@pytest.mark.parametrize("encoding", ["deflate", "br", "zstd"])
@pytest.mark.parametrize("client", [each for each in CLIENTS if each != "urllib read"])  # it asks for none
def test_other_encodings(client, encoding, provider, exact):
    provider.encoding = encoding

    with ocp.run() as run:
        CLIENTS[client](chat_url(provider), STREAMED_CHAT)

    exact(run)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("converse", [botocore_converse, aiobotocore_converse])
def test_bedrock_with_a_retry(converse, streamed, cloud, exact):
    cloud.answer = lambda asked: Say(bill=Bill(input=500, output=70))
    unrecorded = converse(streamed)
    forget(cloud)
    cloud.script(Fail(503))

    with ocp.run() as run:
        assert converse(streamed) == unrecorded

    exact(run, requests=2)


@pytest.mark.parametrize("encoding", [None, "gzip"])
def test_the_providers_own_clients_with_their_retries(encoding, provider, exact):
    provider.encoding = encoding
    provider.script(Fail(429), Say(), Fail(500), Say())

    with ocp.run() as run:
        openai.OpenAI().responses.create(model="gpt-5", input=MARKER)
        anthropic.Anthropic().messages.create(**CLAUDE)
        list(openai.OpenAI().chat.completions.create(**STREAMED_CHAT))
        with anthropic.Anthropic().messages.stream(**CLAUDE) as stream:
            stream.get_final_message()

    exact(run, requests=6)


def test_the_retries_that_urllib3_makes_for_requests(provider, exact):
    provider.script(Fail(503), Fail(503))
    retry = Retry(total=2, status_forcelist=[503], allowed_methods=None)

    with ocp.run() as run, requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        session.post(chat_url(provider), json=CHAT)

    exact(run, requests=3)


def test_urllib3_counts_each_retry_that_it_gives_up_on_and_stops_at_a_limit(provider):
    provider.answer = lambda asked: Fail(503)
    retry = Retry(total=2, status_forcelist=[503], allowed_methods=None)

    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=5) as run:
        with pytest.raises(MaxRetryError):
            urllib3.request("POST", chat_url(provider), json=CHAT, retries=retry)
        urllib3.request("POST", chat_url(provider), json=CHAT, retries=retry)

    assert (len(provider.asked), run.totals.requests, run.totals.complete) == (5, 5, True)


def test_a_request_through_a_proxy_is_known_by_its_own_host(provider, runs):
    with ocp.run(), urllib3.ProxyManager(provider.url) as proxy:
        proxy.request("POST", "http://api.groq.com/openai/v1/chat/completions", json=CHAT)

    assert runs.one()["attempts"][0]["model"]["provider"] == "groq"


async def test_a_client_that_is_built_on_another_is_metered_once(provider, exact):
    class OverAiohttp(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with aiohttp.request("POST", str(request.url), data=request.content) as response:
                return httpx.Response(response.status, content=await response.read())

    async with ocp.run() as run, httpx.AsyncClient(transport=OverAiohttp()) as client:
        await client.post(chat_url(provider), json=CHAT)

    exact(run)


async def test_aiohttp_with_a_base_url_and_errors_that_raise(provider, exact):
    provider.script(Fail(400))

    async with (
        ocp.run() as run,
        aiohttp.ClientSession(f"{provider.openai_url}/", raise_for_status=True) as session,
    ):
        with pytest.raises(aiohttp.ClientResponseError):
            await session.post("chat/completions", json=CHAT)
        await (await session.post("chat/completions", json=CHAT)).json()

    exact(run, requests=2)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_request_that_never_connected_cost_nothing(client):
    with socket.socket() as closed, ocp.run() as run:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises((OSError, httpx.ConnectError, httpx2.ConnectError, MaxRetryError)):
            CLIENTS[client](f"http://127.0.0.1:{closed.getsockname()[1]}/v1/chat/completions", CHAT)

    assert (run.totals.usd, run.totals.complete) == (0, True)


def test_a_timeout_may_have_been_billed(provider):
    answered = threading.Event()
    provider.script(Say(wait_for=answered))

    with ocp.run() as run, pytest.raises(httpx.ReadTimeout):
        httpx.post(chat_url(provider), json=CHAT, timeout=httpx.Timeout(60, read=0.1))
    answered.set()

    assert (run.totals.unmetered_requests, run.totals.usd) == (1, None)


@pytest.mark.parametrize("client", ["httpx2 post", "requests post", "aiohttp read"])
def test_a_gateways_timeout_may_have_been_billed_too(client, provider):
    provider.script(Fail(504))

    with ocp.run() as run:
        CLIENTS[client](chat_url(provider), CHAT)

    assert (run.totals.unmetered_requests, run.totals.usd) == (1, None)


def test_a_stored_prompt_names_no_model_and_is_metered(provider, exact):
    provider.script(Say(served_model="gpt-5"))

    with ocp.run() as run:
        openai.OpenAI().responses.create(prompt={"id": "pmpt_1"})

    exact(run)


def first_line_of_httpx(url, body):
    with httpx.stream("POST", url, json=body) as response:
        return next(response.iter_lines())


def first_line_of_requests(url, body):
    return next(requests.post(url, json=body, stream=True).iter_lines(chunk_size=None))


async def first_line_of_httpx2(url, body):
    async with httpx2.AsyncClient() as client, client.stream("POST", url, json=body) as response:
        return await anext(response.aiter_lines())


async def first_line_of_aiohttp(url, body):
    async with aiohttp.request("POST", url, json=body) as response:
        return await response.content.readuntil(b"\n\n")


@pytest.mark.foreign  # the output that was never read is missing from the counts
@pytest.mark.parametrize("encoding", [None, "gzip"])
@pytest.mark.parametrize(
    "first_line", [first_line_of_httpx, first_line_of_requests, first_line_of_httpx2, first_line_of_aiohttp]
)
def test_a_stream_goes_at_the_hosts_pace_and_keeps_its_input_when_left(first_line, encoding, provider):
    provider.encoding, provider.chunked, rest = encoding, True, threading.Event()
    provider.script(Say(bill=Bill(input=500, output=70), pause=rest))

    with ocp.run() as run:
        line = first_line(f"{provider.url}/v1/messages", CLAUDE | {"stream": True})
        line = asyncio.run(line) if asyncio.iscoroutine(line) else line
    rest.set()

    assert "message_start" in str(line)
    assert (run.totals.input_tokens, run.totals.complete) == (500, False)


async def test_a_cancelled_request_is_unmetered(provider):
    answered = threading.Event()
    provider.script(Say(wait_for=answered))

    async with ocp.run() as run, openai.AsyncOpenAI() as client:
        task = asyncio.create_task(client.chat.completions.create(**CHAT))
        await asyncio.to_thread(provider.wait_for_requests, 1)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
    answered.set()

    assert (run.totals.requests, run.totals.unmetered_requests) == (0, 1)


def test_a_stream_that_is_read_after_its_run_rewrites_the_document(provider, runs):
    with ocp.run():
        stream = openai.OpenAI().chat.completions.create(**STREAMED_CHAT)

    list(stream)

    assert runs.one()["attempts"][0]["cost"]["output_tokens"] == provider.ledger[0].output


def test_a_reply_that_is_dropped_unread_is_unmetered(provider):
    with ocp.run() as run:
        requests.post(chat_url(provider), json=STREAMED_CHAT, stream=True)
        gc.collect()

    assert (run.totals.requests, run.totals.unmetered_requests) == (0, 1)


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_response_can_still_be_timed_and_pickled(library, provider):
    with ocp.run(), library.stream("POST", chat_url(provider), json=STREAMED_CHAT) as response:
        response.read()

    assert response.elapsed.total_seconds() > 0
    assert pickle.loads(pickle.dumps(response)).content == response.content


@pytest.mark.parametrize("client", CLIENTS)
def test_other_traffic_is_not_a_request(client, provider, warnings_logged):
    with ocp.run() as run:
        CLIENTS[client](f"{provider.url}/v1/messages/count_tokens", CLAUDE)
        for path, body in (("orders", CHAT), ("v2/chat", {"room": MARKER}), ("batches", {"size": 7})):
            with suppress(HTTPError):  # urllib's, for a 404
                CLIENTS[client](f"{provider.url}/{path}", body)

    assert (run.totals.requests, run.totals.complete, warnings_logged) == (0, True, [])


@pytest.mark.parametrize(("method", "unmetered"), [("SendMessage", 1), ("message/stream", 1), ("GetTask", 0)])
def test_a_remote_agent_makes_the_total_incomplete(method, unmetered):
    agent = httpx.MockTransport(lambda request: httpx.Response(200, json={"result": MARKER}))

    with ocp.run() as run, httpx.Client(transport=agent, headers={"A2A-Version": "1.0"}) as client:
        client.post("http://localhost/", json={"jsonrpc": "2.0", "method": method})

    assert run.totals.unmetered_requests == unmetered
