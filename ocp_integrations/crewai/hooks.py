"""Our hooks in CrewAI's hook system, hidden from the host.

Each time CrewAI has run the hooks of one point (a round), it emits a `HookDispatchedEvent`, which would be an
extra frame in a flow's stream. It drops that event if a sink raises, so our sink raises when the round had
only our hooks.
"""

import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from functools import cache
from typing import Any
from weakref import WeakSet

from crewai.events.event_context import set_last_event_id
from crewai.events.stream_context import add_stream_sink
from crewai.events.types.hook_events import HookDispatchedEvent
from crewai.hooks import HookAborted, InterceptionPoint, unregister_hook
from crewai.hooks.dispatch import get_global_hook_list, get_scoped_hooks, run_hooks

from ocp_integrations.crewai import internals
from ocp_integrations.shim import LimitExceeded, after_fork, guarded

lock = threading.RLock()  # guards everything that we register with CrewAI

# Our hooks in the rounds that CrewAI has yet to announce here.
_unannounced: ContextVar[frozenset["Hook"]] = ContextVar("ocp_crewai_hooks", default=frozenset())


class LimitAborted(HookAborted, LimitExceeded):
    """`LimitExceeded` as a `HookAborted`, which CrewAI's retries, tools and guardrails let through."""

    def __init__(self, *limit: Any) -> None:
        LimitExceeded.__init__(self, *limit)
        self.reason, self.source = str(self), "ocp_integrations"


class Unannounced(Exception):
    """Raised from our sink to make CrewAI drop the `HookDispatchedEvent` of a hook of ours."""


class Hook:
    """A hook that calls `function` under the guard, and aborts if that returns a `LimitExceeded`.

    CrewAI's hooks are global, and slow every kickoff. So each is registered only while someone needs it.
    """

    def __init__(self, point: InterceptionPoint, function: Callable[[Any], LimitExceeded | None]) -> None:
        self.point, self._function = point, guarded(function)
        self._users: WeakSet[object] = WeakSet()

    def __call__(self, context: Any) -> None:
        listed = self._listed(context) or [self]  # list them first, since the function may release a hook
        stop = self._function(context)
        self._hide(listed, aborts=stop is not None)
        if stop is not None:
            raise LimitAborted(*stop.args)

    @guarded
    def _listed(self, context: Any) -> list[object]:
        """All hooks of this round. An agent's executor has its own list for model calls."""
        if self.point is InterceptionPoint.PRE_MODEL_CALL:
            return [self, *context.executor.before_llm_call_hooks, *get_scoped_hooks(self.point)]
        return [self, *get_global_hook_list(self.point), *get_scoped_hooks(self.point)]

    @guarded
    def _hide(self, listed: list[object], *, aborts: bool) -> None:
        """Prepare to hide our hooks from this round's event, which counts even those that an abort skips."""
        if internals.has_sink():
            ours = [hook for hook in listed if isinstance(hook, Hook)]
            _unannounced.set(_unannounced.get().union(ours if aborts else [self]))
            if len(ours) == len(listed) and _can_be_stopped():
                internals.spare_sequence_number()

    @property
    def is_registered(self) -> bool:
        return self in get_global_hook_list(self.point)

    def hold(self, user: object) -> None:
        with lock:
            self._users.add(user)
            if not self.is_registered:  # ahead of the host's hooks, since one of those may abort the round
                get_global_hook_list(self.point).insert(0, self)

    def release(self, user: object) -> None:
        with lock:
            self._users.discard(user)
            if not self._users and self.is_registered:
                unregister_hook(self.point, self)


@guarded
def announces_only_ours(event: HookDispatchedEvent) -> bool:
    """Whether the sink should drop this event. If the host's hooks ran too, ours only leave its count."""
    point, ran = event.interception_point, _unannounced.get()
    ours = {hook for hook in ran if hook.point == point}
    _unannounced.set(ran - ours)
    event.hook_count -= len(ours)
    if not ours or event.hook_count > 0 or not _can_be_stopped():
        return False
    set_last_event_id(event.previous_event_id)  # type: ignore[arg-type]
    return True


@cache
def _can_be_stopped() -> bool:
    """Whether this CrewAI swallows a sink's error here. One that let it through would fail every kickoff."""

    def stop(source: object, event: object) -> None:
        raise Unannounced

    def trial() -> None:
        add_stream_sink(stop)
        run_hooks(InterceptionPoint.EXECUTION_START, None, [lambda context: None])

    try:
        Context().run(trial)
    except Unannounced:
        return False
    return True


@after_fork
def _new_lock() -> None:
    global lock
    lock = threading.RLock()
