"""An `Exchange` for each wire format: which events of a stream matter, and who reads them."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from ocp_integrations._guard import ignoring
from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.tokens import (
    CUT_SHORT,
    DEFERRED_TIERS,
    REPLAYED,
    STANDARD_TIERS,
    UNMETERED,
    Reply,
    checked_units,
)
from ocp_integrations.cost.wire import anthropic, bedrock, cohere, gemini, media, ollama, openai
from ocp_integrations.cost.wire.bedrock import Header
from ocp_integrations.cost.wire.bodies import Body, WithTools, asked_in, decoded, image_model
from ocp_integrations.cost.wire.endpoints import Endpoint, Format, has_field
from ocp_integrations.cost.wire.exchange import Exchange
from ocp_integrations.cost.wire.extracted import extracted_reply
from ocp_integrations.cost.wire.openai_usage import reported_usd

_GZIP_START = b"\x1f\x8b"
_GROQS_LEAST_SECONDS = 10  # Groq bills at least this much for a transcription
# OpenAI's stored prompt, an agent on Azure and Bedrock's reranker, which take the place of a `model` field.
_HOLDS_A_MODEL = re.compile(rb'"pmpt_|"agent_reference"|"modelArn"').search


class _Chat(Exchange):
    __slots__ = ()
    markers: ClassVar[tuple[bytes, ...]] = (b'"prompt_tokens"', b"[DONE]")
    _shape, _reader = openai.Completion, openai.chat_reply

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        with_usage, done = marked
        reply = openai.chat_stream(self._first, with_usage)
        is_done = any(event.strip() == b"[DONE]" for event in done)
        if reply.tokens:
            return replace(reply, partial=False) if is_done else reply
        return reply if is_done else replace(reply, partial=True)


class _Groq(_Chat):
    __slots__ = ()
    markers = (*_Chat.markers, b'"executed_tools"')
    events_kept = 256

    def _whole(self, body: bytes, header: Header) -> Reply:
        return self._with_fees(super()._whole(body, header), [body] if self.markers[-1] in body else [])

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        with_usage, done, with_tools = marked
        latest = [*with_usage][-_Chat.events_kept :]
        return self._with_fees(super()._streamed(header, latest, done), with_tools)

    def _with_fees(self, reply: Reply, with_tools: Sequence[bytes]) -> Reply:
        if not (with_tools and reply.tokens):
            return reply
        return replace(reply, units=reply.units + openai.executed_tool_fees(with_tools))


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
            reply = replace(reply, parts=(*reply.parts[:-1], drawn))
        if (options := self._asked.background_options) and reply.service_tier in STANDARD_TIERS:
            window = word(field(options, "completion_window"))
            return replace(reply, service_tier=DEFERRED_TIERS.get(window or ""))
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
    markers = (b'"promptTokenCount"', b'Queries"')  # the second matches `webSearchQueries` and its kin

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
    markers = (b'"usage"', b'"nova_grounding"')
    _shape, _reader = bedrock.Conversation, bedrock.converse_reply

    def _whole(self, body: bytes, header: Header) -> Reply:
        return self._with_fees(super()._whole(body, header), has_searched=self.markers[1] in body)

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        return self._with_fees(super()._streamed(header, *marked), has_searched=bool(marked[1]))

    def _with_fees(self, reply: Reply, *, has_searched: bool) -> Reply:
        """Add Nova's web grounding, and a guardrail, which the reply shows only in an optional trace."""
        is_guarded = has_field(self._sent, "guardrailIdentifier")
        if not (reply.tokens and (has_searched or is_guarded)):
            return reply
        fees = checked_units(web_searches=int(has_searched), guardrail_checks=int(is_guarded))
        return replace(reply, units=tuple(dict(reply.units + fees).items()))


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


class _Listen(Exchange):
    __slots__ = ()

    def _whole(self, body: bytes, header: Header) -> Reply:
        listened = decoded(body, media.Listened) or media.Listened()
        is_deepgrams = self._endpoint.is_certain or listened.metadata or listened.request_id
        return media.deepgram_reply(listened) if is_deepgrams else REPLAYED


class _Retrieval(Exchange):
    __slots__ = ()
    reads_body = False

    def _whole(self, body: bytes, header: Header) -> Reply:
        return Reply(units=checked_units(retrievals=1))


class _Spoken(Struct, gc=False):
    input: str = ""
    text: str = ""  # Deepgram


class _Speech(Exchange):
    """Text to speech. Only an event stream has usage; plain audio is billed by the characters sent."""

    __slots__ = ()
    reads_body = False

    def _whole(self, body: bytes, header: Header) -> Reply:
        spoken = decoded(self._sent, _Spoken) if self._sent else None
        if spoken is None:
            return UNMETERED
        return Reply(units=checked_units(input_characters=len(spoken.input or spoken.text)))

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
    "groq": _Groq,
    "responses": _Responses,
    "embeddings": _Embeddings,
    "images": _Images,
    "speech": _Speech,
    "transcription": _Transcription,
    "listen": _Listen,
    "retrieval": _Retrieval,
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
    """The `Exchange` for a request, or None if its body shows that it is not a model request after all.

    Args:
        endpoint: From `endpoint_of`.
        body: The request's JSON, or the fields of its form. None where it is not at hand.
    """
    asked = asked_in(body)
    if not (endpoint.is_certain or (asked.name and not endpoint.gap) or _has_sign(endpoint, body)):
        return None
    if endpoint.gap:  # by its model's name, `usage()` can complete it
        asked.model = asked.model or asked.model_id
    return _EXCHANGES[endpoint.format](endpoint, asked, body)


def _has_sign(endpoint: Endpoint, body: Body | None) -> bool:
    """Whether a request that names no model, or is opaque, still looks like a model request."""
    is_unreadable = body is None or (isinstance(body, bytes) and body.startswith(_GZIP_START))
    if endpoint.gap:
        return has_field(body, endpoint.sign) if body and not is_unreadable else bool(endpoint.provider)
    if is_unreadable:
        return True
    if endpoint.sign != "model":
        is_audio = endpoint.format == "listen" and isinstance(body, bytes) and body[:1] not in b"{["
        return is_audio or has_field(body, endpoint.sign)
    return isinstance(body, bytes) and bool(_HOLDS_A_MODEL(body))
