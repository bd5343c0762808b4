"""OpenAI embeddings."""

from tests.support.wire import usage_sent

STREAMS = ("input",)


def serves(path):
    return path.endswith("/embeddings")


def whole(asked, say, bill):
    return {
        "object": "list",
        "model": bill.model,
        "data": [{"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}],
        "usage": usage_sent(say, {"prompt_tokens": bill.input, "total_tokens": bill.input}),
    }
