"""The `gates` option: checking it, the part of it that is stored, and applying each gate's `passed`."""

from collections.abc import Iterable
from functools import reduce
from inspect import iscoroutinefunction
from typing import Any

from ocp_integrations._guard import raise_if_hosts
from ocp_integrations._trouble import warn_once
from ocp_integrations.document.vocabulary import TIERS
from ocp_integrations.mapping.declared import DeclaredGate, Gate, Gates
from ocp_integrations.mapping.facts import Finding
from ocp_integrations.recording.deciders import MISSING, item
from ocp_integrations.recording.findings import is_set, verdict_of

GivenGates = tuple[tuple[str, Gate], ...]


def checked_gates(gates: Iterable[tuple[str, Any]]) -> GivenGates:
    checked = []
    for node, given in gates:
        gate = Gate(given) if isinstance(given, str) else given
        if not isinstance(gate, Gate) or not isinstance(gate.repair, str):
            raise TypeError(f"gates: {node!r} must map to the name of the node that repairs, or to a Gate")
        if gate.tier not in TIERS:
            raise ValueError(f"gates: the tier of {node!r} must be one of {', '.join(TIERS)}")
        if gate.budget is not None and (type(gate.budget) is not int or gate.budget < 1):
            raise ValueError(f"gates: the budget of {node!r} counts the first round, so it is 1 or more")
        is_key = isinstance(gate.passed, str) and gate.passed.removeprefix("not ").strip()
        is_function = callable(gate.passed) and not iscoroutinefunction(gate.passed)
        if not (gate.passed is None or is_key or is_function):
            raise TypeError(
                f"gates: `passed` of {node!r} must be a state key or a plain function of the state"
            )
        checked.append((node, gate))
    return tuple(checked)


def stored_gates(gates: GivenGates | None) -> Gates | None:
    if gates is None:
        return None
    return tuple((node, DeclaredGate(gate.repair, gate.tier, gate.budget)) for node, gate in gates)


def gates_within(gates: GivenGates, piece: str) -> GivenGates:
    """The gates inside one piece, renamed relative to it: `research/check` becomes `check`."""
    prefix = f"{piece}/"
    return tuple((node.removeprefix(prefix), gate) for node, gate in gates if node.startswith(prefix))


def declared_verdict(gates: GivenGates, piece: str, router: str | None, state: object) -> tuple[Finding, ...]:
    """What the `passed` of the gate at a router says of `state`, if it has one and can tell."""
    by_node = dict(gates)
    gate = by_node.get(f"{piece}/{router or 'router'}") or by_node.get(piece)
    if gate is None or gate.passed is None or state is None:
        return ()
    if isinstance(gate.passed, str):
        key, passed = gate.passed, _flag(piece, gate.passed, state)
    else:
        key, passed = "", _predicate(piece, gate.passed, state)
    return () if passed is None else (Finding("declared", key, passed),)


def _flag(piece: str, flag: str, state: object) -> bool | None:
    path = flag.removeprefix("not ").strip()
    value = reduce(lambda owner, step: None if owner is None else item(owner, step), path.split("."), state)
    if flag.startswith("not "):
        return None if value is MISSING else not is_set(value)
    passed = None if value is MISSING or type(value) in (int, float) else verdict_of(value)
    if passed is None:
        message = "The gate %r found no verdict under the state key %r. Check the key, or give a function."
        warn_once(("gate flag", piece), message, piece, path)
    return passed


def _predicate(piece: str, predicate: Any, state: object) -> bool | None:
    try:
        answer = predicate(state)
        return None if answer is None else bool(answer)
    except Exception as error:
        raise_if_hosts(error)
        message = (
            "`passed` of the gate %r raised %s. Your program goes on, and that decision is read without it."
        )
        warn_once(("gate predicate", piece), message, piece, type(error).__name__)
        return None
