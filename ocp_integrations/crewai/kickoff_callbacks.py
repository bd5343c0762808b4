"""Follows a crew's `before_kickoff` and `after_kickoff` callbacks.

They run before its start event and after its end event, and CrewAI announces neither their return nor a
Ctrl-C in them. A callback of ours in the crew's list would end up in its checkpoints. So an equal list takes
that one's place, only until CrewAI begins to loop over it.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

from crewai import Crew
from msgspec import Struct

from ocp_integrations.crewai import hooks

Field = Literal["before_kickoff_callbacks", "after_kickoff_callbacks"]
Callback = Callable[[Any], Any]


class Watcher(Struct):
    """Hears how the callbacks ended. An `Exception` is left to CrewAI's failure event."""

    interrupted: Callable[[], object]
    returned: Callable[[], object] | None = None  # what it raises fails the kickoff

    def loop(self, callbacks: list[Callback]) -> Iterator[Callback]:
        for callback in callbacks:
            yield partial(self._call, callback)
        if self.returned is not None:
            self.returned()

    def _call(self, callback: Callback, value: Any) -> Any:
        try:
            return callback(value)
        except BaseException as error:
            if not isinstance(error, Exception):
                self.interrupted()
            raise


class _StandIn(list[Callback]):
    def __init__(self, crew: Crew, field: Field) -> None:
        self._crew, self._field = crew, field
        self._own: list[Callback] = getattr(crew, field)
        self.watchers: dict[int, Watcher] = {}  # by thread, since kickoffs of one crew can overlap
        super().__init__(self._own)

    def __iter__(self) -> Iterator[Callback]:
        watcher = self.take_watcher()
        return super().__iter__() if watcher is None else watcher.loop(self._own)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)

    def take_watcher(self) -> Watcher | None:
        """This thread's. With the last one, the crew gets its own list back."""
        with hooks.lock:
            watcher = self.watchers.pop(threading.get_ident(), None)
            if watcher is not None:
                self._own[:] = self.copy()  # a start hook of the host's may have added a callback
                if not self.watchers and getattr(self._crew, self._field) is self:
                    vars(self._crew)[self._field] = self._own
        return watcher


def watch(crew: Crew, field: Field, watcher: Watcher) -> None:
    """Follow the loop over these callbacks that this thread is about to begin."""
    with hooks.lock:
        callbacks = getattr(crew, field)
        if not isinstance(callbacks, _StandIn):
            callbacks = vars(crew)[field] = _StandIn(crew, field)
        callbacks.watchers[threading.get_ident()] = watcher


def unwatch(crew: Crew) -> None:
    """For a kickoff that failed before it came to its callbacks."""
    for callbacks in (crew.before_kickoff_callbacks, crew.after_kickoff_callbacks):
        if isinstance(callbacks, _StandIn):
            callbacks.take_watcher()
