"""The wrappers go on and come off without a trace, beside other libraries' and whatever goes wrong."""

import functools
import http.client
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import aiohttp
import httpx
import pytest
import respx
import urllib3
import vcr

import ocp_integrations as ocp
from ocp_integrations import meter
from tests.meter.clients import CHAT, CLIENTS, STREAMED_CHAT, WAYS, botocore_converse, chat_url
from tests.production import faults
from tests.support.script import Bill, Say


def python(*arguments):
    """For what cannot be undone in a process: an import, or Sentry."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.foreign  # the program also works unrecorded
@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("peer", ["sentry", "opentelemetry"])
def test_beside_a_peer(peer, order, cloud):
    done = python("-m", "tests.meter.beside_a_peer", peer, order)

    assert done.stderr == ""


def test_a_client_is_wrapped_when_the_host_imports_it_and_not_before(provider):
    program = f"""
import sys, ocp_integrations as ocp
with ocp.run() as run:
    assert not {{"httpx", "requests", "aiohttp", "botocore"}} & sys.modules.keys()
    import requests
    requests.post({chat_url(provider)!r}, json={CHAT!r})
print(run.totals.requests)
"""
    assert python("-c", program).stdout == "1\n"


def test_with_watch_clients_off_nothing_is_wrapped(provider):
    program = """
import threading, httpx, ocp_integrations as ocp
before = vars(httpx.Client)["send"], vars(threading.Thread)["start"]
with ocp.run(watch_clients=False):
    assert before[0] is vars(httpx.Client)["send"] and before[1] is vars(threading.Thread)["start"]
"""
    python("-c", program)


@pytest.mark.foreign  # the request is on the ledger, and meant to be in no document
def test_a_run_that_does_not_watch_is_left_alone_by_anothers_meter(provider, warnings_logged):
    meter.attach()

    with ocp.run(watch_clients=False) as run:
        httpx.post(chat_url(provider), json=CHAT)

    assert (run.totals.requests, warnings_logged) == (0, [])


def test_detaching_puts_back_what_was_there():
    methods = [(httpx.Client, "send"), (aiohttp.ClientSession, "_request"), (threading.Thread, "start")]
    methods.append((ThreadPoolExecutor, "submit"))
    meter.detach()
    before = [id(vars(owner)[name]) for owner, name in methods]

    meter.attach()
    meter.attach()
    wrapped = [id(vars(owner)[name].__wrapped__) for owner, name in methods]
    meter.detach()

    assert wrapped == before == [id(vars(owner)[name]) for owner, name in methods]


def test_another_librarys_wrapper_of_a_pool_is_not_taken_for_ours():
    meter.attach()
    ours = ThreadPoolExecutor.submit
    theirs = functools.wraps(ours)(lambda *args, **kwargs: ours(*args, **kwargs))

    with mock.patch.object(ThreadPoolExecutor, "submit", theirs):
        meter.detach()
        assert ThreadPoolExecutor.submit is theirs
        meter.attach()
        assert ThreadPoolExecutor.submit is theirs


@pytest.mark.foreign  # a mock is on no ledger
@pytest.mark.parametrize("meter_first", [False, True])
def test_respx(meter_first):
    meter.attach() if meter_first else meter.detach()
    reply = {"model": "gpt-5", "choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}

    with respx.mock(base_url="http://localhost") as router, ocp.run() as run:
        route = router.post("/v1/chat/completions").respond(json=reply)
        for client in ("httpx lines", "httpx async lines"):
            CLIENTS[client]("http://localhost/v1/chat/completions", CHAT)

    assert (route.call_count, run.totals.tokens, run.totals.complete) == (2, 220, True)


@pytest.mark.foreign  # a replay is on no ledger, and a cassette holds text
@pytest.mark.parametrize("meter_first", [False, True])
@pytest.mark.parametrize(
    "client", ["httpx lines", "httpx async lines", "requests post", "aiohttp read", "aiohttp any"]
)
def test_vcrpy_recording_replaying_and_gone(client, meter_first, provider, tmp_path):
    provider.answer = lambda asked: Say(bill=Bill(input=100, output=10))
    way, tokens = WAYS[client], []
    meter.attach() if meter_first else meter.detach()

    for uses_cassette in (True, True, False):
        with ExitStack() as stack:
            if uses_cassette:
                stack.enter_context(vcr.use_cassette(tmp_path / "cassette.yaml"))
            with ocp.run() as run:
                way(chat_url(provider), STREAMED_CHAT)
        tokens.append(run.totals.tokens)

    assert (tokens, len(provider.asked)) == ([110] * 3, 2)


def test_a_later_wrapper_of_the_standard_librarys_response_still_sees_its_reads(provider, exact):
    read = http.client.HTTPResponse.read

    with ocp.run() as run:
        CLIENTS["urllib read"](chat_url(provider), CHAT)
        with mock.patch.object(http.client.HTTPResponse, "read", autospec=True, side_effect=read) as theirs:
            CLIENTS["urllib read"](chat_url(provider), CHAT)

    assert theirs.call_count == 1
    exact(run, requests=2)


def test_a_mock_of_a_wrapped_method_is_left_as_the_test_made_it():
    with mock.patch.object(urllib3.HTTPConnectionPool, "urlopen") as send, ocp.run():
        assert vars(urllib3.HTTPConnectionPool)["urlopen"] is send


@pytest.mark.faulty
@pytest.mark.foreign  # a fault loses its facts, so the bill is not met
def test_a_fault_in_each_part_of_the_meter_never_reaches_the_host(cloud):
    cloud.answer = lambda asked: Say(bill=Bill(input=100, output=10))

    def work():
        cloud.asked.clear()
        with ThreadPoolExecutor(1) as pool:
            seen = [pool.submit(way, chat_url(cloud), STREAMED_CHAT).result() for way in CLIENTS.values()]
        return seen, botocore_converse(streamed=True)

    unrecorded = work()
    with ocp.run():
        parts = faults.hooks_used_by(work, "meter")
        harmful = []
        for part in (
            each for each in parts if each.__qualname__ != "Position.call"
        ):  # it calls the host's task
            with faults.raising(part):
                if work() != unrecorded:
                    harmful.append(part.__qualname__)

    assert len(parts) > 10
    assert harmful == []


@pytest.mark.foreign  # the requests are on the ledger, and in no run
def test_requests_outside_any_run_draw_one_warning(provider, runs, warnings_logged):
    meter.attach()
    CLIENTS["requests post"](f"{provider.url}/v2/chat", {"room": 1})
    assert warnings_logged == []

    for way in CLIENTS.values():
        way(chat_url(provider), CHAT)

    (warning,) = warnings_logged
    assert "ocp.run()" in warning
    assert runs.all() == []


def test_under_install_requests_outside_any_run_are_recorded(provider, runs, warnings_logged):
    installation = ocp.install()
    for way in CLIENTS.values():
        way(chat_url(provider), CHAT)
    installation.close()

    assert sum(each["cost"]["requests"] for run in runs.all() for each in run["attempts"]) == len(CLIENTS)
    assert warnings_logged == []


@pytest.mark.foreign  # most of the requests are broken off
@pytest.mark.parametrize("body", [CHAT, STREAMED_CHAT], ids=["whole", "streamed"])
@pytest.mark.parametrize("client", ["httpx lines", "requests post", "urllib read"])
def test_what_a_signal_handler_raises_in_the_meter_reaches_the_host(client, body, provider):
    provider.answer = lambda asked: Say(bill=Bill(input=100, output=10))
    provider.encoding = "gzip"

    def work():
        with ocp.run() as run:
            CLIENTS[client](chat_url(provider), body)
        return run

    assert faults.lines_that_swallow_a_signal(work, "meter", "cost", "recording") == []
    assert work().totals.tokens == 110
