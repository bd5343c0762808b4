"""All that the page shows of one run once it is opened."""

from datetime import datetime

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import Attempt, RunRecord, TraceLinks, report
from ocp_integrations.reading.records import tier_of
from ocp_integrations.reading.spend import spend_of
from ocp_integrations.views.html.graph import graph_of
from ocp_integrations.views.html.packing import price, spend_figures
from ocp_integrations.views.text import gates_line


def run_details(run: RunRecord, links: TraceLinks) -> Json:
    steps = report([run], "node").rows
    origin = min(filter(None, (attempt.started for attempt in run.attempts)), default=None)
    rework_ids = run.rework_ids
    rule = run.document.run.acceptance_rule
    return {
        "title": run.title,
        "reason": run.acceptance.reason,
        "evidence": run.acceptance.evidence,
        "traces": [trace._asdict() for trace in links.of(run)],
        "openQuestions": _open_questions(run),
        "waited": run.waited_seconds,
        "rule": rule and (rule.definition or rule.name or "unnamed"),
        "total": spend_figures(run.spend),
        "steps": [
            {"node": step.key[0], "rework": price(step.rework), **spend_figures(step.spend)} for step in steps
        ],
        "attempts": [_attempt(attempt, origin, attempt.id in rework_ids) for attempt in run.attempts],
        "signals": [
            {
                "name": signal.name,
                "kind": signal.kind,
                "value": signal.value,
                "tier": tier_of(signal.tier),
                "attempt": signal.at_attempt,
            }
            for signal in run.signals
        ],
        "graph": graph_of(run, [step.key[0] or "" for step in steps]),
    }


def _open_questions(run: RunRecord) -> Json:
    questions = run.open_questions
    gates = gates_line(questions.suggested_gates) if questions.loops else None
    return {"loops": list(questions.loops.items()), "gates": gates, "exits": questions.exits}


def _attempt(attempt: Attempt, origin: datetime | None, is_rework: bool) -> Json:
    started, cause = attempt.started, attempt.cause
    return {
        "id": attempt.id,
        "node": attempt.node,
        "status": attempt.status,
        "evidence": attempt.evidence,
        "reason": attempt.outcome and attempt.outcome.reason,
        "cause": cause and {"type": cause.type, "by": cause.by, "ref": cause.ref},
        "round": attempt.round,
        "model": " + ".join(attempt.model_names),
        "effort": attempt.effort,
        "start": (started - origin).total_seconds() if started and origin else None,
        "seconds": attempt.seconds,
        "isRework": is_rework,
        **spend_figures(spend_of([attempt])),
    }
