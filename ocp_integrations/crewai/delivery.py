"""How CrewAI's events reach the translators.

Bus handlers run late and out of order. A stream sink gets each event inline, but it lives in a context
variable, so a new thread has none. CrewAI's start hook gives it one, and `relay` covers the calls that
do not run that hook first.
"""

from typing import Any

from crewai.events import crewai_event_bus
from crewai.hooks import InterceptionPoint, register_hook, unregister_hook

from ocp_integrations.crewai import events, relay, scopes
from ocp_integrations.recording import context
from ocp_integrations.recording.guard import guarded
from ocp_integrations.recording.steps import Call, Step


def connect() -> None:
    _unregister()
    register_hook(InterceptionPoint.EXECUTION_START, _execution_started)
    for kind in relay.EVENTS:
        crewai_event_bus.register_handler(kind, relay.receive)
    context.add_locator(_locate)
    events.attach()


def disconnect() -> None:
    _unregister()
    if scopes.locate() is None:
        events.detach()


def _unregister() -> None:
    unregister_hook(InterceptionPoint.EXECUTION_START, _execution_started)
    # A relayed kickoff that is under way needs the handlers, and takes them off when it ends.
    relay.retire_handlers()


@guarded
def _execution_started(hook_context: Any) -> None:
    if not events.is_attached():
        relay.hand_over(hook_context)
        events.attach()


@guarded
def _locate() -> Step | Call | None:
    if events.is_attached():
        return scopes.locate()
    place = relay.locate()
    if place is None and scopes.recorders:
        # A block or another framework's call is starting. What it starts in turn then needs no relay.
        events.attach()
    return place
