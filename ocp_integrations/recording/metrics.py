"""`metrics=`: spend is counted as each request ends, and the rest as each write of a document adds it."""

from collections import Counter
from typing import TYPE_CHECKING

from ocp_integrations._guard import guarded
from ocp_integrations.document.text import fit
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import facts as f
from ocp_integrations.mapping.calls import OUTSIDE
from ocp_integrations.mapping.facts import Description
from ocp_integrations.mapping.totals import Settled
from ocp_integrations.recording.counters import Counters, counters_of
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.storage.sinks import Change, add_sink

if TYPE_CHECKING:
    from ocp_integrations.reading import RunRecord

_UNKNOWN = "unknown"
_STREAMS = ("input", "cached_input", "cache_creation", "output")
_SAME_VERDICTS = {"accept": "pass", "reject": "fail"}  # the format spells them by tier
_UNENDED = ("paused", "running")

# The options of the newest set-up or block with metrics, for late verdicts and recoveries, which have none.
_latest_options: Json = {}


class _RunSpend:
    """Counts this process's share of a run. What came before a pause was counted when it was spent."""

    def __init__(self) -> None:
        self._read = 0
        self._workflow: str | None = None
        self._prefixes: dict[int, str] = {}  # by call
        self._nodes: dict[int | None, str] = {}  # by step
        self._described: list[f.Fact] = []

    def count(self, run: LiveRun) -> None:
        options, facts = run.draft.options, run.draft.facts
        run.earlier_facts()  # `usage()` can repeat a request from before the pause
        with run.locked():
            settled = run.running_totals().take_settled()
            unread = facts[self._read :]
            self._read += len(unread)
            self._learn_names(unread)
        labels = Description(self._described).labels if "metric_labels" in options else {}
        for each in settled:
            attributes = _run_attributes(self._workflow, labels, options) | {
                "node": self._nodes.get(each.step, OUTSIDE.name),
                "provider": fit(each.provider or _UNKNOWN),
                "model": fit(each.model or _UNKNOWN),
            }
            _count_request(counters_of(options["metrics"]), each, attributes)

    def _learn_names(self, facts: list[f.Fact]) -> None:
        for fact in facts:
            if type(fact) is f.StepStarted:
                self._nodes[fact.step] = fit(self._prefixes.get(fact.call, "") + fact.name)
            elif type(fact) is f.CheckStarted and fact.of in self._nodes:
                self._nodes[fact.step] = self._nodes[fact.of]
            elif type(fact) is f.CallStarted:
                self._workflow = self._workflow or fact.workflow.name
                if fact.parent in self._nodes:
                    self._prefixes[fact.call] = f"{self._nodes[fact.parent]}/"
            elif type(fact) is f.Described:
                self._described.append(fact)


def start_metrics(options: Json) -> None:
    global _latest_options
    _latest_options = options


@guarded
def count_requests(run: LiveRun) -> None:
    """Count the requests that have ended since the last call."""
    (run.watchers.get(_RunSpend) or run.watchers.setdefault(_RunSpend, _RunSpend())).count(run)


def _count_request(counters: Counters, request: Settled, attributes: dict[str, str]) -> None:
    added = request.added
    counters.add("ocp.cost", added.known_usd, attributes)
    for stream in _STREAMS:
        counters.add("ocp.tokens", getattr(added, f"{stream}_tokens"), attributes | {"stream": stream})
    status = "unmetered" if added.unmetered_requests else "unpriced" if added.unpriced_requests else "priced"
    counters.add(
        "ocp.requests", max(added.requests, added.unmetered_requests), attributes | {"status": status}
    )


def _count_change(change: Change, options: Json) -> None:
    """Count what a write added to its document, so that a rewrite counts nothing twice."""
    if change.source != "run":
        options = _latest_options or options
    if not options.get("metrics"):
        return
    from ocp_integrations.reading.parse import parse

    counters = counters_of(options["metrics"])
    before, after = change.before and parse(change.before), parse(change.after)
    attributes = _run_attributes(after.workflow, after.labels, options)
    had_ended = bool(before and before.ending not in _UNENDED)
    if not (had_ended or after.ending in _UNENDED or after.outside_runs):
        outcome = {
            "ending": after.ending or _UNKNOWN,
            "acceptance": after.acceptance.result,
            "complete": str(after.spend.complete).lower(),
        }
        counters.add("ocp.runs", 1, attributes | outcome)
    for node, usd in (_rework(after) - (_rework(before) if before else Counter())).items():
        counters.add("ocp.rework.cost", usd, attributes | {"node": node})
    for (name, value), count in (_verdicts(after) - (_verdicts(before) if before else Counter())).items():
        verdict = {"name": name, "value": value, "late": str(had_ended).lower()}
        counters.add("ocp.verdicts", count, attributes | verdict)


def _rework(run: "RunRecord") -> Counter[str]:
    """Dollars by node."""
    from ocp_integrations.reading.spend import spend_of

    dollars: Counter[str] = Counter()
    rework_ids = run.rework_ids
    for attempt in run.attempts:
        if attempt.id in rework_ids:
            dollars.update({attempt.node or _UNKNOWN: spend_of([attempt]).known_usd})
    return dollars


def _verdicts(run: "RunRecord") -> Counter[tuple[str, str]]:
    given = ((each.name, str(each.value)) for each in run.signals if each.kind == "verdict")
    return Counter((name, _SAME_VERDICTS.get(value, value)) for name, value in given)


def _run_attributes(workflow: str | None, labels: dict[str, str], options: Json) -> dict[str, str]:
    named = {f"label.{key}": labels[key] for key in options.get("metric_labels", ()) if key in labels}
    return {"workflow": fit(workflow or OUTSIDE.name), **named}


add_sink(_count_change)
