"""Bedrock Converse."""

import json
import struct
from urllib.parse import unquote
from zlib import crc32

from tests.support.wire import pieces, usage_sent

STREAMS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
STREAM_TYPE = "application/vnd.amazon.eventstream"


def serves(path):
    return path.endswith(("/converse", "/converse-stream"))


def asks(path, body):
    model, _, method = path.removeprefix("/model/").rpartition("/")
    return unquote(model), method == "converse-stream"


def whole(asked, say, bill):
    content = [{"text": say.text}] if say.text else []
    content += [{"toolUse": call | {"input": arguments}} for call, arguments in _calls(asked, say)]
    return (
        {"output": {"message": {"role": "assistant", "content": content}}} | _stop(say) | _metadata(say, bill)
    )


def streamed(asked, say, bill):
    yield _event("messageStart", role="assistant")
    for piece in pieces(say):
        yield _event("contentBlockDelta", contentBlockIndex=0, delta={"text": piece})
    if say.text:
        yield _event("contentBlockStop", contentBlockIndex=0)
    for index, (call, arguments) in enumerate(_calls(asked, say), start=1 if say.text else 0):
        yield _event("contentBlockStart", contentBlockIndex=index, start={"toolUse": call})
        delta = {"toolUse": {"input": json.dumps(arguments)}}
        yield _event("contentBlockDelta", contentBlockIndex=index, delta=delta)
        yield _event("contentBlockStop", contentBlockIndex=index)
    yield _event("messageStop", **_stop(say))
    yield _event("metadata", **_metadata(say, bill))


def _calls(asked, say):
    for index, (name, arguments) in enumerate(say.tools):
        yield {"toolUseId": f"tooluse_{asked.number}_{index}", "name": name}, arguments


def _stop(say):
    return {"stopReason": "tool_use" if say.tools else "end_turn"}


def _metadata(say, bill):
    buckets = {"1h": bill.cache_write_1h, "5m": bill.cache_write - bill.cache_write_1h}
    usage = {
        "inputTokens": bill.input,
        "outputTokens": bill.output,
        "totalTokens": bill.all_input + bill.output,
        "cacheReadInputTokens": bill.cache_read,
        "cacheWriteInputTokens": bill.cache_write,
        "cacheDetails": [{"ttl": ttl, "inputTokens": count} for ttl, count in buckets.items() if count],
    }
    metadata = {"usage": usage_sent(say, usage) or {}, "metrics": {"latencyMs": 1}}
    return metadata | ({"serviceTier": {"type": say.service_tier}} if say.service_tier else {})


def _event(kind, **payload):
    """One frame of AWS's binary event stream: lengths, string headers, payload, and two checksums."""
    named = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = lengths + struct.pack(">I", crc32(lengths)) + headers + body
    return frame + struct.pack(">I", crc32(frame))
