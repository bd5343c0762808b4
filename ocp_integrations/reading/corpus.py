"""Many documents read as runs: each run once, with its continuations, in little memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from ocp_integrations.reading.continuations import joined
from ocp_integrations.reading.copies import Copies, Head, head_of
from ocp_integrations.reading.parse import UnreadableError, parse, read_file
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Files, Skipped, Sources, default_location
from ocp_integrations.reading.workers import mapped

T = TypeVar("T")
Stage = Callable[[Iterator[RunRecord]], Iterator[RunRecord]]
Summarize = Callable[[Iterator[RunRecord]], T]
Progress = Callable[[int, int], None]  # files done, files in all

_CHUNK_FILES = 500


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
        chunks = self._chunks()
        copies, _ = self._survey(chunks, partial(deque, maxlen=0), ())
        left_out = copies.set_aside | {each.path for each in self.skipped}
        for chunk in self._with_progress(chunks):
            yield from staged(_read(_without(chunk, left_out), self.skipped, []), self._stages)
        yield from self._joined_runs(copies)

    def summaries(self, summarize: Summarize[T]) -> Iterator[T]:
        """`summarize` over disjoint sets of runs that make up the whole. With workers it must pickle.

        Copies and continuations are rare, so all files are summarized as they come, and only the
        chunks that turn out to hold one are done again.
        """
        chunks = self._chunks()
        copies, summaries = self._survey(chunks, summarize, self._stages)
        again = []
        for chunk, summary in zip(chunks, summaries, strict=True):
            if copies.set_aside.isdisjoint(chunk):
                yield summary
            elif rest := _without(chunk, copies.set_aside):
                again.append(rest)
        for summary, _, _ in mapped(partial(_read_chunk, summarize, self._stages), again, self._workers):
            yield summary
        yield summarize(self._joined_runs(copies))

    def _chunks(self) -> list[Files]:
        files = iter(self._sources.files.items())
        return list(iter(lambda: dict(islice(files, _CHUNK_FILES)), {}))

    def _survey(
        self, chunks: list[Files], summarize: Summarize[T], stages: Iterable[Stage]
    ) -> tuple[Copies, list[T]]:
        copies, summaries = Copies(), []
        self.skipped, self.files_read = list(self._sources.skipped), 0
        readings = mapped(partial(_read_chunk, summarize, stages), chunks, self._workers)
        for summary, heads, skipped in self._with_progress(readings):
            summaries.append(summary)
            copies.add(heads)
            self.skipped += skipped
            self.files_read += len(heads)
        copies.finish()
        self.skipped += copies.clashes
        self.repeated = copies.repeated
        return copies, summaries

    def _with_progress(self, chunks: Iterable[T]) -> Iterator[T]:
        total = len(self._sources.files)
        for done, chunk in enumerate(chunks, 1):
            yield chunk
            if self._progress:
                self._progress(min(done * _CHUNK_FILES, total), total)

    def _joined_runs(self, copies: Copies) -> Iterator[RunRecord]:
        files = self._sources.files
        families = ({location: files[location] for location in family} for family in copies.families)
        parts = (list(_read(family, self.skipped, [])) for family in families)
        return staged(map(joined, filter(None, parts)), self._stages)


def staged(runs: Iterator[RunRecord], stages: Iterable[Stage]) -> Iterator[RunRecord]:
    for stage in stages:
        runs = stage(runs)
    return runs


def _read_chunk(
    summarize: Summarize[T], stages: Iterable[Stage], files: Files
) -> tuple[T, list[Head], list[Skipped]]:
    heads: list[Head] = []
    skipped: list[Skipped] = []
    return summarize(staged(_read(files, skipped, heads), stages)), heads, skipped


def _read(files: Files, skipped: list[Skipped], heads: list[Head]) -> Iterator[RunRecord]:
    for location, path in files.items():
        try:
            run = parse(read_file(path), location)
        except UnreadableError as error:
            skipped.append(Skipped(location, str(error)))
        else:
            heads.append(head_of(run, location))
            yield run


def _without(files: Files, locations: set[str]) -> Files:
    return {location: path for location, path in files.items() if location not in locations}
