"""The other model APIs on websockets: OpenAI's Responses, and sessions that are recorded as unmetered."""

import re
from collections import defaultdict, deque
from urllib.parse import SplitResult, parse_qs

from msgspec import DecodeError, Struct, json

from ocp_integrations.meter.metering import Try, start_try
from ocp_integrations.shim import (
    CUT_SHORT,
    REFUSED,
    Endpoint,
    LimitExceeded,
    Reply,
    Request,
    exchange_for,
    payer,
    provider_at,
    region_at,
)

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_UNREAD_SESSION = re.compile(
    r"BidiGenerate|/interactions/live\?"  # Gemini's Live, music and Interactions
    r"|/live/sessions(/[^/]+/fork)?\?|/realtime/translations\?"  # OpenAI
    r"|/audio/\w+/realtime\?"  # Mistral
    r"|/v[12]/(listen|speak)\?(.*&)?model=|/v1/agent/converse\?"  # Deepgram
    r"|/speech-to-text/realtime\?|/text-to-speech/.*stream-input\?|/convai/conversation\?"  # ElevenLabs
).search


class _Event(Struct, gc=False):
    type: str = ""
    stream_id: str | None = None


class Responses:
    def __init__(self, address: SplitResult) -> None:
        host, path = address.hostname or "", address.path
        self._endpoint = Endpoint("responses", provider_at(host, path), region=region_at(host, path))
        self._unanswered: defaultdict[str | None, deque[Try | None]] = defaultdict(deque)
        # A server answers the requests of one `stream_id` in order, and those of several side by side.
        self._in_progress: dict[str | None, Try | Request | None] = {}

    def sending(self, message: object) -> LimitExceeded | None:
        """Start the request that `message` makes, if any. Gives the error to raise instead of sending it."""
        if not isinstance(message, str | bytes) or (event := _event_in(message)).type != "response.create":
            return None
        sent = start_try(self._endpoint, message)
        if sent is None or sent.refusal is None:
            self._unanswered[event.stream_id].append(sent)
        return None if sent is None else sent.refusal

    def received(self, message: str | bytes) -> None:
        event = _event_in(message)
        lane = event.stream_id
        if event.type == "response.created":
            self._in_progress[lane] = self._next_in(lane)
        elif event.type in _LAST_EVENTS:
            request = self._in_progress.pop(lane) if lane in self._in_progress else self._next_in(lane)
            exchange = request.exchange if isinstance(request, Try) else exchange_for(self._endpoint, None)
            if request and exchange:
                exchange.event(message.encode() if isinstance(message, str) else message)
                request.end(exchange.streamed(lambda _: None))
        elif event.type == "error" and lane in self._in_progress:
            if request := self._in_progress.pop(lane):
                request.end(CUT_SHORT)
        elif event.type == "error" and lane in self._unanswered and (request := self._next_in(lane)):
            request.end(REFUSED)

    def _next_in(self, lane: str | None) -> Try | Request | None:
        """The request that the server now answers. After steering, it starts one by itself."""
        if lane not in self._unanswered:
            return start_unasked(self._endpoint)[0]
        sent = self._unanswered[lane].popleft()
        if not self._unanswered[lane]:
            del self._unanswered[lane]
        return sent


class UnreadSession:
    """A session whose running counts do not add up to a bill. It is one unmetered request."""

    def __init__(self, address: SplitResult) -> None:
        self._unstarted: Endpoint | None = Endpoint("opaque", None, model_in(address))

    @staticmethod
    def is_at(address: SplitResult) -> bool:
        return bool(_UNREAD_SESSION(f"{address.path}?{address.query}"))

    def sending(self, message: object) -> LimitExceeded | None:
        endpoint, self._unstarted = self._unstarted, None
        if endpoint is None or (sent := start_try(endpoint, None)) is None:
            return None
        sent.end(Reply(gap="unknown_format"))
        return sent.refusal

    def received(self, message: str | bytes) -> None:
        """Nothing in it is read."""


def start_unasked(endpoint: Endpoint) -> tuple[Try | Request | None, LimitExceeded | None]:
    """Meter a response that the server has begun. It is too late to refuse, so past a limit it counts too."""
    started = start_try(endpoint, None)
    if started is None or started.refusal is None:
        return started, None
    run, step_key, _ = payer()
    if run is None:
        return None, started.refusal
    return Request(run, step_key, endpoint.model, endpoint.provider, None, on_wire=True), started.refusal


def model_in(address: SplitResult) -> str | None:
    query = parse_qs(address.query)
    return next(iter(query.get("model") or query.get("deployment") or query.get("model_id") or ()), None)


def _event_in(message: str | bytes) -> _Event:
    try:
        return json.decode(message, type=_Event)
    except DecodeError:
        return _Event()
