"""A web app that a client calls in its own process, at a path that looks like a model's."""

import json

import httpx
import pytest

import ocp_integrations as ocp
from tests.meter.clients import CHAT, chat_url


async def call(answer, path):
    async def app(scope, receive, send):
        body = json.dumps(answer()).encode()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": body})

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        await client.post(f"http://localhost{path}", json=CHAT)


@pytest.mark.parametrize("path", ["/api/chat", "/v1/chat/completions"])
async def test_the_apps_own_requests_are_the_spend(path, provider, exact):
    def answer():
        httpx.post(chat_url(provider), json=CHAT)
        return httpx.post(chat_url(provider), json=CHAT).json()

    async with ocp.run() as run:
        await call(answer, path)

    exact(run, requests=2)


async def test_an_app_that_stands_in_for_a_provider_is_metered():
    reply = {"model": "gpt-5", "usage": {"prompt_tokens": 100, "completion_tokens": 10}}

    async with ocp.run() as run:
        await call(lambda: reply, "/v1/chat/completions")

    assert (run.totals.tokens, run.totals.complete) == (110, True)


async def test_an_app_that_opens_its_own_run_is_not_billed_again_outside_it(provider, runs):
    def answer():
        with ocp.run():
            return httpx.post(chat_url(provider), json=CHAT).json()

    with ocp.install():
        await call(answer, "/v1/chat/completions")

    costs = [each["cost"] for run in runs.all() for each in run["attempts"] if "cost" in each]
    assert [each["requests"] for each in costs] == [1]
