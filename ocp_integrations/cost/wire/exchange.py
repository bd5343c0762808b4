"""One HTTP request to a model, from its body to its `Reply`."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from ocp_integrations._guard import ignoring
from ocp_integrations.cost.cache_lifetimes import with_lifetimes
from ocp_integrations.cost.fields import field
from ocp_integrations.cost.tokens import CUT_SHORT, REPLAYED, UNMETERED, Reply, Requested, checked_units
from ocp_integrations.cost.wire import anthropic, bedrock, cohere, gemini, media, ollama, openai
from ocp_integrations.cost.wire.bedrock import Header
from ocp_integrations.cost.wire.bodies import Asked, Body, WithTools, asked_in, decoded, image_model
from ocp_integrations.cost.wire.endpoints import Endpoint, Format, has_field
from ocp_integrations.cost.wire.extracted import extracted_reply
from ocp_integrations.cost.wire.openai_usage import gateways_usd, reported_usd

_GZIP_START = b"\x1f\x8b"
_GROQS_LEAST_SECONDS = 10  # that it bills for a transcription


class Exchange:
    """Reads the reply to one request, and never raises on what a server sends. Each format has a subclass.

    Attributes:
        requested: What the request asks for.
        markers: A stream's event is worth giving to `event` if it is the first or holds one of these.
        events_kept: How many of the last events with each marker count, since a model's text can hold one.
        reads_body: False when a whole reply's body, such as audio, says nothing about the bill.
    """

    __slots__ = ("_asked", "_endpoint", "_first", "_marked", "_sent", "requested")
    markers: ClassVar[tuple[bytes, ...]] = (b'"usage"',)
    events_kept: ClassVar[int] = 3
    reads_body: ClassVar[bool] = True
    _shape: ClassVar[type[Struct]]
    _reader: ClassVar[Callable[[Any], Reply]]

    def __init__(self, endpoint: Endpoint, asked: Asked, sent: Body | None) -> None:
        self.requested = Requested(endpoint.model or asked.name, endpoint.provider, asked.effort)
        self._endpoint, self._asked, self._sent = endpoint, asked, sent
        self._first = b""
        self._marked: dict[bytes, deque[bytes]] = {}

    def whole(self, body: bytes, header: Header) -> Reply:
        """From the decompressed body of a reply with a 2xx status."""
        reply = self._completed(self._whole(body, header))
        usd = gateways_usd(header)
        return reply if usd is None or reply.partial or reply.kind != "billed" else replace(reply, usd=usd)

    def event(self, data: bytes) -> None:
        """Take the JSON of one event of a stream. It is parsed at the end, if no later one replaces it."""
        if not self._first:
            self._first = data
            self._marked = {marker: deque(maxlen=self.events_kept) for marker in self.markers}
        for marker, events in self._marked.items():
            if marker in data:
                events.append(data)

    def streamed(self, header: Header) -> Reply:
        """From the events so far, however the stream ended."""
        if not self._first:
            return CUT_SHORT
        reply = self._completed(self._streamed(header, *self._marked.values()))
        self._first, self._marked = b"", {}
        usd = gateways_usd(header)
        return replace(reply, usd=usd) if usd and reply.kind == "billed" else reply

    def _whole(self, body: bytes, header: Header) -> Reply:
        return type(self)._reader(decoded(body, self._shape))

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        """For the formats whose last event has the shape of a whole reply."""
        replies = (self._whole(event, header) for event in reversed(marked[0]))
        return next((reply for reply in replies if reply.is_metered), CUT_SHORT)

    def _completed(self, reply: Reply) -> Reply:
        """With what only the request tells."""
        tokens = reply.tokens
        if tokens and tokens.cache_write and tokens.cache_write_1h is None:
            reply = with_lifetimes(reply, self._sent_with_long_lifetime())
        if self._endpoint.region and not reply.region:
            reply = replace(reply, region=self._endpoint.region)
        if reply.service_tier is None and self._asked.tier in ("flex", "priority"):
            reply = replace(reply, service_tier=self._asked.tier)
        return reply

    def _sent_with_long_lifetime(self) -> object:
        if not isinstance(self._sent, bytes | str):
            return self._sent
        sent = self._sent if isinstance(self._sent, bytes) else self._sent.encode(errors="replace")
        with ignoring(ValueError, RecursionError):
            return msgspec.json.decode(sent) if b'"1h"' in sent else None
        return None


class _Chat(Exchange):
    __slots__ = ()
    markers = (b'"prompt_tokens"', b"[DONE]")
    _shape, _reader = openai.Completion, openai.chat_reply

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        with_usage, done = marked
        reply = openai.chat_stream(self._first, with_usage)
        is_done = any(event.strip() == b"[DONE]" for event in done)
        if reply.tokens:
            return replace(reply, partial=False) if is_done else reply
        return reply if is_done else replace(reply, partial=True)


class _Responses(Exchange):
    __slots__ = ()
    markers = (b'"input_tokens"',)

    def _whole(self, body: bytes, header: Header) -> Reply:
        return self._read(decoded(body, openai.Response))

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        reply = self._read(openai.last_response(self._first, marked[0]))
        return reply if reply.is_metered else replace(reply, partial=True)

    def _read(self, response: openai.Response | None) -> Reply:
        if self._endpoint.is_poll and not (response and response.background):
            return REPLAYED  # a stored response, paid for when it was made
        reply = openai.responses_reply(response)
        if reply.parts and reply.parts[-1].model is None and self._sent:
            drawn = replace(reply.parts[-1], model=image_model(decoded(self._sent, WithTools)))
            return replace(reply, parts=(*reply.parts[:-1], drawn))
        return reply


class _Messages(Exchange):
    __slots__ = ()
    markers = (b'"output_tokens"', b'"content_block":')
    _shape, _reader = anthropic.Message, anthropic.messages_reply
    events_kept = 256

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        with_usage, starts = marked
        billable = [event for event in starts if b'"server_tool_use"' in event or b'"fallback"' in event]
        return anthropic.messages_stream((*with_usage, *billable))


class _Gemini(Exchange):
    __slots__ = ()
    markers = (b'"promptTokenCount"', b'Queries"')  # the second ends each name for a list of searches

    def _whole(self, body: bytes, header: Header) -> Reply:
        if body[:16].lstrip().startswith(b"["):  # a stream, asked for without `alt=sse`
            with ignoring(ValueError, RecursionError):
                events = msgspec.json.decode(body, type=list[Raw])
                for event in events if self.markers[1] in body else events[-self.events_kept :]:
                    self.event(bytes(event))
            return self.streamed(header)
        return gemini.gemini_reply(decoded(body, gemini.Content), self.requested.model)

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        with_usage, grounded = marked
        return gemini.gemini_stream((*grounded, *with_usage), self.requested.model)


class _Interactions(Exchange):
    __slots__ = ()
    markers = (b'"total_input_tokens"',)

    def _whole(self, body: bytes, header: Header) -> Reply:
        return gemini.interaction_reply(decoded(body, gemini.Interaction), self.requested.model)

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        return gemini.interaction_stream(self._first, marked[0], self.requested.model)


class _Converse(Exchange):
    __slots__ = ()
    _shape, _reader = bedrock.Conversation, bedrock.converse_reply


class _Invoke(Exchange):
    __slots__ = ()
    markers = (b'"bytes"',)  # which every event has

    def _whole(self, body: bytes, header: Header) -> Reply:
        return bedrock.invoke_reply(body, header)

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        return bedrock.invoke_stream(self._first, marked[0], header)


class _Lines(Exchange):
    """A format whose streams are lines of JSON, which some servers send under the type of a whole reply."""

    __slots__ = ()

    def _whole(self, body: bytes, header: Header) -> Reply:
        whole = decoded(body, self._shape) or decoded(body.rstrip().rpartition(b"\n")[2], self._shape)
        return type(self)._reader(whole)


class _Cohere(_Lines):
    __slots__ = ()
    markers = (b'"billed_units"',)
    _shape, _reader = cohere.Answer, cohere.cohere_reply


class _Ollama(_Lines):
    __slots__ = ()
    markers = (b'"done_reason"', b'"eval_count"')
    _shape, _reader = ollama.Generation, ollama.ollama_reply

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        last = marked[1] or marked[0]
        return self._whole(last[-1], header) if last else CUT_SHORT


class _Embeddings(Exchange):
    __slots__ = ()

    def _whole(self, body: bytes, header: Header) -> Reply:
        result = decoded(body, media.Result)
        return replace(media.embeddings_reply(result), usd=reported_usd(field(result, "usage")))


class _Images(Exchange):
    __slots__ = ()

    def _whole(self, body: bytes, header: Header) -> Reply:
        result = decoded(body, media.Images)
        return replace(media.images_reply(result), usd=reported_usd(field(result, "usage")))


class _Transcription(Exchange):
    __slots__ = ()
    _shape, _reader = media.Result, media.audio_reply

    def _completed(self, reply: Reply) -> Reply:
        if self._endpoint.provider == "groq":
            units = tuple((name, max(seconds, _GROQS_LEAST_SECONDS)) for name, seconds in reply.units)
            reply = replace(reply, units=units)
        return super()._completed(reply)


class _Spoken(Struct, gc=False):
    input: str = ""


class _Speech(Exchange):
    """Only a stream of events has usage. Audio by itself is billed for the characters that were sent."""

    __slots__ = ()
    reads_body = False

    def _whole(self, body: bytes, header: Header) -> Reply:
        spoken = decoded(self._sent, _Spoken) if self._sent else None
        return Reply(units=checked_units(input_characters=len(spoken.input))) if spoken else UNMETERED

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        return media.audio_reply(decoded(marked[0][-1], media.Result)) if marked[0] else CUT_SHORT


class _Annotations(Struct, gc=False):
    bbox_annotation_format: Any = None
    document_annotation_format: Any = None


class _Ocr(Exchange):
    __slots__ = ()

    def _whole(self, body: bytes, header: Header) -> Reply:
        reply = media.ocr_reply(decoded(body, media.Result))
        if self._sent and decoded(self._sent, _Annotations) not in (None, _Annotations()):
            return replace(
                reply, units=tuple(("input_annotated_document_pages", pages) for _, pages in reply.units)
            )
        return reply


class _Extracted(Exchange):
    __slots__ = ()
    markers = (b'"usage"', b"[DONE]")

    def _whole(self, body: bytes, header: Header) -> Reply:
        return extracted_reply(self._endpoint.provider, body)

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        reply = super()._streamed(header, *marked)
        return reply if b"[DONE]" in marked[1] else replace(reply, partial=True)


class _Opaque(Exchange):
    __slots__ = ()
    reads_body = False

    def _whole(self, body: bytes, header: Header) -> Reply:
        return UNMETERED

    def _completed(self, reply: Reply) -> Reply:
        return replace(reply, gap=self._endpoint.gap)


_EXCHANGES: dict[Format, type[Exchange]] = {
    "chat": _Chat,
    "responses": _Responses,
    "embeddings": _Embeddings,
    "images": _Images,
    "speech": _Speech,
    "transcription": _Transcription,
    "ocr": _Ocr,
    "messages": _Messages,
    "gemini": _Gemini,
    "interactions": _Interactions,
    "converse": _Converse,
    "invoke": _Invoke,
    "cohere": _Cohere,
    "ollama": _Ollama,
    "extracted": _Extracted,
    "opaque": _Opaque,
}


def exchange_for(endpoint: Endpoint, body: Body | None) -> Exchange | None:
    """None when the request's body shows that it is no model request after all.

    Args:
        endpoint: From `endpoint_of`.
        body: The request's JSON, or the fields of its form. None where it is not at hand.
    """
    asked = asked_in(body)
    if not (endpoint.is_certain or (asked.name and not endpoint.gap) or _has_sign(endpoint, body)):
        return None
    return _EXCHANGES[endpoint.format](endpoint, asked, body)


def _has_sign(endpoint: Endpoint, body: Body | None) -> bool:
    """Whether a request shows in another way than by naming a model that it asks one."""
    is_unreadable = body is None or (isinstance(body, bytes) and body.startswith(_GZIP_START))
    if endpoint.gap:
        return has_field(body, endpoint.sign) if body and not is_unreadable else bool(endpoint.provider)
    if is_unreadable:
        return True
    return isinstance(body, bytes) and b'"pmpt_' in body  # OpenAI's stored prompt, which holds the model
