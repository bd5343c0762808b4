"""Google's and xAI's own gRPC clients, against a gRPC server on loopback."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import xai_sdk
from genai_prices import Usage, calc_price
from google.ai import generativelanguage_v1beta as gemini
from google.ai.generativelanguage_v1beta.services.generative_service import transports
from google.api_core import exceptions
from xai_sdk.proto import chat_pb2, usage_pb2

import ocp_integrations as ocp
from tests.support.script import MARKER

ASKED = {"model": "models/gemini-2.5-pro", "contents": [{"parts": [{"text": MARKER}]}]}
USD = float(calc_price(Usage(input_tokens=1000, output_tokens=250), "gemini-2.5-pro").total_price)
GROK = {
    "prompt_tokens": 900,
    "cached_prompt_text_tokens": 300,
    "completion_tokens": 40,
    "reasoning_tokens": 60,
}


def generated(output, **candidate):
    usage = {"prompt_token_count": 1000, "candidates_token_count": output, "thoughts_token_count": 50}
    candidate["content"] = {"parts": [{"text": MARKER}]}
    message = gemini.GenerateContentResponse(candidates=[candidate], usage_metadata=usage)
    return gemini.GenerateContentResponse.serialize(message)


class Server(grpc.GenericRpcHandler):
    def __init__(self):
        self.asked, self.status, self.rest = 0, None, threading.Event()
        self.rest.set()
        self.messages = [generated(10), generated(200, finish_reason="STOP")]

    def service(self, details):
        def answer(request, context):
            self.asked += 1
            if self.status:
                context.abort(self.status, MARKER)
            *earlier, last = self.messages
            yield from earlier if details.method.endswith(("StreamGenerateContent", "Chunk")) else ()
            self.rest.wait(60)
            yield last

        return grpc.unary_stream_rpc_method_handler(answer)


@pytest.fixture
def server():
    made = Server()
    listening = grpc.server(ThreadPoolExecutor(2), [made])
    made.address = f"127.0.0.1:{listening.add_insecure_port('127.0.0.1:0')}"
    listening.start()
    yield made
    made.rest.set()
    listening.stop(None).wait()


def google(server):
    channel = grpc.insecure_channel(server.address)
    return gemini.GenerativeServiceClient(
        transport=transports.GenerativeServiceGrpcTransport(channel=channel)
    )


async def ask_google(server, streamed):
    async with grpc.aio.insecure_channel(server.address) as channel:
        transport = transports.GenerativeServiceGrpcAsyncIOTransport(channel=channel)
        client = gemini.GenerativeServiceAsyncClient(transport=transport)
        if streamed:
            return [each async for each in await client.stream_generate_content(ASKED)]
        return await client.generate_content(ASKED)


def as_a_future(server):
    stub = google(server).transport.grpc_channel.unary_unary(
        "/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent",
        gemini.GenerateContentRequest.serialize,
        gemini.GenerateContentResponse.deserialize,
    )
    return stub.future(gemini.GenerateContentRequest(ASKED)).result()


GOOGLE = {
    "whole": lambda server: google(server).generate_content(ASKED),
    "streamed": lambda server: list(google(server).stream_generate_content(ASKED)),
    "future": as_a_future,
    "async": lambda server: asyncio.run(ask_google(server, streamed=False)),
    "async streamed": lambda server: asyncio.run(ask_google(server, streamed=True)),
}


def xai(server, kind=xai_sdk.Client):
    return kind(api_key=MARKER, api_host=server.address, use_insecure_channel=True)


def grok(server, kind=xai_sdk.Client):
    return xai(server, kind).chat.create("grok-4", messages=[xai_sdk.chat.user(MARKER)])


async def ask_xai(server, streamed):
    chat = grok(server, xai_sdk.AsyncClient)
    return [each async for each in chat.stream()] if streamed else await chat.sample()


XAI = {
    "whole": lambda server: grok(server).sample(),
    "streamed": lambda server: list(grok(server).stream()),
    "async": lambda server: asyncio.run(ask_xai(server, streamed=False)),
    "async streamed": lambda server: asyncio.run(ask_xai(server, streamed=True)),
}


def answer_as_xai(server, way, **usage):
    kind = chat_pb2.GetChatCompletionChunk if "streamed" in way else chat_pb2.GetChatCompletionResponse
    server.messages = [
        kind(id="1", model="grok-4-0709", outputs=[{}], usage=GROK | usage).SerializeToString()
    ]


@pytest.mark.parametrize("way", GOOGLE)
def test_gemini_is_metered_and_unchanged(way, server):
    unrecorded = GOOGLE[way](server)

    with ocp.run() as run:
        assert GOOGLE[way](server) == unrecorded

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (1, 1250, True)
    assert run.totals.usd == pytest.approx(USD)


def test_searches_early_in_a_stream_are_billed(server, runs):
    server.messages.insert(0, generated(1, grounding_metadata={"web_search_queries": [MARKER]}))

    with ocp.run():
        GOOGLE["streamed"](server)

    (line,) = runs.one()["attempts"][0]["cost"]["ext"]["dev.ocp_integrations.lines"]
    assert line["items"]["web_searches"][0] == 1


@pytest.mark.parametrize("way", XAI)
def test_xai_is_metered_at_the_dollars_that_it_states(way, server):
    answer_as_xai(server, way, cost_in_usd_ticks=5 * 10**8)

    with ocp.run() as run:
        XAI[way](server)

    totals = run.totals
    assert (totals.input_tokens, totals.cached_input_tokens, totals.output_tokens) == (600, 300, 100)
    assert (totals.usd, totals.complete) == (0.05, True)


@pytest.mark.parametrize(("tools", "complete"), [([], True), ([usage_pb2.SERVER_SIDE_TOOL_X_SEARCH], False)])
def test_xais_tools_without_stated_dollars_are_marked(tools, complete, server):
    answer_as_xai(server, "whole", server_side_tools_used=tools)

    with ocp.run() as run:
        XAI["whole"](server)

    assert (run.totals.tokens, run.totals.complete) == (1000, complete)


@pytest.mark.parametrize("way", GOOGLE)
def test_an_error_costs_nothing(way, server):
    server.status = grpc.StatusCode.INVALID_ARGUMENT

    with ocp.run() as run, pytest.raises((exceptions.InvalidArgument, grpc.RpcError)):
        GOOGLE[way](server)

    assert (run.totals.requests, run.totals.usd, run.totals.complete) == (1, 0, True)


def test_a_timeout_may_have_been_billed_and_a_dropped_stream_keeps_its_counts(server):
    server.rest.clear()

    with ocp.run() as run:
        with pytest.raises(exceptions.DeadlineExceeded):
            google(server).generate_content(ASKED, timeout=0.1, retry=None)
        next(google(server).stream_generate_content(ASKED))

    assert (run.totals.input_tokens, run.totals.unmetered_requests) == (1000, 2)


@pytest.mark.parametrize("way", [*GOOGLE, *(f"xAI {each}" for each in XAI)])
def test_a_limit_holds(way, server):
    ask = GOOGLE.get(way) or XAI[way.removeprefix("xAI ")]
    if way not in GOOGLE:
        answer_as_xai(server, way)

    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1) as run:
        ask(server)
        with pytest.raises(ocp.LimitExceeded):
            ask(server)

    assert (server.asked, run.totals.requests, run.totals.complete) == (1, 1, True)


def test_a_batch_is_marked_and_counting_tokens_is_free(server):
    server.messages = [b""]

    with ocp.run() as run:
        google(server).count_tokens(ASKED)
        assert (run.totals.requests, run.totals.complete) == (0, True)
        xai(server).batch.add("batch_1", [grok(server)])

    assert run.totals.unmetered_requests == 1
