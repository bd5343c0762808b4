"""Realtime sessions on a websocket: each response and each transcription is a request.

Neither the Agents SDK nor OpenAI's client has a hook that sees every session.
"""

from urllib.parse import SplitResult

from msgspec import DecodeError, json
from msgspec.structs import replace

from ocp_integrations.meter.metering import Try
from ocp_integrations.meter.socket_requests import model_in, start_unasked
from ocp_integrations.shim import (
    REFUSED,
    Endpoint,
    LimitExceeded,
    Request,
    field,
    ignoring,
    limit_reached,
    payer,
    provider_at,
    realtime_reply,
    region_at,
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


class Session:
    def __init__(self, address: SplitResult) -> None:
        self._provider = provider_at(address.hostname or "", address.path)
        self._region = region_at(address.hostname or "", address.path)
        self._model = model_in(address)
        self._transcriber: str | None = None
        self._responses: dict[str | None, Try | Request] = {}  # those in progress, by id
        self._refusal: LimitExceeded | None = None

    @property
    def stop(self) -> LimitExceeded | None:
        """The error to raise once a limit was reached and no response is in progress.

        A response that the server has started by itself is the last, and may finish.
        """
        return None if self._responses or self._refusal is None else LimitExceeded(*self._refusal.args)

    @staticmethod
    def is_greeting(message: str | bytes) -> bool:
        """A gateway may have a path of its own, but its first message is the same as OpenAI's."""
        return _holds(message, '"realtime.session"')

    def sending(self, message: object) -> LimitExceeded | None:
        """The error to raise instead of sending `message`, if any."""
        run = payer()[0] if _holds(message, '"response.create"') else None
        return None if run is None else limit_reached(run)

    def received(self, message: str | bytes) -> None:
        if any(_holds(message, marker) for marker in _MARKERS):
            with ignoring(DecodeError):
                self._take(json.decode(message))

    def _take(self, event: object) -> None:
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
                reply = replace(realtime_reply(usage, response_id), region=self._region)
                request.end(REFUSED if is_free else reply)
        elif kind.endswith("input_audio_transcription.completed") and (
            request := self._start(self._transcriber)
        ):
            request.end(realtime_reply(field(event, "usage")))

    def _configure(self, session: object) -> None:
        self._model = word(field(session, "model")) or self._model
        transcription = field(field(field(session, "audio"), "input"), "transcription")
        self._transcriber = word(field(transcription or field(session, "input_audio_transcription"), "model"))

    def _start(self, model: str | None) -> Try | Request | None:
        started, refusal = start_unasked(Endpoint("opaque", self._provider, model))
        self._refusal = refusal or self._refusal
        return started


def _holds(message: object, marker: str) -> bool:
    if isinstance(message, bytes):
        return marker.encode() in message
    return isinstance(message, str) and marker in message
