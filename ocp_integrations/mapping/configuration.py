"""Builds `run.configuration` from the declared workflow, so that it does not vary with a run's input."""

import json
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ocp_integrations.document.configuration_id import configuration_id, shape_hash
from ocp_integrations.document.text import ID_LENGTH, WORD_LENGTH, fit
from ocp_integrations.document.vocabulary import BUDGET_UNDECLARED, INFERRED, Json
from ocp_integrations.mapping.attempt_cost import shows_model
from ocp_integrations.mapping.calls import OUTSIDE, Calls
from ocp_integrations.mapping.declared import Model, Piece, Workflow
from ocp_integrations.mapping.graphs import Edge, without_cycles
from ocp_integrations.mapping.names import Names, node_id
from ocp_integrations.mapping.plan import Plan, plan_of
from ocp_integrations.mapping.records import CallRecord

Settings = tuple[tuple[str, Model], ...]

# OCP has no word for "no known limit": a missing budget means that no repair is allowed. Readers sum a loop's
# expected cost up to the budget, so this stands in as a number that repair loops hardly ever reach.
_STAND_IN_BUDGET = 100


class Configuration(NamedTuple):
    record: msgspec.Raw  # encoded once for all its runs
    pieces: dict[str, None]  # top-level piece ids, in order
    models: dict[str, tuple[Model, ...]]  # by node id, nested ones too


class _Part(msgspec.Struct, frozen=True):
    plan: Plan
    nodes: tuple[str, ...]  # the node id of each of `plan.owners`
    settings: Settings
    inferred: bool


def configuration_of(calls: Calls, variant: Json | None) -> Configuration:
    parts: dict[Plan, _Part] = {}
    undeclared: dict[tuple[str, str], list[CallRecord]] = {}
    for call in calls.all:
        plan = call.declared
        if call.parent is not None or plan in parts:
            continue
        if plan.pieces:
            nodes = tuple(map(call.nodes.__getitem__, plan.owners))
            parts[plan] = _Part(plan, nodes, call.overrides.settings, False)
        elif call.attempts:
            undeclared.setdefault((plan.workflow.name, plan.workflow.harness), []).append(call)
    for group in undeclared.values():
        plan = plan_of(_as_it_ran(group), ())
        nodes = tuple(calls.node_of(group[0], name) for name in plan.owners)
        parts[plan] = _Part(plan, nodes, group[0].overrides.settings, True)
    if not parts:
        plan = plan_of(OUTSIDE._replace(pieces=(Piece("run"),)), ())
        parts[plan] = _Part(plan, ("run",), calls.overrides.settings, False)
    return _configure(tuple(parts.values()), json.dumps(variant, sort_keys=True) if variant else "{}")


def setting_of(harness: str, models: tuple[Model, ...], variant: Json) -> Json:
    setting: Json = {"harness": fit(harness, WORD_LENGTH)}
    options = dict(variant)
    distinct = sorted({(fit(name or ""), fit(effort or "", WORD_LENGTH)) for name, effort in models})
    if len(distinct) == 1:
        name, effort = distinct[0]
        if name:
            setting["model"] = {"raw": name}
        if effort:
            setting["effort"] = effort
    elif distinct:
        options["models"] = [name for name, _ in distinct]
        if any(effort for _, effort in distinct):
            options["efforts"] = [effort or "default" for _, effort in distinct]
    if options:
        setting["options"] = options
    return setting


def _as_it_ran(calls: list[CallRecord]) -> Workflow:
    models: dict[str, set[Model]] = {}
    inner: dict[str, dict[str, list[CallRecord]]] = {}
    for call in calls:
        for attempt in call.attempts:
            if attempt.check is None:
                sent = (request.sent for request in attempt.requests if shows_model(request))
                models.setdefault(attempt.name, set()).update(Model(each.model, each.effort) for each in sent)
                for nested in attempt.inner_calls:
                    inner.setdefault(attempt.name, {}).setdefault(nested.plan.workflow.harness, []).append(
                        nested
                    )
    pieces = (
        Piece(
            name,
            tuple(sorted(models[name], key=str)),
            inner=tuple(map(_as_it_ran, inner.get(name, {}).values())),
        )
        for name in models
    )
    workflow = calls[0].declared.workflow
    return Workflow(workflow.name, workflow.harness, tuple(pieces))


@lru_cache(maxsize=256)
def _configure(parts: tuple[_Part, ...], variant_json: str) -> Configuration:
    builder = _Builder(json.loads(variant_json))
    for part in parts:
        builder.add(part)
    workflow = builder.workflow()
    name = "+".join(sorted({part.plan.workflow.name for part in parts}))
    workflow["id"] = f"{fit(name, ID_LENGTH - 9)}-{shape_hash(workflow)}"
    record = {
        "id": configuration_id(workflow, builder.settings),
        "workflow": workflow,
        "settings": builder.settings,
    }
    if len(parts) > 1 or parts[0].inferred:
        record["ext"] = {INFERRED: True}
    return Configuration(msgspec.Raw(msgspec.json.encode(record)), builder.pieces, builder.models)


class _Builder:
    def __init__(self, variant: Json) -> None:
        self.variant = variant
        self.pieces: dict[str, None] = {}
        self.settings: Json = {}
        self.models: dict[str, tuple[Model, ...]] = {}
        self.order: dict[Edge, None] = {}
        self.gates: dict[str, None] = {}
        self.repair: dict[str, str] = {}
        self.budgets: list[int | None] = []  # one for each repair loop

    def add(self, part: _Part) -> None:
        plan, given = part.plan, dict(part.settings)
        harness = plan.workflow.harness
        node = dict(zip(plan.owners, part.nodes, strict=True))
        self.pieces.update(dict.fromkeys(part.nodes))
        self.order.update(dict.fromkeys((node[source], node[target]) for source, target in plan.order))
        for check, piece in plan.checks.items():
            self.order[node[piece], node[check]] = None
            self.gates[node[check]] = None
            self._set(node[check], harness, (), given)
        for declared in plan.pieces.values():
            self._set_piece(node[declared.name], harness, declared, given)
            for guardrail in declared.guardrails:
                if guardrail.retries is not None:
                    self.repair[node[f"{declared.name}/{guardrail.name}"]] = node[declared.name]
                    self.budgets.append(guardrail.retries + 1)
        for gate in plan.gates:
            self.gates[node[gate.name]] = None
            self.repair[node[gate.name]] = node[next(iter(gate.bodies))]
            self.budgets.append(gate.declared.budget if gate.declared else None)

    def _set_piece(self, node: str, harness: str, piece: Piece, given: dict[str, Model]) -> None:
        self._set(node, harness, piece.models, given)
        for guardrail in piece.guardrails:
            if guardrail.model:
                self._set(node_id(f"{node}/{guardrail.name}"), harness, (guardrail.model,), given)
        names = Names()
        for workflow in piece.inner:
            for inner in workflow.pieces:
                owner = inner.models if workflow.shares_pieces else workflow
                self._set_piece(names.id_of(owner, f"{node}/{inner.name}"), workflow.harness, inner, given)

    def _set(self, node: str, harness: str, models: tuple[Model, ...], given: dict[str, Model]) -> None:
        if node in given:
            name, effort = given[node]
            found = models[0] if len(models) == 1 else Model(None)
            models = (Model(name or found.name, effort or found.effort),)
        self.models[node] = models
        self.settings[node] = setting_of(harness, models, self.variant)

    def workflow(self) -> Json:
        names = Names()
        for piece in self.pieces:
            names.unused(piece)
        output = {piece: names.unused(f"{piece}:out") for piece in self.pieces}
        order = without_cycles(list(self.order), self.pieces)
        control: Json = {"gates": list(self.gates), "repair": self.repair}
        if self.budgets:
            control["budget"] = max(budget or _STAND_IN_BUDGET for budget in self.budgets)
        if not self.budgets or None in self.budgets:
            control["ext"] = {BUDGET_UNDECLARED: True}
        return {
            "pieces": [
                {"id": id_, "role": "reviewer" if id_ in self.gates else "worker"} for id_ in self.pieces
            ],
            "artifacts": [{"id": artifact} for artifact in output.values()],
            "edges": [*output.items(), *((output[source], target) for source, target in order)],
            "control": control,
        }
