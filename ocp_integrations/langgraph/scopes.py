"""Which of our records each LangChain run belongs to."""

import sys
from asyncio import Task
from typing import Any, ClassVar, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config

from ocp_integrations.langgraph.deferring import current_task
from ocp_integrations.shim import Leftovers, LiveRun, Outcome, Place, RunRecorder, after_fork, outcome_of

# Both dicts are keyed by `key_of(run_id)`.
scopes: dict[int, "Scope"] = {}
# The places of the running models and retrievers that LangChain's context variable does not lead to.
places_off_context: dict[int, Place] = {}
after_fork(scopes.clear)
after_fork(places_off_context.clear)


def key_of(run_id: UUID) -> int:
    """A run id as an integer, which hashes faster than a UUID."""
    try:
        return run_id.int
    except AttributeError:  # LangChain lets a caller's `run_id` through as a string
        return hash(run_id)


def _forget(keys: list[int]) -> None:
    for key in keys:
        scopes.pop(key, None)
        places_off_context.pop(key, None)


# The keys of trees that ended with work unfinished, by the list's id.
_lingering: Leftovers[int, list[int]] = Leftovers(64, _forget)


class Tree:
    """The runs under one top-level LangChain run, its root. They are forgotten together."""

    run: LiveRun | None = None  # None until a resume has been accepted
    # Whether the root's callback will see a `Halt`, and so can raise `LimitExceeded` instead.
    catches_halt = False
    seeks_trace = False  # whether another handler may yet give the root an OpenTelemetry span

    def __init__(self, key: int, root_id: UUID, recorder: RunRecorder, sources: list[RunRecorder]) -> None:
        self.root_key, self.root_id = key, root_id
        self.root_task_id = id(current_task())
        self.recorder = recorder
        self.sources = sources  # the recorders whose options `recorder` has
        self.keys: list[int] = []
        self.unfinished: set[int] = set()
        # for each reply, the first request and provider to report it
        self.replies: dict[object, tuple[int, str | None]] = {}
        # under a limit: the tasks of the async model calls in flight
        self.request_tasks: dict[int, Task[Any]] = {}
        self.in_background: set[int] = set()  # under a limit: the runs that must not raise a `Halt`

    def add(self, key: int, scope: "Scope") -> None:
        scopes[key] = scope
        self.keys.append(key)

    def close(self) -> None:
        """Forget the tree's runs, or keep them a while if canceled or stopped work may still spend."""
        self.catches_halt = False
        if not (self.unfinished or (self.run and self.run.was_stopped)):
            _forget(self.keys)
            return
        _forget([self.root_key])  # the caller may use its id again
        while self.root_key in self.keys:
            self.keys.remove(self.root_key)
        _lingering.keep(id(self.keys), self.keys)  # the list itself, which late work still adds to


class Scope:
    """A LangChain run that we record. The runs inside it that we do not record share its scope."""

    __slots__ = ("key", "place", "tree")

    kind: ClassVar[Literal["task", "graph", "chain", "leaf"]] = "task"  # "task" also covers a router's scope
    key: int
    place: Place
    tree: Tree

    def workplace(self) -> Place:
        """Where a model call or a tool call that starts here is charged."""
        return self.place

    def task_started(self, key: int, name: str, metadata: dict[str, Any], inputs: Any) -> None:
        """For a graph: one of its nodes has started."""

    def chain_started(
        self, key: int, name: str, tags: list[str], metadata: dict[str, Any], inputs: Any = None
    ) -> None:
        self.tree.add(key, self)

    def leaf_ended(self, key: int, error: BaseException | None) -> None:
        """A model, tool or retriever that started here has ended."""

    def end(self, outputs: Any, error: BaseException | None) -> None:
        """End the scope.

        This is called once for each of our handlers on the run, so it must be safe to repeat.
        """


def scope_around(parent_run_id: UUID | None) -> Scope | None:
    """The parent's scope, else the one that the calling code is in.

    A run with callbacks of its own has no parent, and one inside `@traceable` has a parent that we never saw.
    """
    return (scopes.get(key_of(parent_run_id)) if parent_run_id else None) or ambient_scope()


def ambient_scope() -> Scope | None:
    config = var_child_runnable_config.get()
    callbacks = config.get("callbacks") if config else None
    if isinstance(callbacks, BaseCallbackManager) and callbacks.parent_run_id:
        return scopes.get(key_of(callbacks.parent_run_id))
    return None


_FINISHED = Outcome("finished")


def stop_of(error: BaseException | None) -> Outcome:
    """The outcome that an exception stands for.

    LangGraph also raises to pause, to hand off, and to ask again after an invalid answer.
    """
    if error is None:
        return _FINISHED
    if errors := sys.modules.get("langgraph.errors"):
        if isinstance(error, errors.ParentCommand):
            return _FINISHED
        is_invalid_resume = getattr(errors, "is_invalid_resume", None)
        if isinstance(error, errors.GraphBubbleUp) or (is_invalid_resume and is_invalid_resume(error)):
            return Outcome("paused")
    return Outcome("canceled", error) if isinstance(error, SystemExit) else outcome_of(error)
