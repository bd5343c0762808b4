"""The configuration id: a hash of a workflow's shape and its settings, equal across producers."""

import json

from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import Json

_GATE_RULES = "dev.loopmath.gate_rules"


def configuration_id(workflow: Json, settings: Json) -> str:
    """Hash a workflow and its settings into an id of the form `cfg_<12 hex digits>`.

    Raises `LookupError` for a workflow given by reference, whose shape is not in the document.
    """
    canonical = {
        "workflow": _shape(workflow),
        "settings": {piece: canonical_setting(setting) for piece, setting in settings.items()},
    }
    return "cfg_" + _hash(canonical, 12)


def shape_hash(workflow: Json) -> str:
    return _hash(_shape(workflow), 8)


def canonical_setting(setting: Json) -> Json:
    model = setting.get("model")
    return {
        "harness": setting.get("harness"),
        "model": (model.get("id") or model.get("raw") or None) if isinstance(model, dict) else model,
        "effort": setting.get("effort", "default"),
        "context_policy": setting.get("context_policy", "fresh"),
        "options": setting.get("options") or {},
    }


def _hash(canonical: Json, length: int) -> str:
    return digest(json.dumps(canonical, sort_keys=True, separators=(",", ":"), ensure_ascii=False), length)


def _shape(workflow: Json) -> Json:
    artifacts = (_only(artifact, "id", "kind") for artifact in workflow.get("artifacts") or ())
    return {
        "pieces": sorted(map(_piece, workflow["pieces"]), key=lambda piece: piece["id"]),
        "artifacts": sorted(artifacts, key=lambda artifact: artifact["id"]),
        "edges": sorted(map(list, workflow.get("edges") or ())),
        "control": _control(workflow.get("control") or {}),
    }


def _piece(piece: Json) -> Json:
    canonical = {"width": 1, **_only(piece, "id", "role", "width")}
    if "workflow" in piece:
        canonical["workflow"] = _shape(piece["workflow"])
    return canonical


def _control(control: Json) -> Json:
    canonical = {
        "gates": sorted(control.get("gates") or ()),
        "repair": control.get("repair") or {},
        "budget": max(1, control.get("budget") or 1),
    }
    if isinstance(rescue := control.get("rescue"), dict):
        canonical["rescue"] = _only(rescue, "kind", "ref")
    if rules := (control.get("ext") or {}).get(_GATE_RULES):
        canonical["gate_rules"] = rules
    return canonical


def _only(record: Json, *keys: str) -> Json:
    return {key: record[key] for key in keys if key in record}
