"""Wrappers for httpx and httpx2, under the OpenAI, Anthropic, Gemini, Cohere, Mistral and Ollama clients."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from functools import cache, partial
from sys import modules
from typing import Any, NoReturn

from wrapt import ObjectProxy

from ocp_integrations.meter.metering import Body, Tap, Try, model_endpoint, start_try
from ocp_integrations.shim import guarded, ignoring


def send(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    sent = _start(client, *args, **kwargs)
    if sent is None:
        return wrapped(*args, **kwargs)
    if sent.refusal is not None:
        return _refuse(sent, *args, **kwargs)
    with sent:
        response = wrapped(*args, **kwargs)
    _watch(sent, response)
    return response


async def send_async(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    sent = _start(client, *args, **kwargs)
    if sent is None:
        return await wrapped(*args, **kwargs)
    if sent.refusal is not None:
        return _refuse(sent, *args, **kwargs)
    with sent:
        response = await wrapped(*args, **kwargs)
    _watch(sent, response)
    return response


@guarded
def _start(client: Any, request: Any, **_: Any) -> Try | None:
    url, body = request.url, _body_of(request)
    endpoint = model_endpoint(request.method, url.host, url.path, request.headers, body)
    sent = None if endpoint is None else start_try(endpoint, body)
    if sent is not None:
        sent.is_to_own_app = hasattr(client._transport, "app")
    return sent


def _body_of(request: Any) -> Body:
    """The request's body. For an upload it is only the form's fields, and for a generator None."""
    try:
        content: bytes = request.content
    except RuntimeError:  # RequestNotRead
        fields = getattr(request.stream, "fields", ())
        return {each.name: each.value for each in fields if hasattr(each, "value")} or None
    return content


@guarded
def _watch(sent: Try, response: Any) -> None:
    if response.is_closed:
        sent.whole(response.status_code, response.headers, response.content)
        return
    decompress = partial(_decompress, type(response), response.headers)
    if tap := sent.tap(response.status_code, response.headers, decompress):
        response.stream = _TappedStream(response.stream, tap)


def _decompress(response_class: type, headers: Any, body: bytes) -> bytes:
    """Decompress a body with the client's own decoders, as far as it goes if it was cut short."""
    chunks = []
    copy = response_class(
        200, headers={"content-encoding": headers["content-encoding"]}, content=iter([body])
    )
    with ignoring(Exception):
        for chunk in copy.iter_bytes():
            chunks.append(chunk)
    return b"".join(chunks)


class _TappedStream(ObjectProxy):  # type: ignore[type-arg]
    """A proxy for a response's raw bytes. Every way to read or close the response goes through it."""

    def __init__(self, stream: Any, tap: Tap) -> None:
        super().__init__(stream)
        self._self_tap = tap
        self._self_feed = tap.feeder(is_decompressed=False)

    def __iter__(self) -> Iterator[bytes]:
        feed, at_end = self._self_feed, False
        try:
            for chunk in self.__wrapped__:
                feed(chunk)
                yield chunk
            at_end = True
        finally:
            self._self_tap.close(at_end=at_end)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _TappedChunks(aiter(self.__wrapped__), self._self_tap, self._self_feed)

    def close(self) -> None:
        self._self_tap.close()
        self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_tap.close()
        await self.__wrapped__.aclose()


class _TappedChunks(AsyncGenerator[bytes, None]):
    """Taps an async stream's chunks.

    It is a class because an event loop that shuts down would close a real generator at the same time as the
    one inside it.
    """

    __slots__ = ("_chunks", "_feed", "_tap")

    def __init__(self, chunks: Any, tap: Tap, feed: Callable[[bytes], None]) -> None:
        self._chunks, self._tap, self._feed = chunks, tap, feed

    def __del__(self) -> None:
        self._tap.close()

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self._chunks.__anext__()
        except BaseException as error:
            self._tap.close(at_end=isinstance(error, StopAsyncIteration))
            raise
        self._feed(chunk)
        return chunk

    async def asend(self, value: None) -> bytes:
        return await self.__anext__()

    async def athrow(self, *error: Any) -> Any:
        return await self._chunks.athrow(*error)

    async def aclose(self) -> None:
        self._tap.close()
        if isinstance(self._chunks, AsyncGenerator):
            await self._chunks.aclose()


def _refuse(sent: Try, request: Any, **_: Any) -> Any:
    """Raise the limit's error or, for a client that would retry that, return a reply that raises it.

    Clients generated by Stainless, such as OpenAI's and Anthropic's, retry on any error from `send`, but
    not on one that comes when they look at the reply.
    """
    assert sent.refusal is not None
    if "x-stainless-retry-count" not in request.headers:
        raise sent.refusal
    library = next(each.__module__ for each in type(request).__mro__ if each.__module__.startswith("httpx"))
    error = {"error": {"type": "limit_exceeded", "message": str(sent.refusal)}}
    response = _refusing(modules[library].Response)(
        402, headers={"x-should-retry": "false"}, json=error, request=request
    )
    response.refusal = sent.refusal
    return response


@cache
def _refusing(response_class: type) -> Any:
    def refuse(response: Any) -> NoReturn:
        raise response.refusal

    return type("RefusedResponse", (response_class,), {"raise_for_status": refuse, "text": property(refuse)})
