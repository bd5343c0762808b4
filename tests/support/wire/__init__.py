"""One module for each provider API: which paths it serves, and its answers, whole and streamed.

A module has `asks` where the model's name or the choice to stream is not in the usual body fields.
"""

import json


def sse(payload, event=None):
    data = payload if isinstance(payload, str) else json.dumps(payload)
    return ((f"event: {event}\n" if event else "") + f"data: {data}\n\n").encode()


def pieces(say):
    size = max(1, -(-len(say.text) // say.chunks))
    return [say.text[start : start + size] for start in range(0, len(say.text), size)]


def usage_sent(say, usage):
    return usage | say.more_usage if say.usage is True else (say.usage or None)
