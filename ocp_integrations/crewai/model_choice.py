"""A lone agent with `llm=[a, b]`, which pays for choosing its model before its kickoff has any event.

CrewAI asks in a thread of its own, and then kicks off a copy of the agent that has the chosen model alone.
So the question opens the run, and the kickoff joins it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from crewai.execution import get_execution_uuid
from msgspec import Struct

from ocp_integrations.crewai import internals, scopes
from ocp_integrations.shim import Leftovers, Place, PlainPlace, fallback_recorder, whereabouts


class _Choice(Struct):
    agent: Any
    place: PlainPlace | None = None  # None inside a run that something else holds open


def _give_up(choice: _Choice) -> None:
    if choice.place is not None:
        choice.place.run.end("canceled")
        choice.place.run.release()


# By execution id. The dict is bounded, since a kickoff can be canceled before its first event.
_choices: Leftovers[str | None, _Choice] = Leftovers(256, _give_up)


def locate() -> Place | None:
    """The place of code that is outside any scope, if it is choosing an agent's model or just has."""
    execution = get_execution_uuid()
    if execution is None:
        return None
    choice = _choices.get(execution)
    if choice is None and (agent := internals.agent_choosing_model()):
        choice = _Choice(agent)
        _choices.keep(execution, choice)  # first, since `whereabouts` calls this function
        recorder = scopes.listeners.newest() or fallback_recorder()
        if recorder is not None and whereabouts()[0] is None:
            choice.place = PlainPlace(recorder.hold_run())
    return choice.place if choice else None


@contextmanager
def as_declared(agent: Any) -> Iterator[Any]:
    """Start a kickoff of `agent` in this block. If that is a copy with one model, this gives the original."""
    choice = _choices.get(get_execution_uuid())
    yield agent if choice is None else choice.agent
    if _choices.pop(get_execution_uuid(), None) and choice and choice.place:
        choice.place.run.release()
