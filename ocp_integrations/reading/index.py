"""What a listing tells about loose documents without opening them.

It relies only on what survives a copy or a restore. A name that this library gave begins with the run's id,
which often holds the time when the run began. Where that misleads there is a hint (`storage.hints`), unless
release 0.1 wrote the document. And nothing in a document happened after its file was written.
"""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from heapq import nlargest, nsmallest
from itertools import chain, filterfalse
from math import inf
from operator import itemgetter

from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import File, Sources
from ocp_integrations.storage.hints import MAX_EARLIER_SECONDS, MAX_LATER_SECONDS, TIMED_ID, epoch_of

_TIMED_NAME = re.compile(rf"(?:.*/)??{TIMED_ID}\.ocp\.json", re.ASCII)
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ID_NAME = re.compile(rf"({TIMED_ID}|{_UUID}|(trace_|run-)[0-9a-f]{{32}})[\w.-]*\.ocp\.json")
_TIMED_LENGTH = len("20260501-100000-00000z-0123456789ab.ocp.json")
_SECOND = slice(-_TIMED_LENGTH, len("20260501-100000") - _TIMED_LENGTH)  # where the time is in a timed name
_MARK = -len("z-0123456789ab.ocp.json")
_random_end = itemgetter(slice(_MARK + 1, None))
_SECOND_FORMAT = "%Y%m%d-%H%M%S"

_MAX_SKEW_SECONDS = 3600  # between the clocks of a writer and of the store
_SAMPLES = 8


class Index:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._timed = {
            tree: list(filter(_TIMED_NAME.fullmatch, names)) for tree, names in sources.documents.items()
        }
        self._others = [
            File(tree, name)
            for tree, names in sources.documents.items()
            if len(names) > len(self._timed[tree])
            for name in filterfalse(_TIMED_NAME.fullmatch, names)
        ]
        self.count = sum(map(len, sources.documents.values()))

    def all(self) -> Iterator[File]:
        return (File(tree, name) for tree, names in self._sources.documents.items() for name in names)

    def started_in(self, since: float = -inf, until: float = inf) -> Iterator[File]:
        """The documents that may have begun between two epoch times."""
        first, last = second_of(since - MAX_LATER_SECONDS), second_of(until + MAX_EARLIER_SECONDS)
        for tree, names in self._timed.items():
            yield from (File(tree, name) for name in names if first <= name[_SECOND] <= last)
        if since == -inf:
            yield from self._others
            return
        oldest = oldest_write(since)
        yield from (file for file, at in zip(self._others, self._write_times, strict=True) if at >= oldest)

    def unmarked(self) -> Iterator[File]:
        """The documents whose names do not rule out that release 0.1 wrote them."""
        timed = ((tree, name) for tree, names in self._timed.items() for name in names if name[_MARK] != "z")
        return chain(map(File._make, timed), self._others)

    def have_parts(self, ids: set[str]) -> bool:
        """Whether each of these runs has a part, such as a hint."""
        return not ids or ids <= {file.base_name.rpartition("-part-")[0] for file in self._others}

    def named(self, starts: Collection[str]) -> Iterator[File]:
        """The documents whose file names begin with one of `starts`."""
        for length in set(map(len, starts)):
            start = slice(-_TIMED_LENGTH, length - _TIMED_LENGTH)
            for tree, names in self._timed.items() if length < _TIMED_LENGTH else ():
                yield from (File(tree, name) for name in names if name[start] in starts)
            yield from (file for file in self._others if file.base_name[:length] in starts)

    def freely_named(self) -> list[File]:
        """The documents whose names do not look like ids, so that they may hold any run."""
        return [file for file in self._others if not _ID_NAME.fullmatch(file.base_name)]

    @cached_property
    def sample(self) -> list[File]:
        """A few documents of each kind of name, to check that names tell the truth.

        They are chosen by the ends of their names, which are random, and the same in any copy.
        """
        found = nsmallest(_SAMPLES, self._others, key=lambda file: file.name[::-1])
        for tree, names in self._timed.items():
            unmarked = [name for name in names if name[_MARK] != "z"]
            for some in (names, unmarked):
                found += (File(tree, name) for name in nsmallest(_SAMPLES, some, key=_random_end))
        return found

    def start_of_last_named(self, count: int) -> float:
        """The epoch time since which `count` runs began, by their names; -inf if that leaves none out."""
        seconds = self._last_seconds(count + 1)
        return epoch_of(seconds[-2]) if len(seconds) > count else -inf

    def start_of_latest(self, count: int) -> float:
        """A guess at an epoch time since which `count` runs began; -inf if there may be fewer."""
        starts = nlargest(count, chain(map(epoch_of, self._last_seconds(count)), self._write_times))
        # A pipe's write time is infinite.
        return min(starts[-1], time.time()) if len(starts) == count else -inf

    def _last_seconds(self, count: int) -> list[str]:
        return nlargest(count, map(itemgetter(_SECOND), chain(*self._timed.values())))

    @cached_property
    def _write_times(self) -> list[float]:
        return [tree.written(name) for tree, name in self._others]


def is_misnamed(file: File, run: RunRecord, started: datetime | None) -> bool:
    """Whether the name promises another run, or another time, than the document holds."""
    if _TIMED_NAME.fullmatch(file.name):
        lag = started.timestamp() - epoch_of(file.name[_SECOND]) if started else inf
        is_own = file.name[-_TIMED_LENGTH:] == run.id + DOCUMENT_SUFFIX
        return not (is_own and -MAX_EARLIER_SECONDS <= lag <= MAX_LATER_SECONDS)
    return not file.base_name.startswith(run.id) and _ID_NAME.fullmatch(file.base_name) is not None


def written_since(since: float, files: Iterable[File], skew: float = _MAX_SKEW_SECONDS) -> list[File]:
    """The files that were written late enough to hold something from the epoch time `since` on."""
    if since == -inf:
        return list(files)
    oldest = oldest_write(since, skew)
    return [file for file in files if file.tree.written(file.name) >= oldest]


def oldest_write(since: float, skew: float = _MAX_SKEW_SECONDS) -> float:
    """The earliest write time of a file that holds something from `since` on, allowing for clock skew."""
    return min(since, time.time()) - skew


def day_in(run_id: str) -> str | None:
    """The day in a run id, if it is one of our timed ids."""
    return f"{run_id[:4]}-{run_id[4:6]}-{run_id[6:8]}" if re.match(TIMED_ID, run_id) else None


def second_of(epoch: float) -> str:
    """An epoch time as an id writes it. Times that no id can hold sort before or after all ids."""
    if not 0 <= epoch < 32e9:
        return "" if epoch < 0 else "9"
    return time.strftime(_SECOND_FORMAT, time.gmtime(epoch))
