"""One pass over the loose documents that a question needs, which finds out how they belong together.

Most documents are a whole run, and are summarized as they come. The few that have copies, parts or
continuations, loose or archived, are set aside. Each such group, a "family", is read again together.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from math import inf
from operator import attrgetter
from typing import Generic, TypeVar

from ocp_integrations.reading.archived import DAY, IDS, Archive, Rows, day_of
from ocp_integrations.reading.chunks import (
    Chunk,
    Head,
    Member,
    Summarize,
    continues_or_began_in,
    is_active_since,
    iso_second,
    passing,
    read_chunk,
    read_documents,
)
from ocp_integrations.reading.copies import Resolved, families, resolve
from ocp_integrations.reading.index import Index, day_in, written_since
from ocp_integrations.reading.sources import File, Skipped, Sources, StoredDocument
from ocp_integrations.reading.workers import batched, mapped

T = TypeVar("T")
Progress = Callable[[int, int], None]  # files done, files in all

_CHUNK_FILES = 500
_BATCH_FAMILIES = 2000
# Searching this many takes a fraction of a second.
_FEW_FILES = 20_000
_FEW_OBJECTS = 20
# For finding the run that ended last. Clocks that differ by more could not tell which one that is anyway.
_USUAL_SKEW_SECONDS = 60
_CLASH = "a run that began differently has the same id, %r"


class Survey(Generic[T]):
    """Reads the loose documents that may be among `rows`, and all that belong with them.

    Attributes:
        chunks: The files that were read, with their summary.
        counted: By day, the ids of the runs that are dealt with here, and so not among the archive's rest.
    """

    def __init__(
        self,
        sources: Sources,
        index: Index,
        rows: Rows,
        summarize: Summarize[T],
        workers: int = 1,
        progress: Progress | None = None,
    ) -> None:
        self.sources, self.rows, self.summarize = sources, rows, summarize
        self._index, self._archive, self._progress = index, Archive(sources), progress
        self.workers = 1 if sources.is_remote else workers  # obstore does not survive a fork
        self.chunks: list[tuple[list[File], Chunk[T]]] = []
        self.skipped: list[Skipped] = []
        self.clashing: list[StoredDocument] = []
        self.repeated = 0
        self.counted: dict[str, list[str]] = defaultdict(list)
        self._seen: set[File] = set()
        self._heads: list[Head] = []
        self._followed: set[str] = set()
        self._read_needed()
        self._archived = self._related_rows()
        for head in self._heads:
            self.counted[head.day or ""].append(head.ids[0])
        ids = Counter(chain.from_iterable(map(attrgetter("ids"), chain(self._heads, self._archived))))
        self._shared_ids = {each for each, count in ids.items() if count > 1}

    @property
    def documents_known(self) -> int:
        return self._index.count - len(self._seen) + len(self._heads)

    @property
    def has_read_all(self) -> bool:
        return len(self._seen) == self._index.count

    def is_whole(self, head: Head) -> bool:
        """Whether the document is a run by itself, with no copy and no other part."""
        return self._shared_ids.isdisjoint(head.ids)

    def is_all_whole(self, chunk: Chunk[T]) -> bool:
        return not self._shared_ids or all(map(self.is_whole, filter(None, chunk.heads)))

    def families(self, loose: Iterable[Member]) -> list[list[Member]]:
        """Group some loose documents, and the archive's related rows, into families."""
        members = [*loose, *(Member(head, None) for head in self._archived)]
        grouped = ([members[at] for at in family] for family in families(each.head.ids for each in members))
        return sorted(grouped, key=first_day)

    def resolved(self, grouped: Iterable[list[Member]]) -> Iterator[Resolved]:
        """Reads families again. The archive comes last, so a document that has just moved is found there."""
        taken: set[tuple[str | None, datetime]] = set()
        for batch in batched(grouped, _BATCH_FAMILIES):
            members = list(chain.from_iterable(batch))
            files = [each.file for each in members if each.file]
            chunk = Chunk(None)
            documents = list(read_documents(files, chunk))
            self.note(files, chunk)
            ids = {name for each in members for name in each.head.ids}
            rows = Rows(days={each.head.day or "" for each in members}, ids=ids)
            for row in self._archive.documents(rows):
                first, started = row[0].run, row[0].run.started
                if started and (first.location, started) not in taken:
                    taken.add((first.location, started))
                    documents += row
                    self.counted[day_of(started)].append(first.id)
            result = resolve(documents)
            self.clashing += result.clashes
            self.skipped += (
                Skipped(each.run.location or "", _CLASH % each.run.id) for each in result.clashes
            )
            self.repeated += result.repeated
            yield result

    def _read_needed(self) -> None:
        index, rows = self._index, self.rows
        since, until = _epoch(rows.selection.since, -inf), _epoch(rows.selection.until, inf)
        active = _epoch(rows.active_since, -inf)
        starts = rows.id_starts if rows.ids is None else rows.ids
        if starts is None:
            self._read(index.started_in(max(since, active), until))
        else:
            self._read(chain(index.named(starts), index.freely_named()))
        if self.has_read_all:
            return
        self._read(index.sample)
        if active > -inf:  # a name does not tell when a run ended
            recent = written_since(active, index.started_in(since, until), _USUAL_SKEW_SECONDS)
            self._search(recent, partial(is_active_since, iso_second(active)))
        # A late verdict brings an archived document back without its hint, so the archive is asked for ids.
        linked = replace(rows, condition="len(other_ids) > 0") if starts is None else rows
        archived = self._rows_with(linked)
        self._follow(name for head in archived if len(head.ids) > 1 for name in head.ids)
        if starts is None:
            self._search_unhinted(max(since, active), until)
        elif found := [head for head in (*self._heads, *archived) if any(map(rows.takes_id, head.ids))]:
            self._search_unhinted(min(map(_earliest_start, found)), None)
        if not index.have_parts({each for _, chunk in self.chunks for each in chunk.misnamed}):
            self._read(index.all())

    def _search_unhinted(self, since: float, until: float | None) -> None:
        """Search what release 0.1 may have written, for continuations and for runs that began in a window.

        Many files are passed over if none of those read so far, a sample among them, is from that release.
        """
        is_needed = any(chunk.has_unhinted for _, chunk in self.chunks)
        is_remote = self.sources.is_remote
        if not (is_needed or is_remote) and any(islice(self._index.unmarked(), _FEW_FILES, None)):
            return
        files = written_since(since, self._index.unmarked())
        if is_needed or not is_remote or len(files) <= _FEW_OBJECTS:
            window = None if until is None else (iso_second(since), iso_second(until))
            self._search(files, partial(continues_or_began_in, window))
            self._follow(())

    def _search(self, among: Iterable[File], is_wanted: Callable[[bytes], bool]) -> None:
        """Read the documents that pass a test of their bytes."""
        chunks = list(batched((file for file in among if file not in self._seen), _CHUNK_FILES))
        found = mapped(partial(passing, is_wanted), chunks, self.workers)
        self._read(files[at] for files, positions in zip(chunks, found, strict=True) for at in positions)

    def _follow(self, ids: Iterable[str]) -> None:
        """Read the documents that the ones read so far link to, and their other parts."""
        wanted = set(ids)
        while True:
            wanted.update(chain.from_iterable(head.ids for head in self._heads if len(head.ids) > 1))
            if self.has_read_all or not (new := wanted - self._followed):
                break
            self._followed |= new
            self._read(self._index.named(new))
            if not new <= {head.ids[0] for head in self._heads}:
                self._read(self._index.freely_named())

    def _read(self, wanted: Iterable[File]) -> None:
        files = sorted(set(wanted) - self._seen, key=_path)
        self._seen.update(files)
        chunks, done = list(batched(files, _CHUNK_FILES)), 0
        read = partial(read_chunk, self.summarize, checks_names=not self.has_read_all)
        readings = mapped(read, chunks, self.workers)
        for some, chunk in zip(chunks, readings, strict=True):
            self.chunks.append((some, chunk))
            self._heads += filter(None, chunk.heads)
            self.note(some, chunk)
            if self._progress:
                self._progress(done := done + len(some), len(files))

    def note(self, files: list[File], chunk: "Chunk[T] | Chunk[None]") -> None:
        self.skipped += chunk.skipped
        for at in chunk.gone:
            self.sources.watch_archive(files[at].tree, files[at].folder)

    def _related_rows(self) -> list[Head]:
        """The archive's rows that share an id with the loose documents.

        A copy is on its original's day, but the run that a document continues may be on any earlier one.
        """
        rows = [Head((own,), day) for day, own in self._archive.in_several(self.rows)] * 2
        if not self._heads or not self.sources.day_files():
            return rows
        ids = {name for head in self._heads for name in head.ids}
        missing = ids - {head.ids[0] for head in self._heads}
        days = {*(head.day or "" for head in self._heads), *filter(None, map(day_in, missing))}
        rows += self._rows_with(Rows(days=days, ids=ids))
        if missing := missing.difference(*(head.ids for head in rows)):
            other_days = {file.day for file in self.sources.day_files()} - days
            rows += self._rows_with(Rows(days=other_days, ids=missing))
        return rows

    def _rows_with(self, rows: Rows) -> list[Head]:
        return [Head(tuple(ids), day) for ids, day in self._archive.select(f"{IDS}, {DAY}", rows)]


def _path(file: File) -> str:
    return f"{file.tree.root}/{file.name}"


def first_day(family: list[Member]) -> str:
    return min(each.head.day or "" for each in family)


def _earliest_start(head: Head) -> float:
    """An epoch time before which the run that this document belongs to cannot have begun."""
    is_first = head.day is not None and len(head.ids) == 1
    return datetime.fromisoformat(f"{head.day}T00:00Z").timestamp() if is_first else -inf


def _epoch(moment: datetime | None, default: float) -> float:
    return moment.timestamp() if moment else default
