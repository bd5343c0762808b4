"""Where the calling code is in a kickoff.

Events arrive inline, in the emitter's context, and CrewAI copies that context into its threads and
tasks. So one context variable tells whose event it is. CrewAI's own parent ids can be wrong.
"""

import asyncio
import sys
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from crewai.execution import get_execution_uuid

from ocp_integrations.crewai import internals, limits
from ocp_integrations.shim import (
    Call,
    Ending,
    Listeners,
    RunRecorder,
    Step,
    Workflow,
    after_fork,
    copy_labels,
    fallback_recorder,
    guarded,
    has_limit,
)

S = TypeVar("S", bound="Scope")
Error = BaseException | str | None  # an exception, or its type's name

_here: ContextVar["Scope | None"] = ContextVar("ocp_crewai_scope", default=None)
_kickoffs: dict[int, tuple[weakref.ref[Any], "Kickoff"]] = {}

listeners: Listeners[RunRecorder] = Listeners()


class Scope:
    """Work on one CrewAI object, from its start event to its end event."""

    kickoff: "Kickoff"
    place: Step | Call

    def __init__(self, source: object, parent: "Scope | None") -> None:
        self.source: weakref.ref[Any] = weakref.ref(source)
        self.parent = parent
        _here.set(self)

    def begin(self) -> None:
        """Start a step for this scope if none is under way, as when a refused task is tried again."""

    def cut_short(self, error: Error = None) -> None:
        """End what CrewAI left without an end event."""

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def enter(self, error: Error = None) -> None:
        """Make this the current scope again, and cut short the scopes that were left open inside it."""
        inner = _here.get()
        if inner is not self:
            for scope in inner.outwards() if inner else ():
                if scope is self:
                    break
                scope.cut_short(error)
            _here.set(self)

    def leave(self, error: Error = None) -> None:
        """Make the parent the current scope, and cut short the scopes that were left open inside this one."""
        if _here.get() is not self:
            self.enter(error)
        _here.set(self.parent)


class Kickoff(Scope):
    """One call of a crew, a flow, an agent or a lone task."""

    # an awaited kickoff's coroutine, once it has first been suspended
    coroutine: weakref.ref[Any] | None = None
    was_cut_short = False

    def __init__(self, source: object, workflow: Workflow, resumes: str | None = None) -> None:
        parent = _parent_for(source)
        if parent is not None:
            parent.begin()
        # A kickoff in flight outlives its listener's `close()`, and so does what it starts.
        recorder = listeners.newest() or (parent.kickoff.recorder if parent else fallback_recorder())
        assert recorder is not None, "only translated if `is_recorded`"
        self.recorder: RunRecorder = recorder
        self.place = self.call = recorder.start_call(workflow, resumes=resumes)
        if security := getattr(source, "security_config", None):
            copy_labels(self.call.run, security.fingerprint.metadata)
        self._limit_hooks = limits.HOOKS if has_limit(self.call.run) else ()
        for hook in self._limit_hooks:
            hook.hold(self)
        self.execution = get_execution_uuid()
        self.ended = False
        self._thread = threading.get_ident()
        self._depth = internals.kickoffs_on_stack(source, self._thread)
        self._task = _running_task()
        if self._task is not None and (task := self._task()):
            task.add_done_callback(self._task_done)
            task.get_loop().call_soon(self._watch_coroutine, task)
        while isinstance(parent, Kickoff) and parent.ended:
            parent = parent.parent
        super().__init__(source, parent)
        remember(source, self)

    @property
    def kickoff(self) -> "Kickoff":  # type: ignore[override]
        return self

    def end(self, ending: Ending | None = None, error: Error = None) -> None:
        if self._task and self._thread == threading.get_ident() and (task := self._task()):
            task.remove_done_callback(self._task_done)  # or a long-lived task keeps all its kickoffs
        self.ended = True
        for hook in self._limit_hooks:
            hook.release(self)
        self.call.end(*limits.outcome_in(self.call.run, ending, error))

    def cut_short(self, error: Error = None) -> None:
        if not self.ended:
            self.was_cut_short = True
            self.end("canceled")

    def watch_for_interrupt(self) -> None:
        """Notice Ctrl-C, which cancels the event loop in which a synchronous kickoff runs each agent."""
        if self._task is None and (task := asyncio.current_task()):
            task.add_done_callback(self._agent_done)

    def stop_watching(self) -> None:
        """Stop watching once the agent has answered. The callback would cost its event loop one more turn."""
        if self._task is None and (task := asyncio.current_task()):
            task.remove_done_callback(self._agent_done)

    def has_returned(self, *, check_stack: bool) -> bool:
        """Whether the calling code has got past this kickoff, with or without an end event."""
        if self.execution not in (None, get_execution_uuid()):
            return True
        if self.coroutine is not None:
            coroutine = self.coroutine()
            return (coroutine is None or coroutine.cr_frame is None) and self._is_home()
        return check_stack and self._is_off_stack()

    def is_replaced_by(self, source: object) -> bool:
        """Whether a new kickoff of the same object is starting in place of this one, and not inside it."""
        return source is self.source() and self._is_off_stack(newer_calls=1)

    def _is_off_stack(self, newer_calls: int = 0) -> bool:
        if not self._depth:
            return False
        depth = internals.kickoffs_on_stack(self.source(), self._thread)
        return depth is not None and depth - newer_calls < self._depth

    @guarded
    def _watch_coroutine(self, task: asyncio.Task[Any]) -> None:
        """Notice a cancellation that the task catches. The only sign is that the coroutine is freed."""
        if not self.ended and (coroutine := internals.awaited_kickoff(task, self.source())):
            self.coroutine = weakref.ref(coroutine, self._coroutine_dropped)

    @guarded
    def _coroutine_dropped(self, coroutine: object) -> None:
        if self.ended:
            return
        if self._is_home():
            self.cut_short()
        elif self._task and (task := self._task()) and not task.get_loop().is_closed():
            # A traceback, such as `wait_for`'s, kept it alive. The garbage collector frees it in any thread.
            task.get_loop().call_soon_threadsafe(self._task_done, task)

    @guarded
    def _task_done(self, task: asyncio.Task[Any]) -> None:
        self.cut_short()

    @guarded
    def _agent_done(self, task: asyncio.Task[Any]) -> None:
        if task.cancelled() or not isinstance(task.exception(), Exception | None):
            for scope in self.outwards():
                if scope is self or (isinstance(scope, Kickoff) and scope._is_home()):
                    scope.cut_short()

    def _is_home(self) -> bool:
        """Whether the calling code is in the thread and the asyncio task that made this kickoff."""
        return self._thread == threading.get_ident() and self._task == _running_task()


def here(*, check_stack: bool = False) -> Scope | None:
    """The innermost scope. A kickoff that Ctrl-C or a cancellation left open is ended by this call.

    CrewAI's execution id usually shows that a kickoff is over. Searching the stack is slower, and is needed
    for a replay or a lone task, which have no id, and for a kickoff that shares its id with the caller.
    """
    scope = _here.get()
    while scope is not None:
        kickoff = scope.kickoff
        if kickoff.ended and not kickoff.was_cut_short:
            # not from an inner scope, where an agent that timed out may still be working
            ask_stack = scope is kickoff
        else:
            ask_stack = check_stack or kickoff.execution is None
        if not kickoff.has_returned(check_stack=ask_stack):
            break
        scope = _step_out_of(kickoff)
    return scope


def is_recorded() -> bool:
    """Whether what CrewAI does here is to be recorded."""
    return bool(listeners) or here() is not None or fallback_recorder() is not None


def _parent_for(source: object) -> Scope | None:
    """The scope in which a kickoff of `source` is starting."""
    scope = here(check_stack=True)
    if scope is not None and scope.kickoff.is_replaced_by(source):
        return _step_out_of(scope.kickoff)
    return scope


def _step_out_of(kickoff: Kickoff) -> Scope | None:
    if kickoff._is_home() or kickoff._is_off_stack():
        _here.set(kickoff.parent)
        kickoff.cut_short()
    return kickoff.parent


def move_to(scope: Scope | None) -> None:
    _here.set(scope)


after_fork(lambda: move_to(None))  # what a child does is a run of its own


def find(kind: type[S], source: object) -> S | None:
    """The innermost scope of this kind for this object."""
    scope = here()
    while scope is not None and not (isinstance(scope, kind) and scope.source() is source):
        scope = scope.parent
    return scope


def raised(message: str) -> BaseException | str:
    """The error behind a failure event, which has only its message.

    CrewAI emits the event while it handles the error. For an event that came over the bus, it is unknown.
    """
    error = sys.exception()
    return error if error is not None and str(error) == message else "Exception"


def remember(thing: object, kickoff: Kickoff) -> None:
    """Link a crew, flow, agent or result to its latest kickoff, for as long as the user keeps it."""
    key, forget = id(thing), _kickoffs.pop  # results are unhashable
    _kickoffs[key] = weakref.ref(thing, lambda _: forget(key, None)), kickoff


def kickoff_of(thing: object) -> Kickoff | None:
    known = _kickoffs.get(id(thing))
    return known and known[1]


def _running_task() -> weakref.ref[asyncio.Task[Any]] | None:
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return None
    return weakref.ref(task) if task else None
