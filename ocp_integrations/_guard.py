"""Error containment: our own exceptions never reach the host program, and the host's pass through."""

import sys
import traceback
from collections.abc import Callable
from functools import partial, wraps
from itertools import islice, pairwise
from types import CodeType, FrameType
from typing import ParamSpec, TypeVar

from ocp_integrations._trouble import logger, warn_once
from ocp_integrations._version import __version__

P = ParamSpec("P")
R = TypeVar("R")

_OUR_MODULES = "ocp_integrations."
_FAULT = (
    "%s raised %s at %s. Your program goes on, but this run's record may be incomplete. "
    "Please report it with this line (%s). OCP_DISABLED=1 switches recording off."
)
# A fault's warning gives the version of each of these packages whose module (the key) is imported.
_PACKAGES = {
    "langgraph": "langgraph",
    "langchain_core": "langchain-core",
    "crewai": "crewai",
    "agents": "openai-agents",
    "opentelemetry.sdk": "opentelemetry-sdk",
    "openai": "openai",
    "anthropic": "anthropic",
    "genai_prices": "genai-prices",
}


def guarded(hook: Callable[P, R]) -> Callable[P, R | None]:
    """Make a synchronous hook return None instead of raising.

    Ctrl-C, cancellation and whatever a signal handler raises pass through.
    """

    @wraps(hook)
    def guarded_hook(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return hook(*args, **kwargs)
        except Exception as error:
            raise_if_hosts(error)
            report_fault(hook.__qualname__, error)
            return None

    return guarded_hook


class ignoring:
    """Like `contextlib.suppress`, but whatever a signal handler raised passes through."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        return isinstance(error, self._kinds) and not from_signal_handler(error)


def raise_if_hosts(error: BaseException) -> None:
    """Re-raise `error` if the host's signal handler raised it.

    Call this first in any `except` clause that swallows errors and may run on the host's thread.
    """
    if from_signal_handler(error):
        raise error


def from_signal_handler(error: BaseException) -> bool:
    """Whether a signal handler raised this in the middle of our code, as Celery's soft time limit does.

    Python calls a handler as `handler(signum, frame)`, so the traceback is searched for a function with those
    arguments. A handler that has overwritten them is recognised by still being installed.
    """
    below = islice(traceback.walk_tb(error.__traceback__), 1, None)
    frames = [frame for frame, _ in below if not frame.f_globals.get("__name__", "").startswith(_OUR_MODULES)]
    if not frames:
        return False
    return any(map(_was_given_its_caller, frames)) or not _handlers().isdisjoint(f.f_code for f in frames)


def report_fault(hook: str, error: BaseException) -> None:
    """Log an error's type, its lines and the package versions. Never its text, which can quote a prompt."""
    lines = [
        f"{frame.f_globals.get('__name__')}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    name = type(error).__name__
    try:
        logger.debug("%s raised %s at %s", hook, name, " > ".join(lines))
        warn_once(("fault", hook, type(error)), _FAULT, hook, name, " > ".join(lines[-4:]), _Versions())
    except Exception as unlogged:  # the fault may be that a log handler raises
        raise_if_hosts(unlogged)


class _Versions:
    """The package versions for a warning, looked up only if the warning is printed."""

    def __str__(self) -> str:
        found = [f"ocp-integrations {__version__}", f"Python {sys.version.split()[0]} on {sys.platform}"]
        for module, package in _PACKAGES.items():
            if module in sys.modules:
                with ignoring(Exception):  # not installed as a package, or reading files is forbidden here
                    from importlib.metadata import version

                    found.append(f"{package} {version(package)}")
        return ", ".join(found)


def _was_given_its_caller(frame: FrameType) -> bool:
    code, caller = frame.f_code, frame.f_back
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]  # the last may be `*args`
    values = frame.f_locals
    given = [
        each
        for value in map(values.get, names)
        for each in (value[-2:] if type(value) is tuple else (value,))
    ]
    return any(type(a) is int and b is caller is not None for a, b in pairwise(given))


def _handlers() -> set[CodeType | None]:
    signal = sys.modules.get("signal")
    return {_code_of(signal.getsignal(number)) for number in range(1, signal.NSIG)} if signal else set()


def _code_of(handler: object) -> CodeType | None:
    while isinstance(handler, partial):
        handler = handler.func
    if not callable(handler):
        return None
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
