"""Why each attempt ran, and in which round."""

from msgspec import Struct

from ocp_integrations.document.vocabulary import Tier
from ocp_integrations.mapping.records import FOLLOWUP, INITIAL, Attempt, Cause, Repair


def repair_after(gate: Attempt, tier: Tier, refused_round: int, *, guardrail: bool = False) -> Repair:
    kind = "gate_failed" if guardrail or tier == "verified" else "sent_back"
    return Repair(Cause(kind, gate.id), refused_round)


class Causes(Struct):
    # By node: refusals, such as a `verdict()`, that the user's own code repairs in a later call.
    repairs: dict[str, Repair] = {}
    _first: dict[tuple[Attempt | None, str], Attempt] = {}

    def explain(
        self, attempt: Attempt, previous: Attempt | None, retried: Attempt | None, replay: bool
    ) -> None:
        """Set the attempt's cause and round.

        `previous` is the latest attempt at the same node, and `retried` the last try of the same work.
        """
        call = attempt.call
        loop = call.plan.loop_of.get(attempt.name, attempt.name)
        sibling = call.latest.get(attempt.name)
        if retried is not None and retried.stop is not None and retried.stop.ending in ("failed", "canceled"):
            attempt.cause = Cause("other", retried.id, by="retry")
            attempt.fan_out_cause = retried.fan_out_cause
        elif repair := call.repairs.pop(attempt.name, None) or self.repairs.pop(attempt.node, None):
            attempt.cause = attempt.fan_out_cause = repair.cause
            call.rounds[loop] = max(call.rounds.get(loop, 1), repair.refused_round + 1)
        elif sibling is not None and attempt.wave is not None and attempt.wave == sibling.wave:
            attempt.cause = attempt.fan_out_cause = sibling.fan_out_cause
        elif replay:
            attempt.cause = attempt.fan_out_cause = Cause("superseded", previous.id if previous else None)
        else:
            attempt.cause = attempt.fan_out_cause = self._first_or_next(attempt, previous)
        attempt.own_round = call.rounds.get(loop, 1)

    def explain_check(self, check: Attempt, checked: Attempt, previous: Attempt | None) -> None:
        first = previous is None or (checked.cause is INITIAL and previous.checked is not checked)
        check.cause = INITIAL if first else FOLLOWUP
        check.own_round = checked.own_round

    def _first_or_next(self, attempt: Attempt, previous: Attempt | None) -> Cause:
        parent = attempt.enclosing
        first = self._first.setdefault((parent, attempt.node), attempt)
        if previous is None:
            return INITIAL
        if first is attempt:  # nested in another copy of a fan-out, or in a later try
            return INITIAL if parent is not None and parent.cause is INITIAL else FOLLOWUP
        side_by_side = first.stop is None and first.call is not attempt.call
        return INITIAL if side_by_side and first.cause is INITIAL else FOLLOWUP
