"""Ollama's own chat API."""

import json

from tests.support.wire import pieces, usage_sent

STREAMS = ("input", "output")
STREAM_TYPE = "application/x-ndjson"


def serves(path):
    return path.endswith("/api/chat")


def asks(path, body):
    return body["model"], body.get("stream", True)


def whole(asked, say, bill):
    return _last(say, bill, say.text)


def streamed(asked, say, bill):
    lines = [_message(bill, piece) | {"done": False} for piece in pieces(say)]
    for line in [*lines, _last(say, bill, "")]:
        yield json.dumps(line).encode() + b"\n"


def _message(bill, text, **more):
    message = {"role": "assistant", "content": text, **more}
    return {"model": bill.model, "created_at": "2026-01-01T00:00:00Z", "message": message}


def _last(say, bill, text):
    calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in say.tools]
    counts = usage_sent(say, {"prompt_eval_count": bill.all_input, "eval_count": bill.output}) or {}
    message = _message(bill, text, tool_calls=calls) if calls else _message(bill, text)
    return message | {"done": True, "done_reason": "stop"} | counts
