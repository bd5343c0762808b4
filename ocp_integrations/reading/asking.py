"""Questions put to a `Corpus`, or to any runs, and what the answers leave out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.corpus import Corpus
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Skipped
from ocp_integrations.reading.sums import Question, Sums, sums_of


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
    if not isinstance(runs, Corpus):
        return sums_of(questions, runs), LeftOut()
    answers = runs.sums(questions)
    return answers, LeftOut(runs.skipped, runs.waiting, runs.repeated)
