"""Realtime sessions on a real websocket server, through the Agents SDK and through OpenAI's client."""

import json
import threading
from contextlib import suppress

import openai
import pytest
from agents import Agent, OpenAIResponsesWSModel, Runner, Usage
from agents.realtime import (
    OpenAIRealtimeWebSocketModel,
    RealtimeAgent,
    RealtimeModelListener,
    RealtimeRunner,
    model_events,
)
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import ocp_integrations as ocp
from tests.support.script import MARKER

USAGE = {
    "input_tokens": 7000,
    "output_tokens": 2500,
    "total_tokens": 9500,
    "input_token_details": {"audio_tokens": 6000, "text_tokens": 1000, "cached_tokens": 0},
    "output_token_details": {"audio_tokens": 2000, "text_tokens": 500},
}
USD = (6000 * 32 + 1000 * 4 + 2000 * 64 + 500 * 16) / 1e6  # gpt-realtime's rates, by medium
SESSION = {
    "type": "realtime",
    "object": "realtime.session",
    "model": "gpt-realtime",
    "instructions": MARKER,
    "audio": {"input": {"transcription": {"model": "gpt-4o-transcribe"}}},
}


def response(number, usage=USAGE):
    fields = {"id": f"resp_{number}", "object": "realtime.response", "output": []}
    return [
        {"type": "response.created", "response": {**fields, "status": "in_progress"}},
        {"type": "response.done", "response": {**fields, "status": "completed", "usage": usage}},
    ]


class Server:
    """Greets, sends the events in `unasked`, and answers each `response.create`."""

    def __init__(self):
        self.unasked, self.asked, self.answer = [], 0, response

    def talk(self, connection):
        def send(events):
            for event in events:
                connection.send(json.dumps({"event_id": "event", **event}))

        with suppress(ConnectionClosed):
            send([{"type": "session.created", "session": SESSION}, *self.unasked])
            for message in connection:
                if json.loads(message)["type"] == "response.create":
                    self.asked += 1
                    send(self.answer(self.asked))


@pytest.fixture(autouse=True)
def processor(fresh_sdk):
    """No set-up is needed."""


@pytest.fixture
def server():
    made = Server()
    with serve(made.talk, "127.0.0.1", 0) as listening:
        made.url = f"ws://127.0.0.1:{listening.socket.getsockname()[1]}"
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield made


async def converse(url, turns, model=None):
    config = {"url": url, "api_key": MARKER}
    runner = RealtimeRunner(RealtimeAgent(name="voice"), model=model)
    async with await runner.run(model_config=config) as session:
        await session.send_message(MARKER)
        async for event in session:
            if event.type == "agent_end":
                turns -= 1
                if not turns:
                    return
                await session.send_message(MARKER)


async def listen(server, count):
    async with connect(f"{server.url}/v1/realtime") as connection:
        return [json.loads(await connection.recv())["type"] for _ in range(count + 1)]


@pytest.mark.parametrize("path", ["/v1/realtime?model=gpt-realtime", "/gateway"])
async def test_a_session_of_the_sdk_is_priced_by_medium(server, path):
    with ocp.run() as run:
        await converse(server.url + path, turns=2)

    assert (run.totals.requests, run.totals.complete) == (2, True)
    assert run.totals.usd == pytest.approx(2 * USD)


async def test_a_session_outside_any_run_is_recorded_under_install(server, runs):
    with ocp.install():
        await converse(f"{server.url}/v1/realtime", turns=1)

    assert runs.one()["attempts"][0]["cost"]["usd"] == pytest.approx(USD)


def test_openais_own_client_stops_at_a_limit(server):
    client = openai.OpenAI(api_key=MARKER, websocket_base_url=f"{server.url}/v1")
    with (
        pytest.raises(ocp.LimitExceeded),
        ocp.run(max_usd=0.5) as run,
        client.realtime.connect(model="gpt-realtime") as connection,
    ):
        for _ in range(5):
            connection.response.create()
            while connection.recv().type != "response.done":
                pass

    assert server.asked == 2
    assert run.totals.usd == pytest.approx(2 * USD)


async def test_a_response_that_the_server_starts_past_the_limit_is_the_last(server):
    server.unasked = [event for number in range(5) for event in response(number)]
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1) as run:
        await listen(server, 10)

    assert (run.totals.requests, run.totals.complete) == (2, True)


async def test_a_transcription_is_billed_under_its_own_model(server):
    usage = {"type": "tokens", "input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    kind = "conversation.item.input_audio_transcription.completed"
    server.unasked = [{"type": kind, "transcript": MARKER, "usage": usage}]
    with ocp.run() as run:
        await listen(server, 1)

    (attempt,) = run.document.attempts
    assert (attempt.model.raw, attempt.cost.input_tokens) == ("gpt-4o-transcribe", 100)


@pytest.mark.parametrize(
    ("events", "complete"),
    [
        (response(1)[:1], False),
        (response(1, usage=None), False),
        (response(1, usage={"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}), True),
    ],
    ids=["hung up on", "without usage", "interrupted before it began"],
)
async def test_a_response_with_no_tokens(server, events, complete):
    server.unasked = events
    with ocp.run() as run:
        seen = await listen(server, len(events))

    assert seen[1:] == [event["type"] for event in events]
    assert (run.totals.unmetered_requests, run.totals.complete) == (not complete, complete)


class Bill(RealtimeModelListener):
    """As in docs/costs.md."""

    async def on_event(self, event):
        if event.type == "usage":
            ocp.current_run().usage(event, model="gpt-realtime")


async def test_a_listener_counts_a_model_with_no_websocket():
    testing = pytest.importorskip("agents.realtime.testing")
    model = testing.ScriptedRealtimeModel()
    model.add_listener(Bill())
    used = model_events.RealtimeModelUsageEvent(
        Usage(requests=1, input_tokens=7000, output_tokens=2500),
        model_events.RealtimeModelInputTokensDetails(text_tokens=1000, audio_tokens=6000),
        model_events.RealtimeModelOutputTokensDetails(text_tokens=500, audio_tokens=2000),
    )

    async with ocp.run() as run, await RealtimeRunner(RealtimeAgent(name="voice"), model=model).run():
        await model.emit(used, used)

    assert (run.totals.requests, run.totals.usd) == (2, pytest.approx(2 * USD))


async def test_such_a_listener_adds_nothing_to_a_metered_session(server):
    model = OpenAIRealtimeWebSocketModel()
    model.add_listener(Bill())

    with ocp.run() as run:
        await converse(f"{server.url}/v1/realtime", turns=2, model=model)

    assert (run.totals.requests, run.totals.usd, run.totals.complete) == (2, pytest.approx(2 * USD), True)


@pytest.mark.parametrize("path", ["live/sessions", "realtime/translations", "audio/speech/realtime"])
async def test_a_session_whose_usage_is_not_read_is_marked(path, server):
    with ocp.run() as run:
        async with connect(f"{server.url}/v1/{path}") as connection:
            for _ in range(2):
                await connection.send('{"type": "audio"}')

    assert run.totals.unmetered_requests == 1


def completed(number):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "total_tokens": 1100,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    fields = {"id": f"resp_{number}", "object": "response", "model": "gpt-4.1", "output": [], "usage": usage}
    return [{"type": "response.completed", "sequence_number": 0, "response": fields}]


def test_responses_over_a_websocket_are_metered_and_limited(server):
    server.answer = completed
    client = openai.OpenAI(api_key=MARKER, websocket_base_url=f"{server.url}/v1")
    with (
        pytest.raises(ocp.LimitExceeded),
        ocp.run(max_requests=2) as run,
        client.responses.connect() as socket,
    ):
        for _ in range(5):
            socket.response.create(model="gpt-4.1", input=MARKER)
            while socket.recv().type != "response.completed":
                pass

    assert (server.asked, run.totals.tokens, run.totals.complete) == (2, 2200, True)


async def test_the_sdks_own_report_of_such_a_response_does_not_count_again(server):
    server.answer = completed
    async with openai.AsyncOpenAI(api_key=MARKER, websocket_base_url=f"{server.url}/v1") as client:
        model = OpenAIResponsesWSModel("gpt-4.1", client)
        with ocp.run(max_requests=1) as run:
            await Runner.run(Agent(name="writer", model=model), MARKER)
        await model.close()

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (1, 1100, True)


async def test_a_gemini_live_session_makes_the_total_incomplete(server):
    with ocp.run() as run:
        async with connect(f"{server.url}/ws/GenerativeService.BidiGenerateContent") as connection:
            for _ in range(2):
                await connection.send('{"type": "text"}')

    assert (run.totals.unmetered_requests, run.totals.complete) == (1, False)


async def test_other_websockets_are_left_alone(server, monkeypatch):
    monkeypatch.setitem(SESSION, "object", "chat.room")
    server.unasked = response(1)
    with ocp.run() as run:
        async with connect(f"{server.url}/chat") as connection:
            for _ in range(3):
                await connection.recv()

    assert run.totals.requests == 0
