"""Turns an exception into an ending, and defines the exceptions that a limit raises."""

from typing import Literal, NamedTuple

from ocp_integrations.document.vocabulary import Ending

_MOST_CAUSES = 20  # a chain of causes can be a cycle


class LimitExceeded(Exception):
    """A model request was refused, because its run or block had reached `max_usd` or `max_requests`.

    Attributes:
        option: `"max_usd"` or `"max_requests"`.
        limit: That option's value.
        spent: The known dollars, or the requests, that count against it.
        unknown: Under `max_usd`, what made the spend unknown and how to mend that; else None.

    Example:
        ```python
        try:
            with ocp.run(max_usd=0.50):
                graph.invoke(state)
        except ocp.LimitExceeded as stop:
            print(f"Stopped at ${stop.spent:.2f} of ${stop.limit:.2f}")
        ```
    """

    def __init__(
        self,
        option: Literal["max_usd", "max_requests"],
        limit: float,
        spent: float,
        unknown: str | None = None,
    ) -> None:
        super().__init__(option, limit, spent, unknown)
        self.option, self.limit, self.spent, self.unknown = option, limit, spent, unknown

    def update(self, later: "LimitExceeded") -> None:
        self.args = self.option, self.limit, self.spent, self.unknown = later.args

    def __str__(self) -> str:
        if self.option == "max_requests":
            return f"The run reached max_requests={self.limit}, with {self.spent} made."
        limit, spent = f"max_usd={_dollars(self.limit)}", f"${_dollars(self.spent)}"
        if self.unknown:
            return f"The run was stopped at {spent} known, because {limit} cannot be kept: {self.unknown}"
        return f"The run reached {limit}, with {spent} spent."


class Halt(BaseException):
    """Unwinds a call that a limit stopped. As a `BaseException`, it passes retries that catch `Exception`.

    The call's root, or a block, raises `error` in its place.
    """

    def __init__(self, error: LimitExceeded) -> None:
        super().__init__(error)
        self.error = error


class Outcome(NamedTuple):
    """An ending with its error, or the name of the error's type: the arguments of a handle's `end`."""

    ending: Ending
    error: BaseException | str | None = None


def ending_of(error: BaseException | None) -> Ending:
    """The ending for an exception.

    Ctrl-C, cancellation, an exit, an abandoned generator and a limit are not failures.
    """
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "finished"
    return "failed" if isinstance(error, Exception) and not isinstance(error, LimitExceeded) else "canceled"


def outcome_of(error: BaseException | None) -> Outcome:
    error = error.error if isinstance(error, Halt) else error
    ending = ending_of(error)
    return Outcome(ending, None if ending == "finished" else error)


def limit_behind(error: BaseException | None) -> LimitExceeded | None:
    """The limit that caused this error, which a client or a framework may have wrapped."""
    for _ in range(_MOST_CAUSES):
        if error is None or isinstance(error, LimitExceeded):
            return error
        error = error.error if isinstance(error, Halt) else error.__cause__
    return None


def _dollars(amount: float) -> str:
    return f"{amount:.8f}".rstrip("0").rstrip(".")
