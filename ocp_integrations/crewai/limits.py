"""Ends a kickoff whose run has reached `max_usd` or `max_requests`.

The meter refuses HTTP requests, but CrewAI retries after that error, and tools and guardrails catch it.
These hooks abort the kickoff instead. They are set only while a kickoff with a limit is under way.
"""

from typing import Any

from crewai.hooks import InterceptionPoint

from ocp_integrations.crewai.hooks import Hook
from ocp_integrations.shim import (
    Ending,
    LimitExceeded,
    LiveRun,
    Outcome,
    guarded,
    outcome_of,
    stopped_by,
    whereabouts,
)


@guarded
def stopped_here() -> LimitExceeded | None:
    run = whereabouts()[0]
    return None if run is None else stopped_by(run)


def _ending(hook_context: Any) -> LimitExceeded | None:
    return None if getattr(hook_context, "error", None) else stopped_here()


# A task, a method or a kickoff raises at its end, if a request was refused and the error was caught.
HOOKS = Hook(InterceptionPoint.POST_STEP, _ending), Hook(InterceptionPoint.EXECUTION_END, _ending)


def outcome_in(run: LiveRun, ending: Ending | None, error: BaseException | str | None) -> Outcome:
    """The outcome of some work.

    A failure in a stopped run is the limit's, which becomes the error's cause.
    """
    stop = stopped_by(run) if ending == "failed" else None
    if stop is None:
        return Outcome(ending or "finished", error)
    if isinstance(error, BaseException):
        _set_cause(error, stop)
    return outcome_of(stop)


def _set_cause(error: BaseException, stop: LimitExceeded) -> None:
    """Chain the limit to the caller's error.

    Early releases replace a hook's error with their own, as a tool can.
    """
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    if not any(isinstance(each, LimitExceeded) for each in chain):
        chain[-1].__cause__ = stop
