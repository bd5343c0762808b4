"""Realtime sessions over `websockets`: each response and each transcription is a request.

Neither the Agents SDK nor OpenAI's client has a hook that sees every session.
"""

from typing import Any
from urllib.parse import parse_qs, urlsplit
from weakref import WeakKeyDictionary

from msgspec import DecodeError, json

from ocp_integrations.meter import socket_requests
from ocp_integrations.meter.metering import Try, start_try
from ocp_integrations.shim import (
    REFUSED,
    Endpoint,
    LimitExceeded,
    Request,
    field,
    guarded,
    ignoring,
    limit_reached,
    payer,
    provider_at,
    realtime_reply,
    word,
)

# Audio is most of a session. Only the messages that hold one of these are parsed.
_MARKERS = (
    "session.created",
    "session.updated",
    "response.created",
    "response.done",
    "transcription.completed",
)

_sessions: WeakKeyDictionary[Any, "Session | None"] = WeakKeyDictionary()  # None for other traffic


class Session:
    def __init__(self, connection: Any) -> None:
        address = urlsplit(connection.request.path)
        query = parse_qs(address.query)
        host = urlsplit(f"//{connection.request.headers.get('Host')}").hostname
        self._provider = provider_at(host or "", address.path)
        self._model = next(iter(query.get("model") or query.get("deployment") or ()), None)
        self._transcriber: str | None = None
        self._responses: dict[str | None, Try | Request] = {}  # those in progress, by id
        self._refusal: LimitExceeded | None = None

    @property
    def stop(self) -> LimitExceeded | None:
        """The error to raise once a limit was reached and no response is in progress.

        A response that the server has started by itself is the last, and may finish.
        """
        return None if self._responses or self._refusal is None else LimitExceeded(*self._refusal.args)

    def take(self, event: Any) -> None:
        kind, response = word(field(event, "type")) or "", field(event, "response")
        if kind.endswith(("session.created", "session.updated")):
            self._configure(field(event, "session"))
        elif kind == "response.created":
            if request := self._start(self._model):
                self._responses[word(field(response, "id"))] = request
        elif kind == "response.done":
            response_id, usage = word(field(response, "id")), field(response, "usage")
            if request := self._responses.pop(response_id, None) or self._start(self._model):
                is_free = field(usage, "total_tokens") == 0  # it failed, or was interrupted at once
                request.end(REFUSED if is_free else realtime_reply(usage, response_id))
        elif kind.endswith("input_audio_transcription.completed") and (
            request := self._start(self._transcriber)
        ):
            request.end(realtime_reply(field(event, "usage")))

    def _configure(self, session: object) -> None:
        self._model = word(field(session, "model")) or self._model
        transcription = field(field(field(session, "audio"), "input"), "transcription")
        self._transcriber = word(field(transcription or field(session, "input_audio_transcription"), "model"))

    def _start(self, model: str | None) -> Try | Request | None:
        started = start_try(Endpoint("opaque", self._provider, model), None)
        if started is None or started.refusal is None:
            return started
        self._refusal = started.refusal
        run, step_key, _ = payer()  # too late to refuse, so it is counted all the same
        return None if run is None else Request(run, step_key, model, self._provider, None, on_wire=True)


def receive(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps the synchronous `recv`."""
    if stop := _stop_of(connection):
        raise stop
    message = wrapped(*args, **kwargs)
    _received(connection, message)
    return message


async def receive_async(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if stop := _stop_of(connection):
        raise stop
    message = await wrapped(*args, **kwargs)
    _received(connection, message)
    return message


def send(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps the synchronous `send`."""
    if args and (stop := _refusal_of(connection, args[0]) or socket_requests.sending(connection, args[0])):
        raise stop
    return wrapped(*args, **kwargs)


async def send_async(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return await send(wrapped, connection, args, kwargs)


@guarded
def _stop_of(connection: Any) -> LimitExceeded | None:
    session = _sessions.get(connection)
    return None if session is None else session.stop


@guarded
def _received(connection: Any, message: str | bytes) -> None:
    socket_requests.received(connection, message)
    if connection not in _sessions:
        # A gateway may have a path of its own, but its first message is the same as OpenAI's.
        is_session = _has_realtime_path(connection) or _holds(message, '"realtime.session"')
        _sessions[connection] = Session(connection) if is_session else None
    session = _sessions[connection]
    if session is not None and any(_holds(message, marker) for marker in _MARKERS):
        with ignoring(DecodeError):
            session.take(json.decode(message))


@guarded
def _refusal_of(connection: Any, message: object) -> LimitExceeded | None:
    is_session = _sessions[connection] if connection in _sessions else _has_realtime_path(connection)
    if not is_session or not _holds(message, '"response.create"'):
        return None
    run = payer()[0]
    return None if run is None else limit_reached(run)


def _has_realtime_path(connection: Any) -> bool:
    path: str = connection.request.path
    return path.partition("?")[0].endswith("/realtime")


def _holds(message: object, marker: str) -> bool:
    if isinstance(message, bytes):
        return marker.encode() in message
    return isinstance(message, str) and marker in message
