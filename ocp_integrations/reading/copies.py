"""Which files hold the same run, or parts of one."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple
from zlib import crc32

from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Skipped

_RunKey = tuple[str | None, str]  # a run's id is unique only for its producer


class Marks:
    """Four bytes for each run: enough to rule out that most have a copy or another part."""

    def __init__(self) -> None:
        self.of_ids = array("I")  # checksums, in the order of the runs
        self.linked: set[int] = set()  # those of continuations, and of the runs that they continue

    def noting(self, runs: Iterable[RunRecord]) -> Iterator[RunRecord]:
        for run in runs:
            self.of_ids.append(mark := crc32(run.id.encode()))
            if run.continues is not None:
                self.linked |= {mark, crc32(run.continues.encode())}
            yield run


def doubtful(marks: list[Marks]) -> set[int]:
    """The checksums of the runs that need a second look."""
    ordered = sorted(chain.from_iterable(each.of_ids for each in marks))
    repeated = {mark for mark, following in pairwise(ordered) if mark == following}
    return repeated.union(*(each.linked for each in marks))


class Head(NamedTuple):
    key: _RunKey
    fullness: tuple[bool, int, int]
    location: str
    beginning: str
    continues: str | None

    @classmethod
    def of(cls, run: RunRecord) -> "Head":
        fields = run.document.run
        fullness = (fields.ended_at is not None, len(run.attempts), len(run.signals))
        beginning = f"{fields.started_at} {run.attempts[0].id if run.attempts else ''}"
        return cls((run.producer, run.id), fullness, run.location or "", beginning, run.continues)


class Copies:
    """Of a run's copies the fullest counts: an ended one before a snapshot, then the one with most in it."""

    def __init__(self, heads: Iterable[Head]) -> None:
        self.set_aside: set[str] = set()  # files that cannot be taken as they come
        self.families: list[list[str]] = []  # each a run and its continuations
        self.clashes: list[Skipped] = []
        self.repeated = 0
        self._fullest: dict[_RunKey, Head] = {}
        self._continues: dict[_RunKey, _RunKey] = {}
        for head in heads:
            self._add(head)
        self._find_families()

    def _add(self, head: Head) -> None:
        known = self._fullest.setdefault(head.key, head)
        if known is not head:
            self._keep(*((head, known) if head.fullness > known.fullness else (known, head)))
        if head.continues is not None:
            self._continues[head.key] = (head.key[0], head.continues)

    def _keep(self, kept: Head, dropped: Head) -> None:
        key, _, location, beginning, _ = dropped
        self._fullest[key] = kept
        self.set_aside.add(location)
        if kept.beginning.startswith(beginning):  # a snapshot may have no attempt yet
            self.repeated += 1
        else:
            self.clashes.append(
                Skipped(location, f"a run that began differently has the same id, {key[1]!r}")
            )

    def _find_families(self) -> None:
        families: dict[_RunKey, set[_RunKey]] = defaultdict(set)
        for key in self._continues:
            lineage = {key: None}
            while (earlier := self._continues.get(key)) and earlier not in lineage:
                lineage[key := earlier] = None
            if earlier is None:  # runs that continue each other in a circle stay apart
                families[key].update(lineage)
        for keys in families.values():
            locations = sorted(self._fullest[key].location for key in keys if key in self._fullest)
            if len(locations) > 1:
                self.families.append(locations)
                self.set_aside.update(locations)
