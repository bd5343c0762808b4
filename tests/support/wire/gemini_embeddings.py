"""Gemini embeddings, whose answer names no model."""

from tests.support.wire import gemini, usage_sent

STREAMS = ("input",)
asks = gemini.asks


def serves(path):
    return path.endswith(":batchEmbedContents")


def whole(asked, say, bill):
    usage = usage_sent(say, {"promptTokenCount": bill.input})
    return {"embeddings": [{"values": [0.6, 0.8]}], "usageMetadata": usage}
