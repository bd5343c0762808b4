"""A few runs out of many: by id, by time or by cost. They are ranked first, and then read in full."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from heapq import nlargest
from itertools import chain, islice
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX
from ocp_integrations.reading.archived import DAY, IDS, Archive, Rows, day_of
from ocp_integrations.reading.database import text
from ocp_integrations.reading.index import day_in
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.scan import Scan
from ocp_integrations.reading.selection import Selection
from ocp_integrations.storage.names import spellings_of

if TYPE_CHECKING:
    from ocp_integrations.reading.corpus import Corpus

_FEW_MATCHES = 20
_SEARCHED_FILES = 5000
_EVERY_RUN = Selection()
_STARTED = "epoch_us(started) / 1e6"  # equals `datetime.timestamp` to the last bit
_LAST_ACTIVE = "epoch_us(last_active) / 1e6"


class Rank(NamedTuple):
    """What runs are sorted by. Times are epoch seconds; -inf is unknown."""

    value: float
    id: str
    started: float


def last_ended(corpus: "Corpus") -> RunRecord | None:
    """The run that ended last. Among very many loose runs, only those that began lately are looked at.

    A name does not tell when a run ended. A write time rules most files out, but in a copy none, so the
    search needs a limit. Names alone set it, so that it is the same in the original and in any copy.
    """
    lately = Selection(_time(corpus.index.start_of_last_named(_SEARCHED_FILES)))
    ranks = latest(corpus, 1, by_end=True, among=lately)
    if lately.since and not ranks:  # the names mislead
        ranks = latest(corpus, 1, by_end=True)
    return next(iter(in_full(corpus, ranks)), None)


def latest(
    corpus: "Corpus", count: int, *, by_end: bool = False, among: Selection = _EVERY_RUN
) -> list[Rank]:
    """Rank the `count` latest runs. It reads back from now, further each time, until none can be missing."""
    value, column = (_last_active, _LAST_ACTIVE) if by_end else (_start, _STARTED)
    all_rows = replace(corpus.rows, selection=corpus.rows.selection & among)
    reach, since = 1, _guess(corpus, count, 1)
    while True:
        if by_end:
            rows = replace(all_rows, active_since=_time(since - 1))
        else:
            rows = replace(all_rows, selection=all_rows.selection & Selection(_time(since - 1)))
        scan = corpus.scan(partial(_ranks, value, count, among=among), rows)
        if scan.survey.has_read_all and not corpus.sources.is_remote:
            scan.survey.rows, since = all_rows, -inf
        ranks = _best(corpus, scan, column, count)
        cutoff = ranks[-1].value if ranks and len(ranks) == count else -inf
        if cutoff >= since or since <= 0:
            return ranks
        reach *= 8
        since = max(cutoff, min(since, _guess(corpus, count, reach)))


def _guess(corpus: "Corpus", count: int, reach: int) -> float:
    """An epoch time since which `count` runs may have begun. A greater `reach` goes further back."""
    if (since := corpus.index.start_of_latest(count * reach)) > -inf:
        return since
    days = sorted({file.day for file in corpus.sources.day_files()})
    return datetime.fromisoformat(f"{days[-reach]}T00:00Z").timestamp() if reach < len(days) else -inf


def costliest(corpus: "Corpus", count: int) -> list[Rank]:
    return _best(corpus, corpus.scan(partial(_ranks, _known_usd, count)), "coalesce(usd, 0)", count)


def in_full(corpus: "Corpus", ranks: list[Rank]) -> list[RunRecord]:
    if not ranks:
        return []
    days = {day_of(datetime.fromtimestamp(each.started, UTC)) for each in ranks if each.started > -inf}
    ids = frozenset(rank.id for rank in ranks)
    found = _collected(corpus, replace(corpus.rows, ids=ids, days=days))
    runs = {(run.id, _start(run)): run for run in found}
    return [run for rank in ranks if (run := runs.get((rank.id, rank.started)))]


def find(corpus: "Corpus", start: str) -> RunRecord:
    for spelling in spellings_of(start):
        if run := _with_id(corpus, spelling):
            return run
    raise LookupError(f"No run in {', '.join(corpus.locations)} has an id that starts with {start!r}.")


def _with_id(corpus: "Corpus", start: str) -> RunRecord | None:
    for rows in _searches(corpus, start):
        matches = [run for run in _collected(corpus, rows) if _has_id_starting(run, start)]
        if exact := [run for run in matches if start in run.part_ids]:
            return max(exact, key=_start)
        if len(ids := sorted({run.id for run in matches})) > 1:
            raise LookupError(f"Several ids start with {start!r}, such as {ids[0]} and {ids[1]}.")
        if matches and rows.ids is None:
            return max(matches, key=_start)
    return None


def _searches(corpus: "Corpus", start: str) -> Iterator[Rows]:
    """Ever wider selections in which to look for an id's start. The last cannot miss."""
    if day := day_in(start):
        yield replace(corpus.rows, ids={start}, days={day})
    starting = replace(corpus.rows, id_starts={start})
    exact_first = f"ORDER BY NOT list_contains({IDS}, {text(start)}) LIMIT {_FEW_MATCHES}"
    archived = Archive(corpus.sources).select(f"id, {DAY}", starting, exact_first)
    loose = [file.base_name for file in islice(corpus.index.named({start}), _FEW_MATCHES)]
    days = {day for _, day in archived}
    # there are many matches, and two already show that the start is ambiguous
    if _FEW_MATCHES in (len(archived), len(loose)):
        ids = {
            start,
            *(each for each, _ in archived),
            *(each.removesuffix(DOCUMENT_SUFFIX) for each in loose),
        }
        yield replace(corpus.rows, ids=ids, days=days)
    else:
        yield replace(starting, days=days)
    yield starting  # the run may have been archived just now


def _best(corpus: "Corpus", scan: Scan[list[Rank]], value: str, count: int) -> list[Rank]:
    ranks = set(chain.from_iterable(scan.loose_summaries()))
    if not corpus.later_stages:
        columns = f"{value}, id, {_STARTED}"
        ranks.update(
            map(Rank._make, scan.archive.select(columns, scan.rest, f"ORDER BY ALL DESC LIMIT {count}"))
        )
    else:
        ranks.update(*scan.archived_summaries())
    return nlargest(count, ranks)


def _collected(corpus: "Corpus", rows: Rows) -> list[RunRecord]:
    scan = corpus.scan(partial(_matching, rows), rows)
    return [run for runs in chain(scan.loose_summaries(), scan.archived_summaries()) for run in runs]


def _matching(rows: Rows, runs: Iterator[RunRecord]) -> list[RunRecord]:
    return [run for run in runs if any(map(rows.takes_id, run.part_ids))]


def _ranks(
    value: Callable[[RunRecord], float], count: int, runs: Iterator[RunRecord], among: Selection = _EVERY_RUN
) -> list[Rank]:
    return nlargest(count, (Rank(value(run), run.id, _start(run)) for run in among(runs)))


def _has_id_starting(run: RunRecord, start: str) -> bool:
    return any(each.startswith(start) for each in run.part_ids)


def _known_usd(run: RunRecord) -> float:
    return run.spend.known_usd


def _start(run: RunRecord) -> float:
    return _epoch(run.started)


def _last_active(run: RunRecord) -> float:
    return _epoch(run.last_active)


def _epoch(time: datetime | None) -> float:
    return time.timestamp() if time else -inf


def _time(epoch: float) -> datetime | None:
    return datetime.fromtimestamp(epoch, UTC) if epoch > 0 else None
