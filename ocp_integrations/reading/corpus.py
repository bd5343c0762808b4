"""Many documents read as runs: each run once, with its continuations, in little memory."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from ocp_integrations.reading.continuations import joined
from ocp_integrations.reading.parse import UnreadableError, parse, read_file
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Location, Skipped, Sources, default_location
from ocp_integrations.reading.workers import mapped

T = TypeVar("T")
Stage = Callable[[Iterator[RunRecord]], Iterator[RunRecord]]
Progress = Callable[[int, int], None]  # files done, files in all

_CHUNK_FILES = 500


class Corpus:
    """The runs in some files, folders and URLs; by default in `OCP_OUTPUT`, else `ocp-runs`.

    Iterate over it for the runs. After that, `skipped` names each file that could not be read and
    `repeated` counts the copies of runs that were left out. `stages` filter or change the runs.
    `newest_objects` limits what is fetched from each URL.
    """

    def __init__(
        self,
        *locations: Location,
        stages: Iterable[Stage] = (),
        workers: int = 1,
        progress: Progress | None = None,
        newest_objects: int | None = None,
    ) -> None:
        self.locations = [os.fspath(each) for each in locations] or [default_location()]
        self._sources = Sources(self.locations, newest_objects)
        self._stages = tuple(stages)
        self._workers = workers
        self._progress = progress or (lambda done, total: None)
        self.skipped = list(self._sources.skipped)
        self.repeated = 0
        self.files_read = 0

    def __iter__(self) -> Iterator[RunRecord]:
        chunks = self._chunks()
        plan, _ = self._survey(chunks, _drain, ())
        for done, chunk in enumerate(chunks):
            self._progress(done * _CHUNK_FILES, len(self._sources.files))
            yield from _staged(self._read(path for path in chunk if path not in plan.set_aside), self._stages)
        yield from self._joined_runs(plan)

    def summaries(self, summarize: Callable[[Iterator[RunRecord]], T]) -> Iterator[T]:
        """`summarize` over disjoint sets of runs that make up the whole. With workers it must pickle.

        Copies and continuations are rare, so all files are summarized as they come, and only the
        chunks that turn out to hold one are done again.
        """
        chunks = self._chunks()
        plan, summaries = self._survey(chunks, summarize, self._stages)
        again = []
        for chunk, summary in zip(chunks, summaries, strict=True):
            if plan.set_aside.isdisjoint(chunk):
                yield summary
            else:
                again.append([path for path in chunk if path not in plan.set_aside])
        for reading in mapped(partial(_read_chunk, summarize, self._stages), again, self._workers):
            yield reading.summary
        yield summarize(self._joined_runs(plan))

    def _chunks(self) -> list[list[str]]:
        files = list(dict.fromkeys(self._sources.files))
        return [files[start : start + _CHUNK_FILES] for start in range(0, len(files), _CHUNK_FILES)]

    def _survey(
        self,
        chunks: list[list[str]],
        summarize: Callable[[Iterator[RunRecord]], T],
        stages: tuple[Stage, ...],
    ) -> tuple["_Plan", list[T]]:
        plan, summaries, skipped = _Plan(), [], []
        for reading in mapped(partial(_read_chunk, summarize, stages), chunks, self._workers):
            summaries.append(reading.summary)
            skipped += reading.skipped
            plan.add(reading.heads)
            self._progress(
                min(len(summaries) * _CHUNK_FILES, len(self._sources.files)), len(self._sources.files)
            )
        plan.join()
        self.repeated = plan.repeated
        self.files_read = sum(map(len, chunks)) - len(skipped)
        self.skipped = self._sources.skipped + [
            Skipped(self._shown(path), reason) for path, reason in (*skipped, *plan.clashes)
        ]
        return plan, summaries

    def _shown(self, path: str) -> str:
        return self._sources.urls.get(path, path)

    def _read(self, paths: Iterable[str]) -> Iterator[RunRecord]:
        for path in paths:
            try:
                yield parse(read_file(path), self._shown(path))
            except UnreadableError as error:
                if (skipped := Skipped(self._shown(path), str(error))) not in self.skipped:
                    self.skipped.append(skipped)

    def _joined_runs(self, plan: "_Plan") -> Iterator[RunRecord]:
        families = (list(self._read(paths)) for paths in plan.families)
        return _staged((joined(parts) for parts in families if parts), self._stages)


# Plain tuples, since they pickle several times faster than named ones.
_RunKey = tuple[str | None, str]  # a run's id is unique only for its producer
_Fullness = tuple[bool, int, int]
_Head = tuple[_RunKey, _Fullness, str, str | None, str | None]  # ..., path, start, the id that it continues


@dataclass
class _Reading(Generic[T]):
    summary: T
    heads: list[_Head]
    skipped: list[Skipped]


@dataclass
class _Plan:
    """Which files cannot be taken as they come."""

    set_aside: set[str] = field(default_factory=set)
    families: list[list[str]] = field(default_factory=list)
    clashes: list[Skipped] = field(default_factory=list)
    repeated: int = 0
    _fullest: dict[_RunKey, _Head] = field(default_factory=dict)

    def add(self, heads: list[_Head]) -> None:
        for head in heads:
            known = self._fullest.setdefault(head[0], head)
            if known is not head:
                kept, dropped = (head, known) if head[1] > known[1] else (known, head)
                self._fullest[head[0]] = kept
                self._drop(dropped, kept)

    def _drop(self, dropped: _Head, kept: _Head) -> None:
        (_, run_id), _, path, start, _ = dropped
        self.set_aside.add(path)
        if start == kept[3]:
            self.repeated += 1
        else:
            self.clashes.append(Skipped(path, f"another run, with another start, has the id {run_id!r}"))

    def join(self) -> None:
        continues = {key: (key[0], head[4]) for key, head in self._fullest.items() if head[4] is not None}
        families = defaultdict(set)
        for key in continues:
            lineage = [key]
            while (earlier := continues.get(lineage[-1])) and earlier not in lineage:
                lineage.append(earlier)
            families[min(lineage) if earlier else lineage[-1]].update(lineage)
        for keys in families.values():
            paths = sorted(self._fullest[key][2] for key in keys if key in self._fullest)
            if len(paths) > 1 and self.set_aside.isdisjoint(paths):
                self.families.append(paths)
                self.set_aside.update(paths)
        self._fullest = {}


def _read_chunk(
    summarize: Callable[[Iterator[RunRecord]], T], stages: tuple[Stage, ...], paths: list[str]
) -> _Reading[T]:
    heads: list[_Head] = []
    skipped = []

    def runs() -> Iterator[RunRecord]:
        for path in paths:
            try:
                run = parse(read_file(path), path)
            except UnreadableError as error:
                skipped.append(Skipped(path, str(error)))
                continue
            fields = run.document.run
            fullness = (fields.ended_at is not None, len(run.attempts), len(run.signals))
            heads.append(((run.producer, run.id), fullness, path, fields.started_at, run.continues))
            yield run

    return _Reading(summarize(_staged(runs(), stages)), heads, skipped)


def _staged(runs: Iterator[RunRecord], stages: tuple[Stage, ...]) -> Iterator[RunRecord]:
    for stage in stages:
        runs = stage(runs)
    return runs


def _drain(runs: Iterator[RunRecord]) -> None:
    for _ in runs:
        pass
