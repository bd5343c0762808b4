"""Erasing what runs leave beside their documents: aliases, journals, spooled and staged files."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.reading.parse import UnreadableError, parse
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Skipped
from ocp_integrations.reading.workers import threaded
from ocp_integrations.storage import journal, names, open_store
from ocp_integrations.storage.draft import Snapshot
from ocp_integrations.storage.folder import Folder
from ocp_integrations.storage.location import checked_location
from ocp_integrations.storage.rendering import render
from ocp_integrations.storage.spool import Spool
from ocp_integrations.storage.tree import Tree

_BLANK = b'["0"]'  # a journal's line that says nothing
_SEGMENT = re.compile(rb'\["(\w+)"')
_STORED = re.compile(rb'^\["(\w+)"\] *\n', re.MULTILINE)  # the line that ends a segment
_RUN_ID = re.compile(rb'"run":\{"id":"([^"]+)"')


class Remnants:
    """Erases the remnants of the runs with `ids`, and of any that `matches` and has no document yet.

    An id in `reused` now means a run that stays, and so do the aliases and resumes that name it.

    Attributes:
        journals: How many files held some of those runs' facts.
        aliases: How many aliases named one of them.
        running: The ids of those that a live process has yet to store. Their journals stay.
        skipped: The journals that could not be read.
    """

    def __init__(
        self,
        tree: Tree,
        ids: set[str],
        reused: set[str],
        matches: Callable[[RunRecord], bool],
        *,
        dry_run: bool,
    ) -> None:
        self._tree, self._ids, self._matches, self._dry_run = tree, ids - reused, matches, dry_run
        self._reused = reused
        self.skipped: list[Skipped] = []
        self.journals = self.aliases = 0
        self.running: set[str] = set()

    def erase(self, folder: str, spool_folder: str | None) -> None:
        output = checked_location(self._tree.locate(folder) or ".")
        aliases = self._aliases(folder)
        resumed_as = self._ids | {alias for alias, targets in aliases.items() if targets[-1] in self._ids}
        spool = Spool((output, spool_folder))
        work = spool.folder()
        for name in work.names():
            if name.endswith((names.JOURNAL_SUFFIX, names.PENDING_SUFFIX, names.STAGED_SUFFIX)):
                self._erase_facts(work, name, resumed_as, is_live=spool.is_held(name))
            elif name.endswith(DOCUMENT_SUFFIX):  # the copy of a run that waits for its upload
                self._erase_copy(work, name)
        if not self._tree.is_remote:
            documents = Folder(output)
            for name in documents.names():
                if name.endswith(names.STAGED_SUFFIX):
                    self._erase_copy(documents, name)
        for alias, targets in aliases.items():
            self._erase_alias(folder, alias, targets)

    def _aliases(self, folder: str) -> dict[str, list[str]]:
        store, under = open_store(self._tree.root), f"{folder}{names.ALIASES}/"
        found = self._tree.names(under)
        contents = (threaded if self._tree.is_remote else map)(store.read, found)
        aliases = {
            name.removeprefix(under): names.alias_targets(data)
            for name, data in zip(found, contents, strict=True)
        }
        return {alias: targets for alias, targets in aliases.items() if targets}

    def _erase_alias(self, folder: str, alias: str, targets: list[str]) -> None:
        if self._ids.isdisjoint(targets):
            return
        self.aliases += 1
        name = folder + names.alias_name(alias)
        if self._dry_run:
            return
        if targets[-1] in self._ids:  # else a resume would go on with an older run
            self._tree.erase(name)
        else:
            open_store(self._tree.root).update(name, partial(_without, self._ids))

    def _erase_facts(self, work: Folder, name: str, resumed_as: set[str], *, is_live: bool) -> None:
        """Blank matching runs' lines in place and at the same length, since the owner may be appending."""
        with suppress(FileNotFoundError), open(work.locate(name), "rb" if self._dry_run else "r+b") as file:
            data = file.read()
            stored = {each.decode() for each in _STORED.findall(data)}
            snapshots = journal.read(_STORED.sub(b"", data))
            if not all(snapshots):
                self.skipped.append(Skipped(work.locate(name), "damaged, or from a later release"))
            doomed = set()
            for snapshot in filter(None, snapshots):
                is_stored = snapshot.segment in stored
                has_document = (is_stored or snapshot.resumed) and snapshot.id in resumed_as
                if not (has_document or self._is_match(snapshot, resumed_as)):
                    continue
                if is_live and not is_stored:
                    self.running.add(snapshot.id)
                else:
                    doomed.add(snapshot.segment)
                    self._ids |= {snapshot.id} - self._reused
            self.journals += bool(doomed)
            if self._dry_run or not doomed:
                return
            file.seek(0)
            # in one write, so that a kill does not leave facts without the header that says whose they are
            file.write(b"\n".join(_blanked(line, doomed) for line in data.split(b"\n")))
        if doomed and not is_live and all(each and each.segment in doomed | stored for each in snapshots):
            work.remove(name)

    def _is_match(self, snapshot: Snapshot, resumed_as: set[str]) -> bool:
        run = parse(render(snapshot.id, {snapshot.segment: snapshot.facts}, snapshot.prices))
        return run.continues in resumed_as or self._matches(run)

    def _erase_copy(self, folder: Folder, name: str) -> None:
        data = folder.read(name) or b""
        found = _RUN_ID.search(data)
        is_doomed = found is not None and found[1].decode(errors="replace") in self._ids
        with suppress(UnreadableError):
            run = parse(data)
            is_doomed = is_doomed or run.continues in self._ids or self._matches(run)
        self.journals += is_doomed
        if is_doomed and not self._dry_run:
            folder.remove(name)


def _blanked(line: bytes, segments: set[str]) -> bytes:
    found = _SEGMENT.match(line)
    return _BLANK.ljust(len(line))[: len(line)] if found and found[1].decode() in segments else line


def _without(ids: set[str], alias: bytes | None) -> bytes | None:
    return alias and names.alias_content([each for each in names.alias_targets(alias) if each not in ids])
