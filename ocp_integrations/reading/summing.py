"""Runs summed by one or several dimensions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.corpus import Corpus
from ocp_integrations.reading.grouping import Tally, checked_dimensions
from ocp_integrations.reading.rows import Row
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import Skipped


@dataclass
class Report:
    by: tuple[str, ...]
    runs: int
    rows: list[Row]
    total: Row
    preferences: int
    skipped: list[Skipped]
    repeated: int

    def to_json(self) -> Json:
        """A row's `key` is the value itself for one dimension, and a list for several."""
        return {
            "runs": self.runs,
            "by": list(self.by),
            "rows": [
                {"key": row.key[0] if len(row.key) == 1 else list(row.key), **row.to_json()}
                for row in self.rows
            ],
            "total": self.total.to_json(),
            "preferences": self.preferences,
            "repeated": self.repeated,
            "skipped": [each._asdict() for each in self.skipped],
        }


def report(runs: Iterable[RunRecord], by: str | Iterable[str] = "model") -> Report:
    """Group a `Corpus`, or any runs, by one or several of `DIMENSIONS`."""
    dimensions = checked_dimensions(by)
    if isinstance(runs, Corpus):
        tally = Tally(dimensions)
        for part in runs.summaries(partial(Tally, dimensions)):
            tally.merge(part)
        skipped, repeated = runs.skipped, runs.repeated
    else:
        tally, skipped, repeated = Tally(dimensions, runs), [], 0
    return Report(
        dimensions, tally.runs, tally.rows(), tally.total, len(tally.preference_ids), skipped, repeated
    )
