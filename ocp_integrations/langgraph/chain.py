"""A run that begins with something other than a graph."""

import asyncio
import sys
from threading import Lock
from typing import Any

from ocp_integrations.langgraph import deferring, traces
from ocp_integrations.langgraph.scopes import Scope, Tree, stop_of
from ocp_integrations.shim import (
    Json,
    Outcome,
    Place,
    Step,
    Workflow,
    copy_labels,
    current_place,
    guarded,
    outcome_of,
    run_blocking,
    whereabouts,
)


class Chain(Scope):
    """A top-level chain, model or tool.

    It becomes an attempt only when it does work of its own. If it merely wraps a graph, that graph is the
    run's workflow, and can pause and resume.
    """

    kind = "chain"

    def __init__(self, key: int, name: str, tree: Tree, metadata: Json | None) -> None:
        around = current_place()
        self.key, self.tree, self._name, self._metadata = key, tree, name, metadata
        self._owns_run = around is None and whereabouts()[0] is None
        self.run = tree.run = tree.recorder.hold_run(str(tree.root_id))
        self.started_us = self.run.now()
        self.step_key = around.step_key if around else None
        self.place = around if around and self.step_key is not None else self
        # How the latest graph directly inside it ended, and what that raised.
        self.wrapped: tuple[Outcome, BaseException | None] | None = None
        self.parts = {key}  # the runs that it stands for: more than one if a model was given several prompts
        self._error: BaseException | None = None
        self._ended = False
        self._step: Step | None = None
        self._starting = Lock()
        self._task = deferring.current_task()
        if self._task:
            self._task.add_done_callback(self._task_ended)
        tree.add(key, self)
        # LangGraph applies `update_state` through a chain of this name.
        self._is_edit = name.endswith("UpdateState")
        if not self._is_edit:
            traces.link_root(tree, self.run)

    def workplace(self) -> Place:
        """The step that pays for the chain's own requests, started on first use. The meter calls this too."""
        if self.place is not self:
            return self.place
        with self._starting:  # the branches of a parallel chain run in threads
            if self._step is None:
                version = getattr(sys.modules.get("langgraph.version"), "__version__", None)
                workflow = Workflow(self._name, "langgraph", harness_version=version)
                call = self.tree.recorder.start_call(workflow, run=self.run, started_us=self.started_us)
                self._step = call.start_step(self._name, started_us=self.started_us)
                copy_labels(self.run, self._metadata)
        return self._step

    @guarded
    def _task_ended(self, task: "asyncio.Task[Any]") -> None:
        """End a canceled model or tool, for which LangChain reports no end."""
        self._task = None
        if task.cancelled():
            self.run.hold()
            try:
                self.end(None, asyncio.CancelledError())
            finally:
                run_blocking(self.run.release)

    def leaf_ended(self, key: int, error: BaseException | None) -> None:
        if key in self.parts:
            self.parts.discard(key)
            self._error = error or self._error
            if not self.parts:
                self.end(None, self._error)

    def end(self, outputs: Any, error: BaseException | None) -> None:
        if self._ended:
            return
        self._ended = True
        if self._task:
            self._task.remove_done_callback(self._task_ended)
            self._task = None
        try:
            if self.wrapped is None and not self._is_edit:
                self.workplace()
            if self._step is not None:
                self._step.end(*stop_of(error))
                self._step.call.end(*stop_of(error))
            elif self.wrapped is not None and self._owns_run:
                self._end_run(*self.wrapped, error)
        finally:
            self.wrapped = self._metadata = self._error = None
            self.tree.close()
            deferring.write(self.run.release)

    def _end_run(
        self, graph: Outcome, graph_error: BaseException | None, error: BaseException | None
    ) -> None:
        """Correct the run's ending to what the caller saw, where that differs from how the graph ended.

        A step after the graph can raise, and a fallback can answer after the graph has failed.
        """
        if error is None:
            if graph.ending == "failed":
                self.run.end("finished")
        elif error is not graph_error and not (isinstance(error, GeneratorExit) and graph.ending == "paused"):
            self.run.end(*outcome_of(error))
