"""Drops the facts of a paused run that no later fact can change, so that a resume stays cheap."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain

from ocp_integrations.cost.prices import Prices
from ocp_integrations.mapping import facts as f
from ocp_integrations.mapping.carried import captured
from ocp_integrations.mapping.facts import Description
from ocp_integrations.mapping.history import History
from ocp_integrations.mapping.log import Log, facts_of
from ocp_integrations.mapping.plan import Plan
from ocp_integrations.mapping.records import Attempt, CallRecord
from ocp_integrations.mapping.totals import RunningTotals

# How far back a resume may retry work that is not the latest of its node.
_RECENT_WORK = 100
# The last fan-out is kept up to this size, since a gate that only a later route reveals may judge it.
_SMALL_FAN_OUT = 1000


def pruned(log: Log, prices: Prices) -> list[f.Fact]:
    """The facts that can still matter, and then a `Carried` with what the others had settled."""
    facts = facts_of(log)
    whole = History(facts)
    attempts = _with_context(chain(_open_to_change(whole), _showing_the_shape(whole, facts)))
    keep = _Selection(whole, facts, attempts).marks()
    kept = [*_description(facts), *(fact for fact, is_kept in zip(facts, keep, strict=True) if is_kept)]
    dropped = [fact for fact, is_kept in zip(facts, keep, strict=True) if not is_kept]
    totals = RunningTotals(prices).of({"": dropped})
    return [*kept, f.Carried(facts[-1].at, captured(whole, History(kept)), asdict(totals))]


def carried_in(log: Log) -> f.Carried | None:
    """The run's `Carried` fact, which ends the first segment if any facts were dropped."""
    first = next(iter(log.values()), None)
    return first[-1] if first and type(first[-1]) is f.Carried else None


def _open_to_change(history: History) -> Iterable[Attempt]:
    """Attempts that a resume may reopen or retry, or a verdict may judge."""
    yield from filter(_is_live, history.attempts)
    yield from history.latest.values()
    for call in filter(_is_live, history.calls.all):
        yield from call.latest.values()
        last_fan_outs = defaultdict(list)
        for attempt in call.attempts:
            latest = call.latest.get(attempt.name)
            if latest and attempt.wave is not None and attempt.wave == latest.wave:
                last_fan_outs[attempt.name].append(attempt)
        for piece, copies in last_fan_outs.items():
            if len(copies) <= _SMALL_FAN_OUT or _may_be_judged(piece, call.plan):
                yield from copies
        for attempt in list(call.by_work.values())[-_RECENT_WORK:]:
            if attempt.was_paused or (attempt.stop and attempt.stop.ending != "finished"):
                yield attempt
        for gate, work in call.awaiting.items():
            yield from (attempt for attempt in work if attempt.name not in gate.once)


def _may_be_judged(piece: str, plan: Plan) -> bool:
    """Whether a gate, or a router that may turn out to be one, comes right after this piece."""
    near = {piece, *(target for source, target in plan.order if source == piece)}
    has_router = any(each.routers for each in plan.workflow.pieces if each.name in near)
    return has_router or any(piece in plan.feeding(gate.piece) for gate in plan.gates)


def _showing_the_shape(history: History, facts: list[f.Fact]) -> Iterable[Attempt]:
    """The attempts that the configuration draws on: the first use of each model and of each route."""
    firsts: dict[object, Attempt] = {}
    for attempt in history.attempts:
        models = frozenset((each.sent.model, each.sent.effort) for each in attempt.requests)
        firsts.setdefault((attempt.node, attempt.call.declared, models), attempt)
    for fact in facts:
        if type(fact) is f.RouteTaken and (routed := history.steps.get(fact.step)):
            firsts.setdefault((routed.node, fact.router, fact.routes, fact.findings), routed)
    return chain(firsts.values(), (call.parent for call in _first_calls(history) if call.parent))


def _first_calls(history: History) -> Iterable[CallRecord]:
    """The first call of each workflow under each node. These give the configuration and the node ids."""
    calls = reversed(history.calls.all)
    return {
        (call.parent and call.parent.node, call.declared, call.overrides): call for call in calls
    }.values()


def _is_live(work: Attempt | CallRecord) -> bool:
    return work.stop is None or work.stop.ending == "paused"


def _with_context(attempts: Iterable[Attempt]) -> set[Attempt]:
    found: set[Attempt] = set()
    unvisited = list(attempts)
    while unvisited:
        if (attempt := unvisited.pop()) not in found:
            found.add(attempt)
            unvisited += filter(
                None, (attempt.enclosing, attempt.checked, attempt.call.by_work.get(attempt.work or ""))
            )
    return found


class _Selection:
    """The facts that rebuild some attempts. A call or a step has a key for each time that it was resumed."""

    def __init__(self, history: History, facts: list[f.Fact], attempts: set[Attempt]) -> None:
        self._facts = facts
        self._steps = {key for key, attempt in history.steps.items() if attempt in attempts}
        self._requests = {
            fact.request for fact in facts if type(fact) is f.RequestSent and fact.step in self._steps
        }
        live = filter(_is_live, history.calls.all)
        calls = {call for call in live if call.parent is None or call.parent in attempts}
        calls.update(_first_calls(history), (attempt.call for attempt in attempts))
        self._needed = _ends(history.steps.items(), attempts) | _ends(history.calls.by_key.items(), calls)
        self._seen: set[object] = set()

    def marks(self) -> list[bool]:
        """For each fact, whether to keep it.

        The pass runs backwards, since a fact needs the starts that come before it. An end is kept if its
        start is.
        """
        marks = [self._is_needed(fact) for fact in reversed(self._facts)][::-1]
        for position, fact in enumerate(self._facts):
            if isinstance(fact, f.StepEnded):
                marks[position] = fact.step in self._needed
            elif isinstance(fact, f.CallEnded | f.Blocked):
                marks[position] = fact.call in self._needed
        return marks

    def _is_needed(self, fact: f.Fact) -> bool:
        match fact:
            case f.CallStarted():
                return fact.call in self._needed and self._need(fact.parent)
            case f.StepStarted():
                return fact.step in self._needed and self._need(fact.call)
            case f.CheckStarted():
                return fact.step in self._needed and self._need(fact.of)
            case f.RequestEnded():
                return fact.request in self._requests
            case f.RequestSent() | f.ToolUsed() | f.Noted() | f.CheckDecided() | f.RouteTaken():
                return fact.step in self._steps and self._need(fact.step)
            case f.Signalled():
                return fact.step is None and self._is_last_of(fact.signal["name"], fact.of is None)
            case f.RunEnded():
                return self._is_last_of(f.RunEnded)
        return False

    def _need(self, key: int | None) -> bool:
        self._needed.add(key)
        return True

    def _is_last_of(self, *kind: object) -> bool:
        is_last = kind not in self._seen
        self._seen.add(kind)
        return is_last


def _ends(
    keyed: Iterable[tuple[int | None, object]], wanted: set[Attempt] | set[CallRecord]
) -> set[int | None]:
    """The first and the last key of each wanted attempt or call."""
    pairs = [(each, key) for key, each in keyed if each in wanted]
    return set(chain(dict(pairs).values(), dict(reversed(pairs)).values()))


def _description(facts: list[f.Fact]) -> list[f.Fact]:
    """One fact for each rank, dated to the run's start."""
    started = min(fact.at for fact in facts)
    by_rank: dict[int, list[f.Fact]] = {0: []}
    for fact in facts:
        if type(fact) is f.Described:
            by_rank.setdefault(fact.rank, []).append(fact)
    merged = {rank: Description(told) for rank, told in by_rank.items()}
    return [
        f.Described(started, rank, each.values | {"labels": each.labels}, each.overrides)
        for rank, each in merged.items()
    ]
