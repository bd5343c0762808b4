"""Wrappers for gRPC, on which xAI's client and Google's older Gemini and Vertex AI clients are built.

A reply's messages are turned into the JSON that the same API sends over HTTP, for the usual readers.
"""

import re
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from typing import Any

from msgspec import json
from msgspec.structs import replace
from wrapt import ObjectProxy

from ocp_integrations.meter.metering import Try, start_try
from ocp_integrations.shim import CUT_SHORT, REFUSED, Endpoint, Gap, Reply, guarded, region_at

_SERVICES = (
    b"/google.ai.generativelanguage.",
    b"/google.cloud.aiplatform.",
    b"/google.cloud.discoveryengine.",
    b"/xai_api.",
)
_READABLE = re.compile(
    "(Stream)?GenerateContent|(Batch)?EmbedContents?|Predict"
    "|GetCompletion(Chunk)?|SampleText(Streaming)?|CompactContext|GenerateImage"
)
_OPAQUE: dict[Gap, str] = {
    "batch": "AddBatchRequests|CreateBatchPredictionJob|BatchGenerateContent|AsyncBatchEmbedContent",
    "job": "(Generate|Extend)Video|PredictLongRunning|CreateTuningJob|CreateTunedModel",
    "background": "StartDeferredCompletion",
    "cache_storage": "CreateCachedContent",
    "remote_agent": "(Stream)?QueryReasoningEngine",
    "unknown_format": r"\w+Predict|ChatCompletions|BidiGenerateContent|Generate\w+|(Batch)?Embed(Text)?|Rank",
}
_NOT_OF_THE_BILL = frozenset(
    "choices content grounding_supports images logprobs_result outputs values".split()
)
# The details of a call that failed after the server may have taken it.
_CONNECTION_LOST = re.compile("socket closed|connection reset|recvmsg|rst_stream|goaway", re.IGNORECASE)
_NO_HEADERS: dict[str, str] = {}


def call(wrapped: Any, stub: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps a blocking call with one reply. `with_call` returns that reply as the first of a pair."""
    reader = _reader_for(stub, args, kwargs)
    if reader is None:
        return wrapped(*args, **kwargs)
    with reader:
        result = wrapped(*args, **kwargs)
    reader.take(result[0] if type(result) is tuple else result, is_last=True)
    return result


def start(wrapped: Any, stub: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps the calls that return at once: streams, futures and all of `grpc.aio`."""
    reader = _reader_for(stub, args, kwargs)
    if reader is None:
        return wrapped(*args, **kwargs)
    with reader:
        started = wrapped(*args, **kwargs)
    if hasattr(started, "__await__"):
        return _AsyncCall(started, reader)
    return _AsyncStream(started, reader) if hasattr(started, "__aiter__") else _Call(started, reader)


def _reader_for(stub: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Reader | None":
    sent = _start(stub, args[0] if args else kwargs.get("request"))
    if sent is not None and sent.refusal is not None:
        raise sent.refusal
    return None if sent is None else _Reader(sent)


@guarded
def _start(stub: Any, request: Any) -> Try | None:
    if not stub._method.startswith(_SERVICES):
        return None
    service, _, method = stub._method.decode().rpartition("/")
    name = getattr(request, "model", None) or getattr(request, "endpoint", None)
    name = name if isinstance(name, str) else ""
    if method.endswith("Predict") and "models/" not in name:
        return None  # the user's own deployment, which is billed by the hour
    provider, model = "x-ai" if "xai" in service else "google", name.rpartition("/")[2] or None
    if _READABLE.fullmatch(method) and (method != "Predict" or "embedding" in name):
        endpoint = Endpoint("gemini" if provider == "google" else "extracted", provider, model)
        return start_try(replace(endpoint, region=region_at("", name)), None)
    gaps = (gap for gap, pattern in _OPAQUE.items() if re.fullmatch(pattern, method))
    gap = next(gaps, "unknown_format" if method == "Predict" else None)
    return gap and start_try(Endpoint("opaque", provider, model, gap=gap), None)


class _Reader:
    """Reads a call's messages as the host gets them.

    An exception in a `with` block on it ends the request.
    """

    __slots__ = ("_grounded", "_last", "_try")

    def __init__(self, sent: Try) -> None:
        self._try: Try | None = sent
        self._last: Any = None  # each message has the usage so far
        self._grounded: list[Any] = []  # Gemini's candidates that list searches

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.end(error)

    def __del__(self) -> None:
        with suppress(Exception):  # Python may be shutting down
            self.end(GeneratorExit())

    @guarded
    def take(self, message: Any, *, is_last: bool = False) -> None:
        message = getattr(message, "_pb", message)  # Google's clients wrap protobuf's messages
        fields = message.DESCRIPTOR.fields_by_name if hasattr(message, "DESCRIPTOR") else None
        if fields is not None:  # else a stub without types, or the end of a stream
            usage = "usage" if "usage" in fields else "usage_metadata"
            if self._last is None or (usage in fields and message.HasField(usage)):
                self._last = message
            for each in message.candidates if "candidates" in fields and not is_last else ():
                if each.HasField("grounding_metadata"):
                    self._grounded.append(each)
        if is_last or fields is None:
            self.end(None)

    @guarded
    def end(self, error: BaseException | None) -> None:
        sent, self._try = self._try, None
        if sent is not None:
            is_whole = error is None or isinstance(error, StopIteration | StopAsyncIteration)
            sent.end(self._reply(sent, is_whole) if is_whole or self._last is not None else _failure(error))
        self._last, self._grounded = None, []

    def _reply(self, sent: Try, is_whole: bool) -> Reply:
        body = {} if self._last is None else _as_json(self._last)
        candidates = body.get("candidates", [])
        is_whole = is_whole or any("finishReason" in each for each in candidates)
        candidates += map(_as_json, self._grounded)
        if usage := body.get("usage"):  # xAI's
            usage.setdefault("completion_tokens", 0)  # protobuf leaves out a zero
            is_whole = is_whole and ("cost_in_usd_ticks" in usage or "server_side_tools_used" not in usage)
        reply = sent.exchange.whole(json.encode(body), _NO_HEADERS.get)
        return reply if is_whole else replace(reply, partial=True)


def _failure(error: Any) -> Reply:
    """The reply for a failed call.

    An error from the server costs nothing. A call that timed out or lost its connection may be billed.
    """
    status = error.code().name if callable(getattr(error, "code", None)) else "CANCELLED"
    if status in ("CANCELLED", "DEADLINE_EXCEEDED") or _CONNECTION_LOST.search(error.details() or ""):
        return CUT_SHORT
    return REFUSED


def _as_json(message: Any) -> Any:
    """A message as JSON, without the text and vectors that protobuf's converter would spend time on."""
    kind = message.DESCRIPTOR.full_name
    if kind == "google.protobuf.Value":
        return _as_json(message.struct_value) if message.HasField("struct_value") else message.number_value
    if kind == "google.protobuf.Struct":
        return {name: _as_json(value) for name, value in message.fields.items()}
    return {
        field.json_name if kind.startswith("google.") else field.name: _value(field, value)
        for field, value in message.ListFields()
        if field.name not in _NOT_OF_THE_BILL and not hasattr(value, "items")
    }


def _value(field: Any, value: Any) -> Any:
    if hasattr(value, "ListFields"):
        return _as_json(value)
    if hasattr(value, "append"):
        return [_value(field, each) for each in value]
    named = field.enum_type and field.enum_type.values_by_number.get(value)
    return named.name if named else value


class _Proxy(ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, started: Any, reader: _Reader) -> None:
        super().__init__(started)
        self._self_reader = reader

    def cancel(self) -> Any:
        self._self_reader.end(GeneratorExit())
        return self.__wrapped__.cancel()


class _Call(_Proxy):
    """A proxy for a synchronous stream or a future."""

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        with self._self_reader:
            message = next(self.__wrapped__)
        self._self_reader.take(message)
        return message

    def result(self, *args: Any, **kwargs: Any) -> Any:
        try:
            message = self.__wrapped__.result(*args, **kwargs)
        except Exception as error:
            if self.__wrapped__.done():  # else only the wait has timed out
                self._self_reader.end(error)
            raise
        self._self_reader.take(message, is_last=True)
        return message


class _AsyncProxy(_Proxy):
    async def wait_for_connection(self) -> None:
        with self._self_reader:
            await self.__wrapped__.wait_for_connection()


class _AsyncCall(_AsyncProxy):
    def __await__(self) -> Generator[Any, None, Any]:
        with self._self_reader:
            message = yield from self.__wrapped__.__await__()
        self._self_reader.take(message, is_last=True)
        return message


class _AsyncStream(_AsyncProxy):
    def __aiter__(self) -> AsyncIterator[Any]:
        return _Messages(aiter(self.__wrapped__), self._self_reader)

    async def read(self) -> Any:
        with self._self_reader:
            message = await self.__wrapped__.read()
        self._self_reader.take(message)
        return message


class _Messages(_Proxy):
    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        with self._self_reader:
            message = await anext(self.__wrapped__)
        self._self_reader.take(message)
        return message
