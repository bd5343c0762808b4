"""OpenAI Responses."""

import json
from itertools import count

from tests.support.wire import pieces, sse, usage_sent

STREAMS = ("input", "output", "cache_read", "reasoning")


def serves(path):
    return path.endswith("/responses")


def whole(asked, say, bill):
    usage = {
        "input_tokens": bill.all_input,
        "output_tokens": bill.output,
        "total_tokens": bill.all_input + bill.output,
        "input_tokens_details": {"cached_tokens": bill.cache_read, "cache_write_tokens": bill.cache_write},
        "output_tokens_details": {"reasoning_tokens": bill.reasoning},
    }
    return {
        "id": f"resp_{asked.number}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": bill.model,
        "output": _output(asked, say),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "reasoning": asked.body.get("reasoning"),
        "service_tier": say.service_tier,
        "usage": usage_sent(say, usage),
    }


def streamed(asked, say, bill):
    numbers = count()

    def event(kind, **fields):
        kind = f"response.{kind}"
        return sse({"type": kind, "sequence_number": next(numbers), **fields}, kind)

    response = whole(asked, say, bill)
    yield event("created", response=response | {"status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(response["output"]):
        where = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part = item["content"][0]
            yield event("output_item.added", output_index=index, item=item | {"content": []})
            yield event("content_part.added", **where, content_index=0, part=part | {"text": ""})
            for piece in pieces(say):
                yield event("output_text.delta", **where, content_index=0, delta=piece, logprobs=[])
            yield event("output_text.done", **where, content_index=0, text=say.text, logprobs=[])
            yield event("content_part.done", **where, content_index=0, part=part)
        else:
            yield event("output_item.added", output_index=index, item=item | {"arguments": ""})
            yield event("function_call_arguments.delta", **where, delta=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event("completed", response=response)


def _output(asked, say):
    message = {
        "type": "message",
        "id": f"msg_{asked.number}",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": say.text, "annotations": []}],
    }
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{asked.number}_{index}",
            "call_id": f"call_{asked.number}_{index}",
            "name": name,
            "arguments": json.dumps(arguments),
            "status": "completed",
        }
        for index, (name, arguments) in enumerate(say.tools)
    ]
    return [message, *calls] if say.text else calls
