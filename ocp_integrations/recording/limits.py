"""`max_usd` and `max_requests`: whether a run may send another model request."""

from collections.abc import Callable

from ocp_integrations._guard import guarded
from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.gaps import EXPLANATIONS
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import Fact
from ocp_integrations.mapping.totals import RunningTotals, UnknownSpend
from ocp_integrations.recording.context import block_limits
from ocp_integrations.recording.endings import LimitExceeded
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.options import LIMIT_OPTIONS

_REMEDIES: dict[str, str] = {
    "price": "{model} has no price. Give its rates or an alias in prices=, or use max_requests.",
    "usage": (
        "a reply of {model} carried no usage. For a stream, ask for it with stream_usage=True (LangChain), "
        "ModelSettings(include_usage=True) (Agents SDK) or stream_options={{'include_usage': True}}; "
        "or use max_requests."
    ),
}

_any_was_given = False


class RunLimit:
    """The count against a run's limits. It includes what the run spent before a pause."""

    def __init__(self) -> None:
        self.refusal: LimitExceeded | None = None
        self._admitted = 0  # counted here, since a request is let through a moment before its fact is added

    def check(self, run: LiveRun, *, on_wire: bool) -> LimitExceeded | None:
        options, totals = self._options(run), self._running_totals(run)
        dollars = totals.spend.known_usd
        if "max_usd" in options:
            if dollars >= options["max_usd"]:
                return LimitExceeded("max_usd", options["max_usd"], dollars)
            if unknown := totals.unknown_spend:
                return LimitExceeded("max_usd", options["max_usd"], dollars, _explained(unknown))
        self._admitted = max(self._admitted, totals.sent)
        # When the meter asks, a hook may already have announced this very request, so leave announced ones
        # out.
        made = self._admitted if on_wire else max(self._admitted, totals.sent + totals.announced)
        if made >= options.get("max_requests", made + 1):
            return LimitExceeded("max_requests", options["max_requests"], made)
        return None

    def admit(self) -> None:
        self._admitted += 1

    def refuse(self, run: LiveRun, refusal: LimitExceeded) -> None:
        if self.refusal is None and run.is_open:  # late work does not change what the caller saw
            run.was_stopped = True
            run.end("stopped", refusal)
        self.refusal = refusal

    def _options(self, run: LiveRun) -> Json:
        return run.draft.options

    def _running_totals(self, run: LiveRun) -> RunningTotals:
        if run.lacks_earlier:
            message = "A resumed run had ended or is not in its output, so its limit counts from the resume."
            warn_once("limit without pause", message)
        return run.running_totals()


class BlockLimit(RunLimit):
    """The count against the limits of a block that joined a run. Reaching them stops that block alone."""

    def __init__(self, run: LiveRun, options: Json) -> None:
        super().__init__()
        self.segment = run.draft.segment
        self.facts: list[Fact] = []  # of the requests made inside the block
        self._given = options
        self._totals = RunningTotals(run.draft.options["prices"])

    def refuse(self, run: LiveRun, refusal: LimitExceeded) -> None:
        self.refusal = refusal

    def _options(self, run: LiveRun) -> Json:
        return self._given

    def _running_totals(self, run: LiveRun) -> RunningTotals:
        self._totals.read({self.segment: self.facts}, run.draft.options["prices"])
        return self._totals


def note_limits(*layers: Json) -> None:
    global _any_was_given
    if not all(map(LIMIT_OPTIONS.isdisjoint, layers)):
        _any_was_given = True


def limits_are_used() -> bool:
    """Whether this process was ever given a limit. Asking is much cheaper than finding the caller's run."""
    return _any_was_given


def has_limit(run: LiveRun) -> bool:
    """Whether any limit holds for the calling code."""
    if not LIMIT_OPTIONS.isdisjoint(run.draft.options):
        return True
    return bool(block_limits.get() and _block_limits_here(run))


@guarded
def limit_reached(run: LiveRun, *, on_wire: bool = False) -> LimitExceeded | None:
    """Ask before a model request: the error to refuse it with, or None.

    With `on_wire`, a request that may leave is counted at once, so that threads cannot pass together.
    """
    limits = _limits_here(run)
    if not limits:
        return None
    with run.locked():
        for limit in limits:
            refusal = limit.check(run, on_wire=on_wire)
            # A hook may have refused one request while another that it had let through is yet to leave.
            if refusal is None and limit.refusal and not (on_wire and limit.refusal.option == "max_requests"):
                refusal = limit.refusal
            if refusal is not None:
                limit.refuse(run, refusal)
                return LimitExceeded(*refusal.args)  # a copy, so that the one we keep holds no traceback
        for limit in limits if on_wire else ():
            limit.admit()
    return None


@guarded
def stopped_by(run: LiveRun) -> LimitExceeded | None:
    """If a limit on the calling code has refused a request: its error, with the spend up to now."""
    for limit in _limits_here(run):
        if limit.refusal is not None:
            with run.locked():
                return limit.check(run, on_wire=True) or LimitExceeded(*limit.refusal.args)
    return None


def telling_block_limits(run: LiveRun) -> Callable[[Fact], None]:
    """`run.tell`, for the facts of a request that the limits of the blocks around the caller count too."""
    limits = _block_limits_here(run)

    def tell(fact: Fact) -> None:
        run.tell(fact)
        for limit in limits:
            limit.facts.append(fact)

    return tell


def _block_limits_here(run: LiveRun) -> list[BlockLimit]:
    return [each for each in block_limits.get() if each.segment == run.draft.segment]


def _limits_here(run: LiveRun) -> list[RunLimit]:
    """The limits on the calling code, outermost first."""
    limits: list[RunLimit] = [*_block_limits_here(run)] if block_limits.get() else []
    if not LIMIT_OPTIONS.isdisjoint(run.draft.options):
        run.earlier_facts()  # now, since a check holds the run's lock
        limits.insert(0, run.watchers.get(RunLimit) or run.watchers.setdefault(RunLimit, RunLimit()))
    return limits


def _explained(unknown: UnknownSpend) -> str:
    if unknown.lacks in EXPLANATIONS:
        return EXPLANATIONS[unknown.lacks]
    return _REMEDIES[unknown.lacks].format(model=repr(unknown.model) if unknown.model else "a model")
