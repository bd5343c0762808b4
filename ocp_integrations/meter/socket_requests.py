"""The other model APIs on `websockets`: OpenAI's Responses, and sessions that are recorded as unmetered."""

import re
from collections import deque
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from msgspec import DecodeError, Struct, json

from ocp_integrations.meter.metering import Try, start_try
from ocp_integrations.shim import REFUSED, Endpoint, LimitExceeded, Reply, guarded, provider_at

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")
# Gemini's Live, music and Interactions, OpenAI's Live and translations, and Mistral's audio.
_UNREAD_SESSION = re.compile(
    r"BidiGenerate|/interactions/live$|/live/sessions(/[^/]+/fork)?$|/realtime/translations$|/audio/\w+/realtime$"
).search

# Each connection's requests that await an answer. A server answers them in order.
_unanswered: WeakKeyDictionary[Any, deque[Try | None]] = WeakKeyDictionary()


class _Event(Struct, gc=False):
    type: str = ""


@guarded
def sending(connection: Any, message: object) -> LimitExceeded | None:
    """Start the request that `message` makes, if any. Gives the error to raise instead of sending it."""
    path = connection.request.path.partition("?")[0]
    if path.endswith("/responses") and isinstance(message, str | bytes):
        if _type_of(message) != "response.create":
            return None
        host = urlsplit(f"//{connection.request.headers.get('Host')}").hostname
        sent = start_try(Endpoint("responses", provider_at(host or "", path)), message)
        if sent is None or sent.refusal is None:
            _unanswered.setdefault(connection, deque()).append(sent)
    elif connection not in _unanswered and _UNREAD_SESSION(path):
        # Its running counts do not add up to a bill, so the session is one unmetered request.
        _unanswered[connection] = deque()
        sent = start_try(Endpoint("opaque", None), None)
        if sent is not None:
            sent.end(Reply(gap="unknown_format"))
    else:
        return None
    return None if sent is None else sent.refusal


@guarded
def received(connection: Any, message: str | bytes) -> None:
    waiting = _unanswered.get(connection)
    if not waiting or (kind := _type_of(message)) not in _LAST_EVENTS or not (sent := waiting.popleft()):
        return
    if kind == "error":
        sent.end(REFUSED)
    else:
        sent.exchange.event(message.encode() if isinstance(message, str) else message)
        sent.end(sent.exchange.streamed(lambda _: None))


def _type_of(message: str | bytes) -> str:
    try:
        return json.decode(message, type=_Event).type
    except DecodeError:
        return ""
