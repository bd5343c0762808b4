"""Builds an attempt's record in the document."""

from ocp_integrations.cost.prices import Prices
from ocp_integrations.document.text import TEXT_LENGTH, WORD_LENGTH, fit, timestamp
from ocp_integrations.document.vocabulary import (
    ERROR_MESSAGE,
    OWN_ROUND,
    TIERS,
    TOOLS,
    UNMETERED_REASONS,
    UNMETERED_REQUESTS,
    VERTEX_BORROWED,
    Json,
)
from ocp_integrations.mapping.attempt_cost import (
    cost_of,
    main_request,
    model_ref,
    quoted,
    shows_model,
    sum_of,
    warn_of_missing_usage,
)
from ocp_integrations.mapping.configuration import Configuration, setting_of
from ocp_integrations.mapping.declared import Model
from ocp_integrations.mapping.facts import ToolUsed
from ocp_integrations.mapping.records import Attempt, Stop

_SETTLED: Json = {"result": "settled_unverified"}


def assign_vertices(attempts: list[Attempt], configuration: Configuration) -> None:
    """Set each attempt's `vertex`, the top-level piece that it belongs to.

    Readers drop spend that has none.
    """
    pieces = configuration.pieces
    nearest = next(iter(pieces))
    for attempt in attempts:
        if attempt.enclosing is not None:
            attempt.vertex = attempt.enclosing.vertex
        elif attempt.node in pieces:
            attempt.vertex = nearest = attempt.node
        elif attempt.checked is not None:
            is_users_verdict = attempt.checked.call is not attempt.call
            attempt.vertex = None if is_users_verdict else attempt.checked.vertex
        else:
            attempt.vertex = nearest
            attempt.note(VERTEX_BORROWED, True)


def attempt_record(attempt: Attempt, configuration: Configuration, prices: Prices) -> Json:
    call, stop = attempt.call, attempt.stop
    record: Json = {
        "id": attempt.id,
        "node": attempt.node,
        "n": attempt.n,
        "harness": (attempt.checked or attempt).call.plan.harness,
        "cause": attempt.cause,
        "round": attempt.own_round,
        "status": "working",
        "started_at": timestamp(attempt.started),
    }
    if stop is not None and stop.ending != "paused":
        outcome = _outcome(attempt, stop)
        record["status"] = outcome["result"]
        record["ended_at"] = timestamp(max(stop.at, attempt.started))
        record["outcome"] = outcome
        if stop.message:
            attempt.note(ERROR_MESSAGE, stop.message)
    if attempt.vertex is not None:
        record["vertex"] = attempt.vertex
    if call.session:
        record["session"] = call.session
    if attempt.enclosing is not None:
        record["round"] = attempt.round
        attempt.note(OWN_ROUND, attempt.own_round)
    if attempt.requests:
        _add_spend(record, attempt, configuration, prices)
    if attempt.tool_uses:
        attempt.note(TOOLS, _tools(attempt.tool_uses))
    if attempt.ext:
        record["ext"] = attempt.ext
    return record


def _outcome(attempt: Attempt, stop: Stop) -> Json:
    if stop.ending in ("failed", "canceled", "lost"):
        outcome = {"result": stop.ending, "evidence": "verified"}
        if stop.error_type:
            outcome["reason"] = fit(stop.error_type, TEXT_LENGTH)
        return outcome
    if attempt.verdict_tier is not None:
        return {"result": "done", "evidence": attempt.verdict_tier}
    if not attempt.judgements or attempt.check or attempt.gate:
        return _SETTLED
    weakest = attempt.judgements[0]
    for each in attempt.judgements:
        if not each.passed:
            return {"result": "rejected", "evidence": each.evidence, "via": each.via}
        if TIERS.index(each.evidence) >= TIERS.index(weakest.evidence):
            weakest = each
    return {"result": "done", "evidence": weakest.evidence, "via": weakest.via}


def _tools(uses: list[ToolUsed]) -> Json:
    sums: dict[str, tuple[int, int, int]] = {}
    for use in uses:
        calls, errors, duration_us = sums.get(use.name, (0, 0, 0))
        sums[use.name] = calls + 1, errors + use.failed, duration_us + use.duration_us
    return {
        fit(name): {"calls": calls, "errors": errors, "seconds": max(0, duration_us) / 1e6}
        for name, (calls, errors, duration_us) in sums.items()
    }


def _add_spend(record: Json, attempt: Attempt, configuration: Configuration, prices: Prices) -> None:
    requests = quoted(attempt.requests, prices)
    if not requests:
        return
    total = sum_of(requests)
    cost = cost_of(requests, total)
    request, quote = main_request(requests)
    sent = request.sent
    if model := model_ref(request.reply.model, sent.model, quote.model_id, quote.provider):
        record["model"] = model
    if sent.effort:
        record["effort"] = fit(sent.effort, WORD_LENGTH)
    if cost is not None:
        record["cost"] = cost
    if total.unmetered:
        attempt.note(UNMETERED_REQUESTS, total.unmetered)
        if gaps := {each.reply.gap for each, _ in requests if each.reply.gap}:
            attempt.note(UNMETERED_REASONS, sorted(gaps))
        if attempt.stop and attempt.stop.ending == "finished":
            warn_of_missing_usage(requests)
    declared = configuration.models.get(attempt.node, ())
    if sent.model and (sent.model, sent.effort) not in declared and shows_model(request):
        record["setting"] = setting_of(record["harness"], (Model(sent.model, sent.effort),), {})
