"""How a `Runner` call ended, from its exception, its result and its guardrails."""

from asyncio import CancelledError

from agents import MaxTurnsExceeded, ModelBehaviorError

from ocp_integrations.openai_agents.internals import Finish
from ocp_integrations.shim import Outcome, outcome_of

FINISHED = Outcome("finished")
CANCELED = Outcome("canceled")
REFUSED = Outcome("refused")
PAUSED = Outcome("paused")
OUT_OF_TURNS = Outcome("failed", MaxTurnsExceeded.__name__)
# The span errors that remain when an error handler supplies the answer. No other message is read, since it
# can hold users' text.
FAILURES = {
    "Max turns exceeded": OUT_OF_TURNS,
    "Invalid JSON provided": Outcome("failed", ModelBehaviorError.__name__),
}


def raised(error: BaseException) -> Outcome:
    if isinstance(error, CancelledError):  # the SDK has one that is also an `Exception`
        return Outcome("canceled", CancelledError.__name__)
    return outcome_of(error)


def call_outcome(
    error: BaseException | None, finish: Finish | None, refused: bool, crash: str | None, out_of_turns: bool
) -> Outcome:
    """How a call ended.

    A stream's loop often just stops, and the reason is raised later, to whoever drains it.
    """
    if refused:
        return REFUSED
    if finish is not None and (error is None or isinstance(error, CancelledError)):
        error = finish.error or error
    if error is not None and raised(error).ending == "failed":
        return raised(error)
    if crash is not None:
        return Outcome("failed", crash)
    if finish is not None and not finish.answered and out_of_turns:
        return OUT_OF_TURNS
    if error is not None:
        return raised(error)
    if finish is None or finish.answered:
        return FINISHED
    if finish.pause is not None:
        return PAUSED
    return CANCELED if finish.stopped else FINISHED
