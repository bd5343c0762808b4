"""Gemini generateContent."""

from tests.support.wire import pieces, sse, usage_sent

STREAMS = ("input", "output", "cache_read", "reasoning")


def serves(path):
    return path.endswith((":generateContent", ":streamGenerateContent"))


def asks(path, body):
    model, _, method = path.rpartition("/")[2].partition(":")
    return model, method == "streamGenerateContent"


def whole(asked, say, bill):
    return _last(asked, say, bill, [say.text] if say.text else [])


def streamed(asked, say, bill):
    texts = pieces(say)
    for text in texts[:-1]:
        candidate = {"index": 0, "content": {"role": "model", "parts": [{"text": text}]}}
        so_far = {"promptTokenCount": bill.all_input, "totalTokenCount": bill.all_input}
        yield sse(_envelope(asked, bill, [candidate], usage_sent(say, so_far)))
    yield sse(_last(asked, say, bill, texts[-1:]))


def _last(asked, say, bill, texts):
    parts = [{"text": text} for text in texts]
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.tools]
    candidates = [
        {"index": index, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        for index in range(asked.body.get("generationConfig", {}).get("candidateCount") or 1)
    ]
    usage = {
        "promptTokenCount": bill.all_input,
        "cachedContentTokenCount": bill.cache_read,
        "candidatesTokenCount": bill.output - bill.reasoning,
        "thoughtsTokenCount": bill.reasoning,
        "totalTokenCount": bill.all_input + bill.output,
        "serviceTier": say.service_tier,
    }
    return _envelope(asked, bill, candidates, usage_sent(say, {k: v for k, v in usage.items() if v}))


def _envelope(asked, bill, candidates, usage):
    envelope = {"candidates": candidates, "modelVersion": bill.model, "responseId": f"gemini-{asked.number}"}
    return envelope | ({"usageMetadata": usage} if usage else {})
