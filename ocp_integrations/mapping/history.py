"""Replays a run's facts, in the order reported, into calls, attempts, requests and verdicts.

A fact may name a step that started in another document. Its spend then goes to the node `run`, and other such
facts are dropped.
"""

from collections.abc import Callable
from typing import Any

from ocp_integrations.document.text import TEXT_LENGTH, fit
from ocp_integrations.document.vocabulary import EXT, TRACES, Json
from ocp_integrations.mapping import facts as f
from ocp_integrations.mapping.artifacts import Artifacts
from ocp_integrations.mapping.calls import Calls, resume
from ocp_integrations.mapping.carried import restore
from ocp_integrations.mapping.causes import Causes
from ocp_integrations.mapping.declared import CheckKind
from ocp_integrations.mapping.facts import Description
from ocp_integrations.mapping.matching import RequestMatcher, unsent
from ocp_integrations.mapping.records import FOLLOWUP, Attempt, CallRecord, Stop
from ocp_integrations.mapping.verdicts import Verdicts

_MOST_TRACES = 100  # for each tracing tool


class History:
    def __init__(self, facts: list[f.Fact]) -> None:
        self.description = Description(facts)
        self.calls = Calls(facts, self.description.overrides)
        self.attempts: list[Attempt] = []
        self.latest: dict[str, Attempt] = {}  # by node
        # how many attempts each node had in the earlier parts of a long run
        self.numbered: dict[str, int] = {}
        self.requests = RequestMatcher()
        self.causes = Causes()
        self.verdicts = Verdicts(self.causes)
        self.artifacts = Artifacts()
        self.events: list[tuple[int, Json]] = []
        self.ext: Json = {}
        self.ways_back: dict[str, str] = {}  # loops that ran and may be repair, as {deciding node: target}
        self.waited_us = 0
        # set by `RunEnded`: from a block's end, the process's exit or a recovery
        self.stop: Stop | None = None
        self.steps: dict[int | None, Attempt] = {}
        # the steps of routers that are not gates, whose work counts as their node's
        self._folded: set[int] = set()
        self._router_checks: dict[Attempt, Attempt] = {}
        self._outside: Attempt | None = None
        self.read(facts)
        self.requests.mark_duplicates()
        self._close()

    def read(self, facts: list[f.Fact]) -> None:
        for fact in facts:
            _READERS[type(fact)](self, fact)

    def _call_started(self, fact: f.CallStarted) -> None:
        parent = self.steps.get(fact.parent)
        call = self.calls.paused_before(fact, parent)
        if parent is None and fact.resumed:
            self.events.append((fact.at, {"type": "directive", "detail": "resume"}))
            self.stop = None
            if call is not None and call.stop is not None:
                self.waited_us += max(0, fact.at - call.stop.at)
        if call is None:
            call = self.calls.start(fact.workflow, parent, fact.session, fact.overrides)
        else:
            resume(call)
        self.calls.by_key[fact.call] = call

    def _call_ended(self, fact: f.CallEnded) -> None:
        if call := self.calls.by_key.get(fact.call):
            self.calls.end(call, Stop(fact.at, fact.ending, fact.error_type, fact.message))

    def _step_started(self, fact: f.StepStarted) -> None:
        key, name, work = fact.step, fact.name, fact.work
        call = self.calls.by_key.get(fact.call) or self.calls.outside()
        earlier = call.by_work.get(work) if work else None
        if earlier is not None and earlier.was_paused:
            earlier.stop, earlier.was_paused = None, False
            self.steps[key] = earlier
            return
        node = call.nodes.get(name) or self.calls.node_of(call, name)
        attempt, previous = self._add_attempt(call, name, node, fact.at)
        self.steps[key] = attempt
        attempt.wave = fact.wave
        self.causes.explain(attempt, previous, earlier, fact.replay)
        call.latest[name] = attempt
        if work:
            attempt.work = work
            call.by_work[work] = attempt
        if fact.handed_from is not None:
            attempt.handed_from = self.steps.get(fact.handed_from)
        if call.plan.gates:
            attempt.gate = call.plan.judges.get(name)
            for gate in call.plan.judged_by.get(name, ()):
                call.awaiting.setdefault(gate, []).append(attempt)

    def _check_started(self, fact: f.CheckStarted) -> None:
        checked = self.steps.get(fact.of)
        if checked is None:
            return
        if fact.kind != "route":
            name = f"{checked.name}/{fact.name}"
            self.steps[fact.step] = self._add_check(checked, name, fact.kind, fact.at)
            return
        gate = checked.call.plan.gate_at.get((checked.name, fact.name))
        if gate is None or gate.name == gate.piece:
            self.steps[fact.step] = checked
            self._folded.add(fact.step)
        else:
            check = self._add_check(checked, gate.name, "route", fact.at)
            check.gate = gate
            self.steps[fact.step] = self._router_checks[checked] = check

    def _step_ended(self, fact: f.StepEnded) -> None:
        attempt = self.steps.get(fact.step)
        if attempt is None or fact.step in self._folded:
            return
        attempt.stop = Stop(fact.at, fact.ending, fact.error_type, fact.message)
        if fact.ending == "failed" and attempt.check == "output" and attempt.checked and attempt.checked.work:
            # Work that runs again because its guardrail crashed is a retry, not a repair.
            attempt.call.by_work[attempt.checked.work] = attempt

    def _check_decided(self, fact: f.CheckDecided) -> None:
        check = self.steps.get(fact.step)
        if check is not None and check.verdict_tier is None:
            self.verdicts.guardrail_decided(check, fact)

    def _route_taken(self, fact: f.RouteTaken) -> None:
        judge = routed = self.steps.get(fact.step)
        if judge is None or routed is None:
            return
        gate = routed.call.plan.gate_at.get((fact.piece, fact.router))
        if gate is None:
            if routed.call.plan.undecided:
                self._note_undecided(routed, fact)
            return
        if gate.name != gate.piece:
            judge = self._router_checks.pop(routed, None)
            if judge is None:
                judge = self._add_check(routed, gate.name, "route", fact.at)
                judge.gate, judge.stop = gate, Stop(fact.at, "finished")
        if judge.verdict_tier is None:
            self.verdicts.route_taken(judge, gate, fact)

    def _note_undecided(self, routed: Attempt, fact: f.RouteTaken) -> None:
        call = routed.call
        for _, target in fact.routes:
            if target is not None and (fact.piece, target) in call.plan.undecided:
                self.ways_back.setdefault(routed.node, self.calls.node_of(call, target))

    def _request_sent(self, fact: f.RequestSent) -> None:
        attempt: Attempt | None
        attempt = self.steps.get(fact.step) or self._outside_attempt(fact.at)
        attempt.requests.append(self.requests.send(fact))
        while attempt is not None and not attempt.used_model:
            attempt.used_model = True
            attempt = attempt.call.parent

    def _request_ended(self, fact: f.RequestEnded) -> None:
        if fact.request not in self.requests.by_key:
            self._request_sent(unsent(fact))
        self.requests.end(fact)

    def _tool_used(self, fact: f.ToolUsed) -> None:
        if attempt := self.steps.get(fact.step):
            attempt.tool_uses.append(fact)

    def _blocked(self, fact: f.Blocked) -> None:
        if call := self.calls.by_key.get(fact.call):
            call.blocked.append(self.calls.node_of(call, fact.piece))

    def _directed(self, fact: f.Directed) -> None:
        event = {"type": "directive", "detail": fit(fact.how, TEXT_LENGTH)}
        if attempt := self.steps.get(fact.step):
            event.update(node=attempt.node, attempt=attempt.id)
        self.events.append((fact.at, event))
        self.waited_us += fact.waited_us

    def _signalled(self, fact: f.Signalled) -> None:
        judged = self.latest.get(fact.of) if fact.of else None
        if judged is None:
            about = self.steps.get(fact.step)
            signal = {**fact.signal, "at_attempt": about.id} if about else fact.signal
            self.verdicts.signals.append((fact.at, signal))
            return
        name = fact.signal["name"]
        node = self.calls.names.id_of("verdict", name)
        gate, previous = self._add_attempt(self.calls.outside(), name, node, fact.at)
        gate.check, gate.checked, gate.stop = "output", judged, Stop(fact.at, "finished")
        gate.own_round = judged.round
        if previous is not None:
            gate.cause = FOLLOWUP
        self.verdicts.fan_ins.append((judged, gate))
        self.verdicts.user_decided(gate, judged, fact.at, fact.signal)

    def _artifact_touched(self, fact: f.ArtifactTouched) -> None:
        working = (attempt for attempt in reversed(self.attempts) if attempt.check is None)
        attempt = self.steps.get(fact.step) or next(working, None) or self._outside_attempt(fact.at)
        self.events.append((fact.at, self.artifacts.touch(attempt, fact)))

    def _noted(self, fact: f.Noted) -> None:
        if fact.step is None:
            self.ext[EXT + fact.key] = fact.value
        elif attempt := self.steps.get(fact.step):
            attempt.note(EXT + fact.key, fact.value)

    def _traced(self, fact: f.Traced) -> None:
        ids = self.ext.setdefault(TRACES, {}).setdefault(fact.tool, [])
        if len(ids) < _MOST_TRACES and fact.id not in ids:
            ids.append(fact.id)

    def _run_ended(self, fact: f.RunEnded) -> None:
        self.stop = Stop(fact.at, fact.ending, fact.error_type, fact.message)
        if fact.ending in ("canceled", "lost"):
            cut_short = Stop(fact.at, fact.ending)
            for attempt in self.attempts:
                attempt.stop = attempt.stop or cut_short
            for call in self.calls.all:
                call.stop = call.stop or cut_short
            # The journal lags behind the process, so a lost run may have spent more than it shows. If no step
            # was running, a lost attempt at the node `run` says so.
            if fact.ending == "lost" and all(attempt.stop != cut_short for attempt in self.attempts):
                self._outside_attempt(fact.at).stop = cut_short

    def _add_attempt(self, call: CallRecord, name: str, node: str, at: int) -> tuple[Attempt, Attempt | None]:
        previous = self.latest.get(node)
        n = (previous.n if previous else self.numbered.get(node, 0)) + 1
        attempt = self.latest[node] = Attempt(call, call.parent, name, node, n, f"{node}.a{n}", at)
        self.attempts.append(attempt)
        call.attempts.append(attempt)
        return attempt, previous

    def _add_check(self, checked: Attempt, name: str, kind: CheckKind, at: int) -> Attempt:
        call = checked.call
        node = call.nodes.get(name) or self.calls.names.id_of(
            "check", checked.node + name[len(checked.name) :]
        )
        check, previous = self._add_attempt(call, name, node, at)
        check.check, check.checked = kind, checked
        self.causes.explain_check(check, checked, previous)
        if kind == "output":
            self.verdicts.fan_ins.append((checked, check))
        return check

    def _outside_attempt(self, at: int) -> Attempt:
        if self._outside is None:
            call = self.calls.outside()
            self._outside, _ = self._add_attempt(call, "run", self.calls.node_of(call, "run"), at)
        self._outside.stop = Stop(at, "finished")
        return self._outside

    def _drop_idle_outside(self) -> None:
        """Drop the node `run` if all its requests turned out to be counted elsewhere."""
        outside = self._outside
        if outside is None or not outside.requests or not all(each.duplicate for each in outside.requests):
            return
        named = any(event.get("attempt") == outside.id for _, event in self.events)
        if not (named or outside.judgements):
            self.attempts.remove(outside)
            del self.latest[outside.node]

    def _close(self) -> None:
        self._drop_idle_outside()
        for attempt in self.attempts:
            stop = attempt.stop
            is_gate = attempt.check or attempt.gate
            if is_gate and stop and stop.ending == "failed" and attempt.verdict_tier is None:
                self.verdicts.gate_crashed(attempt, stop.at)


_READERS: dict[type, Callable[[History, Any], None]] = {
    f.Described: lambda history, fact: None,  # read beforehand, by Description
    f.CallStarted: History._call_started,
    f.CallEnded: History._call_ended,
    f.StepStarted: History._step_started,
    f.CheckStarted: History._check_started,
    f.StepEnded: History._step_ended,
    f.CheckDecided: History._check_decided,
    f.RouteTaken: History._route_taken,
    f.RequestSent: History._request_sent,
    f.RequestEnded: History._request_ended,
    f.ToolUsed: History._tool_used,
    f.Blocked: History._blocked,
    f.Directed: History._directed,
    f.Signalled: History._signalled,
    f.ArtifactTouched: History._artifact_touched,
    f.Noted: History._noted,
    f.Traced: History._traced,
    f.Carried: restore,
    f.RunEnded: History._run_ended,
}
