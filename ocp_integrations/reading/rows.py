"""A report's rows: sums that can be added to each other."""

from dataclasses import dataclass, field

from ocp_integrations.document.vocabulary import USD_DIGITS, Json, Tier
from ocp_integrations.reading.acceptance import weakest
from ocp_integrations.reading.configurations import Configuration, Use
from ocp_integrations.reading.intervals import Interval, quantile, wilson_interval
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.spend import Spend


@dataclass(slots=True)
class RunStats:
    """Figures for a group of whole runs."""

    accepted: int = 0
    refused: int = 0
    failed: int = 0
    unjudged: int = 0
    evidence: Tier | None = None  # the weakest that a decided run rests on
    decided_spend: Spend = field(default_factory=Spend)
    preferences_won: int = 0
    durations: list[float] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, run: RunRecord, spend: Spend) -> "RunStats":
        result, evidence, _ = run.acceptance
        stats = cls(evidence=evidence, scores={name: [value] for name, value in run.scores.items()})
        setattr(stats, result, 1)
        if result != "unjudged":
            stats.decided_spend = spend
        if (seconds := run.seconds) is not None:
            stats.durations.append(seconds)
        # Every member of a slate holds a copy of each preference, so a run counts only its own.
        for preference in run.preferences:
            stats.preferences_won += preference.winner == run.id
        return stats

    def add(self, other: "RunStats") -> None:
        self.accepted += other.accepted
        self.refused += other.refused
        self.failed += other.failed
        self.unjudged += other.unjudged
        self.evidence = weakest((self.evidence, other.evidence))
        self.decided_spend += other.decided_spend
        self.preferences_won += other.preferences_won
        self.durations += other.durations
        for name, values in other.scores.items():
            self.scores.setdefault(name, []).extend(values)

    @property
    def runs(self) -> int:
        return self.decided + self.unjudged

    @property
    def decided(self) -> int:
        return self.accepted + self.refused + self.failed

    @property
    def acceptance_rate(self) -> float | None:
        return self.accepted / self.decided if self.decided else None

    @property
    def acceptance_interval(self) -> Interval | None:
        return wilson_interval(self.accepted, self.decided) if self.decided else None

    @property
    def usd_per_accepted_run(self) -> float | None:
        """All that the decided runs cost, over the accepted ones. A lower bound unless that is complete."""
        return _ratio(self.decided_spend.known_usd, self.accepted)

    @property
    def mean_scores(self) -> dict[str, float]:
        return {
            name: sum(each / len(values) for each in values) for name, values in sorted(self.scores.items())
        }

    @property
    def median_seconds(self) -> float | None:
        return quantile(self.durations, 0.5)

    @property
    def p95_seconds(self) -> float | None:
        return quantile(self.durations, 0.95)


@dataclass(slots=True)
class Row:
    key: tuple[str | None, ...] = ()  # one value for each dimension; None where there is none
    spend: Spend = field(default_factory=Spend)
    rework: Spend = field(default_factory=Spend)
    stats: RunStats | None = None  # only where the grouping keeps runs whole
    configuration: Configuration | None = None  # only when grouped by configuration
    departures: list[Use] = field(default_factory=list)  # attempts' own settings that set this pool apart

    @classmethod
    def of(cls, run: RunRecord) -> "Row":
        spend = run.spend
        return cls((), spend, run.rework, RunStats.of(run, spend))

    def add(self, other: "Row") -> None:
        self.spend += other.spend
        self.rework += other.rework
        self.configuration = self.configuration or other.configuration
        if other.stats is not None:
            self.stats = self.stats or RunStats()
            self.stats.add(other.stats)

    @property
    def rework_share(self) -> float | None:
        """Rework's part of the known dollars; None when none of its own are known."""
        if self.rework.known_usd is None and not self.rework.complete:
            return None
        return _ratio(self.rework.known_usd or 0.0, self.spend.known_usd)

    @property
    def mean_usd(self) -> float | None:
        """For one run. A lower bound unless `spend` is complete."""
        return _ratio(self.spend.known_usd, self.stats.runs) if self.stats else None

    def to_json(self) -> Json:
        """Where some tokens have no price, `usd` and the figures made from it are null."""
        priced = self.spend.usd is not None
        row = self.spend.to_json() | {
            "rework_attempts": self.rework.attempts,
            "rework_usd": rework_usd(self.spend, self.rework),
            "rework_share": self.rework_share if priced else None,
        }
        if stats := self.stats:
            per_accepted = stats.usd_per_accepted_run if stats.decided_spend.usd is not None else None
            row |= {name: getattr(stats, name) for name in _STATS_FIELDS}
            row |= {"mean_usd": self.mean_usd if priced else None, "usd_per_accepted_run": per_accepted}
        if self.configuration:
            row["workflow"] = self.configuration.name
            row["models"] = self.configuration.models
            row["attempt_settings"] = list(map(str, self.departures))
        return row


_STATS_FIELDS = (
    "runs accepted refused failed unjudged acceptance_rate acceptance_interval evidence mean_scores "
    "median_seconds p95_seconds preferences_won"
).split()


def rework_usd(spend: Spend, rework: Spend) -> float | None:
    """Zero, and not unknown, where the dollars are known and no rework used a model."""
    return 0.0 if spend.usd is not None and rework.complete and rework.usd is None else rework.usd


def _ratio(amount: float | None, whole: float | None) -> float | None:
    return round(amount / whole, USD_DIGITS) if amount is not None and whole else None
