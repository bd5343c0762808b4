"""OpenAI Chat Completions."""

import json

from tests.support.wire import pieces, sse, usage_sent

STREAMS = ("input", "output", "cache_read", "reasoning")


def serves(path):
    return path.endswith("/chat/completions")


def asks(path, body):
    deployment = path.partition("/deployments/")[2].partition("/")[0]  # Azure
    return body.get("model") or deployment, bool(body.get("stream"))


def whole(asked, say, bill):
    message = {"role": "assistant", "content": say.text or None}
    if say.tools:
        message["tool_calls"] = _tool_calls(asked, say)
    choices = [
        {"index": index, "message": message, "finish_reason": _finish(say)}
        for index in range(asked.body.get("n") or 1)
    ]
    return _envelope(asked, say, bill, "chat.completion", choices) | {"usage": _usage(say, bill)}


def streamed(asked, say, bill):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return sse(_envelope(asked, say, bill, "chat.completion.chunk", [choice]))

    yield chunk({"role": "assistant", "content": ""})
    for piece in pieces(say):
        yield chunk({"content": piece})
    for index, call in enumerate(_tool_calls(asked, say)):
        yield chunk({"tool_calls": [{"index": index, **call}]})
    yield chunk({}, _finish(say))
    if say.usage and (asked.body.get("stream_options") or {}).get("include_usage"):
        yield sse(_envelope(asked, say, bill, "chat.completion.chunk", []) | {"usage": _usage(say, bill)})
    yield sse("[DONE]")


def _envelope(asked, say, bill, kind, choices):
    return {
        "id": f"chatcmpl-{asked.number}",
        "object": kind,
        "created": 1,
        "model": bill.model,
        "choices": choices,
    } | ({"service_tier": say.service_tier} if say.service_tier else {})


def _finish(say):
    return "tool_calls" if say.tools else "length" if say.cut_off else "stop"


def _tool_calls(asked, say):
    return [
        {
            "id": f"call_{asked.number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(say.tools)
    ]


def _usage(say, bill):
    usage = {
        "prompt_tokens": bill.all_input,
        "completion_tokens": bill.output,
        "total_tokens": bill.all_input + bill.output,
        "prompt_tokens_details": {"cached_tokens": bill.cache_read, "cache_write_tokens": bill.cache_write},
        "completion_tokens_details": {"reasoning_tokens": bill.reasoning},
    }
    return usage_sent(say, usage)
