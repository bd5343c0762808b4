"""Moving ended runs into the archive.

A day's runs are first committed to its file, and only then are their documents removed, each on condition
that it has not changed. A kill in between leaves runs both loose and archived, which readers count once.
"""

import json
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ocp_integrations.archive.writing import Rewrite, RowKey, UnchangedError, day_file, rewriting
from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX, PRODUCER_NAME
from ocp_integrations.reading.archive_table import SCHEMA_VERSION, require_extra
from ocp_integrations.reading.archived import MAX_TRIES, Rows, day_of
from ocp_integrations.reading.chunks import Member
from ocp_integrations.reading.copies import WholeRun
from ocp_integrations.reading.index import Index
from ocp_integrations.reading.records import time_of
from ocp_integrations.reading.scan import ignore
from ocp_integrations.reading.selection import Selection
from ocp_integrations.reading.sources import DayFile, File, Skipped, Sources, StoredDocument, checked_output
from ocp_integrations.reading.survey import Progress, Survey
from ocp_integrations.reading.workers import threaded
from ocp_integrations.storage import open_store
from ocp_integrations.storage.names import ARCHIVE_TABLE, document_name
from ocp_integrations.storage.tree import ARCHIVE, TOMBSTONE, ChangedError, Tree, Version

_MAX_RUN_BYTES = 1 << 30  # a Parquet value holds less than 2 GiB
_TOMBSTONE_SECONDS = 120  # by this age, a tombstone's writer has surely stopped trying to delete it


@dataclass
class Archived:
    """What `archive_runs` did.

    Attributes:
        runs: How many runs it added to the archive, or brought up to date there.
        documents: How many loose documents it removed.
        files: The archive's files that it wrote.
        left: How many runs that began early enough stay loose, by the reason.
        skipped: The files that could not be read. They stay.
    """

    runs: int = 0
    documents: int = 0
    files: list[str] = field(default_factory=list)
    left: Counter[str] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)


def archive_runs(
    output: str | os.PathLike[str], before: datetime, *, workers: int = 1, progress: Progress | None = None
) -> Archived:
    """Move the runs that ended before a time into `archive/` beside their documents.

    It is safe to kill, to run twice at once, and to run beside recorders and readers.

    Args:
        output: A folder or a URL.
        before: With a time zone.
        workers: How many processes may read.
        progress: Called with the number of files done, and the number to do.

    Examples:
        >>> archive_runs("ocp-runs", datetime.now(UTC) - timedelta(days=2)).runs
    """
    location = checked_output(output)
    require_extra(location)
    sources = Sources([location], caching=False)
    (tree,) = sources.documents
    survey = Survey(sources, Index(sources), Rows(Selection(until=before)), ignore, workers, progress)
    result = Archived()
    days = _by_day(survey, day_of(before))
    done, total = 0, sum(map(len, days.values()))
    for (folder, day), families in sorted(days.items()):
        with tree.maintaining(folder):
            _Day(survey, tree, folder, day, before).move(families, result)
        if progress:
            progress(done := done + len(families), total)
    _remove_tombstones(survey)
    for folder in {file.name.rpartition(f"{ARCHIVE}/")[0] for file in sources.day_files()}:
        with tree.maintaining(folder):  # taking the lock removes what a killed archiver had half written
            pass
    result.skipped = list(dict.fromkeys([*sources.skipped, *survey.skipped]))
    return result


def _by_day(survey: Survey[None], last_day: str) -> dict[tuple[str, str], list[list[Member]]]:
    """Group families by folder and day.

    One is listed under each of its members' days, since it may hold several runs.
    """
    days = defaultdict(list)
    members = (member for files, chunk in survey.chunks for member in chunk.members(files))
    for family in survey.families(members):
        for folder in {each.file.folder for each in family if each.file}:
            for day in {each.head.day for each in family}:
                if day and day <= last_day:
                    days[folder, day].append(family)
    return days


class _Day:
    def __init__(self, survey: Survey[None], tree: Tree, folder: str, day: str, before: datetime) -> None:
        self._survey, self._tree, self._folder, self._day, self._before = survey, tree, folder, day, before
        self._removable: list[tuple[str, Version]] = []
        self._left: Counter[str] = Counter()
        self._added = 0

    def move(self, families: list[list[Member]], result: Archived) -> None:
        # The marker comes first: it tells `delete_runs` that an archiver may be at work.
        store, marker = open_store(self._tree.root), self._folder + ARCHIVE_TABLE
        if store.read(marker) is None:
            store.create(marker, json.dumps({"table": "ocp-runs", "schema_version": SCHEMA_VERSION}).encode())
        file = self._commit(families)
        if self._added:
            result.runs += self._added
            result.files.append(file.location)
        result.left += self._left
        remove = threaded if self._tree.is_remote else map
        result.documents += sum(remove(lambda each: self._tree.remove(*each), self._removable))

    def _commit(self, families: list[list[Member]]) -> DayFile:
        for _ in range(MAX_TRIES):
            self._removable, self._left = [], Counter()
            file = day_file(self._tree, self._folder, self._day)
            self._survey.sources.watch_archive(self._tree, self._folder)
            with suppress(ChangedError):
                with suppress(UnchangedError), rewriting(file) as rewrite:
                    for whole in self._movable(families, file):
                        self._add(whole, rewrite)
                    self._added = rewrite.added
                    if not rewrite.added:
                        raise UnchangedError
                return file
        raise ChangedError(f"{file.location} kept changing; run `ocp archive` again")

    def _movable(self, families: list[list[Member]], file: DayFile) -> Iterator[WholeRun]:
        for resolved in self._survey.resolved(families):
            clashing = {each.run.id for each in resolved.clashes}
            for whole in resolved.runs:
                started, sources = whole.run.started, [each.source for each in whole.documents]
                is_here = any(isinstance(each, File) and each.folder == self._folder for each in sources)
                if not (is_here and started and day_of(started) == self._day and started < self._before):
                    continue
                if not clashing.isdisjoint(whole.run.part_ids):
                    self._left["another run has the same id"] += 1
                elif reason := self._reason_to_stay(whole, file):
                    self._left[reason] += 1
                else:
                    yield whole

    def _reason_to_stay(self, whole: WholeRun, file: DayFile) -> str | None:
        run, now = whole.run, datetime.now(UTC)
        if run.ending in ("paused", "running"):
            return "not ended"
        if (run.last_active or now) >= self._before:
            return "ended too recently"
        if run.continues is not None or (run.producer == PRODUCER_NAME and run.lacks_record):
            return "a part is missing"
        if any(each.kind == "event" and (time_of(each.observed_at) or now) > now for each in run.signals):
            return "an event is dated in the future"  # the run's acceptance will change on that day
        archives = {each.source.name for each in whole.documents if isinstance(each.source, DayFile)}
        if archives - {file.name} or not all(map(self._is_ours_to_move, whole.parts)):
            return f"a part is elsewhere, or not named *{DOCUMENT_SUFFIX}"
        if sum(len(part.content.data) for part in whole.parts) > _MAX_RUN_BYTES:
            return f"larger than {_MAX_RUN_BYTES >> 30} GiB"
        try:
            for part in whole.parts:
                part.content.data.decode()
        except UnicodeDecodeError:
            return "not UTF-8 text"
        return None

    def _is_ours_to_move(self, document: StoredDocument) -> bool:
        source = document.source
        is_beside = isinstance(source, File) and source.folder == self._folder
        return isinstance(source, DayFile) or (is_beside and source.name.endswith(DOCUMENT_SUFFIX))

    def _add(self, whole: WholeRun, rewrite: Rewrite) -> None:
        archived = [each for each in whole.documents if isinstance(each.source, DayFile)]
        contents = {part.content.data for part in whole.parts}
        if whole.is_merged or contents != {each.content.data for each in archived}:
            rewrite.dropped.update(RowKey.of(each.run) for each in archived if each.run.continues is None)
            rewrite.add(whole._replace(parts=list(map(_under_own_name, whole.parts))))
        # Another producer's copy that differs may hold something that the fullest one lacks.
        copies = (
            each
            for each in whole.copies
            if each.run.producer == PRODUCER_NAME or each.content.data in contents
        )
        for document in filter(self._is_ours_to_move, reversed((*whole.parts, *copies))):
            if isinstance(document.source, File):
                self._removable.append((document.source.name, document.content.version))


def _under_own_name(document: StoredDocument) -> StoredDocument:
    """Restore the name of a document that was stored as `<id>.1.ocp.json` because of a tombstone."""
    own = document_name(document.run.id)
    is_restored = document.name != own and re.sub(r"\.\d+(?=\.ocp\.json$)", "", document.name) == own
    return document._replace(name=own) if is_restored else document


def _remove_tombstones(survey: Survey[None]) -> None:
    """Remove the tombstones that a killed archiver left in a bucket."""
    for tree, name in (files[at] for files, chunk in survey.chunks for at in chunk.gone):
        if tree.written(name) < time.time() - _TOMBSTONE_SECONDS:
            with suppress(FileNotFoundError):
                if (content := tree.read(name)).data.startswith(TOMBSTONE):
                    tree.remove(name, content.version)
