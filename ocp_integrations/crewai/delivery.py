"""How CrewAI's events reach the translators.

Bus handlers run late and out of order. A stream sink gets each event inline, but it lives in a context
variable, so a new thread has none. CrewAI's start hook gives it one, and `bus_fallback` covers the calls
that do not run that hook first.
"""

from typing import Any

from crewai.events import crewai_event_bus
from crewai.events.event_context import get_current_parent_id
from crewai.hooks import InterceptionPoint

from ocp_integrations.crewai import bus_fallback, crews, events, flows, hooks, internals, model_choice, scopes
from ocp_integrations.shim import Place, RunRecorder, add_locator, before_flush, guarded, logger

_is_attached = False  # for `install()` and blocks


def attach() -> None:
    """Record kickoffs under `install()` and inside open runs, with no listener."""
    global _is_attached
    with hooks.lock:
        _is_attached = True
        _connect()


def detach() -> None:
    """Undo `attach`. Kickoffs that are under way are recorded to their end."""
    global _is_attached
    with hooks.lock:
        _is_attached = False
        _disconnect_if_unused()


def add_listener(recorder: RunRecorder) -> None:
    with hooks.lock:
        scopes.listeners.add(recorder)
        _connect()


def remove_listener(recorder: RunRecorder) -> None:
    with hooks.lock:
        scopes.listeners.remove(recorder)
        _disconnect_if_unused()


def _connect() -> None:
    if not _START.is_registered:
        _START.hold(crewai_event_bus)
        for kind in bus_fallback.STARTS:
            crewai_event_bus.register_handler(kind, bus_fallback.receive)
        add_locator(_locate, outlasts_run=True)
        before_flush(scopes.here)  # `here` writes a kickoff that was interrupted in the flushing thread
        before_flush(crews.cancel_interrupted)
    events.add_sink()


def _disconnect_if_unused() -> None:
    scope = guarded(scopes.here)()  # also writes a kickoff that was interrupted here
    if _is_attached or scopes.listeners:
        return
    _START.release(crewai_event_bus)
    for kind in bus_fallback.STARTS:
        crewai_event_bus.off(kind, bus_fallback.receive)
    if scope is None:  # a kickoff that is under way here keeps its sink
        internals.remove_sink()


def _execution_starting(hook_context: Any) -> None:
    if not internals.has_sink():
        bus_fallback.hand_over(hook_context)
        events.add_sink()
    crew, flow = hook_context.crew, hook_context.flow
    if crew is None and type(flow).is_crewai_internal:
        return
    crews.join_starting_crew()  # this kickoff may be the work of another crew's `before_kickoff` callback
    if not scopes.is_recorded():
        kind = "flow" if crew is None else "crew"
        logger.debug(
            "A %s is not recorded: it began outside `ocp.run()`, with no listener or install().", kind
        )
    elif crew is not None:
        crews.crew_starting(crew)
    else:
        flows.flow_starting(flow)


_START = hooks.Hook(InterceptionPoint.EXECUTION_START, _execution_starting)


@guarded
def _locate() -> Place | None:
    crews.join_starting_crew()
    if (scope := scopes.here()) is not None:
        return scope.place
    if (place := model_choice.locate()) or internals.has_sink():
        return place
    place = bus_fallback.locate()
    if place is None and _START.is_registered and get_current_parent_id() is None:
        events.add_sink()  # no kickoff is under way here, so the next one gets all its events inline
    return place
