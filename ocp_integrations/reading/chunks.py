"""Reading a batch of loose documents: in full, or only far enough to tell which are needed."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from sys import intern
from typing import Generic, NamedTuple, TypeVar

from ocp_integrations.document.vocabulary import CONTINUES, PRODUCER_NAME
from ocp_integrations.reading.archived import day_of
from ocp_integrations.reading.copies import ids_of
from ocp_integrations.reading.index import is_misnamed
from ocp_integrations.reading.parse import UnreadableError
from ocp_integrations.reading.records import Producer
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import File, Skipped, StoredDocument
from ocp_integrations.reading.workers import threaded

T = TypeVar("T")
Summarize = Callable[[Iterator[RunRecord]], T]

_FIRST_RELEASE = Producer(PRODUCER_NAME, "0.1.0")
_CONTINUES = CONTINUES.encode()
_STARTED = re.compile(rb'"started_at": ?"([\d-]{10}T[\d:]{8})')
_TIMES = re.compile(rb'_at": ?"([\d-]{10}T[\d:]{8})')


class Head(NamedTuple):
    """The ids and times that link a document, or an archive's row, to others."""

    ids: tuple[str, ...]  # its own id, then those that it links to
    day: str | None


class Member(NamedTuple):
    head: Head
    file: File | None  # None for an archive's row


@dataclass
class Chunk(Generic[T]):
    """What came of reading some files."""

    summary: T
    heads: list[Head | None] = field(default_factory=list)  # one for each file; None where it holds no run
    skipped: list[Skipped] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)
    misnamed: set[str] = field(default_factory=set)  # the ids of the documents whose names mislead
    has_unhinted: bool = False  # a document is from release 0.1, which wrote no hints

    def members(self, files: list[File]) -> Iterator[Member]:
        return (Member(head, file) for head, file in zip(self.heads, files, strict=True) if head)


def read_chunk(summarize: Summarize[T], files: list[File], checks_names: bool = False) -> Chunk[T]:
    notes = Chunk(None)
    runs = (document.run for document in read_documents(files, notes, checks_names))
    summary = summarize(runs)
    for _ in runs:  # a stage may stop early, but every file must be read to get its head
        pass
    return Chunk(summary, notes.heads, notes.skipped, notes.gone, notes.misnamed, notes.has_unhinted)


def read_documents(
    files: Sequence[File], notes: Chunk[None], checks_names: bool = False
) -> Iterator[StoredDocument]:
    for at, (file, found) in enumerate(zip(files, _each(_document, files), strict=True)):
        if isinstance(found, StoredDocument):
            run, started = found.run, found.run.started
            notes.heads.append(Head(ids_of(run), intern(day_of(started)) if started else None))
            if checks_names:
                notes.misnamed.update([run.id] if is_misnamed(file, run, started) else ())
                notes.has_unhinted |= run.document.producer == _FIRST_RELEASE
            yield found
        else:
            notes.heads.append(None)
            notes.gone.append(at) if found is None else notes.skipped.append(found)


def _each(read: Callable[[File], T], files: Sequence[File]) -> Iterator[T]:
    return threaded(read, files) if any(file.tree.is_remote for file in files) else map(read, files)


def _document(file: File) -> StoredDocument | Skipped | None:
    try:
        return file.document()
    except UnreadableError as error:
        return Skipped(file.location, str(error))


def passing(is_wanted: Callable[[bytes], bool], files: list[File]) -> list[int]:
    """The positions of the files whose bytes pass a test, which costs a fraction of parsing them."""
    return [at for at, data in enumerate(_each(_bytes_of, files)) if data and is_wanted(data)]


def continues_or_began_in(window: tuple[bytes, bytes] | None, data: bytes) -> bool:
    if _CONTINUES in data or window is None:
        return _CONTINUES in data
    started = _STARTED.search(data)
    return started is None or window[0] <= started[1] <= window[1]


def is_active_since(second: bytes, data: bytes) -> bool:
    return max(_TIMES.findall(data), default=second) >= second


def iso_second(epoch: float) -> bytes:
    """An epoch time as ISO text, to the second, which sorts as the times in our documents do."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(min(max(epoch, 0), 32e9))).encode()


def _bytes_of(file: File) -> bytes | None:
    with suppress(UnreadableError):
        return content.data if (content := file.content()) else None
    return None
