"""Visits each of some runs once, whether it is loose, archived or both."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Generic, TypeVar

from ocp_integrations.reading.archived import Archive, Matches, Rows
from ocp_integrations.reading.chunks import Chunk, Member, Summarize, read_chunk, read_documents
from ocp_integrations.reading.copies import WholeRun, resolve
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import File
from ocp_integrations.reading.survey import Survey
from ocp_integrations.reading.workers import mapped

T = TypeVar("T")

_ROWS_FOR_WORKERS = 4000


class Scan(Generic[T]):
    """Yields the runs that a `Survey` found.

    Read the loose runs before `rest`, which gives the archive's other rows. Runs outside the survey's rows
    may come too, and may lack parts, so filter the result.
    """

    def __init__(self, survey: Survey[T]) -> None:
        self.survey = survey
        self.archive = Archive(survey.sources)
        self._aside: list[Member] = []

    @property
    def rest(self) -> Rows:
        return replace(self.survey.rows, but=self.survey.counted)

    def loose_summaries(self) -> Iterator[T]:
        """Summaries of the loose runs.

        The survey's are reused, except for chunks with a member of a family.
        """
        survey, again = self.survey, []
        for files, chunk in survey.chunks:
            if survey.is_all_whole(chunk):
                yield chunk.summary
            elif whole := self._whole_members(files, chunk):
                again.append(whole)
        files_again = [_files(members) for members in again]
        chunks = mapped(partial(read_chunk, survey.summarize), files_again, survey.workers)
        for members, chunk in zip(again, chunks, strict=True):
            self._note(members, chunk)
            yield chunk.summary
        yield survey.summarize(each.run for each in self._families())

    def archived_summaries(self) -> Iterator[T]:
        """Summaries of the archived runs, read from their documents, for what the columns cannot answer."""
        yield from self.summaries_of(self.archive.matches(self.rest))

    def summaries_of(self, matches: list[Matches]) -> Iterator[T]:
        is_much = sum(len(each.numbers) for each in matches) >= _ROWS_FOR_WORKERS
        workers = self.survey.workers if is_much else 1
        return mapped(partial(_summary, self.survey.summarize), matches, workers, items_a_worker=1)

    def loose_runs(self) -> Iterator[WholeRun]:
        """The loose runs, including the archived ones that have a loose part or copy."""
        for files, chunk in self.survey.chunks:
            members, notes = self._whole_members(files, chunk), Chunk(None)
            for document in read_documents(_files(members), notes):
                yield WholeRun(document.run, [document], [])
            self._note(members, notes)
        yield from self._families()

    def archived_runs(self, *, last_day_first: bool = False) -> Iterator[WholeRun]:
        for matches in self.archive.matches(self.rest)[:: -1 if last_day_first else 1]:
            yield from _runs(matches)

    def _whole_members(self, files: list[File], chunk: Chunk[T]) -> list[Member]:
        members = list(chunk.members(files))
        self._aside += (each for each in members if not self.survey.is_whole(each.head))
        return [each for each in members if self.survey.is_whole(each.head)]

    def _note(self, members: list[Member], chunk: "Chunk[T] | Chunk[None]") -> None:
        """Record a re-read chunk.

        A document that has vanished since the survey is looked for in the archive.
        """
        self.survey.note(_files(members), chunk)
        self._aside += (members[at] for at in chunk.gone)

    def _families(self) -> Iterator[WholeRun]:
        resolved = self.survey.resolved(self.survey.families(self._aside))
        return chain.from_iterable(each.runs for each in resolved)


def ignore(runs: Iterator[RunRecord]) -> None:
    """A summary that keeps nothing, for a survey that only groups the documents."""


def _files(members: list[Member]) -> list[File]:
    return [each.file for each in members if each.file]


def _runs(matches: Matches) -> Iterator[WholeRun]:
    return (run for documents in matches.documents() for run in resolve(documents).runs)


def _summary(summarize: Summarize[T], matches: Matches) -> T:
    return summarize(each.run for each in _runs(matches))
