"""Deleting runs from wherever they are: documents, the archive's rows, journals and aliases."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain

import msgspec

from ocp_integrations.archive.remnants import Remnants
from ocp_integrations.archive.writing import RowKey, day_file, rewriting, row_keys
from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.reading.archived import IDS, MAX_TRIES, Archive, Rows, day_of, rows_in
from ocp_integrations.reading.copies import WholeRun, ids_of
from ocp_integrations.reading.database import timestamp
from ocp_integrations.reading.index import Index
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.scan import Scan, ignore
from ocp_integrations.reading.selection import Selection
from ocp_integrations.reading.sources import DayFile, File, Skipped, Sources, checked_output
from ocp_integrations.reading.survey import Progress, Survey
from ocp_integrations.reading.workers import threaded
from ocp_integrations.storage import open_store
from ocp_integrations.storage.names import ARCHIVE_TABLE, WORK_FOLDER, spellings_of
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
    location, selection = checked_output(output), Selection(until=before, labels=labels or {})
    stored_ids = frozenset(name for each in ids for name in spellings_of(each))
    result, gone = Deleted(), set[str]()
    sources = Sources([location], caching=False)
    while True:
        (tree,) = sources.documents
        plan, folders = _Plan(tree, selection, stored_ids, gone), sources.folders(tree)
        with ExitStack() as locks:
            for folder in () if dry_run else folders:
                locks.enter_context(tree.maintaining(folder))
            # Every loose document is read, whatever its name: no copy may stay.
            plan.collect(Scan(Survey(sources, Index(sources), Rows(), ignore, workers, progress)))
            # Documents go last, so that after a kill they still tell which remnants are theirs.
            remnants = Remnants(tree, plan.part_ids, plan.reused_ids, plan.matches, dry_run=dry_run)
            for folder in folders:
                remnants.erase(folder, spool)
            if not dry_run:
                plan.carry_out()
        result.runs += [each for each in plan.run_ids if each not in gone]
        result.documents += len(plan.files)
        result.archived += sum(map(len, plan.rows.values()))
        result.journals += remnants.journals
        result.aliases += remnants.aliases
        result.running, result.skipped = sorted(remnants.running), plan.skipped + remnants.skipped
        if dry_run or not plan.run_ids:
            break
        # A late verdict or a continuation may have brought some of a run back meanwhile.
        gone |= plan.part_ids - plan.reused_ids
        kept = set(sources.documents[tree]).difference(file.name for file in plan.files)
        sources = Sources([location], caching=False)
        if not any(_is_named_after(gone, file) for file in Index(sources).all() if file.name not in kept):
            break
    result.runs.sort()
    return result


class _Plan:
    """What is to go. `gone` has the ids of the runs that have just been deleted.

    A run may match through one of its documents alone, such as the continuation that has the label. So until
    all have gone, a note lists the documents of such runs, for the same command to finish after a kill.
    """

    def __init__(self, tree: Tree, selection: Selection, ids: frozenset[str], gone: set[str]) -> None:
        self._tree, self.selection, self._ids, self._gone = tree, selection, ids, gone
        self.run_ids: list[str] = []
        self.part_ids = set(ids) if selection == Selection() else set()
        self.reused_ids: set[str] = set()  # those of the loose runs that stay
        self.files: list[File] = []  # continuations before the runs that they continue
        self.rows: dict[str, set[RowKey]] = defaultdict(set)  # by the name of their file
        self.skipped: list[Skipped] = []
        self._loose: dict[tuple[str, str], set[RowKey]] = defaultdict(set)  # by folder and day
        conditions = [sorted(ids), sorted((key, sorted(each)) for key, each in selection.labels.items())]
        self._note = f"{WORK_FOLDER}/deleting-{digest(repr(conditions))}"
        self._store = open_store(tree.root)
        self._noted = msgspec.json.decode(self._store.read(self._note) or b"[]", type=set[RowKey])

    def matches(self, run: RunRecord) -> bool:
        before, active = self.selection.until, run.last_active
        is_old = before is None or (active is not None and active < before)
        is_named = not self._ids or not self._ids.isdisjoint((*run.part_ids, *ids_of(run)))
        return is_old and is_named and self.selection.keeps(run)

    def _is_left_over(self, whole: WholeRun) -> bool:
        before, active = self.selection.until, whole.run.last_active
        if before and active and active >= before:
            return False
        return RowKey.of(whole.run) in self._noted or whole.run.continues in self._gone

    def collect(self, scan: Scan[None]) -> None:
        survey = scan.survey
        clashing = (WholeRun(each.run, [each], []) for each in survey.clashing)
        noted_ids = {key.id for key in self._noted}
        for whole in chain(scan.loose_runs(), clashing):
            if self.matches(whole.run) or self._is_left_over(whole):
                self._take(whole)
            else:
                self.reused_ids.update(
                    each.run.id for each in whole.documents if isinstance(each.source, File)
                )
        before = self.selection.until
        is_old = f"last_active < {timestamp(before)}" if before else "true"
        rest = replace(scan.rest, condition=is_old)
        found = _rows_among(scan.archive, replace(rest, selection=self.selection, ids=self._ids or None))
        if noted_ids:
            namesakes = _rows_among(scan.archive, replace(rest, ids=noted_ids))
            found |= {(name, key): ids for (name, key), ids in namesakes.items() if key in self._noted}
        for (name, key), ids in found.items():
            self.run_ids.append(key.id)
            self.part_ids.update(ids)
            self.rows[name].add(key)
        unread = (
            files[at] for files, chunk in survey.chunks for at, head in enumerate(chunk.heads) if not head
        )
        self.files += (file for file in unread if file.base_name.partition(".")[0] in self.part_ids)
        settled = {each.run.location for each in survey.clashing} | {file.location for file in self.files}
        problems = dict.fromkeys([*survey.sources.skipped, *survey.skipped])
        self.skipped = [each for each in problems if each.path not in settled and _may_hold_runs(each.path)]

    def _take(self, whole: WholeRun) -> None:
        self.run_ids.append(whole.run.id)
        if len(whole.documents) > 1:
            self._noted.update(RowKey.of(each.run) for each in whole.documents)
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
        tree, store = self._tree, self._store
        note = msgspec.json.encode(self._noted)
        if self._noted and not store.create(self._note, note):  # which, unlike `write`, stages no file
            store.write(self._note, note)
        for _ in (threaded if tree.is_remote else map)(lambda file: tree.erase(file.name), self.files):
            pass
        rows = defaultdict(set, self.rows)
        if tree.is_remote:
            # An archiver may have read these documents already. Changing the day's file makes it start again.
            folders = {folder for folder, _ in self._loose}
            archiving = {folder for folder in folders if store.read(folder + ARCHIVE_TABLE) is not None}
            for (folder, day), keys in self._loose.items():
                if folder in archiving:
                    name = day_file(tree, folder, day).name
                    rows[name] = rows[name] | keys
        for name, keys in rows.items():
            _drop_rows(DayFile(tree, name, None), keys)
        if self._noted:
            tree.erase(self._note)


def _is_named_after(ids: set[str], file: File) -> bool:
    """Whether the name is that of one of these runs, or of a continuation, part or hint of one."""
    stem = file.base_name.partition(".")[0]
    return stem in ids or stem.rpartition("-")[0].removesuffix("-part") in ids


def _rows_among(archive: Archive, rows: Rows) -> dict[tuple[str, RowKey], list[str]]:
    """For each row, by its file's name and its key, the ids of its documents."""

    def question(files: list[DayFile]) -> dict[tuple[str, RowKey], list[str]]:
        found = rows_in(files, f"id, started, {IDS}", rows)
        return {(files[at].name, RowKey(run_id, started)): ids for at, run_id, started, ids in found}

    return archive.ask(rows, question)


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
