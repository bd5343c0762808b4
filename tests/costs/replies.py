"""Giving a reader the bytes of an exchange, as the meter does."""

import json

from ocp_integrations.cost.prices import Prices
from ocp_integrations.cost.wire.endpoints import endpoint_of
from ocp_integrations.cost.wire.formats import exchange_for
from tests.costs.quoting import WHEN

CHAT = "api.openai.com/v1/chat/completions"
RESPONSES = "api.openai.com/v1/responses"
MESSAGES = "api.anthropic.com/v1/messages"
GEMINI = "generativelanguage.googleapis.com/v1beta/models/{}:generateContent"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com/model/{}"


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def exchange_at(address, asked, method="POST"):
    host, _, path = address.partition("/")
    return exchange_for(endpoint_of(method, host, f"/{path}", encoded(asked)), encoded(asked))


def read(address, body=None, *, events=None, headers=None, method="POST", **asked):
    """What was requested, and the reply: from a whole body, or from the events that the markers pick."""
    exchange, header = exchange_at(address, asked, method), (headers or {}).get
    if events is None:
        return exchange.requested, exchange.whole(encoded(body), header)
    for position, event in enumerate(map(encoded, events)):
        if not position or any(marker in event for marker in exchange.markers):
            exchange.event(event)
    return exchange.requested, exchange.streamed(header)


def reply(*exchange, **more):
    return read(*exchange, **more)[1]


def priced(*exchange, prices=None, **more):
    requested, found = read(*exchange, **more)
    return Prices(prices).quote(requested.model, requested.provider, found, int(WHEN.timestamp()) * 1_000_000)


def streams(tokens):
    return tokens.input, tokens.cache_read, tokens.cache_write, tokens.output


def unpriced(quote):
    return [name for each in (quote, *quote.parts) for name, (_, usd) in each.items.items() if usd is None]
