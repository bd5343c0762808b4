"""A stream's events come out the same wherever its chunks are split."""

import itertools
import json

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ocp_integrations as ocp
from ocp_integrations.meter import framing
from tests.meter.clients import STREAMED_CHAT
from tests.support.script import Asked, Bill, Say
from tests.support.wire import chat_completions, converse, gemini, messages, ollama, responses

MARK = b'"usage"'
cuts = st.lists(st.integers(0, 6000), max_size=40)
events = st.lists(
    st.fixed_dictionaries({}, optional={"usage": st.integers(), "text": st.text()}), max_size=12
)
quick = settings(deadline=None, suppress_health_check=list(HealthCheck))


def split(body, at):
    places = [0, *sorted(each % (len(body) + 1) for each in at), len(body)]
    return [body[start:end] for start, end in itertools.pairwise(places)]


@pytest.fixture(autouse=True, params=[1, 200, framing._BATCH_BYTES])
def batch_bytes(request, monkeypatch):
    monkeypatch.setattr(framing, "_BATCH_BYTES", request.param)


def framed(framer_class, chunks, markers=(MARK,), kept=100):
    found = []
    framer = framer_class(markers, kept, found.append)
    for chunk in chunks:
        framer.feed(chunk)
    framer.end(is_whole=True)
    return [json.loads(each) for each in found]


def wanted(events):
    return [each for index, each in enumerate(events) if index == 0 or MARK in json.dumps(each).encode()]


@quick
@given(
    events,
    cuts,
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["data:", "data: "]),
    st.sampled_from([None, 1]),
    st.sampled_from(["", "\ufeff", ": keep-alive{0}{0}", "event: ping{0}id: 7{0}"]),
)
def test_server_sent_events(events, at, newline, field, indent, opening):
    lines = [json.dumps(each, indent=indent).split("\n") for each in events]
    text = (newline * 2).join(newline.join(field + line for line in each) for each in lines)
    body = (opening.format(newline) + text).encode()

    assert framed(framing.ServerSentEvents, split(body, at)) == wanted(events)


@quick
@given(events, cuts, st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_lines(events, at, newline):
    body = newline.join(map(json.dumps, events)).encode()

    assert framed(framing.Lines, split(body, at)) == wanted(events)


@quick
@given(events, cuts, st.sampled_from([(MARK,), (b"{",)]))
def test_aws_events(events, at, markers):
    frames = [converse._event("delta", **each) for each in events]
    expected = wanted(events) if markers == (MARK,) else events

    assert framed(framing.AwsEvents, split(b"".join(frames), at), markers) == expected
    assert framed(framing.AwsEvents, frames, markers) == expected


@quick
@given(st.lists(st.binary()), st.sampled_from([framing.Lines, framing.ServerSentEvents, framing.AwsEvents]))
def test_noise_comes_out_as_parts_of_itself(chunks, framer_class):
    found = []
    framer = framer_class((b"a", b"{"), 3, found.append)
    for chunk in chunks:
        framer.feed(chunk)
    framer.end(is_whole=True)

    assert sum(map(len, found)) <= sum(map(len, chunks))


def test_an_event_without_end_is_given_up(monkeypatch):
    monkeypatch.setattr(framing, "_MOST_BYTES", 100)
    monkeypatch.setattr(framing, "_BATCH_BYTES", 50)

    assert framed(framing.Lines, [b" " * 60, b" " * 60, b"{}\n"]) == []


@quick
@given(cuts, st.lists(st.sampled_from(["\n\n", "\r\n\r\n", "\r\r"]), min_size=1, max_size=3))
def test_running_usage_keeps_the_last_of_each_marker_even_with_mixed_breaks(at, breaks):
    events = [{"usage": count, **({"queries": 1} if count == 7 else {})} for count in range(300)]
    ends = itertools.cycle(breaks)
    body = "".join(f"data: {json.dumps(each)}{next(ends)}" for each in events).encode()

    found = framed(framing.ServerSentEvents, split(body, at), (MARK, b'"queries"'), kept=2)

    assert (found[0], found[-2:]) == (events[0], events[-2:])
    assert events[7] in found
    assert [each["usage"] for each in found] == sorted({each["usage"] for each in found})


BILL = Bill(input=900, output=80, model="gpt-5")
GEMINI = "/v1beta/models/gemini-2.5-pro:streamGenerateContent"


def stream_of(wire):
    asked = Asked("", STREAMED_CHAT, "", 1, "gpt-5", stream=True)
    return list(wire.streamed(asked, Say('é"usage": {"prompt_tokens": 1}\n\n[DONE]'), BILL))


def as_array(events):
    return b"[" + b",\r\n".join(each.removeprefix(b"data:").strip() for each in events) + b"]"


STREAMS = {
    "/v1/chat/completions": ("text/event-stream; charset=utf-8", b"".join(stream_of(chat_completions))),
    "/untyped/v1/chat/completions": ("text/plain", b"".join(stream_of(chat_completions))),
    "/v1/responses": ("text/event-stream", b"".join(stream_of(responses))),
    "/v1/messages": ("text/event-stream", b"".join(stream_of(messages))),
    f"{GEMINI}?alt=sse": ("text/event-stream", b"".join(stream_of(gemini))),
    GEMINI: ("application/json", as_array(stream_of(gemini))),
    "/model/amazon.nova-pro-v1:0/converse-stream": (converse.STREAM_TYPE, b"".join(stream_of(converse))),
    "/api/chat": (ollama.STREAM_TYPE, b"".join(stream_of(ollama))),
}


def totals_of(path, chunks, fails=False):
    def body():
        yield from chunks
        if fails:
            raise httpx.ReadError("cut")

    headers = {"content-type": STREAMS[path][0]}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, headers=headers, content=body()))
    with ocp.run() as run, httpx.Client(transport=transport, base_url="http://localhost") as client:
        response = client.send(client.build_request("POST", path, json=STREAMED_CHAT), stream=True)
        if fails:
            with pytest.raises(httpx.ReadError):
                response.read()
        else:
            assert response.read() == b"".join(chunks)
    return run.totals


@pytest.mark.foreign  # too many documents to check each
@pytest.mark.parametrize("path", STREAMS)
@settings(quick, max_examples=30)
@given(at=cuts)
def test_each_format_gives_its_bill_under_any_split(path, at):
    totals = totals_of(path, split(STREAMS[path][1], at))

    assert (totals.input_tokens, totals.output_tokens, totals.unmetered_requests) == (900, 80, 0)


@pytest.mark.foreign
@pytest.mark.parametrize("path", STREAMS)
@settings(quick, max_examples=30)
@given(length=st.integers(0, 6000))
def test_a_cut_stream_is_right_or_marked(path, length):
    body = STREAMS[path][1]

    totals = totals_of(path, [body[: length % len(body)]], fails=True)

    assert totals.unmetered_requests == 1 or (totals.input_tokens, totals.output_tokens) == (900, 80)


def test_a_cut_array_keeps_its_input():
    body = STREAMS[GEMINI][1]

    totals = totals_of(GEMINI, [body[:-20]], fails=True)

    assert (totals.input_tokens, totals.complete) == (900, False)
