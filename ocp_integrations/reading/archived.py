"""Finding runs in the archives of some sources.

A run's row stays in the file of the day when it began, and a file is replaced whole. So any mix of the
files' versions holds each run once, and a question that meets a replaced file is simply asked again.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.reading.archive_table import TableFile
from ocp_integrations.reading.database import Database, listed, selected, text, timestamp
from ocp_integrations.reading.index import day_in, oldest_write
from ocp_integrations.reading.selection import Selection
from ocp_integrations.reading.sources import DayFile, Sources, StoredDocument
from ocp_integrations.storage.names import document_name
from ocp_integrations.storage.tree import ChangedError

T = TypeVar("T")

MAX_TRIES = 50
DAY = "started::DATE::VARCHAR"
IDS = "list_prepend(id, other_ids)"


@dataclass(frozen=True)
class Rows:
    """A filter on an archive's rows. Each field that is set narrows it.

    Attributes:
        ids: Keep the runs that have a part under one of these ids.
        id_starts: The same, for ids that begin so.
        active_since: Keep the runs that ended, or last did anything, at this time or later.
        but: By day, the ids of runs to leave out.
        condition: In SQL.
    """

    selection: Selection = field(default_factory=Selection)
    days: Collection[str] | None = None
    ids: Collection[str] | None = None
    id_starts: Collection[str] | None = None
    active_since: datetime | None = None
    but: Mapping[str, Collection[str]] = field(default_factory=dict)
    condition: str = "true"

    def may_be_in(self, file: DayFile) -> bool:
        since, until, day = self.selection.since, self.selection.until, file.day
        if self.active_since and file.tree.written(file.name) < oldest_write(self.active_since.timestamp()):
            return False
        is_outside = (since and day < day_of(since)) or (until and day > day_of(until))
        return not is_outside and (self.days is None or day in self.days)

    def takes_id(self, run_id: str) -> bool:
        is_listed = self.ids is None or run_id in self.ids
        return is_listed and (self.id_starts is None or run_id.startswith(tuple(self.id_starts)))

    def where(self, files: Sequence[DayFile]) -> str:
        conditions = [selected(self.selection), f"({self.condition})"]
        if self.active_since:
            conditions.append(f"last_active >= {timestamp(self.active_since)}")
        if self.ids is not None:
            wanted = listed(self.ids)
            # Nearly every run has one id, and a join on that is much faster than a search of each list.
            among_others = f"list_has_any(other_ids, ARRAY{wanted})"
            conditions.append(f"(id IN {wanted} OR (len(other_ids) > 0 AND {among_others}))")
        if self.id_starts is not None:
            starts = " OR ".join(f"starts_with(each, {text(start)})" for start in self.id_starts)
            conditions.append(f"len(list_filter({IDS}, lambda each: {starts or 'false'})) > 0")
        days = {file.day for file in files}
        if left_out := [day + each for day in days for each in self.but.get(day, ())]:
            conditions.append(f"({DAY} || id) NOT IN {listed(left_out)}")
        return " AND ".join(conditions)


class Archive:
    """Queries over the archives of some sources. Each call sees the files as they are then."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def files(self, rows: Rows) -> list[DayFile]:
        return list(filter(rows.may_be_in, self._sources.day_files()))

    def ask(self, rows: Rows, question: Callable[[list[DayFile]], T]) -> T:
        """Call `question` with the files that may hold the rows, and again if one is replaced meanwhile."""
        for _ in range(MAX_TRIES - 1):
            try:
                return question(self.files(rows))
            except ChangedError:
                continue
        return question(self.files(rows))

    def select(self, columns: str, rows: Rows, rest: str = "") -> list[Any]:
        def question(files: list[DayFile]) -> list[Any]:
            if not files:
                return []
            with Database(files) as database:
                return database.rows(f"SELECT {columns} FROM runs WHERE {rows.where(files)} {rest}")

        return self.ask(rows, question)

    def in_several(self, rows: Rows) -> list[tuple[str, str]]:
        """The day and id of runs that several archives hold, such as an archive and its backup."""
        files = Counter(file.day for file in self.files(rows))
        shared = Rows(days={day for day, count in files.items() if count > 1})
        several = "GROUP BY ALL HAVING min(file_index) < max(file_index)"
        return self.select(f"{DAY}, id", shared, several) if shared.days else []

    def matches(self, rows: Rows) -> list["Matches"]:
        return self.ask(rows, lambda files: matches_in(files, rows))

    def documents(self, rows: Rows) -> Iterator[list[StoredDocument]]:
        """The documents of each matching row."""
        for matches in self.matches(rows):
            yield from matches.documents()


class Matches(NamedTuple):
    """Some rows of one file. It can be sent to another process."""

    file: DayFile
    rows: Rows
    numbers: list[int]

    def documents(self) -> Iterator[list[StoredDocument]]:
        """Each row's documents. If the file has been replaced, the rows are looked up in the new one."""
        file, numbers = self.file, self.numbers
        for _ in range(MAX_TRIES):
            with suppress(ChangedError):  # raised before the first row, if at all
                if file != self.file:
                    numbers = [row for each in matches_in([file], self.rows) for row in each.numbers]
                with TableFile(file) as table:
                    yield from table.documents(numbers)
                return
            if (newest := file.newest()).version is None:
                return
            file = newest
        raise ChangedError(f"{file.location} kept changing while it was read")


def rows_in(files: list[DayFile], columns: str, rows: Rows, rest: str = "") -> list[Any]:
    """Each matching row's position in `files`, and its `columns`. Raises for a file from a later release."""
    if not files:
        return []
    with Database(files) as database:
        database.rules_versions()
        return database.rows(f"SELECT file_index, {columns} FROM runs WHERE {rows.where(files)} {rest}")


def matches_in(files: list[DayFile], rows: Rows) -> list[Matches]:
    found = rows_in(files, "list(file_row_number)", rows, "GROUP BY ALL ORDER BY file_index")
    of_day = {day: replace(rows, but={day: rows.but.get(day, ())}) for day in {file.day for file in files}}
    return [Matches(files[at], of_day[files[at].day], numbers) for at, numbers in found]


def day_of(time: datetime) -> str:
    return time.astimezone(UTC).date().isoformat()


def archived_documents(output: str, name: str) -> dict[str, bytes]:
    """By file name, the documents of the archived run that had this file, for a late signal.

    Of runs that shared an id, it gives the last one's.

    Raises:
        ImportError: There is an archive, and the archive extra is missing.
    """
    run_id = name.removesuffix(DOCUMENT_SUFFIX)
    archive = Archive(Sources.of_archive(output))
    likely_day = day_in(run_id)
    for days in ([likely_day], None) if likely_day else (None,):
        rows = archive.documents(Rows(ids=[run_id], days=days))
        found = [{document_name(each.run.id): each for each in row} for row in rows]
        if found := [each for each in found if name in each]:
            last = max(found, key=lambda each: each[name].run.document.run.started_at or "")
            return {name: document.content.data for name, document in last.items()}
    return {}
