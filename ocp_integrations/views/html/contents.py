"""The page's data: a list of runs with their details, and sums if there are too many runs to list."""

from collections import Counter
from collections.abc import Iterable

from ocp_integrations.document.vocabulary import TIERS, Json
from ocp_integrations.reading import Corpus, RunRecord, TraceLinks
from ocp_integrations.reading.corpus import LeftOut, ask
from ocp_integrations.reading.sums import Sums
from ocp_integrations.views.html.details import run_details
from ocp_integrations.views.html.groups import (
    CENSUS,
    groups_of,
    label_values,
    parts_of_a_group,
    plan_cubes,
    question_by,
    sums_for,
)
from ocp_integrations.views.html.packing import Batches, packed
from ocp_integrations.views.html.pools import Pools

# Up to this many runs, all are listed. With more, only the latest and the costliest are.
MOST_LISTED = 10_000
LATEST = 1000
COSTLIEST = 100

_OF_ONE_RUN = question_by("started")


def contents_of(runs: Iterable[RunRecord], links: TraceLinks | None = None) -> Json:
    """The data for `page_html`.

    Args:
        runs: A `Corpus`, or any runs. The latter are all listed.
        links: Makes trace ids into links.
    """
    contents = _Contents(links or TraceLinks(""))
    if not isinstance(runs, Corpus):
        return contents.in_full(runs, LeftOut())
    (by_day, by_label), left_out = ask(runs, CENSUS)
    if sum(each.count for each in by_day.runs.values()) <= MOST_LISTED:
        return contents.in_full(runs, left_out)
    return contents.summed(runs, by_day, by_label)


class _Contents:
    def __init__(self, links: TraceLinks) -> None:
        self._links = links
        self._pools = Pools()
        self._details = Batches()

    def in_full(self, runs: Iterable[RunRecord], left_out: LeftOut) -> Json:
        listed = [self._listed(run, counting=True) for run in runs]
        return self._data(listed, listed, left_out) | {"cubes": [], "labels": [], "sample": None}

    def summed(self, corpus: Corpus, by_day: Sums, by_label: Sums) -> Json:
        picked = (*corpus.latest(LATEST), *corpus.costliest(COSTLIEST))
        distinct = {(run.producer, run.id): run for run in picked}
        listed = [self._listed(run, counting=False) for run in distinct.values()]
        cubes = plan_cubes(by_day, by_label, parts_of_a_group(listed))
        # This comes last: a corpus names only the files skipped by its latest read, and this read covers them
        # all.
        answers, left_out = sums_for(cubes, corpus)
        everything = list(groups_of(answers[0], self._pools, counting=True))
        others = (list(groups_of(sums, self._pools, counting=False)) for sums in answers[1:])
        groups = [packed(everything), *map(packed, others)]
        return self._data(listed, everything, left_out) | {
            "cubes": [cube._asdict() | {"groups": own} for cube, own in zip(cubes, groups, strict=True)],
            "labels": list(label_values(by_label).items()),
            "sample": f"{LATEST:,} latest and {COSTLIEST:,} costliest",
        }

    def _listed(self, run: RunRecord, *, counting: bool) -> Json:
        (group,) = groups_of(Sums.of(_OF_ONE_RUN, [run]), self._pools, counting=counting)
        return group | {
            "id": run.id,
            "laterIds": run.part_ids[1:],
            "task": run.task,
            "labels": run.labels,
            "error": run.error_type,
            "statuses": list(Counter(attempt.status for attempt in run.attempts).items()),
            "details": self._details.add(run_details(run, self._links)),
        }

    def _data(self, listed: list[Json], everything: list[Json], left_out: LeftOut) -> Json:
        return {
            "runs": sum(group["runs"] for group in everything),
            "documents": sum(group["documents"] for group in everything),
            "listed": packed(listed),
            "details": self._details.all(),
            **self._pools.data(),
            "tiers": TIERS,
            "skipped": [each._asdict() for each in left_out.skipped],
            "leftOut": left_out.gap.gap_counts,
        }
