"""Process-wide state for shims.

It takes no locks, so a signal handler or a forked child never finds one held.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from ocp_integrations import _forks

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Listeners(Generic[V]):
    """The open set-ups of one framework. The newest records, so that each run is recorded once."""

    def __init__(self) -> None:
        self._open: dict[int, V] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def __contains__(self, listener: object) -> bool:
        return id(listener) in self._open

    def add(self, listener: V) -> None:
        self._open.setdefault(id(listener), listener)

    def remove(self, listener: V) -> None:
        self._open.pop(id(listener), None)

    def newest(self, where: Callable[[V], bool] | None = None) -> V | None:
        if not self._open:
            return None
        return next(filter(where, reversed(self._open.copy().values())), None)


class Leftovers(OrderedDict[K, V]):
    """A bounded dict for work whose end may never be reported. Past `most`, the oldest goes to `on_evicted`.

    A forked child starts with none, since its parent's work is the parent's to record. Make one at
    import time, not one for each run.
    """

    def __init__(self, most: int, on_evicted: Callable[[V], object] | None = None) -> None:
        super().__init__()
        self._most, self._on_evicted = most, on_evicted
        after_fork(self.clear)

    def keep(self, key: K, value: V) -> None:
        """Add or refresh an entry."""
        is_known = key in self
        self[key] = value
        if is_known:
            with suppress(KeyError):  # another thread took it out
                self.move_to_end(key)
        while len(self) > self._most:
            _, oldest = self.popitem(last=False)
            if self._on_evicted:
                self._on_evicted(oldest)


def after_fork(reset: Callable[[], None]) -> Callable[[], None]:
    """Have `reset` run in each child that is forked after recording was set up. Works as a decorator."""
    return _forks.in_child(reset)
