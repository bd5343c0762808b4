"""The keyword options that every entry point shares, checked once, where the user gave them."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args
from uuid import UUID

from ocp_integrations._guard import ignoring
from ocp_integrations._labels import parse_labels
from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.prices import Prices
from ocp_integrations.document.text import TEXT_LENGTH, fit
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.declared import Gate, Model, Overrides
from ocp_integrations.recording import run_fields
from ocp_integrations.recording.gates import checked_gates, stored_gates
from ocp_integrations.storage.location import DEFAULT_OUTPUT, absolute, checked_location

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

    from ocp_integrations.document.models import Document

Privacy = Literal["metadata_only", "full"]
LabelValue = str | int | float | bool | UUID

LIMIT_OPTIONS = frozenset(("max_usd", "max_requests"))


class Options(TypedDict, total=False):
    """The keyword options of `ocp.run()` and every set-up. None is the same as leaving one out."""

    output: str | os.PathLike[str] | None
    spool: str | os.PathLike[str] | None
    prices: Mapping[str, Any] | str | os.PathLike[str] | None
    labels: Mapping[str, LabelValue] | None
    task: str | Mapping[str, Any] | None
    acceptance: str | Iterable[str] | Mapping[str, Any] | None
    provenance: str | Mapping[str, Any] | None
    gates: Mapping[str, str | Gate] | None
    settings: Mapping[str, str | Mapping[str, str]] | None
    variant: Mapping[str, Any] | None
    privacy: Privacy | None
    on_document: "Callable[[Document], object] | None"
    max_usd: float | None
    max_requests: int | None
    metrics: "bool | MeterProvider | None"
    metric_labels: str | Iterable[str] | None
    labels_from: str | Iterable[str] | None
    watch_clients: bool | None


def recording_disabled() -> bool:
    return os.environ.get("OCP_DISABLED", "").strip().lower() not in ("", *_OFF)


def checked_options(options: Options) -> Json:
    """The options that were given, in the form that recording uses."""
    if unknown := options.keys() - _CHECKS.keys():
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(_CHECKS)}")
    return {name: _CHECKS[name](value) for name, value in options.items() if value is not None}


def ambient_options() -> Json:
    """The environment's options over the defaults."""
    options = {"output": checked_location(DEFAULT_OUTPUT), **_DEFAULTS}
    if recording_disabled():  # switching off must work whatever else is wrong
        return options
    for name, (variable, parse) in _VARIABLES.items():
        if text := os.environ.get(variable, "").strip():
            try:
                options[name] = _CHECKS[name](parse(text))
            except ValueError as error:
                raise ValueError(f"{variable}: {error}") from None
    return options


def overlay(upper: Json, lower: Json) -> Json:
    merged = {**lower, **upper}
    if "labels" in upper and "labels" in lower:
        merged["labels"] = {**lower["labels"], **upper["labels"]}
    return merged


def portable_options(options: Json) -> Json:
    """The options that can go to another process. A meter provider becomes that process's global one."""
    portable: Json = options | ({"metrics": True} if options.get("metrics") else {})
    if "on_document" in options and not _can_travel(options["on_document"], "on_document"):
        del portable["on_document"]
    if "gates" in options:
        portable["gates"] = tuple(
            (node, gate if _can_travel(gate.passed, f"`passed` of {node!r}") else gate._replace(passed=None))
            for node, gate in options["gates"]
        )
    return portable


def _can_travel(function: object, name: str) -> bool:
    import pickle

    with ignoring(Exception):
        pickle.dumps(function)
        return True
    message = "%s cannot be pickled, so other processes will not call it. Use a named function."
    warn_once(("pickle", name), message, name)
    return False


def overrides_in(options: Json) -> Overrides:
    return Overrides(stored_gates(options.get("gates")), options.get("settings", ()))


def checked_labels(labels: Mapping[str, LabelValue]) -> dict[str, str]:
    for key, value in _named(labels, "labels"):
        if not isinstance(value, LabelValue):
            raise TypeError(f"labels: {key!r} must be a string or a number, not {type(value).__name__}")
    return {fit(key): fit(str(value), TEXT_LENGTH) for key, value in labels.items()}


def _named(mapping: Any, option: str) -> Iterable[tuple[str, Any]]:
    if not isinstance(mapping, Mapping) or not all(isinstance(key, str) and key for key in mapping):
        raise TypeError(f"{option} must be a mapping whose keys are names")
    return mapping.items()


def _settings(settings: Any) -> tuple[tuple[str, Model], ...]:
    checked = []
    for node, given in _named(settings, "settings"):
        setting = {"model": given} if isinstance(given, str) else dict(_named(given, f"settings[{node!r}]"))
        if setting.keys() - {"model", "effort"} or not all(
            isinstance(each, str) for each in setting.values()
        ):
            raise ValueError(f"settings: {node!r} takes a model's name, or the strings 'model' and 'effort'")
        checked.append((node, Model(setting.get("model"), setting.get("effort"))))
    return tuple(checked)


def _variant(variant: Any) -> Json:
    given = dict(_named(variant, "variant"))
    if taken := given.keys() & {"models", "efforts"}:
        raise ValueError(f"variant: the key {min(taken)!r} is reserved for pieces with several models")
    try:
        copied: Json = json.loads(json.dumps(given, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise ValueError(f"variant must hold only JSON values: {error}") from None
    return copied


def _privacy(privacy: Any) -> Any:
    if privacy not in get_args(Privacy):
        raise ValueError(f"privacy must be 'metadata_only' or 'full', not {privacy!r}")
    return privacy


def _on_document(callback: Any) -> Any:
    from inspect import iscoroutinefunction

    if not callable(callback) or iscoroutinefunction(callback):
        raise TypeError("on_document must be a plain function that takes a document")
    return callback


def _max_usd(dollars: Any) -> float:
    if isinstance(dollars, bool) or not isinstance(dollars, Real | Decimal):
        raise TypeError(f"max_usd must be a number of dollars, not {type(dollars).__name__}")
    if not 0 <= float(dollars) < math.inf:
        raise ValueError(f"max_usd must be a finite number of dollars, 0 or more, not {dollars}")
    return float(dollars)


def _max_requests(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral):
        raise TypeError(f"max_requests must be a whole number, not {type(count).__name__}")
    if int(count) < 0:
        raise ValueError(f"max_requests must be 0 or more, not {count}")
    return int(count)


def _metrics(provider: Any) -> Any:
    if not isinstance(provider, bool) and not hasattr(provider, "get_meter"):
        raise TypeError("metrics must be True, False or an OpenTelemetry MeterProvider")
    if provider is True and not (find_spec("opentelemetry") and find_spec("opentelemetry.metrics")):
        raise ImportError("metrics need the otel extra: pip install 'ocp-integrations[otel]'")
    # importing it adds its sink, which a process that only adds late verdicts needs too
    import_module("ocp_integrations.recording.metrics")
    return provider


def _keys(option: str, keys: Any) -> tuple[str, ...]:
    listed = tuple(keys) if isinstance(keys, Iterable) and not isinstance(keys, str | Mapping) else (keys,)
    if not all(isinstance(key, str) and key for key in listed):
        raise TypeError(f"{option} must be a key or a list of keys")
    return listed


def _watch_clients(watch: Any) -> bool:
    if not isinstance(watch, bool):
        raise TypeError(f"watch_clients must be True or False, not {type(watch).__name__}")
    return watch


def _typed_switch(text: str) -> bool:
    word = text.strip("\"'").lower()
    if word not in _ON + _OFF:
        raise ValueError(f"write 1 or 0, not {text!r}")
    return word in _ON


def _typed_dollars(text: str) -> float:
    try:
        return float(text.strip("\"'").removeprefix("$"))
    except ValueError:
        raise ValueError(f"write dollars with a decimal point and no commas, as 0.50, not {text!r}") from None


def _typed_count(text: str) -> int:
    try:
        return int(text.strip("\"'"))
    except ValueError:
        raise ValueError(f"write a whole number in digits alone, as 1000, not {text!r}") from None


_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_DEFAULTS = {"spool": None, "prices": Prices(), "watch_clients": True}
_VARIABLES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "output": ("OCP_OUTPUT", str),
    "spool": ("OCP_SPOOL", str),
    "prices": ("OCP_PRICES", str),
    "labels": ("OCP_LABELS", parse_labels),
    "privacy": ("OCP_PRIVACY", str),
    "max_usd": ("OCP_MAX_USD", _typed_dollars),
    "max_requests": ("OCP_MAX_REQUESTS", _typed_count),
    "metrics": ("OCP_METRICS", _typed_switch),
    "watch_clients": ("OCP_WATCH_CLIENTS", _typed_switch),
}
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "output": checked_location,
    "spool": absolute,
    "prices": Prices,
    "labels": checked_labels,
    "task": run_fields.task,
    "acceptance": run_fields.acceptance_rule,
    "provenance": run_fields.provenance,
    "gates": lambda gates: checked_gates(_named(gates, "gates")),
    "settings": _settings,
    "variant": _variant,
    "privacy": _privacy,
    "on_document": _on_document,
    "max_usd": _max_usd,
    "max_requests": _max_requests,
    "metrics": _metrics,
    "metric_labels": partial(_keys, "metric_labels"),
    "labels_from": partial(_keys, "labels_from"),
    "watch_clients": _watch_clients,
}
