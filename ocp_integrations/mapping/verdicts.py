"""What each gate decided, and which attempts that judges."""

from itertools import takewhile

from msgspec import Struct

from ocp_integrations.document.text import fit
from ocp_integrations.document.vocabulary import EVIDENCE, FEEDBACK, Json, Tier
from ocp_integrations.mapping import evidence
from ocp_integrations.mapping.causes import Causes, repair_after
from ocp_integrations.mapping.declared import Route
from ocp_integrations.mapping.facts import CheckDecided, RouteTaken
from ocp_integrations.mapping.records import Attempt, CallRecord, Judgement
from ocp_integrations.mapping.router_gates import RouterGate


def verdict_value(passed: bool, tier: Tier) -> str:
    if tier == "verified":
        return "pass" if passed else "fail"
    return "accept" if passed else "reject"


class Verdicts(Struct):
    _causes: Causes
    signals: list[tuple[int, Json]] = []
    fan_ins: list[tuple[Attempt, Attempt]] = []
    undecided_exits: dict[str, None] = {}  # the nodes of gates

    def guardrail_decided(self, check: Attempt, fact: CheckDecided) -> None:
        checked = check.checked
        if checked is None or check.check == "route":
            return
        tier: Tier = "reported" if check.used_model else "verified"
        self._decide(check, fact.at, fact.passed, tier, {FEEDBACK: fact.feedback} if fact.feedback else None)
        if not fact.passed and fact.stops:
            checked.judgements += (Judgement(check.node, False, tier),)
            repair = repair_after(check, tier, checked.own_round, guardrail=True)
            if check.name in check.call.plan.retrying:
                check.call.repairs[checked.name] = repair
            else:
                self._causes.repairs[checked.node] = repair
        elif fact.passed and check.check == "output":
            checked.judgements += (Judgement(check.node, True, tier),)

    def user_decided(self, gate: Attempt, judged: Attempt, at: int, signal: Json) -> None:
        self.signals.append((at, {**signal, "at_attempt": gate.id}))
        passed, tier = signal["value"] in ("pass", "accept"), signal["tier"]
        gate.verdict_tier = tier
        judged.judgements += (Judgement(gate.node, passed, tier),)
        if not passed:
            self._causes.repairs[judged.node] = repair_after(gate, tier, judged.own_round)

    def route_taken(self, judge: Attempt, gate: RouterGate, fact: RouteTaken) -> None:
        call = judge.call
        refused = [route for route in fact.routes if route in gate.refusals]
        if not refused and not gate.detours.isdisjoint(fact.routes):
            return
        passed, cited = self._weigh(judge, gate, fact, refused)
        repairs = [target for _, target in refused if target is not None] if passed is False else []
        work = self._take_work(call, gate, repairs)
        self.fan_ins += [(attempt, judge) for attempt in work]
        if refused and not passed:
            call.refusing[gate] = fact.findings
        elif passed or all(route in gate.ways_on and gate.ways_on[route].is_plain for route in fact.routes):
            call.refusing.pop(gate, None)
        else:
            call.refusing.setdefault(gate, ())
        if passed is None:
            return

        tier = gate.declared.tier if gate.declared else "reported"
        self._decide(judge, fact.at, passed, tier, {EVIDENCE: [fit(each) for each in cited]})
        judgement = Judgement(judge.node, passed, tier if gate.declared else "heuristic")
        for attempt in work:
            attempt.judgements += (judgement,)
        for target in repairs:
            call.repairs[target] = repair_after(judge, tier, judge.own_round)

    def gate_crashed(self, gate: Attempt, at: int) -> None:
        self.signals.append((at, _verdict(gate, "error", "verified")))

    def _weigh(
        self, judge: Attempt, gate: RouterGate, fact: RouteTaken, refused: list[Route]
    ) -> tuple[bool | None, evidence.Cited]:
        """A router's verdict and the evidence for it. None where the round ends with no verdict."""
        findings = fact.findings
        if gate.declared and (declared := evidence.declared_verdict(findings)):
            return declared
        if refused:
            verdict = evidence.refusal(refused[0], gate.refusals[refused[0]], findings)
            if verdict[0] is None:  # the work went back, although the flags say that it passed
                self.undecided_exits[judge.node] = None
            return verdict
        ways = [gate.ways_on[route] for route in fact.routes if route in gate.ways_on]
        budget = gate.declared and gate.declared.budget
        rounds_left = judge.own_round < budget if budget else None
        refusal = judge.call.refusing.get(gate)
        cited = [evidence.acceptance(way, findings, refusal, rounds_left) for way in ways]
        if cited and all(cited):
            return True, tuple(dict.fromkeys(filter(None, cited)))
        if refusal is not None and not any(evidence.gave_up(way, findings) for way in ways):
            self.undecided_exits[judge.node] = None
        return None, ()

    def _take_work(self, call: CallRecord, gate: RouterGate, repairs: list[str]) -> list[Attempt]:
        """The attempts that a decision is about. A refusal spares those that it does not send back."""
        # Leave out work that was redone with no decision recorded, as after a cached judge or a person's
        # edit.
        awaiting = [
            each
            for each in call.awaiting.pop(gate, ())
            if each.name not in gate.once or _same_turn(each, call.latest[each.name])
        ]
        if not awaiting and gate not in call.refusing:
            # A fix step has not run yet in the first round: the work came from before the loop.
            feeding = [call.latest[name] for name in call.plan.feeding(gate.piece) if name in call.latest]
            since = _since_last_verdict(call, gate)
            fresh = [each for each in since if any(_same_turn(each, latest) for latest in feeding)]
            return fresh or (feeding if repairs else [])  # a person may refuse what the judge has passed
        if not repairs:
            return awaiting
        redone = set().union(*(gate.bodies[target] for target in repairs))
        call.awaiting[gate] = [attempt for attempt in awaiting if attempt.name not in redone]
        return [attempt for attempt in awaiting if attempt.name in redone]

    def _decide(self, gate: Attempt, at: int, passed: bool, tier: Tier, ext: Json | None) -> None:
        gate.verdict_tier = tier
        signal = _verdict(gate, verdict_value(passed, tier), tier)
        if ext:
            signal["ext"] = ext
        self.signals.append((at, signal))


def _since_last_verdict(call: CallRecord, gate: RouterGate) -> list[Attempt]:
    """The call's attempts since this gate's last verdict. Copies of the judge in one fan-out get the same."""
    judge = call.latest.get(gate.piece)

    def is_later(attempt: Attempt) -> bool:
        has_judged = attempt.gate is gate and attempt.verdict_tier is not None
        return not has_judged or (judge is not None and _same_turn(attempt, judge))

    return list(takewhile(is_later, reversed(call.attempts)))[::-1]


def _same_turn(attempt: Attempt, latest: Attempt) -> bool:
    in_fan_out = latest.wave is not None and (attempt.name, attempt.wave) == (latest.name, latest.wave)
    return attempt is latest or in_fan_out


def _verdict(gate: Attempt, value: str, tier: Tier) -> Json:
    # The prefix keeps an inferred verdict at a node called `tests` from counting as the run's acceptance.
    inferred = gate.gate is not None and gate.gate.declared is None
    return {
        "id": fit(f"{gate.id}:verdict"),
        "kind": "verdict",
        "name": f"route:{gate.node}" if inferred else gate.node,
        "value": value,
        "tier": tier,
        "at_attempt": gate.id,
        "source": {"kind": "inferred" if inferred else "orchestrator"},
    }
