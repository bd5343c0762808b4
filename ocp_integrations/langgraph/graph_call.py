"""One call of a graph or a subgraph, from its start to the write of its document."""

from functools import reduce
from threading import Lock
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.errors import ParentCommand

from ocp_integrations.langgraph import deferring, resumes, traces
from ocp_integrations.langgraph.chain import Chain
from ocp_integrations.langgraph.edits import report_edit
from ocp_integrations.langgraph.internals import Invocation
from ocp_integrations.langgraph.resumes import Origin
from ocp_integrations.langgraph.scopes import Scope, Tree, stop_of
from ocp_integrations.langgraph.shape import Shape
from ocp_integrations.langgraph.tasks import NAMESPACE, Task
from ocp_integrations.shim import (
    Call,
    Ending,
    Leftovers,
    Outcome,
    RunRecorder,
    Step,
    Workflow,
    copy_labels,
    current_place,
    guarded,
    innermost,
    logger,
    watches_clients,
    whereabouts,
)

_BREAKPOINTS = ("interrupt_before", "interrupt_after", "draining")

# The top-level calls that have a thread id and are not stored yet, by key.
_unstored: Leftovers[int, "GraphCall"] = Leftovers(10_000)


def combined(recorders: list[RunRecorder]) -> RunRecorder:
    """One recorder with the options of all. Of two values for an option, the later recorder's wins."""
    return reduce(lambda lower, upper: upper.over(lower), dict.fromkeys(recorders))


def is_top_level(outer: Scope | None) -> bool:
    return outer is None or outer.place.step_key is None


@guarded
def unstored_call(origin: Origin) -> "GraphCall | None":
    """The call that a resume continues, if it is still open.

    It is matched by run and checkpoint, since other graphs may use the same thread id.
    """
    if origin.run_id is None:
        return None
    return next((each for each in list(_unstored.values()) if each.has_written(origin)), None)


class GraphCall(Scope):
    kind = "graph"
    call: Call

    def __init__(
        self,
        key: int,
        run_id: UUID,
        outer: Scope | None,
        recorders: list[RunRecorder],
        shape: Shape,
        invocation: Invocation | None,
        thread_id: object,
        origin: Origin = resumes.NEW,
    ) -> None:
        self.key, self.shape, self._outer = key, shape, outer
        self.invocation = invocation  # None when the graph was not found on the stack, and after its end
        self.tree = outer.tree if outer else Tree(key, run_id, combined(recorders), recorders)
        self.entrypoint = None if shape.nodes else shape.workflow.name
        self.tasks: dict[str, Task] = {}  # the latest try of each task, by its id
        self.handoffs: dict[str, Step] = {}  # by the node that takes over
        self._recorders, self._origin = recorders, origin
        self._session = None if thread_id is None else str(thread_id)
        self._first_wave: int | None = None
        self._ending: Ending | None = None
        self._holds: list[None] = []
        self._is_top_level = is_top_level(outer)
        self._has_begun = False
        self._beginning = Lock()  # the first nodes may start in several threads
        if outer is None:
            self.tree.catches_halt = True
        # A resume begins only at its first node: LangGraph may still refuse it, and the run must then stay
        # paused.
        if not origin.is_waiting:
            self._begin()
        self.tree.add(key, self)

    @property
    def run_id(self) -> str:
        """The id of the run that this call is in, or will be in."""
        if self._has_begun:
            return self.call.run.id
        around = self.tree.run or whereabouts()[0]
        return around.id if around and around.has_work else self._origin.run_id or ""

    @property
    def is_paused(self) -> bool:
        if self._ending is not None:
            return self._ending == "paused"
        if self.invocation is not None and self.invocation.status in _BREAKPOINTS:
            return True
        return any(task.ending == "paused" for task in tuple(self.tasks.values()))

    def has_written(self, origin: Origin) -> bool:
        invocation = self.invocation
        is_same_run = self.call.run.id == origin.run_id
        return is_same_run and (invocation is None or invocation.checkpoint_id == origin.checkpoint_id)

    def task_started(self, key: int, name: str, metadata: dict[str, Any], inputs: Any) -> None:
        if not self._has_begun:
            self._begin()
        namespace = metadata.get(NAMESPACE)
        if namespace is None or (name == START and name not in self.shape.nodes):
            self.tree.add(key, self)
            return
        wave, replayed_waves = metadata["langgraph_step"], self._origin.replayed_waves
        if self._first_wave is None:
            self._first_wave = wave
        replay = wave < self._first_wave + replayed_waves
        if replayed_waves:  # time travel: the abandoned branch has steps with the same numbers
            wave += self.call.key
        if "node_error_handler" in metadata["langgraph_path"]:
            failed_id = namespace.rpartition("|")[0].rpartition(":")[2]
            if failed := self.tasks.get(failed_id):
                failed.timed_out()
        handed_from = self.handoffs.pop(name, None) if self.handoffs else None
        task = Task(key, self, self.call, name, namespace, wave, handed_from, replay, inputs)
        # A remote graph reports no usage and makes no callback. With the meter off, nothing else would mark
        # its request as unmetered.
        if not watches_clients(self.call.run) and self.invocation and self.invocation.is_remote(task.id):
            task.step.start_request(None).end()

    def end(self, outputs: Any, error: BaseException | None) -> None:
        if self._ending is not None:
            return
        self._close(error)
        if self._holds:
            deferring.write(self._store)
        if self._outer is not None and self._outer.key == self.key:
            self._outer.end(outputs, error)

    @guarded
    def store_if_paused(self) -> None:
        """Store a paused call now.

        A caller who breaks out of a stream at an interrupt leaves it open until it is collected.
        """
        if self.is_paused:
            self._close(None)
            self._store()

    def _begin(self) -> None:
        with self._beginning:
            if self._has_begun:
                return
            config: RunnableConfig = {}
            workflow = self.shape.workflow
            if invocation := self.invocation:
                config = invocation.config
                workflow = self.shape.workflow_for(config["configurable"], invocation.context)
            self.place = self.call = call = self._start_call(workflow, config.get("run_id"))
            self._has_begun = True
            for _ in range(self._origin.edits):
                call.directed("update_state")
            if self._origin.edit:
                report_edit(call, self.shape, self._origin.edit)
            if self._origin.replayed_waves:
                call.directed("time_travel")
            if self._outer is None:
                self.tree.run = call.run
                traces.link_root(self.tree, call.run)
            if self._is_top_level:
                copy_labels(call.run, config.get("metadata"))
                call.run.hold()
                self._holds.append(None)
                if self._session is not None:
                    _unstored.keep(self.key, self)

    def _start_call(self, workflow: Workflow, given_id: object) -> Call:
        tree, outer = self.tree, self._outer
        own = [each for each in self._recorders if each not in tree.sources]
        if outer is not None and not self._is_top_level:
            parent = innermost(outer.place)
            if own and parent is current_place():  # a set-up's options apply only to a call with no `parent=`
                return combined(own).start_call(workflow, session=self._session)
            return tree.recorder.start_call(workflow, parent=parent, session=self._session)
        tree.sources += own
        return combined([*own, tree.recorder]).start_call(
            workflow,
            run=outer.place.run if outer else None,
            session=self._session,
            run_id=str(given_id) if given_id else None,
            resumes=self._origin.run_id,
        )

    @guarded
    def _close(self, error: BaseException | None) -> None:
        if self._ending is not None:
            return
        outcome = Outcome("canceled", error)
        try:
            if self._has_begun or stop_of(error).error is None:
                self._begin()
                outcome = self._outcome(error)
            else:
                logger.debug("LangGraph refused a resume of run %s, which stays paused.", self._origin.run_id)
                outcome = Outcome("paused")
            if isinstance(error, Exception) and outcome.ending == "paused" and self._is_top_level:
                run = self.call.run if self._has_begun else self.tree.run or whereabouts()[0]
                if run is not None:
                    run.refused_resume = self._origin.run_id
        finally:
            self._ending, self.invocation = outcome.ending, None
            if self._has_begun:
                self.call.end(*outcome)
            self.tasks.clear()
            if self._outer is None:
                self.tree.close()
            elif isinstance(self._outer, Chain):
                self._outer.wrapped = outcome, error

    def _store(self) -> None:
        """Write the run. This is safe to call twice: the second caller waits for the first one's write."""
        try:
            self._holds.pop()
        except IndexError:
            self.call.run.save_if_closed()
            return
        try:
            self.call.run.release()
        finally:
            _unstored.pop(self.key, None)

    def _outcome(self, error: BaseException | None) -> Outcome:
        outcome, invocation = stop_of(error), self.invocation
        status = invocation.status if invocation else None
        # A caller that stops reading a stream at an interrupt or at its last chunk has not canceled it.
        if (error is None or isinstance(error, GeneratorExit)) and self.is_paused:
            outcome = Outcome("paused")
        elif isinstance(error, GeneratorExit) and status == "done":
            outcome = Outcome("finished")
        elif isinstance(error, ParentCommand) and invocation and not invocation.is_node:
            # there is no parent graph, so the command reaches the caller as an error
            outcome = Outcome("failed", error)
        if outcome.ending == "paused" and invocation and status in _BREAKPOINTS:
            waiting = invocation.waiting_nodes()
            if not waiting:  # a breakpoint after the last node
                return Outcome("finished")
            for node in waiting:
                if node in self.shape.nodes:
                    self.call.blocked(node)
        if outcome.ending != "finished":
            self._cut_short(outcome)
        return outcome

    def _cut_short(self, outcome: Outcome) -> None:
        """End the open tasks with the graph, so that a task's own late end cannot change the record."""
        ending, failure = outcome
        blamed = "".join(getattr(failure, "__notes__", ())) if hasattr(failure, "node") else ""
        for task in tuple(self.tasks.values()):
            if failure is not None and task.id in blamed:
                task.timed_out(failure)
            elif task.ending is None:
                task.stop("paused" if ending == "paused" else "canceled")
