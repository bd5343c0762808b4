"""Anthropic Messages."""

import json

from tests.support.wire import pieces, sse, usage_sent

STREAMS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_ONLY_AT_START = ("cache_creation", "service_tier", "speed")


def serves(path):
    return path.endswith("/messages")


def whole(asked, say, bill):
    usage = {
        "input_tokens": bill.input,
        "output_tokens": bill.output,
        "cache_read_input_tokens": bill.cache_read,
        "cache_creation_input_tokens": bill.cache_write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": bill.cache_write - bill.cache_write_1h,
            "ephemeral_1h_input_tokens": bill.cache_write_1h,
        },
    }
    if bill.reasoning:
        usage["output_tokens_details"] = {"thinking_tokens": bill.reasoning}
    if say.service_tier:
        usage["service_tier"] = say.service_tier
    calls = [
        {"type": "tool_use", "id": f"toolu_{asked.number}_{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(say.tools)
    ]
    return {
        "id": f"msg_{asked.number}",
        "type": "message",
        "role": "assistant",
        "model": bill.model,
        "content": [{"type": "text", "text": say.text}, *calls] if say.text else calls,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": usage_sent(say, usage),
    }


def streamed(asked, say, bill):
    def event(kind, **fields):
        return sse({"type": kind, **fields}, kind)

    message = whole(asked, say, bill)
    usage = message["usage"] or {}
    so_far = {name: count for name, count in usage.items() if name != "output_tokens_details"}
    opening = message | {"content": [], "stop_reason": None, "usage": so_far | {"output_tokens": 1}}
    yield event("message_start", message=opening)
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(say)]
        else:
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
            )
        yield event("content_block_start", index=index, content_block=block | empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    # The closing delta repeats the totals, but not the cache buckets or the tier.
    totals = {name: count for name, count in usage.items() if name not in _ONLY_AT_START}
    yield event(
        "message_delta", delta={"stop_reason": message["stop_reason"], "stop_sequence": None}, usage=totals
    )
    yield event("message_stop")
