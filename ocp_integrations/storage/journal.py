"""Facts on disk: the journal of open runs, and the lines that it shares with spooled runs.

Each line is JSON and begins with a segment: `[segment, {header}]` says which run the segment is of,
`[segment, kind, *fields]` is a fact, and `[segment]` says that the segment is safe elsewhere.
"""

import json
from math import inf
from typing import Any, NamedTuple

from ocp_integrations._guard import guarded, ignoring
from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.prices import Prices
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import log as logs
from ocp_integrations.storage.background import RETRY_SECONDS, Worker
from ocp_integrations.storage.draft import Draft, Snapshot, State
from ocp_integrations.storage.greenlets import new_lock, pause
from ocp_integrations.storage.names import JOURNAL_SUFFIX, derived_run_id
from ocp_integrations.storage.spool import OwnFile, Spool

_GATHER_SECONDS = 0.06  # facts come in bursts, and each burst should cost one write
_MIN_WASTE = 10_000  # the file is rewritten only once it has more facts of finished runs than this


class _Written(NamedTuple):
    facts: int = 0
    heading: object = None  # what its last header was made from


class Journal:
    """One file for all open runs of a destination, so that a busy process pays for few writes."""

    def __init__(self, spool: Spool, output: str) -> None:
        self._spool, self._output = spool, output
        self._followed: set[Draft] = set()
        self.wake = Worker(self._catch_up, gathers=_GATHER_SECONDS).wake  # call it when a run has news
        self._lock = new_lock()  # guards the file and the attributes below
        self._file: OwnFile | None = None
        self._written: dict[Draft, _Written] = {}
        # the facts of finished runs in the file; infinite if the file must be rewritten before any append
        self._waste = inf

    def follow(self, draft: Draft) -> None:
        """Have the run's new facts written in the background."""
        if (former := draft.journal) is not self:
            if former:  # the run has been given another output
                former.forget(draft)
            self._followed.add(draft)
            draft.journal = self
            self.wake()

    def forget(self, draft: Draft, *, at_once: bool = False) -> None:
        self._followed.discard(draft)
        draft.journal = None
        if at_once and not self._lock.locked():
            with self._lock:
                self._drop_finished()
        if self._lock.locked() or self._file:
            self.wake()

    def wait_until_tidy(self) -> None:
        """Drop finished runs from the file, from a background thread.

        The wait is bounded, since the lock's holder may have been interrupted by a signal handler that is
        waiting for us.
        """
        if (self._file or self._lock.locked()) and self._lock.acquire(timeout=0.5):
            try:
                self._drop_finished()
            finally:
                self._lock.release()

    def _catch_up(self) -> None:
        try:
            with self._lock:
                self._drop_finished()
                if self._waste < inf:
                    self._append(self._news())
                if self._waste > max(_MIN_WASTE, sum(each.facts for each in self._written.values())):
                    self._write_anew()
        except OSError as error:
            message = (
                "Could not write the crash journal for %s (%s), so a crash would lose open runs. "
                "Make room or grant access, or choose another folder with output= (spool= for a URL)."
            )
            warn_once(("journal", error.errno), message, self._output, error.strerror)
            pause(RETRY_SECONDS)
            self.wake()

    def _drop_finished(self) -> None:
        finished = self._written.keys() - self._followed.copy()
        for draft in finished:
            self._waste += self._written.pop(draft).facts
        if finished and self._written:
            self._append(b"".join(_line([draft.segment]) for draft in finished))
        elif self._file and not self._written:
            self._waste = inf
            self._file.remove()
            self._file = None

    def _append(self, data: bytes) -> None:
        if self._file and data and self._waste < inf:
            waste, self._waste = self._waste, inf
            with ignoring(OSError):  # on failure the file is rewritten, which also restores a deleted folder
                self._file.folder.append(self._file.name, data)
                self._waste = waste

    def _write_anew(self) -> None:
        self._written, self._waste = {}, inf
        if data := self._news():
            self._file, self._waste = self._spool.keep(JOURNAL_SUFFIX, data, replacing=self._file), 0

    def _news(self) -> bytes:
        return b"".join(filter(None, map(self._news_of, self._followed.copy())))

    @guarded
    def _news_of(self, draft: Draft) -> bytes | None:
        """The lines that the file lacks. From here on they count as written."""
        written = self._written.get(draft, _Written())
        if len(draft.facts) == written.facts or draft.state is State.EMPTY:
            return None
        run = draft.snapshot(written.facts)
        heading = run.id, run.resumed, run.aliases, run.prices
        data = lines_of(run, with_header=heading != written.heading)
        self._written[draft] = _Written(written.facts + len(run.facts), heading)
        return data


def lines_of(snapshot: Snapshot, *, with_header: bool = True) -> bytes:
    rows = logs.to_rows(snapshot.facts)
    if with_header:
        header = {
            "version": logs.VERSION,
            "id": snapshot.id,
            "resumed": snapshot.resumed,
            "aliases": snapshot.aliases,
            "placed": snapshot.state is State.STORED,
            "prices": snapshot.prices.as_mapping,
        }
        rows.insert(0, [header])
    return b"".join([_line([snapshot.segment, *row]) for row in rows])


def read(data: bytes) -> list[Snapshot | None]:
    """The runs in a file, up to where it was cut.

    None stands for a damaged run, or one of a later release.
    """
    headers: dict[str, Json] = {}
    rows: dict[str, list[list[Any]]] = {}
    try:
        # The last line may be cut. After a power cut, a file can also end in zeros.
        for segment, *row in map(json.loads, data.partition(b"\0")[0].split(b"\n")[:-1]):
            if not row:
                headers.pop(segment, None)
                rows.pop(segment, None)
            elif isinstance(row[0], dict):
                headers[segment] = row[0]
            else:
                rows.setdefault(segment, []).append(row)
    except logs.UNDECODABLE:
        return [None]
    return [_snapshot(segment, headers.get(segment, {}), rows[segment]) for segment in rows]


def _snapshot(segment: str, header: Json, rows: list[list[Any]]) -> Snapshot | None:
    with ignoring(*logs.UNDECODABLE):
        if header["version"] == logs.VERSION and segment.isalnum():
            return Snapshot(
                derived_run_id(header["id"]),
                segment,
                header["resumed"],
                tuple(map(derived_run_id, header["aliases"])),
                State.STORED if header["placed"] else State.SENT,
                Prices(header["prices"]),
                logs.from_rows(rows),
                earlier={},
            )
    return None


def _line(row: list[Any]) -> bytes:
    return logs.to_json(row) + b"\n"
