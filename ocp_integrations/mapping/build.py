"""Builds a run's document from its facts."""

from operator import attrgetter, itemgetter

import msgspec

from ocp_integrations._trouble import warn_once
from ocp_integrations._version import __version__
from ocp_integrations.cost.prices import Prices
from ocp_integrations.document import vocabulary as v
from ocp_integrations.document.text import WORD_LENGTH, fit, timestamp
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping import log as logs
from ocp_integrations.mapping.attempts import assign_vertices, attempt_record
from ocp_integrations.mapping.configuration import Configuration, configuration_of
from ocp_integrations.mapping.history import History
from ocp_integrations.mapping.records import Stop
from ocp_integrations.mapping.structure import edge_records, node_records

_CAPABILITIES = dict.fromkeys(
    "events artifacts edges_dep edges_spawn edges_artifact cost_usd cost_tokens outcome_evidence "
    "task configuration signals".split(),
    True,
) | dict.fromkeys("groups edges_launch slate receipt".split(), False)

_RUN_FIELDS = {"task": "task", "acceptance": "acceptance_rule", "provenance": "provenance"}
_STARTED, _AT = attrgetter("started"), attrgetter("at")

encode = msgspec.json.Encoder().encode


def build_document(run_id: str, log: logs.Log, prices: Prices) -> Json:
    """Build the document for a log with at least one fact, ready for `encode`.

    Parts of it are shared between runs, so do not change it.
    """
    facts = logs.facts_of(log)
    history = History(facts)
    configuration = configuration_of(history.calls, history.description.values.get("variant"))
    _warn_of_unknown_nodes(history, configuration)
    stop = _run_stop(history, facts[-1].at)
    if stop is not None and stop.ending != "paused":
        history.calls.cancel_pauses()
    assign_vertices(history.attempts, configuration)
    in_start_order = sorted(history.attempts, key=_STARTED)
    attempts = {each.id: attempt_record(each, configuration, prices) for each in in_start_order}

    starts = [facts[0].at for facts in log.values() if facts]
    if in_start_order:
        starts.append(in_start_order[0].started)
    run = _run_record(run_id, history, min(starts), stop)
    run["configuration"] = configuration.record
    run["ext"][v.SEGMENTS] = logs.lengths(log)
    if "ended_at" not in run:
        run["ext"][v.FACTS] = logs.encode(log)

    document = {
        "ocp": v.OCP_VERSION,
        "producer": _producer(history),
        "privacy": {"profile": "full" if history.description.keeps_text else "metadata_only"},
        "run": run,
        "nodes": node_records(history, configuration, attempts),
        "edges": edge_records(history),
        "attempts": list(attempts.values()),
    }
    if artifacts := history.artifacts.records():
        document["artifacts"] = artifacts
    if history.events:
        document["events"] = _in_time_order(history.events, "at")
    for call in history.calls.all:
        call.release()
    return document


def _run_stop(history: History, last_fact_at: int) -> Stop | None:
    """How and when the run stopped, or None while a top-level call is still running."""
    stops = []
    for call in history.calls.all:
        if call.parent is None:
            if call.stop is None:
                return None
            stops.append(call.stop)
    for stop in stops:
        if stop.ending == "paused":
            return stop
    return history.stop or max(stops, key=_AT, default=Stop(last_fact_at, "finished"))


def _run_record(run_id: str, history: History, started: int, stop: Stop | None) -> Json:
    ext = {v.ENDING: stop.ending if stop else "running", **history.ext, **_open_questions(history)}
    run: Json = {"id": run_id, "started_at": timestamp(started)}
    if stop is not None and stop.ending != "paused":
        late_work = [attempt.stop.at for attempt in history.attempts if attempt.stop]
        run["ended_at"] = timestamp(max(started, stop.at, *late_work))
        if stop.error_type:
            ext[v.ERROR_TYPE] = fit(stop.error_type)
        if stop.message:
            ext[v.ERROR_MESSAGE] = stop.message
    if history.waited_us:
        ext[v.WAITED_SECONDS] = history.waited_us / 1e6
    description = history.description
    if description.labels:
        run["labels"] = description.labels
    for option, field in _RUN_FIELDS.items():
        if option in description.values:
            run[field] = description.values[option]
    if history.verdicts.signals:
        run["signals"] = _in_time_order(history.verdicts.signals, "observed_at")
    run["ext"] = ext
    return run


def _open_questions(history: History) -> Json:
    """The `ext` keys for loops that may be repair, so that a rework of zero is never a silent guess."""
    ext: Json = {}
    ways_back, latest = history.ways_back, history.latest
    if loops := ways_back and {node: target for node, target in ways_back.items() if latest[node].n > 1}:
        gates = {
            call.nodes[gate.name]: call.nodes[next(iter(gate.bodies))]
            for call in history.calls.all
            for gate in call.plan.gates
        }
        ext[v.UNDECIDED_LOOPS], ext[v.SUGGESTED_GATES] = loops, gates | loops
    if history.verdicts.undecided_exits:
        ext[v.UNDECIDED_EXITS] = list(history.verdicts.undecided_exits)
    return ext


def _producer(history: History) -> Json:
    producer: Json = {"name": v.PRODUCER_NAME, "version": __version__, "capabilities": _CAPABILITIES}
    if calls := history.calls.all:
        plan = calls[0].plan
        producer["framework"] = plan.harness
        if plan.workflow.harness_version:
            producer["framework_version"] = fit(plan.workflow.harness_version, WORD_LENGTH)
    for call in calls:
        if call.plan.workflow.source_contract:
            producer["source_contract"] = fit(call.plan.workflow.source_contract)
    return producer


def _in_time_order(timed: list[tuple[int, Json]], field: str) -> list[Json]:
    return [{**record, field: timestamp(at)} for at, record in sorted(timed, key=itemgetter(0))]


def _warn_of_unknown_nodes(history: History, configuration: Configuration) -> None:
    for call in history.calls.all:
        gates, settings = call.overrides
        if call.parent is None and (gates or settings):
            named = [name for node, gate in gates or () for name in (node, gate.repair)]
            for name in (*named, *(node for node, _ in settings)):
                if name not in configuration.models and name.partition("/")[0] not in configuration.pieces:
                    message = (
                        "gates= or settings= names %r, which is no node of this workflow. Its nodes: %s."
                    )
                    warn_once(("unknown node", name), message, name, ", ".join(configuration.pieces))
