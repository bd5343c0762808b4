"""Which run and which step the calling code is in, across frameworks."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar
from weakref import ref

from msgspec import Struct

from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.options import LIMIT_OPTIONS

if TYPE_CHECKING:
    from ocp_integrations.recording.limits import BlockLimit
    from ocp_integrations.recording.requests import Request


class Place(Protocol):
    """A step or a call that code can run inside."""

    run: LiveRun
    started_us: int

    @property
    def step_key(self) -> int | None:
        """The innermost step here, if there is one."""


class PlainPlace(Struct):
    """A `Place` with no handle behind it. By default it is in no step, and any step is inside it."""

    run: LiveRun
    started_us: int = 0
    step_key: int | None = None


T = TypeVar("T")
Locator = Callable[[], Place | None]

block_run: ContextVar[LiveRun | None] = ContextVar("ocp_block_run", default=None)
# The limits of the blocks around the caller that joined a run, and so hold for part of it only.
block_limits: ContextVar[tuple["BlockLimit", ...]] = ContextVar("ocp_block_limits", default=())
entered_place: ContextVar[Place | None] = ContextVar("ocp_entered_place", default=None)
# The model request that a hook or a span reported last in this context.
announced_request: ContextVar[ref["Request"] | None] = ContextVar("ocp_announced_request", default=None)
_taken_position: ContextVar["Position | None"] = ContextVar("ocp_taken_position", default=None)


def add_locator(locator: Locator, *, outlasts_run: bool = False, stays_in_tasks: bool = False) -> None:
    """Let a shim say where the caller is, from its framework's own context.

    Asking only when someone wants to know costs a run nothing, and works in frameworks whose hooks run
    in another context than the user's code. A locator must be cheap, and may be added many times.
    With `outlasts_run`, its place still takes the spend that a framework makes after its call has ended.
    With `stays_in_tasks`, it takes that of the host's leftover tasks, while the run `takes_late_work`.
    """
    _locators[locator] = None
    if outlasts_run or stays_in_tasks:
        _late_locators[locator] = outlasts_run


def current_place() -> Place | None:
    """The innermost step or call of an open run: the latest to start, of those that the locators return."""
    latest = None
    for locator in tuple(_locators):
        place = locator()
        if place is not None and place.run.is_open and (not latest or place.started_us >= latest.started_us):
            latest = place
    return latest


def innermost(place: Place) -> Place:
    """`place`, or the step of another framework that lies between it and the calling code."""
    if len(place.run.harnesses) == 1:
        return place
    current = current_place()
    is_inside = current is not None and current.run is place.run and current.started_us > place.started_us
    return current if current and is_inside else place


def whereabouts() -> tuple[LiveRun | None, int | None]:
    """The open run around the caller, and the key of the innermost step."""
    place = current_place()
    return (_block_around(), None) if place is None else (place.run, place.step_key)


def payer() -> tuple[LiveRun | None, int | None, "Request | None"]:
    """The run and the step that pay for a request sent from here, and a hook's report of that request.

    The report can name a step that no locator finds, such as that of a model called outside any workflow.
    """
    run, place, report = _paying_place()
    if report is not None:
        report.seen_on_wire = True
    if workplace := getattr(place, "workplace", None):  # a place that starts its step only on demand
        place = workplace()
    return run, (place.step_key if place else None), report


def _paying_place() -> tuple[LiveRun | None, Place | None, "Request | None"]:
    place = current_place()
    run = place.run if place else _block_around()
    reference = announced_request.get()
    report = reference() if reference else None
    if report is not None and report.is_open:
        if place is None:
            is_innermost = run is None or run is report.run
        else:
            is_here = report.run is run and report.step_key == place.step_key
            is_innermost = is_here or report.started_us >= place.started_us
        if is_innermost:
            return report.run, report, report
    if run is None:
        run, place = outlived()
    return run, place, None


def outlived() -> tuple[LiveRun | None, Place | None]:
    """The ended run that started the calling code, and the place in it, if it still takes late spend."""
    for locator, outlasts_run in tuple(_late_locators.items()):
        place = locator()
        if place is not None and (place.run.takes_late_work or (outlasts_run and not place.run.was_stopped)):
            return place.run, place
    taken = _taken_position.get()
    run = taken.kept if taken else None
    if taken and run and not run.is_inherited and (taken.is_brief or run.takes_late_work):
        return run, _taken_place()
    run = block_run.get()
    return (run if run is not None and run.takes_late_work else None), None


def _block_around() -> LiveRun | None:
    run = block_run.get()
    if run is not None and run.is_open:
        return run
    taken = _taken_position.get()
    run = taken.run() if taken else None
    return run if run is not None and run.is_open else None


class Position(NamedTuple):
    """A snapshot of the caller's run, step and limits, for another thread to run under."""

    run: ref[LiveRun]
    step_key: int | None
    started_us: int | None  # when the place started; None when there is only a block
    limits: tuple["BlockLimit", ...]
    request: ref["Request"] | None
    kept: LiveRun | None  # a strong reference, only to a run that may take spend after its end
    # true for one piece of work, such as a pool's task; false for a thread that may go on to serve other runs
    is_brief: bool

    def call(self, function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        """Call `function` under this position. None of the host's own context variables changes."""
        taken, limits = _taken_position.set(self), block_limits.set(self.limits)
        request = announced_request.set(self.request)
        try:
            return function(*args, **kwargs)
        finally:
            announced_request.reset(request)
            block_limits.reset(limits)
            _taken_position.reset(taken)


def position(*, is_brief: bool = False) -> Position | None:
    """Capture the caller's `Position`, or None if no run would pay for a request from here."""
    run, place, _ = _paying_place()
    if run is None:
        return None
    step_key, started_us = (place.step_key, place.started_us) if place else (None, None)
    limits, request = block_limits.get(), announced_request.get()
    is_kept = is_brief or not run.is_open or not LIMIT_OPTIONS.isdisjoint(run.draft.options)
    return Position(ref(run), step_key, started_us, limits, request, run if is_kept else None, is_brief)


def _taken_place() -> Place | None:
    taken = _taken_position.get()
    if taken is None or taken.started_us is None:
        return None
    run = taken.run()
    return None if run is None else PlainPlace(run, taken.started_us, taken.step_key)


# Of two places that started together, the later locator's wins.
_locators: dict[Locator, None] = {_taken_place: None, entered_place.get: None}
_late_locators: dict[Locator, bool] = {}


def leave(variable: ContextVar[T], token: Token[T]) -> None:
    # A generator or a test fixture can leave a block in another context than it entered it in.
    with suppress(ValueError):
        variable.reset(token)
