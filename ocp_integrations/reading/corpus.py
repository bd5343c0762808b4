"""Many documents read as runs: each run once, with its continuations, in little memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

from ocp_integrations.reading.continuations import joined
from ocp_integrations.reading.copies import Copies, Head, Marks, doubtful
from ocp_integrations.reading.parse import UnreadableError, parse, read_file
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Files, Skipped, Sources, default_location
from ocp_integrations.reading.workers import mapped

T = TypeVar("T")
Stage = Callable[[Iterator[RunRecord]], Iterator[RunRecord]]
Summarize = Callable[[Iterator[RunRecord]], T]
Progress = Callable[[int, int], None]  # files done, files in all


class Corpus:
    """The runs in some files, folders and URLs; by default in `OCP_OUTPUT`, else `ocp-runs`.

    Iterate over it for the runs. After that, `skipped` names each file that could not be read and
    `repeated` counts the copies of runs that were left out. `stages` filter or change the runs, and
    `newest_objects` limits what is fetched from each URL.
    """

    def __init__(
        self,
        *locations: str | os.PathLike[str],
        stages: Iterable[Stage] = (),
        workers: int = 1,
        progress: Progress | None = None,
        newest_objects: int | None = None,
    ) -> None:
        self.locations = [os.fspath(each) for each in locations] or [default_location()]
        self.skipped: list[Skipped] = []
        self.repeated = 0
        self.files_read = 0
        self._sources = Sources(self.locations, newest_objects)
        self._stages = tuple(stages)
        self._workers = workers
        self._progress = progress

    def __iter__(self) -> Iterator[RunRecord]:
        copies, _ = self._survey(partial(deque, maxlen=0), ())
        left_out = copies.set_aside | {each.path for each in self.skipped}
        for chunk in self._with_progress(self._sources.chunks):
            yield from staged(_read(_without(chunk, left_out), self.skipped), self._stages)
        yield from self._joined_runs(copies)

    def summaries(self, summarize: Summarize[T]) -> Iterator[T]:
        """`summarize` over disjoint sets of runs that make up the whole. With workers it must pickle.

        Copies and continuations are rare, so all files are summarized as they come, and only the
        chunks that turn out to hold one are done again.
        """
        copies, summaries = self._survey(summarize, self._stages)
        again = []
        for chunk in self._sources.chunks:
            summary = summaries.popleft()
            if copies.set_aside.isdisjoint(chunk):
                yield summary
            elif rest := _without(chunk, copies.set_aside):
                again.append(rest)
        for summary, _, _ in mapped(partial(_read_chunk, summarize, self._stages), again, self._workers):
            yield summary
        yield summarize(self._joined_runs(copies))

    def _survey(self, summarize: Summarize[T], stages: Iterable[Stage]) -> tuple[Copies, deque[T]]:
        summaries: deque[T] = deque()
        marks = []
        unreadable = []
        readings = mapped(partial(_read_chunk, summarize, stages), self._sources.chunks, self._workers)
        for summary, chunk_marks, skipped in self._with_progress(readings):
            summaries.append(summary)
            marks.append(chunk_marks)
            unreadable += skipped
        self.files_read = sum(len(each.of_ids) for each in marks)
        second_look = self._sources.chunked(self._doubtful(marks, {each.path for each in unreadable}))
        copies = Copies(chain.from_iterable(mapped(_heads, second_look, self._workers)))
        self.skipped = [*self._sources.skipped, *unreadable, *copies.clashes]
        self.repeated = copies.repeated
        return copies, summaries

    def _doubtful(self, marks: list[Marks], unreadable: set[str]) -> Iterator[str]:
        wanted = doubtful(marks)
        for chunk, each in zip(self._sources.chunks, marks, strict=True):
            if not wanted.isdisjoint(each.of_ids):
                files = zip(_without(chunk, unreadable), each.of_ids, strict=True)
                yield from (file for file, mark in files if mark in wanted)

    def _with_progress(self, results: Iterable[T]) -> Iterator[T]:
        """For one result a chunk."""
        done = 0
        for result, chunk in zip(results, self._sources.chunks, strict=True):
            yield result
            if self._progress:
                self._progress(done := done + len(chunk), self._sources.count)

    def _joined_runs(self, copies: Copies) -> Iterator[RunRecord]:
        parts = (list(_read(self._sources.files_at(family), self.skipped)) for family in copies.families)
        return staged(map(joined, filter(None, parts)), self._stages)


def staged(runs: Iterator[RunRecord], stages: Iterable[Stage]) -> Iterator[RunRecord]:
    for stage in stages:
        runs = stage(runs)
    return runs


def _read_chunk(
    summarize: Summarize[T], stages: Iterable[Stage], files: Files
) -> tuple[T, Marks, list[Skipped]]:
    marks = Marks()
    skipped: list[Skipped] = []
    runs = marks.noting(_read(files, skipped))
    summary = summarize(staged(runs, stages))
    deque(runs, maxlen=0)  # a stage may stop early, and each file needs its mark
    return summary, marks, skipped


def _heads(files: Files) -> list[Head]:
    return list(map(Head.of, _read(files, [])))


def _read(files: Files, skipped: list[Skipped]) -> Iterator[RunRecord]:
    for location, path in files.items():
        try:
            yield parse(read_file(path), location)
        except UnreadableError as error:
            skipped.append(Skipped(location, str(error)))


def _without(files: Files, locations: set[str]) -> Files:
    return {location: path for location, path in files.items() if location not in locations}
