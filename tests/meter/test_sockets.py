"""Realtime and Responses through each websocket client, against a real server."""

import asyncio
import json
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit

import aiohttp
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

import ocp_integrations as ocp
from ocp_integrations.meter.realtime import Session

pytestmark = pytest.mark.filterwarnings("ignore:websockets.legacy:DeprecationWarning")

CREATE = {"type": "response.create", "model": "gpt-4.1"}
USAGE = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}


def event(kind, lane=None, **response):
    return {"type": kind, "stream_id": lane, "response": {"model": "gpt-4.1", **response}}


def answer(lane=None, ending="response.completed", **more):
    return [event("response.created", lane), event(ending, lane, usage=USAGE, **more)]


def on_websockets(url, messages, count):
    with connect(url) as socket:
        for message in messages:
            socket.send(json.dumps(message))
        return [json.loads(socket.recv()) for _ in range(count)]


def on_the_legacy_client(url, messages, count):
    legacy = pytest.importorskip("websockets.legacy.client")

    async def talk():
        async with legacy.connect(url) as socket:
            for message in messages:
                await socket.send(json.dumps(message))
            return [json.loads(await socket.recv()) for _ in range(count)]

    return asyncio.run(talk())


def on_aiohttp(url, messages, count):
    async def talk():
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
            for message in messages:
                await socket.send_json(message)
            return [await socket.receive_json() for _ in range(count)]

    return asyncio.run(talk())


def on_websocket_client(url, messages, count):
    with closing(pytest.importorskip("websocket").create_connection(url)) as socket:
        for message in messages:
            socket.send(json.dumps(message))
        return [json.loads(socket.recv()) for _ in range(count)]


EACH_CLIENT = pytest.mark.parametrize(
    "client", [on_websockets, on_the_legacy_client, on_aiohttp, on_websocket_client]
)


@pytest.fixture
def talk():
    """Sends `messages`, and checks that the client gets `events`, which the server sends after the last."""

    def talk(path, messages, events, client=on_websockets):
        def serve_one(socket):
            with suppress(ConnectionClosed):
                for _ in messages:
                    socket.recv()
                for each in events:
                    socket.send(json.dumps(each))
                socket.recv()

        with serve(serve_one, "127.0.0.1", 0) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}{path}"
            assert client(url, messages, len(events)) == events

    return talk


@EACH_CLIENT
@pytest.mark.parametrize(
    ("path", "ending"),
    [("/v1/responses", "response.completed"), ("/v1/realtime?model=gpt-4.1", "response.done")],
)
def test_each_client_is_metered_and_limited(client, path, ending, talk):
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1) as run:
        for _ in range(2):
            talk(path, [CREATE], answer(ending=ending), client)

    assert (run.totals.tokens, run.totals.usd, run.totals.complete) == (1100, 0.0028, True)


@EACH_CLIENT
@pytest.mark.parametrize(("path", "complete"), [("/v1/listen?model=nova-3", False), ("/v1/listen", True)])
def test_a_session_that_is_not_read_is_marked_and_the_hosts_own_is_not(client, path, complete, talk):
    with ocp.run() as run:
        talk(path, [{}, {}], answer(), client)

    assert (run.totals.unmetered_requests, run.totals.complete) == (not complete, complete)


@pytest.mark.parametrize("limit", [{}, {"max_requests": 1}])
def test_the_response_that_steering_starts_is_counted_even_past_a_limit(limit, talk):
    events = [*answer(ending="response.incomplete"), *answer()]

    with suppress(ocp.LimitExceeded), ocp.run(**limit) as run:
        talk("/v1/responses", [CREATE, {"type": "response.steer"}], events)

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (2, 2200, True)


def test_lanes_are_answered_in_any_order(talk):
    messages = [CREATE | {"stream_id": "slow", "service_tier": "priority"}, CREATE | {"stream_id": "bad"}]

    with ocp.run() as run:
        talk("/v1/responses", messages, [event("error", "bad"), *answer("slow")])

    assert (run.totals.usd, run.totals.complete) == (0.0049, True)


@pytest.mark.parametrize(("before", "complete"), [([], True), ([event("response.created")], False)])
def test_an_error_is_free_only_before_the_response_began(before, complete, talk):
    with ocp.run() as run:
        talk("/v1/responses", [CREATE], [*before, event("error")])

    assert run.totals.complete == complete


def test_a_regional_session_costs_a_tenth_more():
    def usd(host):
        usage = USAGE | {"output_token_details": {"text_tokens": 100}}
        with ocp.run() as run:
            session = Session(urlsplit(f"wss://{host}/v1/realtime?model=gpt-realtime-2.1"))
            session.received(json.dumps(event("response.done", usage=usage)))
        return run.totals.usd

    assert usd("eu.api.openai.com") == pytest.approx(1.1 * usd("api.openai.com"))
