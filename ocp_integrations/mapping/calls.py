"""A run's calls: their plans, their node ids, and which paused call a resume continues."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from ocp_integrations.document.text import TEXT_LENGTH, fit
from ocp_integrations.mapping.declared import NO_OVERRIDES, Gates, Overrides, Workflow
from ocp_integrations.mapping.evidence import bears_on_refusal
from ocp_integrations.mapping.facts import CallStarted, Fact, Finding, RouteTaken
from ocp_integrations.mapping.graphs import Edge
from ocp_integrations.mapping.names import Names
from ocp_integrations.mapping.plan import Plan, plan_of, with_routes
from ocp_integrations.mapping.records import Attempt, CallRecord, Stop
from ocp_integrations.mapping.router_gates import Taken

# The stand-in workflow for whatever happens in a run outside any framework's call.
OUTSIDE = Workflow("run", "python")

_Routes = dict[Taken, set[Finding]]  # each route taken, with the findings that could make it a refusal


class Layout(NamedTuple):
    """A plan under the node ids that it has in one run."""

    nodes: dict[str, str]  # by piece
    gates: tuple[str, ...]
    order: tuple[Edge, ...]


class Calls:
    def __init__(self, facts: list[Fact], overrides: Overrides) -> None:
        self.names = Names()
        self.all: list[CallRecord] = []
        self.by_key: dict[int, CallRecord] = {}
        self.layouts: dict[tuple[str, Plan], Layout] = {}
        self.overrides = overrides
        self._taken = _routes_taken(facts) if RouteTaken in map(type, facts) else {}
        self._plans: dict[tuple[int, Gates | None], tuple[Plan, Plan]] = {}
        self._outside: CallRecord | None = None
        self._ever_paused: dict[Attempt | None, dict[CallRecord, None]] = {}  # by parent

    def start(
        self, workflow: Workflow, parent: Attempt | None, session: str | None, own: Overrides
    ) -> CallRecord:
        if parent is None:
            prefix, overrides = "", self.overrides.over(own)
        else:
            prefix = f"{parent.node}/"
            overrides = own.over(_within(parent.call.overrides, f"{parent.name}/"))
            session = session or parent.call.session
        declared, plan = self._plans_of(workflow, overrides.gates)
        layout = self.layouts.get((prefix, plan))
        if layout is None:
            if self.names.taken:
                layout = _layout(self.names, prefix, declared, plan)
            else:
                names, layout = _first_layout(declared, plan)
                self.names = names.copy()
            self.layouts[prefix, plan] = layout
        call = CallRecord(
            declared, plan, parent, session and fit(session, TEXT_LENGTH), overrides, layout.nodes
        )
        self.all.append(call)
        if parent is not None:
            parent.inner_calls.append(call)
        return call

    def outside(self) -> CallRecord:
        if self._outside is None:
            plan = plan_of(OUTSIDE, None)
            self._outside = CallRecord(plan, plan, None, None, NO_OVERRIDES, {})
        return self._outside

    def node_of(self, call: CallRecord, name: str) -> str:
        node = call.nodes.get(name)
        if node is None:
            path = f"{call.parent.node}/{name}" if call.parent else name
            node = self.names.id_of(call.plan.workflow.harness, path)
        return node

    def end(self, call: CallRecord, stop: Stop) -> None:
        call.stop = stop
        if stop.ending == "paused":
            self._ever_paused.setdefault(call.parent, {})[call] = None
        if stop.ending != "finished":  # a call that returns may leave work running behind it
            cut_short = Stop(stop.at, stop.ending if stop.ending in ("paused", "lost") else "canceled")
            for attempt in attempts_within(call):
                attempt.stop = attempt.stop or cut_short

    def cancel_pauses(self) -> None:
        """Cancel the nested work that still waits for a person, once the run has ended."""
        for call in chain.from_iterable(self._ever_paused.values()):
            call.blocked.clear()
            for attempt in attempts_within(call):
                if attempt.stop and attempt.stop.ending == "paused":
                    attempt.stop = Stop(attempt.stop.at, "canceled")

    def paused_before(self, fact: CallStarted, parent: Attempt | None) -> CallRecord | None:
        """The paused call that `fact` resumes, if any. A nested call resumes when its parent step does."""
        if parent is None and not fact.resumed:
            return None
        siblings = self._ever_paused.get(parent, ())
        harness, name = fact.workflow.harness, fact.workflow.name
        paused = [
            call
            for call in siblings
            if call.stop and call.stop.ending == "paused" and call.plan.workflow.harness == harness
        ]
        same_name = [call for call in paused if call.plan.workflow.name == name]
        session = fact.session and fit(fact.session, TEXT_LENGTH)
        same_session = [call for call in same_name if call.session == session]
        return next(iter(same_session or same_name or (paused if parent is None else ())), None)

    def _plans_of(self, workflow: Workflow, gates: Gates | None) -> tuple[Plan, Plan]:
        plans = self._plans.get((id(workflow), gates))
        if plans is None:
            declared = plan = plan_of(workflow, gates)
            if taken := self._taken and self._taken.get(workflow):
                plan = _as_routed(declared, gates, taken)
            plans = self._plans[id(workflow), gates] = declared, plan
        return plans


def _layout(names: Names, prefix: str, declared: Plan, plan: Plan) -> Layout:
    ids = {name: names.id_of(owner, prefix + name) for name, owner in (declared.owners | plan.owners).items()}
    gates = [ids[gate] for gate in (*plan.checks, *plan.judges)]
    return Layout(ids, tuple(gates), tuple([(ids[source], ids[target]) for source, target in plan.order]))


@lru_cache(maxsize=256)
def _first_layout(declared: Plan, plan: Plan) -> tuple[Names, Layout]:
    """The layout of a run's first call. It can be cached, since no node id is taken at that point."""
    names = Names()
    return names, _layout(names, "", declared, plan)


def attempts_within(call: CallRecord) -> Iterator[Attempt]:
    for attempt in call.attempts:
        yield attempt
        for inner in attempt.inner_calls:
            yield from attempts_within(inner)


def resume(call: CallRecord) -> None:
    """Reopen a paused call. Its paused attempts count as finished, unless the framework starts them again."""
    call.stop = None
    call.blocked.clear()
    for attempt in attempts_within(call):
        if attempt.stop and attempt.stop.ending == "paused":
            attempt.stop = Stop(attempt.stop.at, "finished")
            attempt.was_paused = True
        for inner in attempt.inner_calls:
            inner.blocked.clear()


def _routes_taken(facts: list[Fact]) -> dict[Workflow, _Routes]:
    by_call: dict[int, _Routes] = {}
    for fact in facts:
        if type(fact) is RouteTaken:
            for route in fact.routes:
                findings = by_call.setdefault(fact.call, {}).setdefault(
                    (fact.piece, fact.router, route), set()
                )
                if fact.findings:
                    findings.update(filter(bears_on_refusal, fact.findings))
    taken: dict[Workflow, _Routes] = {}
    for fact in facts:
        if type(fact) is CallStarted and fact.call in by_call:
            routes = taken.setdefault(fact.workflow, {})
            for each, findings in by_call[fact.call].items():
                routes.setdefault(each, set()).update(findings)
    return taken


def _as_routed(declared: Plan, gates: Gates | None, taken: _Routes) -> Plan:
    """The plan, extended by what only the run showed: undeclared routes, and verdicts found in the state."""
    undeclared = [route for route in taken if route not in declared.declared_routes]
    observed = tuple(
        (route, finding)
        for route, findings in taken.items()
        if findings and gates is None and not declared.refuses(route)
        for finding in sorted(findings, key=str)
    )
    if not (undeclared or observed):
        return declared
    return plan_of(with_routes(declared.workflow, undeclared), gates, observed)


def _within(overrides: Overrides, prefix: str) -> Overrides:
    """The declared gates inside one piece, renamed relative to it: `research/check` becomes `check`."""
    if overrides.gates is None:
        return NO_OVERRIDES
    return Overrides(
        tuple(
            (node.removeprefix(prefix), gate._replace(repair=gate.repair.removeprefix(prefix)))
            for node, gate in overrides.gates
            if node.startswith(prefix)
        )
    )
