"""Each way to send a request and read its reply. Every one takes a URL and a body, and gives what it read."""

import asyncio
import http.client
import io
import json
import urllib.request
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
import httpx
import httpx2
import requests
import urllib3

from tests.support.script import MARKER

MESSAGES = [{"role": "user", "content": MARKER}]
CHAT = {"model": "gpt-5", "messages": MESSAGES}
STREAMED_CHAT = CHAT | {"stream": True, "stream_options": {"include_usage": True}}


def chat_url(provider):
    return f"{provider.openai_url}/chat/completions"


async def joined(chunks):
    return [chunk async for chunk in chunks]


def _httpx_ways(library):
    """With `verify` on, most of a test's time would go into loading certificates for plain HTTP."""

    def streaming(read):
        def way(url, body):
            with library.stream("POST", url, json=body, verify=False) as response:
                return read(response)

        return way

    def awaiting(read):
        async def way(url, body):
            async with (
                library.AsyncClient(verify=False) as client,
                client.stream("POST", url, json=body) as response,
            ):
                return await read(response)

        return lambda url, body: asyncio.run(way(url, body))

    async def post(url, body):
        async with library.AsyncClient(verify=False) as client:
            return (await client.post(url, json=body)).content

    async def raw(response):
        return b"".join(await joined(response.aiter_raw()))

    def hooked(url, body):
        with library.Client(verify=False, event_hooks={"response": [library.Response.read]}) as client:
            return client.send(client.build_request("POST", url, json=body), stream=True).content

    ways = {
        "post": lambda url, body: library.post(url, json=body, verify=False).content,
        "read": streaming(lambda response: response.read()),
        "lines": streaming(lambda response: list(response.iter_lines())),
        "sevens": streaming(lambda response: list(response.iter_bytes(7))),
        "raw": streaming(lambda response: b"".join(response.iter_raw())),
        "read by a hook": hooked,
        "async post": lambda url, body: asyncio.run(post(url, body)),
        "async read": awaiting(lambda response: response.aread()),
        "async lines": awaiting(lambda response: joined(response.aiter_lines())),
        "async raw": awaiting(raw),
    }
    return {f"{library.__name__} {name}": way for name, way in ways.items()}


def _requests(read):
    def way(url, body):
        with requests.post(url, json=body, stream=True) as response:
            return read(response)

    return way


def _buffered(response):
    response.raw.decode_content, response.raw.auto_close = True, False
    return io.BufferedReader(response.raw).read()


def _urllib3(read, **options):
    def way(url, body):
        with urllib3.PoolManager() as pools:
            return read(pools.request("POST", url, json=body, **options))

    return way


def _urllib(read):
    def way(url, body):
        with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
            return read(response)

    return way


def _http_client(send):
    def way(url, body):
        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            send(connection, urlsplit(url).path, json.dumps(body).encode())
            return connection.getresponse().read()

    return way


def _piece_by_piece(connection, path, body):
    connection.putrequest("POST", path)
    connection.putheader("Content-Length", len(body))
    connection.endheaders()
    connection.send(body)


def _aiohttp(read, **options):
    async def way(url, body):
        async with aiohttp.ClientSession(**options) as session, session.post(url, json=body) as response:
            return await read(response)

    return lambda url, body: asyncio.run(way(url, body))


async def _all_of(chunks):
    return b"".join(await joined(chunks))


async def _http_chunks(response):
    return b"".join(data for data, _ in await joined(response.content.iter_chunks()))


WAYS = {
    **_httpx_ways(httpx),
    **_httpx_ways(httpx2),
    "requests post": lambda url, body: requests.post(url, json=body).content,
    "requests lines": _requests(lambda response: list(filter(None, response.iter_lines()))),
    "requests bytes": _requests(lambda response: b"".join(response.iter_content(1))),
    "requests raw": _requests(lambda response: response.raw.read()),
    "requests raw in sevens": _requests(lambda r: b"".join(iter(lambda: r.raw.read(7, True), b""))),
    "requests as a file": _requests(_buffered),
    "urllib3 data": _urllib3(lambda response: response.data),
    "urllib3 undecoded": _urllib3(lambda response: response.data, decode_content=False),
    "urllib3 data later": _urllib3(lambda response: response.data, preload_content=False),
    "urllib3 lines": _urllib3(list, preload_content=False),
    "urllib3 read1": _urllib3(lambda response: b"".join(iter(response.read1, b"")), preload_content=False),
    "urllib read": _urllib(lambda response: response.read()),
    "urllib lines": _urllib(list),
    "urllib read1": _urllib(lambda response: b"".join(iter(response.read1, b""))),
    "urllib as a file": _urllib(lambda response: b"".join(io.BufferedReader(response, 7))),
    "http.client": _http_client(lambda connection, path, body: connection.request("POST", path, body)),
    "http.client piece by piece": _http_client(_piece_by_piece),
    "aiohttp read": _aiohttp(lambda response: response.read()),
    "aiohttp lines": _aiohttp(lambda response: joined(response.content)),
    "aiohttp any": _aiohttp(lambda response: _all_of(response.content.iter_any())),
    "aiohttp sevens": _aiohttp(lambda response: _all_of(response.content.iter_chunked(7))),
    "aiohttp chunks": _aiohttp(_http_chunks),
    "aiohttp raw": _aiohttp(lambda response: response.read(), auto_decompress=False),
}
# One for each wrapper.
CLIENTS = {
    name: WAYS[name]
    for name in (
        *("httpx lines", "httpx async lines", "httpx2 post", "httpx2 async post"),
        *("requests post", "urllib3 data", "urllib read", "aiohttp read"),
    )
}

BEDROCK = {
    "modelId": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "messages": [{"role": "user", "content": [{"text": MARKER}]}],
}


def botocore_converse(streamed):
    import botocore.session

    client = botocore.session.get_session().create_client("bedrock-runtime")
    return (
        list(client.converse_stream(**BEDROCK)["stream"])
        if streamed
        else client.converse(**BEDROCK)["output"]
    )


def aiobotocore_converse(streamed):
    import aiobotocore.session

    async def converse():
        async with aiobotocore.session.get_session().create_client("bedrock-runtime") as client:
            if streamed:
                return await joined((await client.converse_stream(**BEDROCK))["stream"])
            return (await client.converse(**BEDROCK))["output"]

    return asyncio.run(converse())
