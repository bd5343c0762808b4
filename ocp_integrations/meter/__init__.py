"""Reads the bill from the providers' HTTP replies, and carries a run into threads.

No other part of the library wraps foreign code. It imports no client: each is wrapped when the host imports
it, or at once if it is already imported.
"""

from ocp_integrations.meter import (
    aiohttp_clients,
    grpc_clients,
    httpx_clients,
    propagation,
    socket_clients,
    urllib3_clients,
)
from ocp_integrations.meter.patching import Hook, Patch
from ocp_integrations.meter.processes import ProcessHook

__all__ = ["attach", "client_modules", "detach"]

_CLIENTS = (
    Patch("httpx", "Client", "send", httpx_clients.send),
    Patch("httpx", "AsyncClient", "send", httpx_clients.send_async),
    Patch("httpx2", "Client", "send", httpx_clients.send),
    Patch("httpx2", "AsyncClient", "send", httpx_clients.send_async),
    Patch("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", urllib3_clients.urlopen),
    Patch("requests.adapters", "HTTPAdapter", "build_response", urllib3_clients.build_response),
    Patch("botocore.endpoint", "Endpoint", "_send", urllib3_clients.send_for_aws),
    Patch("http.client", "HTTPConnection", "endheaders", urllib3_clients.end_headers),
    Patch("http.client", "HTTPConnection", "getresponse", urllib3_clients.get_response),
    Patch("aiohttp.client", "ClientSession", "_request", aiohttp_clients.request),
    Patch("aiobotocore.endpoint", "AioEndpoint", "_send", aiohttp_clients.send_for_aws),
    Patch("grpc._channel", "_UnaryUnaryMultiCallable", "__call__", grpc_clients.call),
    Patch("grpc._channel", "_UnaryUnaryMultiCallable", "with_call", grpc_clients.call),
    Patch("grpc._channel", "_UnaryUnaryMultiCallable", "future", grpc_clients.start),
    *(
        Patch("grpc._channel", f"_{kind}MultiCallable", "__call__", grpc_clients.start)
        for kind in ("UnaryStream", "SingleThreadedUnaryStream", "StreamStream")
    ),
    *(
        Patch("grpc.aio._channel", f"{kind}MultiCallable", "__call__", grpc_clients.start)
        for kind in ("UnaryUnary", "UnaryStream", "StreamStream")
    ),
    *(
        Patch(module, owner, method, wrapper)
        for module, owner in (
            ("websockets.asyncio.client", "ClientConnection"),
            ("websockets.legacy.client", "WebSocketClientProtocol"),
        )
        for method, wrapper in (("recv", socket_clients.receive_async), ("send", socket_clients.send_async))
    ),
    Patch("websockets.sync.client", "ClientConnection", "recv", socket_clients.receive),
    Patch("websockets.sync.client", "ClientConnection", "send", socket_clients.send),
    Patch("aiohttp.client", "ClientWebSocketResponse", "receive", socket_clients.receive_async),
    Patch("aiohttp.client", "ClientWebSocketResponse", "send_str", socket_clients.send_async),
    Patch("aiohttp.client", "ClientWebSocketResponse", "send_bytes", socket_clients.send_async),
    Patch("websocket._core", "WebSocket", "connect", socket_clients.connect),
    Patch("websocket._core", "WebSocket", "recv_data_frame", socket_clients.receive),
    Patch("websocket._core", "WebSocket", "send", socket_clients.send),
)
_PATCHES: tuple[Patch | Hook, ...] = (
    *_CLIENTS,
    Patch("threading", "Thread", "start", propagation.start, propagation.needs_no_run),
    Patch(
        "concurrent.futures.thread",
        "ThreadPoolExecutor",
        "submit",
        propagation.submit,
        propagation.brings_its_context,
    ),
    *(
        Patch("multiprocessing.pool", "ThreadPool", method, propagation.submit_by_name)
        for method in "apply_async imap imap_unordered map map_async starmap starmap_async".split()
    ),
    Patch("eventlet.hubs.hub", "BaseHub", "schedule_call_global", propagation.schedule),
    propagation.SpawnHook(),
    ProcessHook(),
)


def client_modules() -> list[str]:
    """The modules through which a program can send a request that the meter reads."""
    return list(dict.fromkeys(patch.module for patch in _CLIENTS))


def attach() -> None:
    """Wrap the HTTP clients and threads. Repeating it costs next to nothing."""
    for patch in _PATCHES:
        patch.apply()


def detach() -> None:
    """Take the wrappers off. A reply that is being read is still metered."""
    for patch in _PATCHES:
        patch.remove()
