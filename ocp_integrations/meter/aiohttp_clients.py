"""Wrappers for aiohttp, and for aiobotocore on top of it."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from wrapt import ObjectProxy

from ocp_integrations.meter.metering import Body, Tap, Try, model_endpoint, start_try
from ocp_integrations.meter.urllib3_clients import refusal_in
from ocp_integrations.shim import guarded


async def request(wrapped: Any, session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    sent = _start(session, *args, **kwargs)
    if sent is None:
        return await wrapped(*args, **kwargs)
    if sent.refusal is not None:
        raise sent.refusal
    with sent:
        response = await wrapped(*args, **kwargs)
    _watch(sent, response, session, kwargs.get("auto_decompress"))
    return response


async def send_for_aws(wrapped: Any, session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Unwrap a limit's refusal, which aiobotocore would take for a network fault and retry."""
    try:
        return await wrapped(*args, **kwargs)
    except Exception as error:
        if (refusal := refusal_in(error)) is None:
            raise
    raise refusal


@guarded
def _start(session: Any, method: str, str_or_url: Any, **options: Any) -> Try | None:
    url = urlsplit(str(session._build_url(str_or_url) if session._base_url else str_or_url))
    body = _body_of(options.get("data") if options.get("json") is None else options["json"])
    headers = options.get("headers")
    headers = headers if isinstance(headers, Mapping) else None
    endpoint = model_endpoint(method.upper(), url.hostname or "", url.path, headers, body)
    return None if endpoint is None else start_try(endpoint, body)


def _body_of(given: object) -> Body:
    if isinstance(given, bytes | str | Mapping):
        return given
    fields = getattr(given, "_fields", ())  # of a `FormData`, which has no public way to read them
    return {about["name"]: value for about, _, value in fields if isinstance(value, str)} or None


@guarded
def _watch(sent: Try, response: Any, session: Any, auto_decompress: bool | None) -> None:
    if isinstance(body := getattr(response, "_body", None), bytes):  # a middleware or a recording has read it
        sent.whole(response.status, response.headers, body)
    elif tap := sent.tap(response.status, response.headers):
        is_decompressed = session.auto_decompress if auto_decompress is None else auto_decompress
        response.content = _TappedReader(response.content, tap, tap.feeder(is_decompressed=is_decompressed))


class _TappedReader(ObjectProxy):  # type: ignore[type-arg]
    """A proxy for a response's `content`. Every way to read or close the response goes through it."""

    def __init__(self, reader: Any, tap: Tap, feed: Callable[[bytes], None]) -> None:
        super().__init__(reader)
        self._self_tap, self._self_feed = tap, feed

    async def read(self, *args: Any, **kwargs: Any) -> Any:
        return self._saw(await self.__wrapped__.read(*args, **kwargs))

    async def readany(self) -> Any:
        return self._saw(await self.__wrapped__.readany())

    async def readline(self, *args: Any, **kwargs: Any) -> Any:
        return self._saw(await self.__wrapped__.readline(*args, **kwargs))

    async def readuntil(self, *args: Any, **kwargs: Any) -> Any:
        return self._saw(await self.__wrapped__.readuntil(*args, **kwargs))

    async def readexactly(self, n: int) -> Any:
        return self._saw(await self.__wrapped__.readexactly(n))

    async def readchunk(self) -> Any:
        data, ends_chunk = await self.__wrapped__.readchunk()
        return self._saw(data), ends_chunk

    def read_nowait(self, *args: Any, **kwargs: Any) -> Any:
        return self._saw(self.__wrapped__.read_nowait(*args, **kwargs))

    # The reader's own iterators, made over this proxy so that they call the methods above.

    def __aiter__(self) -> Any:
        return type(self.__wrapped__).__aiter__(self)

    def iter_any(self) -> Any:
        return type(self.__wrapped__).iter_any(self)

    def iter_chunked(self, n: int) -> Any:
        return type(self.__wrapped__).iter_chunked(self, n)

    def iter_chunks(self) -> Any:
        return type(self.__wrapped__).iter_chunks(self)

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """End the request: aiohttp calls this when a response is released or closed."""
        self._self_tap.close()
        self.__wrapped__.set_exception(*args, **kwargs)

    def exception(self) -> Any:
        """End the request if the connection has failed. Releasing such a response calls only this."""
        if (error := self.__wrapped__.exception()) is not None:
            self._self_tap.close()
        return error

    def _saw(self, data: bytes) -> bytes:
        self._self_feed(data)
        if self.__wrapped__.at_eof():
            self._self_tap.close(at_end=True)
        return data
