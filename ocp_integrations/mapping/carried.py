"""What a long run remembers of the facts that `pruning` has dropped.

The remaining facts rebuild the calls and attempts that can still change. Alone they would number those
from 1 and judge them out of context, so a `Carried` fact follows them and restores what was known. It is
stored in paused documents by name: add fields only with a default.
"""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct

from ocp_integrations.document.vocabulary import Json, Tier
from ocp_integrations.mapping.facts import Carried, Finding
from ocp_integrations.mapping.records import FOLLOWUP, INITIAL, Attempt, CallRecord, Cause, Judgement, Repair

if TYPE_CHECKING:
    from ocp_integrations.mapping.history import History

_SHARED_CAUSES = {INITIAL: INITIAL, FOLLOWUP: FOLLOWUP}  # these are compared by identity


class _AttemptState(Struct):
    node: str
    started: int
    n: int
    id: str
    cause: Cause
    fan_out_cause: Cause
    own_round: int
    judgements: tuple[Judgement, ...]
    verdict_tier: Tier | None
    used_model: bool


T = TypeVar("T", Attempt, _AttemptState)


class _CallState(Struct):
    rounds: dict[str, int]
    repairs: dict[str, Repair]
    awaiting: dict[str, list[str]]  # attempt ids, by gate
    refusing: dict[str, tuple[Finding, ...]]


class _State(Struct):
    attempts: list[_AttemptState]
    calls: dict[str, _CallState]  # by key
    numbered: dict[str, int]
    repairs: dict[str, Repair]
    waited_us: int
    ext: Json
    ways_back: dict[str, str]
    undecided_exits: list[str]


def captured(whole: "History", kept: "History") -> Json:
    """What to carry: the state in `whole` of the calls and attempts that `kept` also has."""
    attempts = [
        _AttemptState(*[getattr(attempt, name) for name in _AttemptState.__struct_fields__])
        for _, attempt in _matches(kept.attempts, whole.attempts)
    ][::-1]
    keys = {call: key for key, call in kept.calls.by_key.items()}
    state = _State(
        attempts,
        {str(key): _call_state(whole.calls.by_key[key]) for key in keys.values()},
        whole.numbered | {node: attempt.n for node, attempt in whole.latest.items()},
        whole.causes.repairs,
        whole.waited_us,
        whole.ext,
        whole.ways_back,
        list(whole.verdicts.undecided_exits),
    )
    plain: Json = msgspec.to_builtins(state)
    return plain


def restore(history: "History", fact: Carried) -> None:
    state = msgspec.convert(deepcopy(fact.state), _State)
    for attempt, known in _matches(history.attempts, state.attempts):
        for name in _AttemptState.__struct_fields__:
            setattr(attempt, name, getattr(known, name))
        attempt.cause = _SHARED_CAUSES.get(known.cause, known.cause)
        attempt.fan_out_cause = _SHARED_CAUSES.get(known.fan_out_cause, known.fan_out_cause)
    by_id = {attempt.id: attempt for attempt in history.attempts}
    for key, known_call in state.calls.items():
        _restore_call(history.calls.by_key[int(key)], known_call, by_id)
    history.numbered, history.causes.repairs = state.numbered, state.repairs
    history.waited_us, history.ext, history.ways_back = state.waited_us, state.ext, state.ways_back
    # These verdicts, edges and events are already stored in the run's parts.
    verdicts = history.verdicts
    verdicts.signals = [(at, signal) for at, signal in verdicts.signals if "at_attempt" not in signal]
    verdicts.fan_ins, verdicts.undecided_exits, history.events = [], dict.fromkeys(state.undecided_exits), []


def _call_state(call: CallRecord) -> _CallState:
    awaiting = {gate.name: [attempt.id for attempt in work] for gate, work in call.awaiting.items()}
    refusing = {gate.name: findings for gate, findings in call.refusing.items()}
    return _CallState(call.rounds, call.repairs, awaiting, refusing)


def _restore_call(call: CallRecord, known: _CallState, by_id: dict[str, Attempt]) -> None:
    call.rounds, call.repairs = known.rounds, known.repairs
    call.refusing = {
        gate: known.refusing[gate.name] for gate in call.plan.gates if gate.name in known.refusing
    }
    call.awaiting = {
        gate: [by_id[each] for each in known.awaiting.get(gate.name, ()) if each in by_id]
        for gate in call.plan.gates
    }


def _matches(attempts: list[Attempt], others: list[T]) -> Iterator[tuple[Attempt, T]]:
    """Each attempt with the one of `others` that began at the same node and time."""
    by_start = defaultdict(list)
    for other in others:
        by_start[other.node, other.started].append(other)
    for attempt in reversed(attempts):
        if same := by_start[attempt.node, attempt.started]:
            yield attempt, same.pop()
