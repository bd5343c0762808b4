"""One run as terminal text."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.text import Text

from ocp_integrations.reading import Attempt, RunRecord, Spend, read_run
from ocp_integrations.reading.rows import Row
from ocp_integrations.reading.spend import counted, spend_of
from ocp_integrations.reading.traces import TraceLinks
from ocp_integrations.views.text import (
    NOTHING,
    Cell,
    caveats,
    duration,
    gates_line,
    line,
    percent,
    table,
    tokens_of,
    usd_of,
)

_COLOURS = {
    "accepted": "green",
    "done": "green",
    "refused": "yellow",
    "rejected": "yellow",
    "failed": "red",
    "lost": "red",
}


def summary_text(document: Mapping[str, Any]) -> str:
    """What `ocp show` prints for this document, as plain text."""
    return "\n".join(each.plain for each in run_lines(read_run(document)))


def run_lines(run: RunRecord, links: TraceLinks | None = None) -> list[Text]:
    """The lines that `ocp show` prints. `links` turns the run's trace ids into URLs."""
    header = ("attempt", "cause", "outcome", "model", "tokens", "usd")
    rows = [_attempt_row(attempt) for attempt in run.attempts]
    traces = (links or TraceLinks("")).of(run)
    return [
        *_heading(run),
        *(line((f"{trace.tool} trace: ", "dim"), trace.url or trace.id) for trace in traces),
        Text(),
        *table(header, rows, names=4),
        Text(),
        *_totals(run),
        *(line((words, "yellow")) for words in _open_questions(run)),
    ]


def _heading(run: RunRecord) -> Iterator[Text]:
    ending = f"{run.ending} ({run.error_type})" if run.error_type else run.ending
    facts = (
        run.started and f"{run.started:%Y-%m-%d %H:%M:%S} UTC",
        ending,
        run.seconds is not None and duration(run.seconds),
        run.waited_seconds and f"plus {duration(run.waited_seconds)} waiting",
    )
    yield line((f"Run {run.id}", "bold"), *(f", {fact}" for fact in facts if fact))
    configuration = run.configuration
    about = [
        *(["requests made outside any run"] if run.outside_runs else []),
        *([f"workflow {run.workflow}"] if run.workflow else []),
        *([f"task {run.task}"] if run.task else []),
        *([f"configuration {configuration.id}"] if configuration else []),
        *([f"continues {run.continues}"] if run.continues else []),
        *(f"{key}={value}" for key, value in run.labels.items()),
    ]
    if about:
        yield line((", ".join(about), "dim"))


def _attempt_row(attempt: Attempt) -> list[Cell]:
    cause = attempt.cause
    why = cause and (cause.by if cause.type == "other" and cause.by else cause.type)
    outcome = attempt.status
    if attempt.status == "failed" and attempt.outcome and attempt.outcome.reason:
        outcome += f" ({attempt.outcome.reason:.40})"
    models = " + ".join(attempt.model_names)
    spend = spend_of([attempt])
    return [
        attempt.id,
        why or NOTHING,
        (outcome, _COLOURS.get(attempt.status, "")),
        f"{models} ({attempt.effort})" if models and attempt.effort else models or NOTHING,
        tokens_of(spend),
        usd_of(spend),
    ]


def _totals(run: RunRecord) -> Iterator[Text]:
    row = Row.of(run)
    yield line(("Total: ", "bold"), f"{counted(row.spend.attempts, 'attempt')}, {_cost(row.spend)}")
    rework = "none"
    if row.rework.attempts:
        rework = f"{counted(row.rework.attempts, 'attempt')}, {_cost(row.rework)}"
        if row.spend.complete and row.rework_share:
            rework += f" ({percent(row.rework_share)} of the total)"
    yield line(("Refused or failed work: ", "bold"), rework)
    result, evidence, reason = run.acceptance
    why = f"{reason}; {evidence}" if evidence else reason
    yield line(("Result: ", "bold"), (result, _COLOURS.get(result, "")), f" ({why})")
    for (name, value), grounds in _inferred_verdicts(run).items():
        yield line(("Inferred: ", "bold"), f"{name} {value}, from {', '.join(grounds)}")
    if scores := run.scores:
        yield line(("Scores: ", "bold"), ", ".join(f"{name} {value:g}" for name, value in scores.items()))
    for note in caveats(row.spend):
        yield line((note, "yellow"))


def _inferred_verdicts(run: RunRecord) -> dict[tuple[str, object], list[str]]:
    return {(signal.name, signal.value): signal.grounds for signal in run.signals if signal.grounds}


def _open_questions(run: RunRecord) -> Iterator[str]:
    questions = run.open_questions
    if questions.loops:
        loops = ", ".join(f"{gate} -> {repair}" for gate, repair in questions.loops.items())
        yield f"Could not tell whether {loops} is rework, so it is not counted as such. If it is, add:"
        yield f"  {gates_line(questions.suggested_gates)}"
    for gate in questions.exits:
        yield (
            f"Could not tell whether {gate} passed the work or gave up. "
            'Name its flag: ocp.Gate(..., passed="approved")'
        )


def _cost(spend: Spend) -> str:
    if spend.tokens is None and spend.priced_usd is None:
        return "no model usage recorded" if spend.complete else "cost unknown"
    tokens = "tokens unknown" if spend.tokens is None else f"{tokens_of(spend)} tokens"
    return f"{tokens}, {'dollars unknown' if spend.priced_usd is None else usd_of(spend)}"
