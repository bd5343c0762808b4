"""Wrappers for the websocket clients: `websockets`, aiohttp and websocket-client."""

from typing import Any
from urllib.parse import SplitResult, urlsplit
from weakref import WeakKeyDictionary

from ocp_integrations.meter.realtime import Session
from ocp_integrations.meter.socket_requests import Responses, UnreadSession
from ocp_integrations.shim import LimitExceeded, guarded

Conversation = Session | Responses | UnreadSession

_conversations: WeakKeyDictionary[Any, Conversation | None] = WeakKeyDictionary()  # None for other traffic
_urls: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # of websocket-client's sockets, which keep none


def connect(wrapped: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps websocket-client's `connect`."""
    _connecting(socket, *args, **kwargs)
    return wrapped(*args, **kwargs)


def receive(wrapped: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if stop := _stop_of(socket):
        raise stop
    message = wrapped(*args, **kwargs)
    _received(socket, message)
    return message


async def receive_async(wrapped: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if stop := _stop_of(socket):
        raise stop
    message = await wrapped(*args, **kwargs)
    _received(socket, message)
    return message


def send(wrapped: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if args and (refusal := _sending(socket, args[0])):
        raise refusal
    return wrapped(*args, **kwargs)


async def send_async(wrapped: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return await send(wrapped, socket, args, kwargs)


@guarded
def _connecting(socket: Any, url: str, **_: Any) -> None:
    _urls[socket] = url
    _conversations.pop(socket, None)


@guarded
def _stop_of(socket: Any) -> LimitExceeded | None:
    conversation = _conversations.get(socket)
    return conversation.stop if isinstance(conversation, Session) else None


@guarded
def _sending(socket: Any, message: object) -> LimitExceeded | None:
    if socket not in _conversations and (known := _by_address(_address_of(socket))):
        _conversations[socket] = known
    conversation = _conversations.get(socket)
    return None if conversation is None else conversation.sending(message)


@guarded
def _received(socket: Any, message: Any) -> None:
    if isinstance(message, tuple):  # websocket-client's opcode and frame, or aiohttp's message
        message = getattr(message if hasattr(message, "data") else message[1], "data", None)
    if not isinstance(message, str | bytes):
        return
    if socket not in _conversations:
        address = _address_of(socket)
        greeted = Session(address) if Session.is_greeting(message) else None
        _conversations[socket] = _by_address(address) or greeted
    if conversation := _conversations[socket]:
        conversation.received(message)


def _by_address(address: SplitResult) -> Conversation | None:
    if UnreadSession.is_at(address):
        return UnreadSession(address)
    if address.path.endswith("/responses"):
        return Responses(address)
    return Session(address) if address.path.endswith("/realtime") else None


def _address_of(socket: Any) -> SplitResult:
    if request := getattr(socket, "request", None):
        return urlsplit(f"//{request.headers.get('Host')}{request.path}")
    if headers := getattr(socket, "request_headers", None):  # the legacy client of `websockets`
        return urlsplit(f"//{headers.get('Host')}{socket.path}")
    return urlsplit(str(socket._response.url) if hasattr(socket, "_response") else _urls.get(socket, ""))
