"""Deleting runs from wherever they are: documents, the archive's rows, journals and aliases."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain

from ocp_integrations.archive.remnants import Remnants
from ocp_integrations.archive.writing import RowKey, day_file, rewriting, row_keys
from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.reading.archived import IDS, MAX_TRIES, Rows, day_of
from ocp_integrations.reading.copies import WholeRun, ids_of
from ocp_integrations.reading.database import Database, timestamp
from ocp_integrations.reading.index import Index
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.scan import Scan, ignore
from ocp_integrations.reading.selection import Selection
from ocp_integrations.reading.sources import DayFile, File, Skipped, Sources, checked_output
from ocp_integrations.reading.survey import Progress, Survey
from ocp_integrations.reading.workers import threaded
from ocp_integrations.storage import open_store
from ocp_integrations.storage.names import ARCHIVE_TABLE
from ocp_integrations.storage.tree import ChangedError, Tree


@dataclass
class Deleted:
    """What `delete_runs` deleted, or would.

    Attributes:
        runs: The ids of the stored runs.
        documents: How many loose documents they had.
        archived: How many rows they had in the archive.
        journals: How many journals, spooled runs and half-written files held some of a matching run.
        aliases: How many aliases named one.
        running: The ids of matching runs that a live process has yet to store. They are not deleted.
        skipped: The files that could not be read, and so may hold a matching run.
    """

    runs: list[str] = field(default_factory=list)
    documents: int = 0
    archived: int = 0
    journals: int = 0
    aliases: int = 0
    running: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def delete_runs(
    output: str | os.PathLike[str],
    *,
    ids: Collection[str] = (),
    labels: Mapping[str, Collection[str]] | None = None,
    before: datetime | None = None,
    dry_run: bool = False,
    spool: str | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> Deleted:
    """Delete the runs that meet all the conditions given, with all their parts. If killed, call it again.

    Args:
        output: A folder or a URL.
        ids: Whole ids. That of a continuation stands for its run.
        labels: For each key, the values of which a run must have one.
        before: Runs that ended, or last did anything, before this time.
        dry_run: Only tell what would go.
        spool: For a URL, this machine's spool, if it is not the default one.
        workers: How many processes may read.
        progress: Called with the number of files read, and the number to read.

    Examples:
        >>> delete_runs("ocp-runs", labels={"tenant": ["acme"]}).runs
    """
    if not (ids or labels or before):
        raise ValueError("say which runs to delete: by id, by label or by age")
    if any(isinstance(each, str) for each in (ids, *(labels or {}).values())):
        raise TypeError("give ids, and each label's values, as a list")
    sources = Sources([checked_output(output)], caching=False)
    (tree,) = sources.documents
    plan = _Plan(tree, Selection(until=before, labels=labels or {}), frozenset(ids))
    folders = sources.folders(tree)
    with ExitStack() as locks:
        for folder in () if dry_run else folders:
            locks.enter_context(tree.maintaining(folder))
        # Every loose document is read, whatever its name: no copy may stay.
        plan.collect(Scan(Survey(sources, Index(sources), Rows(), ignore, workers, progress)))
        # Documents go last, so that after a kill they still tell which remnants are theirs.
        remnants = Remnants(tree, plan.part_ids, plan.matches, dry_run=dry_run)
        for folder in folders:
            remnants.erase(folder, spool)
        if not dry_run:
            plan.carry_out()
    rows = sum(map(len, plan.rows.values()))
    found = (remnants.journals, remnants.aliases, sorted(remnants.running), plan.skipped)
    return Deleted(sorted(plan.run_ids), len(plan.files), rows, *found)


class _Plan:
    def __init__(self, tree: Tree, selection: Selection, ids: frozenset[str]) -> None:
        self._tree, self.selection, self._ids = tree, selection, ids
        self.run_ids: list[str] = []
        self.part_ids = set(ids) if selection == Selection() else set()
        self.files: list[File] = []  # continuations before the runs that they continue
        self.rows: dict[str, set[RowKey]] = defaultdict(set)  # by the name of their file
        self.skipped: list[Skipped] = []
        self._loose: dict[tuple[str, str], set[RowKey]] = defaultdict(set)  # by folder and day

    def matches(self, run: RunRecord) -> bool:
        before, active = self.selection.until, run.last_active
        is_old = before is None or (active is not None and active < before)
        is_named = not self._ids or not self._ids.isdisjoint((*run.part_ids, *ids_of(run)))
        return is_old and is_named and self.selection.keeps(run)

    def collect(self, scan: Scan[None]) -> None:
        survey = scan.survey
        clashing = (WholeRun(each.run, [each], []) for each in survey.clashing)
        for whole in chain(scan.loose_runs(), clashing):
            if self.matches(whole.run):
                self._take(whole)
        before = self.selection.until
        is_old = f"last_active < {timestamp(before)}" if before else "true"
        rows = replace(scan.rest, selection=self.selection, ids=self._ids or None, condition=is_old)
        for file, run_id, started, ids in scan.archive.ask(rows, lambda files: _rows_in(files, rows)):
            self.run_ids.append(run_id)
            self.part_ids.update(ids)
            self.rows[file.name].add(RowKey(run_id, started))
        unread = (
            files[at] for files, chunk in survey.chunks for at, head in enumerate(chunk.heads) if not head
        )
        self.files += (file for file in unread if file.base_name.partition(".")[0] in self.part_ids)
        settled = {each.run.location for each in survey.clashing} | {file.location for file in self.files}
        problems = dict.fromkeys([*survey.sources.skipped, *survey.skipped])
        self.skipped = [each for each in problems if each.path not in settled and _may_hold_runs(each.path)]

    def _take(self, whole: WholeRun) -> None:
        self.run_ids.append(whole.run.id)
        for document in reversed(whole.documents):
            run, source = document.run, document.source
            self.part_ids.add(run.id)
            if isinstance(source, File):
                self.files.append(source)
            if run.continues is None and run.started:
                if isinstance(source, File):
                    self._loose[source.folder, day_of(run.started)].add(RowKey.of(run))
                else:
                    self.rows[source.name].add(RowKey.of(run))

    def carry_out(self) -> None:
        tree = self._tree
        for _ in (threaded if tree.is_remote else map)(lambda file: tree.erase(file.name), self.files):
            pass
        rows = defaultdict(set, self.rows)
        if tree.is_remote:
            # An archiver may have read these documents already. Changing the day's file makes it start again.
            store = open_store(tree.root)
            folders = {folder for folder, _ in self._loose}
            archiving = {folder for folder in folders if store.read(folder + ARCHIVE_TABLE) is not None}
            for (folder, day), keys in self._loose.items():
                if folder in archiving:
                    name = day_file(tree, folder, day).name
                    rows[name] = rows[name] | keys
        for name, keys in rows.items():
            _drop_rows(DayFile(tree, name, None), keys)


def _rows_in(files: list[DayFile], rows: Rows) -> Iterable[tuple[DayFile, str, datetime, list[str]]]:
    if not files:
        return []
    with Database(files) as database:
        database.rules_versions()
        found = database.rows(f"SELECT file_index, id, started, {IDS} FROM runs WHERE {rows.where(files)}")
    return ((files[at], run_id, started, ids) for at, run_id, started, ids in found)


def _drop_rows(file: DayFile, keys: set[RowKey]) -> None:
    for _ in range(MAX_TRIES):
        file = file.newest()
        with suppress(ChangedError):
            # A bucket keeps the emptied file: it cannot delete on condition that no rows were added.
            if not file.tree.is_remote and (file.version is None or keys.issuperset(row_keys(file))):
                file.tree.erase(file.name)
                return
            with rewriting(file) as rewrite:
                rewrite.dropped = keys
            return
    raise ChangedError(f"{file.location} kept changing; run `ocp delete` again")


def _may_hold_runs(path: str) -> bool:
    """Whether a skipped path may hold runs: an unlisted folder may, but another kind of JSON file cannot."""
    return path.endswith(DOCUMENT_SUFFIX) or not path.lower().endswith(".json")
