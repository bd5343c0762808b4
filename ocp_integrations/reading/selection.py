"""Filters by time, label and configuration."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from ocp_integrations._labels import parse_filter
from ocp_integrations.document.text import TEXT_LENGTH, fit
from ocp_integrations.reading.configurations import Setup, pool_names
from ocp_integrations.reading.records import time_of
from ocp_integrations.reading.run import RunRecord

if TYPE_CHECKING:
    from ocp_integrations.reading.corpus import Corpus

_AGO = re.compile(r"(\d{1,4}) ?(s|m|h|d|w|(?:second|minute|hour|day|week)s?)")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")


@dataclass(frozen=True)
class Selection:
    """A stage that keeps the runs that started in [since, until) and have one of each label's values.

    As the first stages of a `Corpus`, selections also spare it from reading the other runs.

    Examples:
        >>> Corpus(stages=[Selection.parsed(since="7d", labels=["tenant=acme"])])
    """

    since: datetime | None = None
    until: datetime | None = None
    labels: Mapping[str, Collection[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for time in (self.since, self.until):
            if time and time.utcoffset() is None:
                raise ValueError(f"the time {time} needs a time zone, such as UTC")
        stored = {fit(key): _as_stored(values) for key, values in self.labels.items()}
        object.__setattr__(self, "labels", stored)

    @classmethod
    def parsed(
        cls, since: str | None = None, until: str | None = None, labels: Iterable[str] = ()
    ) -> "Selection":
        """From the words that the commands take: `"7d"`, `"2026-05-01"`, `["tenant=acme"]`."""
        values: dict[str, set[str]] = {}
        for label in labels:
            for key, value in parse_filter(label):
                values.setdefault(key, set()).add(value)
        end = parse_time(until) if until else None
        if end and until and _DATE.fullmatch(until):
            end = end.replace(hour=23, minute=59, second=59, microsecond=999_999)
        return cls(parse_time(since) if since else None, end, values)

    def __call__(self, runs: Iterator[RunRecord]) -> Iterator[RunRecord]:
        return filter(self.keeps, runs)

    def __and__(self, other: "Selection") -> "Selection":
        """The runs that both keep."""
        labels = {**self.labels, **other.labels}
        for key in self.labels.keys() & other.labels.keys():
            labels[key] = set(self.labels[key]) & set(other.labels[key])
        return Selection(
            max(filter(None, (self.since, other.since)), default=None),
            min(filter(None, (self.until, other.until)), default=None),
            labels,
        )

    def keeps(self, run: RunRecord) -> bool:
        if self.since or self.until:
            started = run.started
            if not started or (self.since and started < self.since) or (self.until and started >= self.until):
                return False
        return all(run.labels.get(key) in values for key, values in self.labels.items())


def _as_stored(values: Collection[object]) -> set[str]:
    """A label's values as documents hold them: as text, which the recorder cuts if it is long."""
    texts = {values} if isinstance(values, str) else set(map(str, values))
    return texts | {fit(each, TEXT_LENGTH) for each in texts}


def parse_time(text: str) -> datetime:
    """A date, an ISO time, or a span back from now such as `7d`."""
    if ago := _AGO.fullmatch(text.strip()):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2][0]]: int(ago[1])})
    if time := time_of(text):
        return time
    raise ValueError(f"{text!r} is not a time; write 2026-05-01, 2026-05-01T09:30+02:00, or 30m, 12h, 7d, 2w")


def in_configuration(corpus: "Corpus", name: str) -> Iterator[RunRecord]:
    """The runs of one pool, named as `--by configuration` names it, or by the start of its id."""
    pools = pool_names(setup for setups in corpus.summaries(_setups) for setup in setups)
    names = set(pools.values())
    starting = sorted(each for each in names if each.startswith(name))
    if not starting:
        raise ValueError(f"no run has the configuration {name}; `ocp report --by configuration` lists them")
    # An id without a `+` suffix sorts first, and wins over the pools that were split off from it.
    if name not in names and not all(each.startswith(f"{starting[0]}+") for each in starting[1:]):
        raise ValueError(f"{name} could mean {' or '.join(starting[:5])}")
    return (run for run in corpus if (setup := run.setup) and pools.get(setup) == starting[0])


def _setups(runs: Iterator[RunRecord]) -> set[Setup]:
    return {setup for run in runs if (setup := run.setup)}
