"""The CPU that the meter adds to a request and to a chunk: python -m benchmarks.meter

The transport is in the process, so that nothing else is timed. Each figure is the least of several rounds.
"""

import json
import struct
import tempfile
from base64 import b64encode
from collections.abc import Callable
from http.client import HTTPConnection
from io import BytesIO
from time import process_time

import httpx2
import urllib3

import ocp_integrations as ocp
from ocp_integrations import meter

ROUNDS, CHUNKS = 15, 5000
CHAT = "/v1/chat/completions"
ENVELOPE = {"id": "chatcmpl-1", "created": 1, "model": "gpt-5-2025-08-07", "service_tier": "default"}
USAGE = {"prompt_tokens": 1200, "completion_tokens": 300, "prompt_tokens_details": {"cached_tokens": 100}}


def event(**fields: object) -> bytes:
    return f"data: {json.dumps(ENVELOPE | fields)}\n\n".encode()


def aws_event(**fields: object) -> bytes:
    headers, payload = b"h" * 90, json.dumps(fields).encode()
    return (
        struct.pack(">III", 16 + len(headers) + len(payload), len(headers), 0) + headers + payload + bytes(4)
    )


def streams() -> dict[str, tuple[str, str, bytes]]:
    """For each format: a path, a content type, and the chunk that a long stream repeats."""
    sse, aws = "text/event-stream", "application/vnd.amazon.eventstream"
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " word"}}
    counts = {"promptTokenCount": 1200, "candidatesTokenCount": 300, "totalTokenCount": 1500}
    gemini = json.dumps(
        {
            "candidates": [{"content": {"parts": [{"text": " word"}], "role": "model"}, "index": 0}],
            "usageMetadata": counts | {"promptTokensDetails": [{"modality": "TEXT", "tokenCount": 1200}]},
            "modelVersion": "gemini-2.5-pro",
            "responseId": "mAitaLmkHPPlz7IPvtfUqQ4",
        }
    ).encode()
    generate, choices = "/v1/models/gemini-2.5-pro:streamGenerateContent", [{"delta": {"content": " word"}}]
    ollama = {"model": "qwen3", "message": {"role": "assistant", "content": " word"}, "done": False}
    invoked = aws_event(bytes=b64encode(json.dumps(delta).encode()).decode())
    return {
        "Chat": (CHAT, sse, event(choices=choices, usage=None)),
        "Chat, with usage": (CHAT, sse, event(choices=choices, usage=USAGE)),
        "Responses": ("/v1/responses", sse, b"event: response.output_text.delta\n" + event(delta=" word")),
        "Messages": ("/v1/messages", sse, f"event: {delta['type']}\ndata: {json.dumps(delta)}\n\n".encode()),
        "Gemini, with usage": (generate, sse, b"data: " + gemini + b"\r\n\r\n"),
        "Gemini, as an array": (generate, "application/json", gemini + b",\r\n"),
        "Converse": ("/model/nova/converse-stream", aws, aws_event(delta={"text": " word"})),
        "InvokeModel": ("/model/nova/invoke-with-response-stream", aws, invoked),
        "Cohere": ("/v2/chat", sse, event(type="content-delta", delta={"message": {"text": " word"}})),
        "Ollama": ("/api/chat", "application/x-ndjson", json.dumps(ollama).encode() + b"\n"),
    }


def exchange(path: str, prompt_bytes: int, chunks: list[bytes], content_type: str) -> Callable[[], object]:
    def answer(request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, headers={"content-type": content_type}, content=iter(chunks))

    client = httpx2.Client(transport=httpx2.MockTransport(answer))
    body = {"model": "gpt-5", "messages": [{"role": "user", "content": "word " * (prompt_bytes // 5)}]}
    request = client.build_request("POST", f"http://localhost{path}", json=body)
    is_stream = len(chunks) > 1
    return lambda: client.send(request, stream=is_stream).read()


def below_urllib3(path: str, reply: bytes, *, in_pool: bool) -> Callable[[], object]:
    """A request by urllib3, or by `http.client` alone, to a stand-in for a socket."""
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply)
    body = json.dumps(
        {"model": "gpt-5", "input": "word " * 800} if path == CHAT else ["word " * 800]
    ).encode()

    class Socket:
        sendall = settimeout = close = staticmethod(lambda *_: None)
        makefile = staticmethod(lambda *_: BytesIO(answer))

    class Connection(urllib3.connection.HTTPConnection if in_pool else HTTPConnection):
        is_connected = True

        def connect(self) -> None:
            self.sock = Socket()

    def alone() -> bytes:
        connection.request("POST", path, body)
        return connection.getresponse().read()

    connection, pool = Connection("localhost"), urllib3.HTTPConnectionPool("localhost")
    pool.ConnectionCls = Connection
    return (lambda: pool.urlopen("POST", path, body)) if in_pool else alone


def added_us(send: Callable[[], object], times: int) -> tuple[float, float]:
    """What the meter adds to each call, and what the client itself takes."""

    def timed() -> float:
        start = process_time()
        for _ in range(times):
            send()
        return (process_time() - start) / times * 1e6

    off, on = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            meter.detach()
            off.append(timed())
            with ocp.run(output=folder):
                on.append(timed())
        ocp.flush()
    return min(on) - min(off), min(off)


def main() -> None:
    sse = "text/event-stream"
    whole = [
        json.dumps(ENVELOPE | {"choices": [{"message": {"content": "word " * 300}}], "usage": USAGE}).encode()
    ]
    text = event(choices=[{"index": 0, "delta": {"content": " word"}, "finish_reason": None}], usage=None)
    ending = [event(choices=[], usage=USAGE), b"data: [DONE]\n\n"]
    halves = [text[:90], text[90:]]
    cases = {
        "other traffic": (exchange("/orders/17", 4000, whole, "application/json"), 200, 1),
        "other traffic, urllib3": (below_urllib3("/v1/traces", whole[0], in_pool=True), 200, 1),
        "other traffic, http.client": (below_urllib3("/v1/traces", whole[0], in_pool=False), 200, 1),
        "request, urllib3": (below_urllib3(CHAT, whole[0], in_pool=True), 200, 1),
        "request, 4 kB prompt": (exchange(CHAT, 4000, whole, "application/json"), 200, 1),
        "request, 400 kB prompt": (exchange(CHAT, 400_000, whole, "application/json"), 50, 1),
        "request, streamed": (exchange(CHAT, 4000, [text, *ending], sse), 200, 1),
        "chunk, half an event": (exchange(CHAT, 4000, halves * (CHUNKS // 2) + ending, sse), 2, CHUNKS),
    }
    for name, (path, content_type, chunk) in streams().items():
        chunks = [b"[", *[chunk] * CHUNKS, b"{}]"] if "array" in name else [chunk] * CHUNKS
        cases[f"chunk, {name}"] = exchange(path, 4000, chunks, content_type), 2, CHUNKS
    print(f"{'':28}{'added µs':>10}{'client µs':>11}")
    for name, (send, times, pieces) in cases.items():
        added, own = added_us(send, times)
        print(f"{name:28}{added / pieces:10.2f}{own / pieces:11.2f}")


if __name__ == "__main__":
    main()
