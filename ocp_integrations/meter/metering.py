"""One try at a model request, from its sending to the end of its reply, whichever client makes it."""

import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from msgspec.structs import replace

from ocp_integrations.meter.framing import Framer, ServerSentEvents, Whole, array_items, framer_for
from ocp_integrations.shim import (
    CUT_SHORT,
    REFUSED,
    REPLAYED,
    Endpoint,
    Exchange,
    LimitExceeded,
    LiveRun,
    Reply,
    Request,
    children,
    endpoint_of,
    exchange_for,
    guarded,
    has_field,
    has_limit,
    limit_reached,
    payer,
    raise_if_hosts,
    stray_run,
    warn_once,
    watches_clients,
)

Body = bytes | str | Mapping[str, Any] | None
Headers = Any  # each client's own mapping, which ignores case
Decompress = Callable[[bytes], bytes]

_OUTSIDE_ANY_RUN = (
    "A model request was made outside any run, so its cost is not recorded and no limit holds for it. "
    "Make it inside `with ocp.run():`, or call `ocp.install()` once to record the whole process. If it came "
    "from a framework that you have set up, something has switched off or replaced its hooks, such as "
    "MLflow or the Agents SDK's `tracing_disabled`."
)
# The endpoint for any remote agent, whose reply does not show what it spent.
_REMOTE_AGENT = Endpoint("opaque", None, gap="remote_agent")
_A2A_SEND = re.compile(rb'"method"\s*:\s*"(?:Send(?:Streaming)?Message|message/(?:send|stream))"')
_SSE_STARTS = (b"data:", b"event:", b"id:", b":")
# The error classes, of any client, that are raised before a request's first byte has left. urllib3's
# `ResponseError` stands for an HTTP error on the last retry, which is not billed either.
_NEVER_BILLED = frozenset(
    """
    ClientConnectorError ConnectError ConnectionRefusedError ConnectionTimeoutError ConnectTimeout
    ConnectTimeoutError EmptyPoolError NewConnectionError PoolTimeout ResponseError SSLCertVerificationError
    gaierror
    """.split()
)
_DEEPEST_REASON = 3
_GATEWAY_TIMEOUTS = (504, 524)  # the second is Cloudflare's

_outer_try: ContextVar["Try | None"] = ContextVar("ocp_outer_try", default=None)


def model_endpoint(method: str, host: str, path: str, headers: Headers, body: Body) -> Endpoint | None:
    """The model endpoint or remote agent that a request goes to, or None for all other traffic."""
    endpoint = endpoint_of(method, host, path, body)
    if endpoint is None and method == "POST" and headers and _asks_a_remote_agent(path, headers, body):
        return _REMOTE_AGENT
    return endpoint


def start_try(endpoint: Endpoint, body: Body) -> "Try | None":
    """Start metering a request. None if no run takes it, or an outer client's wrapper already meters it."""
    run, step_key, within = payer()
    if run is None and not endpoint.is_poll and (endpoint.is_certain or has_field(body, endpoint.sign)):
        children.tell_ancestors()
        run = stray_run()
        if run is None:
            warn_once("request outside a run", _OUTSIDE_ANY_RUN)
    if run is None or not watches_clients(run):
        return None
    outer = sending_try()
    if outer and outer.is_to_own_app:
        outer.end(REPLAYED)  # what the app asks of a model is the spend, and its own reply is not
    # A signal handler's exception can leave a try sending for good, which must not hide later runs' requests.
    elif outer and outer.place and outer.place[0] is run:
        return None
    exchange = exchange_for(endpoint, body)
    return None if exchange is None else Try(run, step_key, within, exchange, endpoint.is_poll)


def sending_try() -> "Try | None":
    """The `Try` that an outer client is sending, if the calling code runs inside that client."""
    outer = _outer_try.get()
    return outer if outer is not None and outer.is_sending else None


class Try:
    """One try at a model request.

    Unless it has a `refusal`, send the request in a `with` block on it. Then call `whole` or `tap`.

    Attributes:
        refusal: The error to raise instead of sending, when a limit has been reached.
        place: The run and the step that pay, until it has ended.
        pool: The urllib3 pool that is sending it.
        is_to_own_app: Whether a web app in this process answers it, as under FastAPI's `TestClient`.
    """

    __slots__ = (
        "_is_poll",
        "_request",
        "_token",
        "_within",
        "exchange",
        "is_sending",
        "is_to_own_app",
        "place",
        "pool",
        "refusal",
    )

    def __init__(
        self, run: LiveRun, step_key: int | None, within: Request | None, exchange: Exchange, is_poll: bool
    ) -> None:
        self.exchange, self._is_poll, self._within = exchange, is_poll, within
        self.place: tuple[LiveRun, int | None] | None = run, step_key
        self.is_sending = self.is_to_own_app = False
        self.pool: object = None
        self.refusal: LimitExceeded | None = None
        if has_limit(run) and not is_poll:
            self.refusal = limit_reached(run, on_wire=True)
        self._request = None if is_poll else self._report()
        if self.refusal is not None:
            self.end(REPLAYED)  # so that a hook's report of it is not counted either

    def __enter__(self) -> Self:
        self.is_sending, self._token = True, _outer_try.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # tasks that the client started meanwhile still see this try, in their copy of the context
        self.is_sending = False
        try:  # noqa: SIM105  `suppress` is three more calls for every request
            _outer_try.reset(self._token)
        except ValueError:  # a dropped coroutine is closed in another context
            pass
        if error is not None:
            self.failed(error)

    @guarded
    def failed(self, error: BaseException) -> None:
        self.end(reply_without_answer(error))

    def whole(self, status: int, headers: Headers, body: bytes) -> None:
        """End the request with a reply that the client has already read and decompressed."""
        is_object = status < 300 and type(body) is bytes and body.startswith(b"{")
        reply = self.exchange.whole(body, headers.get) if is_object else CUT_SHORT
        if reply.is_metered:  # else it may be a stream, since lines of JSON also start with a brace
            self.end(reply)
        elif tap := self.tap(status, headers):
            tap.feed(body)
            tap.close(at_end=True)

    def tap(self, status: int, headers: Headers, decompress: Decompress | None = None) -> "Tap | None":
        """A `Tap` for a body that the host has yet to read.

        None if the status and headers end the request.
        """
        if status >= 300:
            self.end(reply_of_status(status))
            return None
        content_type = _content_type(headers)
        if self.exchange.reads_body or framer_for(content_type):
            return Tap(self, headers, content_type, decompress or _inflate)
        self.end(self.exchange.whole(b"", headers.get))
        return None

    def end(self, reply: Reply) -> None:
        request = self._report() if self._is_poll and reply.is_metered else self._request
        if self._within is not None and not self._is_poll:
            self._within.wire_reply = reply
        # Drop these references, since the host may keep the reply for longer than the run.
        self._request = self.place = self._within = None
        if request is not None:
            request.end(reply)

    def _report(self) -> Request | None:
        if self.place is None:
            return None
        run, step_key = self.place
        within = self._within.key if self._within else None
        return Request(run, step_key, *self.exchange.requested, self._is_poll, within, on_wire=True)


class Tap:
    """Sees a reply's bytes go by, and ends the request when they end, or when the host drops the reply."""

    __slots__ = ("_body", "_compressed", "_decompress", "_headers", "_try")

    def __init__(self, sent: Try, headers: Headers, content_type: str, decompress: Decompress) -> None:
        self._headers, self._decompress = headers, decompress
        framer = framer_for(content_type)
        self._body: Framer | Whole = _framing(framer, sent.exchange) if framer else Whole()
        self._compressed: Whole | None = None
        self._try: Try | None = sent  # last, since `__del__` ends it

    def __del__(self) -> None:
        with suppress(Exception):  # `__init__` failed, or Python is shutting down
            if self._try is not None:
                self.close()

    def feed(self, chunk: bytes) -> None:
        """Take a chunk that the client has decompressed."""
        try:
            self._body.feed(chunk)
        except Exception as error:  # a test double's chunks may be anything; `guarded` costs too much here
            raise_if_hosts(error)
            self._body.gave_up = True

    def feeder(self, *, is_decompressed: bool) -> Callable[[bytes], None]:
        """The function to give chunks to: `feed`, or one that buffers them if they are still compressed."""
        if is_decompressed or self._headers.get("content-encoding", "identity").lower() == "identity":
            return self.feed
        self._compressed = self._compressed or Whole()
        return self._compressed.feed

    @guarded
    def close(self, *, at_end: bool = False) -> None:
        """End the request with what has been read. `at_end` says that this was the whole body."""
        sent, self._try = self._try, None
        if sent is None:
            return
        reply = CUT_SHORT
        try:
            if self._compressed is not None:
                plain = self._decompress(self._compressed.take())
                self._body.gave_up = not plain
                self.feed(plain)
            reply = self._reply(sent.exchange, at_end)
            if self._body.gave_up:
                reply = replace(reply, partial=True)
        finally:
            sent.end(reply)

    def _reply(self, exchange: Exchange, at_end: bool) -> Reply:
        body, header = self._body, self._headers.get
        if isinstance(body, Whole):
            data = body.take()
            if data.startswith(_SSE_STARTS):  # some gateways leave out a stream's content type
                body = _framing(ServerSentEvents, exchange)
                body.feed(data)
            elif not at_end and data.startswith(b"["):
                for item in array_items(data):
                    exchange.event(item)
            else:
                reply = exchange.whole(data, header)
                return reply if at_end or reply.is_metered else replace(reply, partial=True)
        if isinstance(body, Framer):
            body.end(is_whole=at_end)
        return exchange.streamed(header)


def reply_of_status(status: int) -> Reply:
    """The reply for a redirect or an error, which costs nothing unless it is a gateway's timeout.

    Behind one of those, the model may still have answered.
    """
    return REPLAYED if status < 400 else CUT_SHORT if status in _GATEWAY_TIMEOUTS else REFUSED


def reply_without_answer(error: BaseException) -> Reply:
    """The reply for a send that raised: free if it never connected, else possibly billed."""
    cause: object = error
    for _ in range(_DEEPEST_REASON):
        if any(kind.__name__ in _NEVER_BILLED for kind in type(cause).__mro__):
            return REFUSED
        reason = getattr(cause, "reason", None)  # urllib3 keeps an error's cause here or in its arguments
        cause = reason or next(reversed(getattr(cause, "args", ())), None)
    # A client can be told to raise on an error's status before it returns the response.
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    return reply_of_status(status) if isinstance(status, int) and status >= 400 else CUT_SHORT


def _framing(kind: type[Framer], exchange: Exchange) -> Framer:
    return kind(exchange.markers, exchange.events_kept, exchange.event)


def _content_type(headers: Headers) -> str:
    content_type: str = headers.get("content-type", "")
    return content_type.lower()


def _asks_a_remote_agent(path: str, headers: Headers, body: Body) -> bool:
    """Whether this starts a run on a LangGraph server, or sends an A2A agent a message."""
    if path.endswith(("/runs", "/runs/stream", "/runs/wait", "/runs/batch")):
        return str(headers.get("user-agent", "")).startswith("langgraph-sdk")
    if "A2A-Version" not in headers:
        return False
    if isinstance(body, Mapping):
        body = f'"method":"{body.get("method")}"'
    text = body.encode(errors="replace") if isinstance(body, str) else body or b""
    return path.endswith(("message:send", "message:stream")) or bool(_A2A_SEND.search(text))


def _inflate(body: bytes) -> bytes:
    """Decompress gzip or deflate, as far as it goes. Any other encoding gives no bytes."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body)
    except zlib.error:
        return b""
