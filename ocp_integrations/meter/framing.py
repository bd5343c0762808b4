"""Cuts a reply's bytes into events, wherever its chunks happen to be split.

Most of a stream is text that says nothing about the bill, or usage that a later event replaces. So a framer
does next to nothing for a chunk: it collects a copy, and searches a batch of them at once, from the end.
"""

import json
import re
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import suppress
from struct import Struct

_MOST_BYTES = 256 * 2**20  # the size limit for one event or whole reply; past it, usage is not read
_BATCH_BYTES = 128 * 2**10
_SSE_BREAK = re.compile(rb"\n\r?\n|\r\r")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_AWS_PRELUDE, _AWS_CHECKSUM = 12, 4
_read_length = Struct(">I").unpack_from

Span = tuple[int, int]  # where an event starts and ends


class Framer:
    """Splits a stream into events. Feed it chunks, and then call `end`.

    It calls `on_event`, in order, with the JSON of the first event and of at least the last `kept` that
    hold each of the `markers`.

    Attributes:
        gave_up: The bytes were past the size limit, or not in this framing.
    """

    __slots__ = ("_batch_bytes", "_has_first", "_kept", "_markers", "_on_event", "_pending", "gave_up")

    def __init__(self, markers: tuple[bytes, ...], kept: int, on_event: Callable[[bytes], object]) -> None:
        self._markers, self._kept, self._on_event = markers, kept, on_event
        self._pending, self._batch_bytes = bytearray(), _BATCH_BYTES
        self._has_first = self.gave_up = False

    def feed(self, chunk: bytes) -> None:
        self._pending += chunk
        if len(self._pending) > self._batch_bytes:
            self._read_batch(is_whole=False)

    def end(self, *, is_whole: bool) -> None:
        """Read what is left. With `is_whole`, the body was not cut short, so its end needs no terminator."""
        self._read_batch(is_whole)

    def _read_batch(self, is_whole: bool) -> None:
        batch = self._pending
        del batch[: len(batch) if self.gave_up else self._read(batch, is_whole)]
        self.gave_up = self.gave_up or len(batch) > _MOST_BYTES
        # Doubling keeps a long event, such as an image, from being searched over and over.
        self._batch_bytes = min(max(_BATCH_BYTES, 2 * len(batch)), _MOST_BYTES)

    def _read(self, batch: bytearray, is_whole: bool) -> int:
        """Pass on the wanted events, and return how many bytes the batch's whole events take."""
        raise NotImplementedError

    def _wanted(self, batch: bytearray, end: int, span_at: Callable[[int], Span]) -> Iterator[bytes]:
        """The events before `end` to pass on. `span_at` gives the event that a position lies in."""
        start = 0
        while not self._has_first and start < end:  # comments can come before the first
            stop = span_at(start)[1]
            yield bytes(batch[start:stop])
            start = stop
        spans = set()
        for marker in self._markers:
            before = end
            for _ in range(self._kept):
                if (found := batch.rfind(marker, start, before)) < 0:
                    break
                spans.add(span := span_at(found))
                before = span[0]
        for first, stop in sorted(spans):
            yield bytes(batch[max(first, start) : stop])

    def _pass_on(self, event: bytes) -> None:
        if event:
            self._has_first = True
            self._on_event(event)


class Lines(Framer):
    """One JSON value a line."""

    __slots__ = ()
    _breaks: tuple[bytes, ...] = (b"\n",)

    def _read(self, batch: bytearray, is_whole: bool) -> int:
        last, separator = -1, self._breaks[0]
        for each in self._breaks:  # a server keeps to one kind, so the last tells which
            if (found := batch.rfind(each, max(last, 0))) >= 0:
                last, separator = found, each
        end = len(batch) if is_whole else 0 if last < 0 else last + len(separator)

        def span_at(position: int) -> Span:
            before, after = batch.rfind(separator, 0, position), batch.find(separator, position, end)
            return 0 if before < 0 else before + len(separator), end if after < 0 else after + len(separator)

        for event in self._wanted(batch, end, span_at):
            self._unframe(event)
        return end

    def _unframe(self, event: bytes) -> None:
        self._pass_on(event.strip())


class ServerSentEvents(Lines):
    __slots__ = ()
    _breaks = (b"\n\n", b"\n\r\n", b"\r\r")

    def _unframe(self, event: bytes) -> None:
        data = event[5:].strip()
        if event[:5] == b"data:" and data.find(b"\n") < 0 and data.find(b"\r") < 0:  # the usual single line
            self._pass_on(data)
            return
        for each in _SSE_BREAK.split(event.removeprefix(_BYTE_ORDER_MARK)):  # several, if breaks are mixed
            self._pass_on(
                b"\n".join([line[5:] for line in each.splitlines() if line[:5] == b"data:"]).strip()
            )


class AwsEvents(Framer):
    """AWS's binary event stream.

    A message is its length, its headers' length and a checksum, then headers, a payload and a checksum.
    """

    __slots__ = ()

    def _read(self, batch: bytearray, is_whole: bool) -> int:
        starts, end, size = [0], 0, len(batch)
        while end + _AWS_PRELUDE <= size:
            (length,) = _read_length(batch, end)
            if not _AWS_PRELUDE + _AWS_CHECKSUM <= length <= _MOST_BYTES:
                self.gave_up = True
                break
            if end + length > size:
                break
            end += length
            starts.append(end)

        def span_at(position: int) -> Span:
            index = bisect(starts, position)
            return starts[index - 1], starts[index]

        for message in self._wanted(batch, end, span_at):
            self._pass_on(message[_AWS_PRELUDE + _read_length(message, 4)[0] : -_AWS_CHECKSUM])
        return end


class Whole:
    """Collects a body that is one value. It shares the host's chunks, and copies them once at the end."""

    __slots__ = ("_chunks", "_size", "gave_up")

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._size = 0
        self.gave_up = False

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size <= _MOST_BYTES:
            self._chunks.append(chunk)
        else:
            self.gave_up, self._chunks = True, []

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def framer_for(content_type: str) -> type[Framer] | None:
    """The framer for a content type, or None for a body that is not a stream of events."""
    if "event-stream" in content_type:
        return ServerSentEvents
    if "amazon.eventstream" in content_type:
        return AwsEvents
    return (
        Lines
        if "ndjson" in content_type or "jsonl" in content_type or "stream+json" in content_type
        else None
    )


def array_items(body: bytes) -> Iterator[bytes]:
    """The whole items of a streamed JSON array that was cut short."""
    text, start, decode = body.decode(errors="replace"), 0, json.JSONDecoder().raw_decode
    with suppress(ValueError, RecursionError):
        while True:
            start = text.index("{", start)
            _, end = decode(text, start)
            yield text[start:end].encode()
            start = end
