"""A `Tree` in an object store."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import inf
from operator import attrgetter
from typing import IO, TYPE_CHECKING

from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.storage.bucket import ObjectVersion, delete, get, put
from ocp_integrations.storage.tree import (
    DAY_FILE,
    TOMBSTONE,
    ChangedError,
    Content,
    Listing,
    TooLargeError,
    Version,
)
from ocp_integrations.storage.upload_process import send

if TYPE_CHECKING:
    from obstore.store import ObjectStore


_MAX_GAP_BYTES = 256 * 1024  # fetching this much costs less than another request


class RemoteTree:
    """A `Tree` in a bucket. It caches up to `cache_bytes` of documents, since a reader may ask twice."""

    is_remote = True

    def __init__(self, root: str, cache_bytes: int = 0) -> None:
        self.root = root
        self._written: dict[str, float] = {}
        self._cache: dict[str, Content] = {}
        self._room = cache_bytes

    def locate(self, name: str) -> str:
        return f"{self.root}/{name}"

    def listing(self, under: str = "") -> Listing:
        listing, written = send(self.root, _list, self.root, under)
        self._written |= written
        return listing

    def names(self, under: str) -> list[str]:
        return send(self.root, _names, under)

    def check_exists(self, name: str) -> None:
        send(self.root, _head, name)

    def written(self, name: str) -> float:
        return self._written.get(name, inf)

    def read(self, name: str, limit: float = inf) -> Content:
        if content := self._cache.get(name):
            return content
        data, version = send(self.root, get, name, limit)
        if version.size > limit:
            raise TooLargeError(data)
        content = Content(data, version)
        if len(data) <= self._room:
            self._room -= len(data)
            self._cache[name] = content
        return content

    def open(self, name: str, version: Version) -> IO[bytes]:
        assert isinstance(version, ObjectVersion)
        return RemoteFile(self.root, name, version)  # type: ignore[return-value]

    @contextmanager
    def replacing(self, name: str, version: Version, modes: Iterable[int]) -> Iterator[IO[bytes]]:
        import tempfile

        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            if not send(self.root, put, name, file.read(), version):
                raise ChangedError(self.locate(name))

    def remove(self, name: str, version: Version) -> bool:
        """Delete a document unless it has changed.

        Stores have a conditional write but no conditional delete, so a tombstone takes the name first. No
        writer replaces a tombstone, and only the one who wrote it deletes it.
        """
        tombstone = b'%s"%s"}' % (TOMBSTONE, os.urandom(8).hex().encode())
        if unchanged := send(self.root, put, name, tombstone, version):
            self.erase(name)
        return unchanged

    def erase(self, name: str) -> None:
        send(self.root, delete, name)

    def maintaining(self, folder: str) -> AbstractContextManager[None]:
        return nullcontext()


class RemoteFile(io.RawIOBase):
    """One version of an object, read in ranges."""

    def __init__(self, url: str, name: str, version: ObjectVersion) -> None:
        self._url, self._name, self._version = url, name, version
        self._position = 0
        self._held: dict[range, bytes] = {}

    def hold(self, spans: Iterable[range]) -> None:
        """Fetch these bytes now, in few requests, so that reading them later cannot fail."""
        merged: list[range] = []
        for span in sorted(spans, key=attrgetter("start")):
            if merged and span.start - merged[-1].stop < _MAX_GAP_BYTES:
                merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
            elif span:
                merged.append(span)
        self._held = {span: self._bytes(span) for span in merged}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._version.size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        end = self._version.size if size < 0 else min(self._position + size, self._version.size)
        data = self._bytes(range(self._position, end)) if end > self._position else b""
        self._position += len(data)
        return data

    def _bytes(self, span: range) -> bytes:
        for held, data in self._held.items():
            if held.start <= span.start and span.stop <= held.stop:
                return data[span.start - held.start : span.stop - held.start]
        fetched = send(self._url, _get_range, self._name, span, self._version.e_tag)
        if fetched is None:
            raise ChangedError(f"{self._url}/{self._name}")
        return fetched


def _list(client: "ObjectStore", root: str, under: str) -> tuple[Listing, dict[str, float]]:
    """List a prefix, and give the epoch time at which each object was written."""
    found, written = Listing([], {}, [], [""]), {}
    for page in client.list(under or None, chunk_size=1000):
        for meta in page:
            name = meta["path"]
            written[name] = meta["last_modified"].timestamp()
            if name.endswith(DOCUMENT_SUFFIX):
                found.documents.append(name)
            elif DAY_FILE.search(f"{root}/{name}"):
                found.day_files[name] = ObjectVersion.of(meta)
    return found, written


def _names(client: "ObjectStore", under: str) -> list[str]:
    return [meta["path"] for page in client.list(under) for meta in page if meta["path"].startswith(under)]


def _head(client: "ObjectStore", name: str) -> None:
    client.head(name)


def _get_range(client: "ObjectStore", name: str, span: range, e_tag: str) -> bytes | None:
    from obstore.exceptions import PreconditionError

    try:
        return bytes(client.get(name, options={"range": (span.start, span.stop), "if_match": e_tag}).bytes())
    except (PreconditionError, FileNotFoundError):
        return None
