"""Which files hold the same run, or parts of one."""

from collections import defaultdict

from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Skipped

_RunKey = tuple[str | None, str]  # a run's id is unique only for its producer
# The key, how full the copy is, the file, how the run began, and the id that it continues.
# A plain tuple, since it crosses between processes several times faster than a named one.
Head = tuple[_RunKey, tuple[bool, int, int], str, str, str | None]


def head_of(run: RunRecord, location: str) -> Head:
    fields = run.document.run
    fullness = (fields.ended_at is not None, len(run.attempts), len(run.signals))
    beginning = f"{fields.started_at} {run.attempts[0].id if run.attempts else ''}"
    return (run.producer, run.id), fullness, location, beginning, run.continues


class Copies:
    """Of a run's copies the fullest counts: an ended one before a snapshot, then the one with most in it."""

    def __init__(self) -> None:
        self.set_aside: set[str] = set()  # files that cannot be taken as they come
        self.families: list[list[str]] = []  # each a run and its continuations
        self.clashes: list[Skipped] = []
        self.repeated = 0
        self._fullest: dict[_RunKey, Head] = {}
        self._continues: dict[_RunKey, _RunKey] = {}

    def add(self, heads: list[Head]) -> None:
        for head in heads:
            key, fullness, _, _, continues = head
            known = self._fullest.setdefault(key, head)
            if known is not head:
                self._keep(*((head, known) if fullness > known[1] else (known, head)))
            if continues is not None:
                self._continues[key] = (key[0], continues)

    def _keep(self, kept: Head, dropped: Head) -> None:
        key, _, location, beginning, _ = dropped
        self._fullest[key] = kept
        self.set_aside.add(location)
        if kept[3].startswith(beginning):  # a snapshot may have no attempt yet
            self.repeated += 1
        else:
            self.clashes.append(
                Skipped(location, f"a run that began differently has the same id, {key[1]!r}")
            )

    def finish(self) -> None:
        families: dict[_RunKey, set[_RunKey]] = defaultdict(set)
        for key in self._continues:
            lineage = {key: None}
            while (earlier := self._continues.get(key)) and earlier not in lineage:
                lineage[key := earlier] = None
            if earlier is None:  # runs that continue each other in a circle stay apart
                families[key].update(lineage)
        for keys in families.values():
            locations = sorted(self._fullest[key][2] for key in keys if key in self._fullest)
            if len(locations) > 1:
                self.families.append(locations)
                self.set_aside.update(locations)
        self._fullest.clear()
