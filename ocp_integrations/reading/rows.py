"""A report's rows, and the figures that follow from their sums."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import USD_DIGITS, Json, Tier
from ocp_integrations.reading.acceptance import weakest
from ocp_integrations.reading.configurations import Configuration, Use
from ocp_integrations.reading.intervals import Interval, quantile, wilson_interval
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sums import RunSums, ToolSums

# The run keys that every row needs, and those that a row of whole runs needs too.
SPEND_KEYS = ("outside_runs", "lacks_record")
STATS_KEYS = (*SPEND_KEYS, "result", "rule", "ending", "evidence")

Columns = Mapping[str, Any]  # the run keys of a group of runs, by name


@dataclass(slots=True)
class RunStats:
    """Figures for a group of whole runs. Requests made outside any run are no part of them.

    Attributes:
        accepted: With `refused`, `failed` and `unjudged`, this adds up to `runs`.
        ruled: The runs that have an acceptance rule.
        decided: Those of them that were accepted, refused or failed. The rate is over these.
        canceled: The runs that were canceled and have no result.
        unended: The runs that are paused or still running.
        evidence: The weakest tier that a decided run rests on.
        decided_spend: What it took to get the accepted runs: the decided and the canceled ones with a rule.

    Examples:
        >>> stats = report(Corpus(), by="workflow").rows[0].stats
        >>> stats.acceptance_rate, stats.usd_per_accepted_run, stats.p95_seconds
    """

    accepted: int = 0
    refused: int = 0
    failed: int = 0
    unjudged: int = 0
    ruled: int = 0
    decided: int = 0
    canceled: int = 0
    unended: int = 0
    evidence: Tier | None = None
    spend: Spend = field(default_factory=Spend)
    decided_spend: Spend = field(default_factory=Spend)
    sums: RunSums = field(default_factory=RunSums)

    @classmethod
    def of(cls, columns: Columns, sums: RunSums, spend: Spend) -> "RunStats":
        """The figures of a group of runs that agree on `STATS_KEYS`."""
        if columns["outside_runs"]:
            return cls()
        result, ending, count = columns["result"], columns["ending"], sums.count
        stats = cls(spend=spend, sums=sums)
        setattr(stats, result, count)
        if result == "unjudged":
            stats.canceled = count if ending == "canceled" else 0
            stats.unended = count if ending in ("paused", "running") else 0
        if columns["rule"]:
            stats.ruled = count
            if result != "unjudged":
                stats.decided, stats.evidence = count, columns["evidence"]
            if stats.decided or stats.canceled:
                stats.decided_spend = spend
        return stats

    def add(self, other: "RunStats") -> None:
        self.accepted += other.accepted
        self.refused += other.refused
        self.failed += other.failed
        self.unjudged += other.unjudged
        self.ruled += other.ruled
        self.decided += other.decided
        self.canceled += other.canceled
        self.unended += other.unended
        self.evidence = weakest((self.evidence, other.evidence))
        self.spend += other.spend
        self.decided_spend += other.decided_spend
        self.sums.add(other.sums)

    @property
    def runs(self) -> int:
        return self.sums.count

    @property
    def preferences_won(self) -> int:
        return self.sums.preferences_won

    @property
    def acceptance_rate(self) -> float | None:
        """The share of the decided runs that were accepted."""
        return self.accepted / self.decided if self.decided else None

    @property
    def acceptance_interval(self) -> Interval | None:
        """The 95% Wilson interval of `acceptance_rate`."""
        return wilson_interval(self.accepted, self.decided) if self.decided else None

    @property
    def failure_rate(self) -> float | None:
        """The share of the ended runs that crashed or were stopped. It needs no acceptance rule."""
        ended = self.runs - self.unended
        return self.failed / ended if ended else None

    @property
    def usd_per_accepted_run(self) -> float | None:
        """What the decided runs cost per accepted one. A lower bound unless `decided_spend` is complete."""
        return ratio(self.decided_spend.priced_usd, self.accepted)

    @property
    def mean_scores(self) -> dict[str, float]:
        """The mean of each score, by name. One whose sum is too large for a float is left out."""
        scores = sorted(self.sums.scores.items())
        return {name: total / count for name, (total, count) in scores if isfinite(total)}

    @property
    def median_seconds(self) -> float | None:
        """The median duration, without waits for people."""
        return quantile(self.sums.ordered_durations(), 0.5)

    @property
    def p95_seconds(self) -> float | None:
        """The 95th percentile of the durations."""
        return quantile(self.sums.ordered_durations(), 0.95)

    def to_json(self) -> Json:
        return {
            "runs": self.runs,
            "accepted": self.accepted,
            "refused": self.refused,
            "failed": self.failed,
            "unjudged": self.unjudged,
            "canceled": self.canceled,
            "decided": self.decided,
            "acceptance_rate": self.acceptance_rate,
            "acceptance_interval": self.acceptance_interval,
            "failure_rate": self.failure_rate,
            "evidence": self.evidence,
            "mean_scores": self.mean_scores,
            "median_seconds": self.median_seconds,
            "p95_seconds": self.p95_seconds,
            "preferences_won": self.preferences_won,
            "mean_usd": ratio(self.spend.usd, self.runs),
            "usd_per_accepted_run": ratio(self.decided_spend.usd, self.accepted),
        }


@dataclass(slots=True)
class Row:
    """One group's figures.

    Attributes:
        key: One value for each dimension; None where there is none.
        stats: Only where the grouping keeps runs whole.
        tool: Only when grouped by tool.
        configuration: Only when grouped by configuration, as are the next two.
        workflows: The names of the workflows that share the configuration.
        departures: The attempts' own settings that set this pool apart.

    Examples:
        >>> {row.key: row.rework_share for row in report(Corpus(), by="node").rows}
    """

    key: tuple[str | None, ...] = ()
    spend: Spend = field(default_factory=Spend)
    rework: Spend = field(default_factory=Spend)
    stats: RunStats | None = None
    tool: ToolSums | None = None
    configuration: Configuration | None = None
    workflows: frozenset[str] = frozenset()
    departures: list[Use] = field(default_factory=list)

    @classmethod
    def of(cls, run: RunRecord) -> "Row":
        """One run's spend and rework."""
        return cls((), run.spend, run.rework)

    def add_spend(self, spend: Spend, is_rework: bool) -> None:
        self.spend += spend
        if is_rework:
            self.rework += spend

    def add_gap(self, gap: Spend) -> None:
        """Marks every figure as lacking runs that could not be read."""
        self.spend += gap
        if self.stats:
            self.stats.spend += gap
            self.stats.decided_spend += gap

    def add(self, other: "Row") -> None:
        self.spend += other.spend
        self.rework += other.rework
        self.configuration = self.configuration or other.configuration
        self.workflows |= other.workflows
        self.departures = self.departures or other.departures
        if other.stats is not None:
            self.stats = self.stats or RunStats()
            self.stats.add(other.stats)

    @property
    def rework_share(self) -> float | None:
        """Rework's part of the known dollars; None when none of its own are known."""
        if not self.rework.complete and self.rework.priced_usd is None:
            return None
        return ratio(self.rework.known_usd, self.spend.known_usd)

    @property
    def mean_usd(self) -> float | None:
        """The mean cost of a run. A lower bound unless `spend` is complete."""
        return ratio(self.stats.spend.priced_usd, self.stats.runs) if self.stats else None

    def to_json(self) -> Json:
        """The row as JSON. Where some tokens have no price, `usd` and the figures made from it are null."""
        row = self.spend.to_json()
        row["rework_attempts"] = self.rework.attempts
        row["rework_usd"] = rework_usd(self.spend, self.rework)
        row["rework_share"] = None if row["usd"] is None else self.rework_share
        if stats := self.stats:
            row |= stats.to_json()
        if tool := self.tool:
            row |= {"calls": tool.calls, "errors": tool.errors, "seconds": round(tool.seconds, 6)}
        if self.configuration:
            row["workflow"] = self.configuration.name if len(self.workflows) == 1 else None
            row["workflows"] = sorted(self.workflows)
            row["models"] = self.configuration.models
            row["attempt_settings"] = list(map(str, self.departures))
        return row


def whole_row(columns: Columns, sums: RunSums, spends: Mapping[tuple[Any, ...], Spend]) -> Row:
    """The row for runs that agree on `STATS_KEYS`, from their part of `Sums.runs` and `Sums.lines`."""
    rework = [spend for key, spend in spends.items() if key[-1]]
    row = Row((), Spend.total(list(spends.values())), Spend.total(rework))
    if columns["lacks_record"]:
        row.spend.runs_without_record = sums.count
    row.stats = RunStats.of(columns, sums, row.spend)
    return row


def rework_usd(spend: Spend, rework: Spend) -> float | None:
    """Rework's dollars: zero, not unknown, where the total is known and no rework used a model."""
    usd = rework.usd
    return 0.0 if usd is None and rework.complete and spend.usd is not None else usd


def ratio(amount: float | None, whole: float | None) -> float | None:
    return round(amount / whole, USD_DIGITS) if amount is not None and whole else None
