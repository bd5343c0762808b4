"""Turning a file that a dead process left in the spool into documents."""

from contextlib import ExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from ocp_integrations._guard import ignoring, raise_if_hosts
from ocp_integrations._trouble import warn_once
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import RunEnded
from ocp_integrations.storage import journal, merging, names
from ocp_integrations.storage.draft import Snapshot
from ocp_integrations.storage.names import JOURNAL_SUFFIX, LOCK_SUFFIX
from ocp_integrations.storage.sinks import Writes
from ocp_integrations.storage.spool import Spool


@dataclass
class Recovery:
    """One pass over a spool, and what came of it."""

    spool: Spool
    lost: list[str] = field(default_factory=list)  # documents of runs that a crash cut short
    finished: list[str] = field(default_factory=list)  # documents of runs that only waited to be stored
    in_use: int = 0  # files of live processes or of other users
    of_other_hosts: int = 0
    unreadable: list[str] = field(default_factory=list)
    _visited: set[str] = field(default_factory=set)  # the owners whose files were looked at

    def files(self, *, all_hosts: bool) -> list[str]:
        """The files to recover.

        Locks may not reach across hosts, so another host's finished runs are taken, but its open ones may
        still be alive.
        """
        host, found = names.this_host(), []
        for name in self.spool.files_of_others():
            if all_hosts or name.startswith(host) or not name.endswith(JOURNAL_SUFFIX):
                found.append(name)
            elif not self.spool.is_held(name):
                self.of_other_hosts += 1
        return found

    def store(self, name: str, writes: Writes, options: Json) -> None:
        """Store the runs in one file. After an `OSError`, the file is still there."""
        folder, owner = self.spool.folder(), names.owner_of(name)
        self._visited.add(owner)
        with ExitStack() as held:
            try:
                held.enter_context(folder.lock(owner + LOCK_SUFFIX))
                snapshots = journal.read(folder.read(name) or b"")
            except (BlockingIOError, PermissionError):  # its owner lives, or another recovery has it
                self.in_use += 1
                return
            crashed = name.endswith(JOURNAL_SUFFIX)
            stored = [each and self._store_run(each, crashed, writes, options) for each in snapshots]
            if all(stored):
                folder.remove(name)
            else:
                self.unreadable.append(folder.locate(name))

    def sweep(self) -> None:
        """Remove the locks of dead owners with no files left: those just recovered, and old ones."""
        if not self._visited:
            return
        folder = self.spool.folder()
        folder.sweep()
        found = folder.names()
        in_use = {names.owner_of(name) for name in found if not name.endswith(LOCK_SUFFIX)}
        for name in found:
            owner = names.owner_of(name)
            if owner not in in_use and (owner in self._visited or folder.is_debris(name)):
                with ignoring(OSError):
                    folder.lock(name).release()
                    folder.remove(name)

    def warn(self, output: str) -> None:
        for path in self.unreadable:
            warn_once(("unreadable", path), "Could not recover all runs in %s. Upgrade, or delete it.", path)
        if self.of_other_hosts:
            message = (
                "%d journal(s) of other hosts hold runs that %s lacks. "
                "If those hosts have stopped, run `ocp recover --all-hosts`."
            )
            warn_once(("other hosts", output), message, self.of_other_hosts, output)

    def _store_run(self, snapshot: Snapshot, crashed: bool, writes: Writes, options: Json) -> bool:
        """Store one recovered run. False if it is damaged, which does not hold up the others."""
        if crashed:
            ended = RunEnded(max(fact.at for fact in snapshot.facts), "lost", None, None)
            snapshot = replace(snapshot, facts=[*snapshot.facts, ended])
        try:
            saved = merging.save(snapshot, writes)
        except OSError:
            raise
        except Exception as error:
            raise_if_hosts(error)
            return False
        self.spool.folder().remove(names.document_name(snapshot.id))  # the spool's copy
        if writes.changes:
            (self.lost if crashed else self.finished).append(
                writes.store.locate(names.document_name(saved.id))
            )
            writes.publish(options)
        return True
