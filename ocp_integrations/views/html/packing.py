"""Data in the form that the page's scripts read: sums under the scripts' names, where None is unknown."""

import gzip
from base64 import b64encode

import msgspec

from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import Spend

# Neighbouring runs are alike, so they pack well together; a batch is unpacked whole to show one of them.
_BATCH_BYTES = 1_000_000
Price = tuple[float | None, int, int]


def packed(value: object) -> str:
    """`value` as gzipped JSON in base64, which the browser unpacks only when it is needed."""
    return b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=4, mtime=0)).decode()


class Batches:
    """Values packed a megabyte at a time, so that memory grows only with the page."""

    def __init__(self) -> None:
        self._full: list[str] = []
        self._open: list[msgspec.Raw] = []
        self._open_bytes = 0

    def add(self, value: object) -> tuple[int, int]:
        """Add a value, and return its batch's number and its index in that batch."""
        if self._open_bytes > _BATCH_BYTES:
            self._full.append(packed(self._open))
            self._open, self._open_bytes = [], 0
        self._open.append(msgspec.Raw(msgspec.json.encode(value)))
        self._open_bytes += len(self._open[-1])
        return len(self._full), len(self._open) - 1

    def all(self) -> list[str]:
        return [*self._full, packed(self._open)]


def price(spend: Spend) -> Price:
    """The known dollars, whether they leave something out, and whether some were apportioned."""
    return spend.priced_usd, int(not spend.complete), int(spend.attempts_allocated > 0)


def spend_figures(spend: Spend) -> Json:
    streams = spend.streams
    return {
        "cost": price(spend),
        "streams": None if spend.tokens is None else [streams[name] for name in STREAMS],
        "tokens": spend.tokens,
        "unmetered": not spend.tokens_complete,
    }
