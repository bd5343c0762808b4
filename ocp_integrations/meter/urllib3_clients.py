"""Wrappers for urllib3 (under requests and botocore) and `http.client` (under `urllib.request`)."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from ocp_integrations.meter.metering import (
    Try,
    model_endpoint,
    reply_of_status,
    reply_without_answer,
    sending_try,
    start_try,
)
from ocp_integrations.shim import LimitExceeded, guarded

_awaiting_reply: WeakKeyDictionary[Any, Try] = WeakKeyDictionary()  # by `http.client` connection


def urlopen(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps a urllib3 pool's `urlopen`, which calls itself for each retry and redirect."""
    sent = _start_in_pool(pool, *args, **kwargs)
    if sent is None:
        return wrapped(*args, **kwargs)
    if sent.refusal is not None:
        raise sent.refusal
    sent.pool = pool
    with sent:
        response = wrapped(*args, **kwargs)
    if sent.pool is pool:  # otherwise a retry has ended this try
        _watch(sent, response, kwargs.get("preload_content", True))
    return response


def build_response(wrapped: Any, adapter: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Meter a reply that reaches requests from no pool, as those of `responses` and requests-mock do."""
    if len(args) == 2 and getattr(args[1], "_pool", True) is None and (sent := _start_prepared(args[0])):
        if sent.refusal is not None:
            raise sent.refusal
        _watch(sent, args[1], False)
    return wrapped(*args, **kwargs)


def send_for_aws(wrapped: Any, endpoint: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Unwrap a limit's refusal, which botocore would take for a network fault and retry."""
    try:
        return wrapped(*args, **kwargs)
    except Exception as error:
        if (refusal := refusal_in(error)) is None:
            raise
    raise refusal


def refusal_in(error: Exception) -> LimitExceeded | None:
    """The limit's error inside botocore's `HTTPClientError`."""
    cause = getattr(error, "kwargs", {}).get("error")
    return cause if isinstance(cause, LimitExceeded) else None


def end_headers(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps `http.client`'s `endheaders`, which sends a request's first byte."""
    sent = _start_on_connection(connection, *args, **kwargs)
    if sent is None:
        return wrapped(*args, **kwargs)
    if sent.refusal is not None:
        connection._buffer.clear()  # or the connection's next request would start with this one's headers
        connection.close()
        raise sent.refusal
    with sent:
        result = wrapped(*args, **kwargs)
    _awaiting_reply[connection] = sent
    return result


def get_response(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    sent = _awaiting_reply.pop(connection, None) if _awaiting_reply else None
    if sent is None:
        return wrapped(*args, **kwargs)
    with sent:
        response = wrapped(*args, **kwargs)
    _watch(sent, response, False)
    return response


@guarded
def _start_in_pool(
    pool: Any,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = None,
    retries: Any = None,
    *_: Any,
    **__: Any,
) -> Try | None:
    earlier = sending_try()
    if earlier is not None and earlier.pool is pool and retries and retries.history:
        earlier.is_sending, earlier.pool = False, None
        last = retries.history[-1]
        earlier.end(reply_without_answer(last.error) if last.error else reply_of_status(last.status))
    return _start(method.upper(), pool.host, url, headers, body)


@guarded
def _start_on_connection(connection: Any, message_body: Any = None, **_: Any) -> Try | None:
    if _awaiting_reply:
        _awaiting_reply.pop(connection, None)  # its reply was never asked for
    # Skip urllib3's connections, which are metered in their pool, where the body is available.
    if hasattr(connection, "is_verified") or not connection._buffer:
        return None
    method, target, _version = connection._buffer[0].decode("latin-1").split(" ", 2)
    return _start(method, connection._tunnel_host or connection.host, target, None, message_body)


@guarded
def _start_prepared(request: Any) -> Try | None:
    return _start(request.method, "", request.url, request.headers, request.body)


def _start(method: str, host: str, target: str, headers: Any, body: Any) -> Try | None:
    path = target.partition("?")[0]
    if not path.startswith("/"):  # a proxy is given the whole URL
        url = urlsplit(target)
        host, path = url.hostname or host, url.path
    if not isinstance(body, bytes | str):
        body = None  # a file or a generator, which is the client's to read
    endpoint = model_endpoint(method, host, path, headers, body)
    return None if endpoint is None else start_try(endpoint, body)


@guarded
def _watch(sent: Try, response: Any, is_read: bool) -> None:
    tap = sent.tap(response.status, response.headers)
    if tap is not None and is_read:
        tap.feeder(is_decompressed=_decodes(response))(response.data or b"")
        tap.close(at_end=True)
    elif tap is not None:
        response._ocp_tap, response.__class__ = tap, _tapped_class(response.__class__)


@cache
def _tapped_class(base: Any) -> type:
    """A subclass of a response class that taps its reads.

    A proxy would miss what a response reads by itself, as for `json()`.
    """
    taps: dict[str, Any] = dict.fromkeys(("read", "read1", "readline", "readinto"), _reading)
    taps |= {"stream": _streaming, "read_chunked": _streaming, "close": _closing}
    members: dict[str, Any] = {name: tap(base, name) for name, tap in taps.items() if hasattr(base, name)}
    # These methods call each other. The flag lets only the outermost see the bytes.
    members |= {"_ocp_is_reading": False, "__module__": base.__module__}
    return type(base)(base.__name__, (base,), members)  # type: ignore[no-any-return]


# Each tap looks its method up when called, since Sentry or a test may wrap the base class later.


def _reading(base: type, name: str) -> Callable[..., Any]:
    def tapped(response: Any, /, *args: Any, **kwargs: Any) -> Any:
        read = getattr(base, name)
        if response._ocp_is_reading:
            return read(response, *args, **kwargs)
        try:
            response._ocp_is_reading = True
            result = read(response, *args, **kwargs)
        except BaseException:
            response._ocp_tap.close()
            raise
        finally:
            response._ocp_is_reading = False
        _saw(response, result, *args, **kwargs)
        return result

    return tapped


def _streaming(base: type, name: str) -> Callable[..., Any]:
    def tapped(response: Any, /, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        chunks, tap = getattr(base, name)(response, *args, **kwargs), response._ocp_tap
        if response._ocp_is_reading:
            yield from chunks
            return
        feed, at_end = tap.feeder(is_decompressed=_decodes(response, *args, **kwargs)), False
        try:
            response._ocp_is_reading = True
            for chunk in chunks:
                feed(chunk)
                response._ocp_is_reading = False
                yield chunk
                response._ocp_is_reading = True
            at_end = True
        finally:
            response._ocp_is_reading = False
            tap.close(at_end=at_end)

    return tapped


def _closing(base: type, name: str) -> Callable[..., Any]:
    def tapped(response: Any) -> Any:
        if not response._ocp_is_reading:
            response._ocp_tap.close()
        return getattr(base, name)(response)

    return tapped


@guarded
def _saw(response: Any, result: Any, amt: Any = None, *args: Any, **kwargs: Any) -> None:
    if isinstance(result, int):  # from `readinto`, whose first argument is the buffer
        result, amt = bytes(memoryview(amt).cast("B")[:result]), len(amt)
    decodes, tap = _decodes(response, amt, *args, **kwargs), response._ocp_tap
    if result:
        tap.feeder(is_decompressed=decodes)(result)
    # After the connection's end, urllib3 may still hold bytes that it has yet to decompress.
    may_hold_more = result and len(result) == amt and decodes and "content-encoding" in response.headers
    if (response.isclosed() and not may_hold_more) or (result == b"" and amt != 0):
        tap.close(at_end=True)


def _decodes(
    response: Any, amt: object = None, decode_content: bool | None = None, *_: Any, **__: Any
) -> bool:
    """Whether a read with these arguments decompresses. One of `http.client` never does."""
    return getattr(response, "decode_content", False) if decode_content is None else decode_content
