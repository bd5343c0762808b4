"""One HTTP request to a model, from its body to its `Reply`."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations._guard import ignoring
from ocp_integrations.cost.cache_lifetimes import with_lifetimes
from ocp_integrations.cost.tokens import CUT_SHORT, Reply, Requested
from ocp_integrations.cost.wire.bedrock import Header
from ocp_integrations.cost.wire.bodies import Asked, Body, decoded
from ocp_integrations.cost.wire.endpoints import Endpoint
from ocp_integrations.cost.wire.openai_usage import gateways_usd

_NO_GATEWAYS = ("openai", "anthropic")  # on their own hosts, a search of the headers would be wasted
_AZURES_ROUTER = "model-router"  # it charges for the input, on top of the model that it picks
_BINDING_TIERS = ("flex", "priority", "fast", "ultrafast")  # "auto" and its kin leave the choice open


class Exchange:
    """Reads the reply to one request, and never raises on what a server sends. Each format has a subclass.

    Attributes:
        requested: What the request asks for.
        markers: A stream's event is worth giving to `event` if it is the first or holds one of these.
        events_kept: How many of the last events with each marker count, since a model's text can hold one.
        reads_body: False when a whole reply's body, such as audio, says nothing about the bill.
    """

    __slots__ = ("_asked", "_endpoint", "_first", "_marked", "_sent", "requested")
    markers: ClassVar[tuple[bytes, ...]] = (b'"usage"',)
    events_kept: ClassVar[int] = 3
    reads_body: ClassVar[bool] = True
    _shape: ClassVar[type[Struct]]
    _reader: ClassVar[Callable[[Any], Reply]]

    def __init__(self, endpoint: Endpoint, asked: Asked, sent: Body | None) -> None:
        self.requested = Requested(endpoint.model or asked.name, endpoint.provider, asked.effort)
        self._endpoint, self._asked, self._sent = endpoint, asked, sent
        self._first = b""
        self._marked: dict[bytes, deque[bytes]] = {}

    def whole(self, body: bytes, header: Header) -> Reply:
        """The `Reply` in a response with a 2xx status, from its decompressed body."""
        return self._at_gateways_price(self._completed(self._whole(body, header)), header)

    def event(self, data: bytes) -> None:
        """Take the JSON of one event of a stream. It is parsed at the end, if no later one replaces it."""
        if not self._first:
            self._first = data
            self._marked = {marker: deque(maxlen=self.events_kept) for marker in self.markers}
        for marker, events in self._marked.items():
            if marker in data:
                events.append(data)

    def streamed(self, header: Header) -> Reply:
        """The `Reply` in a stream's events so far, however the stream ended."""
        if not self._first:
            return CUT_SHORT
        reply = self._completed(self._streamed(header, *self._marked.values()))
        self._first, self._marked = b"", {}
        return self._at_gateways_price(reply, header, is_stream=True)

    def _at_gateways_price(self, reply: Reply, header: Header, *, is_stream: bool = False) -> Reply:
        """The reply with the dollars that a gateway's headers state."""
        if self._endpoint.provider in _NO_GATEWAYS or reply.kind != "billed":
            return reply
        usd = gateways_usd(header, is_stream=is_stream)
        # Work that is unfinished or billed later, such as a batch, gets a 0 before its cost is known.
        is_early = not reply.is_metered and (reply.partial or (reply.gap and not usd))
        return reply if usd is None or is_early else replace(reply, usd=usd, gap=None)

    def _whole(self, body: bytes, header: Header) -> Reply:
        return type(self)._reader(decoded(body, self._shape))

    def _streamed(self, header: Header, /, *marked: Sequence[bytes]) -> Reply:
        """Read the last event with usage as a whole reply. Formats whose streams differ override this."""
        replies = (self._whole(event, header) for event in reversed(marked[0]))
        return next((reply for reply in replies if reply.is_metered), CUT_SHORT)

    def _completed(self, reply: Reply) -> Reply:
        """Add what only the request tells: cache lifetimes, the region, the tier and a router's fee."""
        tokens = reply.tokens
        if tokens and tokens.cache_write and tokens.cache_write_1h is None:
            reply = with_lifetimes(reply, self._sent_with_long_lifetime())
        if self._endpoint.region and not reply.region:
            reply = replace(reply, region=self._endpoint.region)
        if reply.service_tier is None and self._asked.tier in _BINDING_TIERS:
            reply = replace(reply, service_tier=self._asked.tier)
        if tokens and self.requested.model == _AZURES_ROUTER and self._endpoint.provider == "azure":
            reply = replace(reply, units=(*reply.units, ("routed_input_tokens", tokens.all_input)))
        return reply

    def _sent_with_long_lifetime(self) -> object:
        if not isinstance(self._sent, bytes | str):
            return self._sent
        sent = self._sent if isinstance(self._sent, bytes) else self._sent.encode(errors="replace")
        with ignoring(ValueError, RecursionError):
            return msgspec.json.decode(sent) if b'"1h"' in sent else None
        return None
