"""A reply that a test fakes for requests counts like a real one."""

import pytest
import requests
import requests_mock
import responses

import ocp_integrations as ocp
from ocp_integrations import meter
from tests.meter.clients import CHAT, WAYS, chat_url

URL = "http://localhost/v1/chat/completions"
REPLY = {"model": "gpt-5", "choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
each_mock = pytest.mark.parametrize("mock", [responses.RequestsMock, requests_mock.Mocker])


@each_mock
@pytest.mark.parametrize("meter_first", [False, True])
@pytest.mark.parametrize("way", ["requests post", "requests lines", "requests raw"])
def test_it_is_metered_and_unchanged(way, meter_first, mock):
    meter.attach() if meter_first else meter.detach()

    with mock() as server:
        server.post(URL, json=REPLY)
        with ocp.run() as run:
            metered = WAYS[way](URL, CHAT)
        assert metered == WAYS[way](URL, CHAT)

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (1, 110, True)


@each_mock
def test_a_limit_holds(mock):
    with mock() as server, pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1) as run:
        server.post(URL, json=REPLY)
        for _ in range(2):
            requests.post(URL, json=CHAT)

    assert run.totals.tokens == 110


def test_a_request_that_is_let_through_counts_once(provider, exact):
    with responses.RequestsMock(passthru_prefixes=(provider.url,)), ocp.run() as run:
        requests.post(chat_url(provider), json=CHAT)

    exact(run)
