"""Loose and archived documents read as runs: each run once, with its continuations, in little memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain, count, takewhile
from operator import and_
from typing import Any, TypeVar

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import flat, picking
from ocp_integrations.reading.archived import Rows, matches_in
from ocp_integrations.reading.archived_sums import archived_sums
from ocp_integrations.reading.chunks import Summarize
from ocp_integrations.reading.database import Database, listed
from ocp_integrations.reading.index import Index
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.scan import Scan, ignore
from ocp_integrations.reading.selection import Selection
from ocp_integrations.reading.sources import DayFile, Skipped, Sources, default_location
from ocp_integrations.reading.sums import Question, Sums, sums_of
from ocp_integrations.reading.survey import Progress, Survey

T = TypeVar("T")
Stage = Callable[[Iterator[RunRecord]], Iterator[RunRecord]]


class Corpus:
    """The runs in some files, folders and URLs, whether loose or archived. Iterate over it for them.

    Args:
        locations: By default `OCP_OUTPUT`, else `ocp-runs`. They are listed at once.
        stages: Functions that filter or change the runs. Put `Selection`s first: runs that they rule out
            are not read. With no other stage, sums and rankings come from the archive's columns, which
            takes a second or two for a million runs. So do sums after `Repricing` and `WhatIf`. Any other
            stage needs every archived document.
        workers: How many processes may read.
        progress: Called with the number of files read, and the number to read.

    Attributes:
        skipped: After a reading, each file that could not be read.
        repeated: After a reading, how many copies of runs were left out.

    Examples:
        >>> week = Corpus("ocp-runs", stages=[Selection.parsed(since="7d")])
        >>> [run.id for run in week.costliest(3)]
    """

    def __init__(
        self,
        *locations: str | os.PathLike[str],
        stages: Iterable[Stage] = (),
        workers: int = 1,
        progress: Progress | None = None,
    ) -> None:
        self.locations = [os.fspath(each) for each in locations] or [default_location()]
        self.sources = Sources(self.locations)
        self.index = Index(self.sources)
        given = tuple(stages)
        self._stages = (_without_hints, *given)
        self._workers = workers
        self._progress = progress
        self._survey: Survey[Any] | None = None
        selections: list[Any] = list(takewhile(lambda stage: type(stage) is Selection, given))
        self.rows = Rows(reduce(and_, selections, Selection()))
        self.later_stages = given[len(selections) :]

    @property
    def skipped(self) -> list[Skipped]:
        return list(dict.fromkeys([*self.sources.skipped, *(self._survey.skipped if self._survey else ())]))

    @property
    def repeated(self) -> int:
        return self._survey.repeated if self._survey else 0

    @property
    def files_read(self) -> int:
        """After a reading, how many files hold runs, counting those that it had no need to open."""
        return self._survey.documents_known + len(self.sources.day_files()) if self._survey else 0

    @cached_property
    def waiting(self) -> int:
        """How many journals and spooled runs wait for `ocp recover`, and so are in no sum."""
        from ocp_integrations.storage.spool import waiting_for

        spool = os.environ.get("OCP_SPOOL", "").strip() or None
        return sum(waiting_for(output, spool) for output in self.sources.outputs())

    def __iter__(self) -> Iterator[RunRecord]:
        scan = self.scan(ignore, staging=False)
        wholes = chain(scan.loose_runs(), scan.archived_runs())
        yield from staged((each.run for each in wholes), self._stages)

    def summaries(self, summarize: Summarize[T]) -> Iterator[T]:
        """`summarize` over disjoint sets of runs that make up the whole. With workers it must pickle."""
        scan = self.scan(summarize)
        yield from scan.loose_summaries()
        yield from scan.archived_summaries()

    def sums(self, questions: Sequence[Question]) -> list[Sums]:
        """The answers to several questions, for which the loose documents are read once.

        Examples:
            >>> (by_day,) = corpus.sums([Question(run_keys=("day",), line_keys=("model",))])
        """
        answers = [Sums(question) for question in questions]

        def merge(parts: Iterable[list[Sums]]) -> None:
            for part in parts:
                for answer, sums in zip(answers, part, strict=True):
                    answer.merge(sums)

        scan = self.scan(partial(sums_of, questions))
        merge(scan.loose_summaries())
        if _only_price(self.later_stages):
            merge(scan.archive.ask(scan.rest, partial(_sums_from_columns, scan, self.later_stages, answers)))
        else:
            merge(scan.archived_summaries())
        return answers

    def latest(self, count: int) -> list[RunRecord]:
        """The `count` runs that began last, in full, the latest first."""
        return picking.in_full(self, picking.latest(self, count))

    def costliest(self, count: int) -> list[RunRecord]:
        """The `count` runs with most known dollars, in full, the costliest first."""
        return picking.in_full(self, picking.costliest(self, count))

    def find(self, id_start: str) -> RunRecord:
        """The run that has this id, or the only one whose id begins so. A continuation's id will do.

        Of runs that share an id, it gives the one that began last.

        Raises:
            LookupError: No run matches, or several do.
        """
        return picking.find(self, id_start)

    def documents(self) -> Iterator[tuple[str, bytes]]:
        """The file name and content of each document of the runs that the stages keep. Names are unique."""
        scan, taken = self.scan(ignore, staging=False), set()
        # Of runs that share an id the last keeps its name, by which a late verdict finds it.
        for whole in chain(scan.loose_runs(), scan.archived_runs(last_day_first=True)):
            if next(staged(iter([whole.run]), self._stages), None):
                for part in whole.parts:
                    name = next(each for each in _file_names(part.name) if each.lower() not in taken)
                    taken.add(name.lower())
                    yield name, part.content.data

    def scan(self, summarize: Summarize[T], rows: Rows | None = None, *, staging: bool = True) -> Scan[T]:
        """Begins a reading. `rows` narrows `self.rows`. With `staging`, `summarize` gets the staged runs."""
        if staging:
            summarize = partial(_staged_summary, summarize, self._stages)
        survey = Survey(self.sources, self.index, rows or self.rows, summarize, self._workers, self._progress)
        self._survey = survey
        return Scan(survey)


def staged(runs: Iterator[RunRecord], stages: Iterable[Stage]) -> Iterator[RunRecord]:
    for stage in stages:
        runs = stage(runs)
    return runs


def _without_hints(runs: Iterator[RunRecord]) -> Iterator[RunRecord]:
    """Drop hints (see `storage.hints`). One is on its own here only if its run's file was removed."""
    return (run for run in runs if run.attempts or run.started or not run.continues)


def _staged_summary(summarize: Summarize[T], stages: Iterable[Stage], runs: Iterator[RunRecord]) -> T:
    return summarize(staged(runs, stages))


def _only_price(stages: Sequence[Stage]) -> bool:
    if not stages:
        return True
    from ocp_integrations.reading.repricing import Repricing, WhatIf  # which import the price table

    return all(type(stage) in (Repricing, WhatIf) for stage in stages)


def _sums_from_columns(
    scan: Scan[list[Sums]], pricing: Sequence[Any], loose: list[Sums], files: list[DayFile]
) -> list[list[Sums]]:
    """The archive's parts of the answers.

    Documents are read for a file that was made under other rules than today's, and for the runs that
    their columns cannot reprice.
    """
    if not files:
        return []
    with ExitStack() as stack:
        database = stack.enter_context(Database(files))
        versions = database.rules_versions()
        current = [file for file in files if versions.get(file) == flat.VERSION]
        parts = list(scan.summaries_of(matches_in([*versions.keys() - current], scan.rest)))
        if not current:
            return parts
        if current != files:
            database = stack.enter_context(Database(current))
        where, repriced = scan.rest.where(current), None
        if pricing:
            from ocp_integrations.reading.archived_prices import Repriced

            questions = [each.question for each in loose]
            repriced = Repriced(database, where, pricing, questions, scan.survey.workers)
            if repriced.by_document:
                is_unsettled = f"id IN {listed(repriced.by_document)}"
                parts += scan.summaries_of(matches_in(current, replace(scan.rest, condition=is_unsettled)))
                where += f" AND NOT {is_unsettled}"
        return [
            *parts,
            [archived_sums(database, where, known, repriced) for known in zip(loose, *parts, strict=True)],
        ]


def _file_names(name: str) -> Iterator[str]:
    """The name made safe to write under, and then others like it."""
    name = "".join("_" if letter in "/\\:" or not letter.isprintable() else letter for letter in name)
    stem = name.lstrip(".").removesuffix(".json").removesuffix(".ocp")
    yield name if name.endswith(".json") and not name.startswith(".") else f"{stem or 'run'}.ocp.json"
    yield from (f"{stem}-{number}.ocp.json" for number in count(2))


@dataclass(frozen=True)
class LeftOut:
    """What was found and is in no sum.

    Attributes:
        skipped: The files that could not be read.
        waiting: How many runs are in a journal or a spool, and not yet stored.
        repeated: How many files were copies of a run that is counted.
    """

    skipped: list[Skipped] = field(default_factory=list)
    waiting: int = 0
    repeated: int = 0

    @property
    def gap(self) -> Spend:
        """A `Spend` to add to any sum that the missing runs might belong in, which marks it incomplete."""
        return Spend(files_skipped=len(self.skipped), runs_waiting=self.waiting)

    def to_json(self) -> Json:
        skipped = [each._asdict() for each in self.skipped]
        return {"repeated": self.repeated, "waiting": self.waiting, "skipped": skipped}


def ask(runs: Iterable[RunRecord], questions: Sequence[Question]) -> tuple[list[Sums], LeftOut]:
    """Answer questions over a `Corpus`, or any runs, and say what the answers leave out."""
    if not isinstance(runs, Corpus):
        return sums_of(questions, runs), LeftOut()
    answers = runs.sums(questions)
    return answers, LeftOut(runs.skipped, runs.waiting, runs.repeated)
