"""One side of a comparison: all that is needed of a set of runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import USD_DIGITS, Json
from ocp_integrations.reading.configurations import Configuration, Setup, configuration_from
from ocp_integrations.reading.corpus import LeftOut, ask
from ocp_integrations.reading.flat import setup_from
from ocp_integrations.reading.intervals import Moments
from ocp_integrations.reading.rows import STATS_KEYS, Columns, Row, RunStats, whole_row
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sums import EACH_LABEL, Key, Question, RunSums, Sums

# With more tasks or label values than this, they probably name single requests, and a group for each would
# fill memory.
MOST_VALUES = 20_000

_BY_TASK = Question(
    ("task", *STATS_KEYS, "complete"),
    ("node", "fee"),
    runs=True,
    usd=True,
    itemized=True,
    top=MOST_VALUES + 1,
    ranked=("task",),
)
_BY_SETUP = Question(("outside_runs", "setup"), lines=False)
_BY_LABEL = Question((EACH_LABEL,), lines=False, usd=True, top=MOST_VALUES)

_NOT_ENDED = ("paused", "running")
_UNFINISHED = (*_NOT_ENDED, "failed", "lost", "canceled", "stopped")


class Share(NamedTuple):
    part: int
    of: int

    @property
    def value(self) -> float:
        return self.part / self.of if self.of else 0.0


@dataclass(slots=True)
class Tally:
    """How the runs of one task went, or those of a whole side.

    Attributes:
        unfinished: The runs that crashed, were canceled or stopped, or have not ended.
        without_verdict: The finished runs that no acceptance rule decided.
        samples: The dollars of the ended runs whose cost is complete. `usd_by_node` is of the same runs.
    """

    runs: int = 0
    unfinished: int = 0
    without_verdict: int = 0
    decided: int = 0
    accepted: int = 0
    samples: Moments = field(default_factory=Moments)
    usd_by_node: dict[str, float] = field(default_factory=dict)

    def add(self, columns: Columns, sums: RunSums, spends: dict[Key, Spend]) -> None:
        count, is_decided = sums.count, columns["rule"] and columns["result"] != "unjudged"
        self.runs += count
        self.decided += count if is_decided else 0
        self.accepted += count if columns["result"] == "accepted" else 0
        if columns["ending"] in _UNFINISHED:
            self.unfinished += count
        elif not is_decided:
            self.without_verdict += count
        if columns["complete"] and columns["ending"] not in _NOT_ENDED:
            self.samples.add(count, sums.usd, sums.usd_squared)
            for (node, *_), spend in spends.items():
                if spend.usd is not None:
                    self.usd_by_node[node] = self.usd_by_node.get(node, 0.0) + spend.usd

    @property
    def finished(self) -> Share:
        return Share(self.runs - self.unfinished, self.runs)

    @property
    def judged(self) -> Share:
        return Share(self.finished.part - self.without_verdict, self.finished.part)

    @property
    def acceptance(self) -> Share:
        return Share(self.accepted, self.decided)


class LabelSums(NamedTuple):
    runs: int
    usd: float


@dataclass
class Side:
    """One set of runs, summed. Requests made outside any run are only in `total`, `outside_usd` and `labels`.

    Attributes:
        tally: Of all the runs; `tasks` has the same for each task, unless there are `too_many_tasks`.
        crowded_labels: The keys with too many values, whose sums in `labels` cannot be relied on.
        nodes: What each node's tokens cost; `fees` has the known dollars of its fees.
    """

    total: Row = field(default_factory=Row)
    stats: RunStats = field(default_factory=RunStats)
    tally: Tally = field(default_factory=Tally)
    tasks: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    too_many_tasks: bool = False
    nodes: dict[str, Row] = field(default_factory=lambda: defaultdict(Row))
    fees: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    outside_usd: float = 0.0
    labels: dict[tuple[str, str], LabelSums] = field(default_factory=dict)
    crowded_labels: set[str] = field(default_factory=set)
    setups: Counter[Setup] = field(default_factory=Counter)
    configurations: dict[str, Configuration] = field(default_factory=dict)
    rules: set[str] = field(default_factory=set)
    left_out: LeftOut = field(default_factory=LeftOut)

    @classmethod
    def of(cls, runs: Iterable[RunRecord]) -> "Side":
        (by_task, by_setup, by_label), left_out = ask(runs, [_BY_TASK, _BY_SETUP, _BY_LABEL])
        side = cls()
        side.total.stats = side.stats
        side._add_tasks(by_task)
        side._add_setups(by_setup)
        side._add_labels(by_label)
        side.leave_out(left_out)
        return side

    def leave_out(self, left_out: LeftOut) -> None:
        """Notes what could not be read, which makes the side's cost incomplete."""
        self.left_out = left_out
        self.total.add_gap(left_out.gap)

    def _add_labels(self, sums: Sums) -> None:
        for (label,), runs in sums.runs.items():
            self.labels[label] = LabelSums(runs.count, round(runs.usd, USD_DIGITS))
        values = Counter(key for key, _ in self.labels)
        self.crowded_labels = sums.crowded_labels | {key for key in values if values[key] > MOST_VALUES}

    def _add_tasks(self, sums: Sums) -> None:
        self.too_many_tasks = len({task for task, *_ in sums.runs if task is not None}) > MOST_VALUES
        for key, runs in sums.runs.items():
            columns, spends = dict(zip(_BY_TASK.run_keys, key, strict=True)), sums.lines.pop(key, {})
            self._add_nodes(spends, outside_runs=columns["outside_runs"])
            self.total.add(whole_row(columns, runs, spends))
            if not columns["outside_runs"]:
                self.tally.add(columns, runs, spends)
                self.rules.update(filter(None, [columns["rule"]]))
                if columns["task"] is not None and not self.too_many_tasks:
                    self.tasks[columns["task"]].add(columns, runs, spends)

    def _add_nodes(self, spends: dict[Key, Spend], *, outside_runs: bool) -> None:
        for (node, fee, is_rework), spend in spends.items():
            if outside_runs:
                self.outside_usd += spend.known_usd
            elif fee:
                self.fees[node] += spend.known_usd
            else:
                self.nodes[node].add_spend(spend, is_rework)

    def _add_setups(self, sums: Sums) -> None:
        for (outside_runs, text), runs in sums.runs.items():
            setup = text and not outside_runs and setup_from(text)
            if setup and (configuration := configuration_from(sums.configurations[setup.id])):
                self.setups[setup] += runs.count
                self.configurations[setup.id] = configuration

    @property
    def runs(self) -> int:
        return self.tally.runs

    @property
    def has_cost(self) -> bool:
        return bool(self.tally.usd_by_node)

    def to_json(self) -> Json:
        return {
            **self.total.to_json(),
            "tasks": None if self.too_many_tasks else len(self.tasks),
            "unfinished": self.tally.unfinished,
            "without_verdict": self.tally.without_verdict,
            "runs_with_complete_cost": self.tally.samples.count,
        }
