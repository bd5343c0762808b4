"""One run, with what its document implies worked out when asked for."""

from collections import defaultdict
from datetime import datetime

from ocp_integrations.document.vocabulary import PRODUCER_NAME
from ocp_integrations.reading.acceptance import Acceptance, acceptance_of, scores_of
from ocp_integrations.reading.configurations import (
    Configuration,
    Setup,
    configuration_from,
    setup_of,
    text_of,
)
from ocp_integrations.reading.records import Document, OpenQuestions, Preference, RunExt, time_of
from ocp_integrations.reading.spend import Spend, spend_of

_REWORK = frozenset(("rejected", "failed"))
_NO_EXT = RunExt()


class RunRecord:
    """A run as read from a document of any producer, or from a run and its continuations.

    Attributes:
        id: The run's id.
        location: The file or URL that it was read from.
        attempts: Its attempts, with those of its continuations.
        signals: Its verdicts, scores and events.

    Examples:
        >>> run = read_run(path)
        >>> run.workflow, run.acceptance.result, run.spend.usd, run.rework.usd
    """

    def __init__(self, document: Document, location: str | None = None) -> None:
        self.document = document
        self.location = location
        self.id = document.run.id
        self.part_ids = [self.id]  # its id and those of its continuations
        self.attempts = document.attempts or []
        self.nodes = document.nodes or []
        self.edges = document.edges or []
        self.signals = document.run.signals or []
        self._ext = document.run.ext or _NO_EXT
        self._acceptance: Acceptance | None = None

    def __repr__(self) -> str:
        return f"<RunRecord {self.id!r}>"

    @property
    def producer(self) -> str | None:
        return self.document.producer.name if self.document.producer else None

    @property
    def title(self) -> str | None:
        return self.document.run.title

    @property
    def labels(self) -> dict[str, str]:
        labels = self.document.run.labels or {}
        return {key: text_of(value) for key, value in labels.items() if value is not None}

    @property
    def task(self) -> str | None:
        """The task's id. Before OCP 0.3 it was a label."""
        task = self.document.run.task
        return task.id if task else self.labels.get("task")

    @property
    def workflow(self) -> str | None:
        """The name that the developer gave the graph, crew, flow or agent."""
        configuration = self.configuration
        return (configuration.family or None) if configuration else None

    @property
    def traces(self) -> dict[str, list[str]]:
        """The run's ids in tracing tools, under `otel`, `langchain` or `openai_agents`."""
        return self._ext.trace_ids

    @property
    def open_questions(self) -> OpenQuestions:
        return self._ext.open_questions

    @property
    def outside_runs(self) -> bool:
        """Whether it holds requests that were made outside any run, and so has dollars but no task."""
        return self._ext.outside_runs

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.attempts for name in each.model_names))

    @property
    def continues(self) -> str | None:
        """The id of an earlier part of this run that was not read with it."""
        return self._ext.continues

    @property
    def ending(self) -> str | None:
        """How the run stopped: finished, refused, failed, canceled, stopped, paused, lost or running.

        None where that is unknown.
        """
        if self._ext.ending or self.document.run.ended_at:
            return self._ext.ending
        return "running" if any(attempt.is_open for attempt in self.attempts) else None

    @property
    def error_type(self) -> str | None:
        return self._ext.error_type

    @property
    def started(self) -> datetime | None:
        if started := time_of(self.document.run.started_at):
            return started
        return min(filter(None, (attempt.started for attempt in self.attempts)), default=None)

    @property
    def ended(self) -> datetime | None:
        return time_of(self.document.run.ended_at)

    @property
    def last_active(self) -> datetime | None:
        """When the run ended; for one that has not, its last sign of life."""
        times = (attempt.ended or attempt.started for attempt in self.attempts)
        return self.ended or max(filter(None, times), default=self.started)

    @property
    def waited_seconds(self) -> float:
        return self._ext.waited_seconds

    @property
    def seconds(self) -> float | None:
        """The run's duration without the wait for people; None while its end is not known."""
        started, ended = self.started, self.ended
        if self.ending == "lost" or not (started and ended and started <= ended):
            return None
        return max(0.0, (ended - started).total_seconds() - self.waited_seconds)

    @property
    def rule(self) -> str | None:
        """The name of the acceptance rule; None where there is none, or it requires nothing."""
        rule = self.document.run.acceptance_rule
        return None if rule is None or (rule.requires == [] and not rule.score) else rule.name or "unnamed"

    @property
    def acceptance(self) -> Acceptance:
        """Whether it met its own acceptance rule."""
        if self._acceptance is None:
            rule = self.document.run.acceptance_rule
            self._acceptance = acceptance_of(self.ending, rule, self.signals, self.ended)
        return self._acceptance

    @property
    def scores(self) -> dict[str, float]:
        return scores_of(self.signals)

    @property
    def preferences(self) -> list[Preference]:
        return list({each.id: each for each in self.document.run.preferences or ()}.values())

    @property
    def configuration(self) -> Configuration | None:
        return configuration_from(bytes(self.document.run.configuration))

    @property
    def setup(self) -> Setup | None:
        """What `pool_names` needs to say which runs share a configuration."""
        configuration = self.configuration
        return setup_of(configuration, self.attempts) if configuration else None

    @property
    def lacks_record(self) -> bool:
        """Whether an earlier part is missing, or another producer recorded no usage at all."""
        if self._ext.continues is not None or self._ext.parts:
            return True
        return self.producer != PRODUCER_NAME and not any(each.cost or each.model for each in self.attempts)

    @property
    def spend(self) -> Spend:
        """What all its attempts cost."""
        spend = spend_of(self.attempts)
        spend.runs_without_record = int(self.lacks_record)
        return spend

    @property
    def rework(self) -> Spend:
        """What the rejected and failed attempts cost, with the work nested in them."""
        ids = self.rework_ids
        return spend_of([attempt for attempt in self.attempts if attempt.id in ids])

    @property
    def rework_ids(self) -> set[str]:
        ids = {attempt.id for attempt in self.attempts if attempt.status in _REWORK}
        if ids and (parents := self.parents):
            children = defaultdict(list)
            for child, parent in parents.items():
                children[parent].append(child)
            unvisited = list(ids)
            while unvisited:
                nested = children.pop(unvisited.pop(), [])
                ids.update(nested)
                unvisited += nested
        return ids

    @property
    def parents(self) -> dict[str, str]:
        """For each attempt that is nested in another, that one's id. A handoff is not nesting."""
        spawns = [edge for edge in self.edges if edge.kind == "spawn" and not edge.is_handoff]
        if not spawns:
            return {}
        at_node = defaultdict(list)
        for attempt in self.attempts:
            at_node[attempt.node].append(attempt.id)
        parents = {}
        for edge in spawns:
            # An edge that names only nodes is used if its source node has just one attempt.
            sources = [edge.from_attempt] if edge.from_attempt else at_node[edge.source]
            if len(sources) == 1:
                for child in [edge.to_attempt] if edge.to_attempt else at_node[edge.target]:
                    parents[child] = sources[0]
        return parents
