"""One try at a node or at a `@task`, and the routers that run at its end."""

from typing import TYPE_CHECKING, Any

from ocp_integrations.langgraph.routing import Choice, report_routes
from ocp_integrations.langgraph.scopes import Scope, stop_of
from ocp_integrations.langgraph.shape import Branch, undeclared
from ocp_integrations.shim import Call, Ending, Step

if TYPE_CHECKING:
    from ocp_integrations.langgraph.graph_call import GraphCall

NAMESPACE = "langgraph_checkpoint_ns"
_NODE_BODY = "seq:step:1"


class Task(Scope):
    __slots__ = (
        "_inputs",
        "_latest",
        "_namespace",
        "_tasks_call",
        "choices",
        "ending",
        "graph",
        "id",
        "step",
        "wave",
    )

    def __init__(
        self,
        key: int,
        graph: "GraphCall",
        call: Call,
        name: str,
        namespace: str,
        wave: int | None,
        handed_from: Step | None = None,
        replay: bool = False,
        inputs: Any = None,
    ) -> None:
        self.key, self.graph, self.wave, self._namespace = key, graph, wave, namespace
        self.id = task_id = namespace.rpartition(":")[2]
        self.ending: Ending | None = None
        self._inputs = inputs
        self.choices: tuple[Choice, ...] = ()
        self._tasks_call: Call | None = None
        self._latest: dict[str, Task] | None = None
        if earlier := graph.tasks.get(task_id):
            earlier.timed_out()
        self.place = self.step = call.start_step(
            name, work=task_id, wave=wave, handed_from=handed_from, replay=replay
        )
        graph.tasks[task_id] = self
        self.tree = tree = graph.tree
        tree.add(key, self)
        tree.unfinished.add(key)

    def chain_started(
        self, key: int, name: str, tags: list[str], metadata: dict[str, Any], inputs: Any = None
    ) -> None:
        namespace = metadata.get(NAMESPACE, self._namespace)
        if namespace != self._namespace and name == metadata.get("langgraph_node"):
            self._start_task(key, name, namespace)
            return
        if self.step.call is self.graph.call and _NODE_BODY not in tags:
            for branch in self.graph.shape.branches.get(self.step.name, ()):
                if branch.run_name == name:
                    _Routing(key, self, branch, inputs)
                    return
        self.tree.add(key, self)

    def end(self, outputs: Any, error: BaseException | None) -> None:
        ending, failure = stop_of(error)
        if ending != "canceled":  # a canceled sync function keeps running in its thread
            self.tree.unfinished.discard(self.key)
        if self.ending is not None:
            return
        choices, inputs = self.choices, self._inputs
        self.stop(ending, failure)
        if ending == "finished" and (type(outputs) is not dict or self.graph.shape.branches):
            report_routes(self, choices, inputs, outputs, error)

    def stop(self, ending: Ending, error: BaseException | str | None = None) -> None:
        self.ending, self._inputs, self.choices = ending, None, ()  # do not keep the host's state alive
        if self._tasks_call is not None:
            self._tasks_call.end(ending)
        self.step.end(ending, error)

    def timed_out(self, error: BaseException | str = "NodeTimeoutError") -> None:
        """Mark the task as failed by a timeout.

        The node itself only sees a cancellation; the cause comes later, from a retry, an error handler or
        the graph's error.
        """
        if self.ending in (None, "canceled"):
            self.stop("failed", error)

    def _start_task(self, key: int, name: str, namespace: str) -> None:
        """Start a `@task`. Under an entrypoint it is a piece of that workflow; anywhere else it is nested."""
        call = self.step.call
        if call is not self.graph.call or self.step.name != self.graph.entrypoint:
            call = self._tasks_call = self._tasks_call or self.tree.recorder.start_call(
                undeclared("tasks"), parent=self.step
            )
        latest = self._latest = self._latest or {}
        sibling = latest.get(name)
        wave = sibling.wave if sibling and sibling.ending is None else call.run.new_key()
        latest[name] = Task(key, self.graph, call, name, namespace, wave)


class _Routing(Scope):
    __slots__ = ("_branch", "_check", "_state", "_task")

    def __init__(self, key: int, task: Task, branch: Branch, state: Any) -> None:
        self.key, self.tree, self._branch, self._state = key, task.tree, branch, state
        self._task: Task | None = task
        self.place = self._check = task.step.start_check(branch.name or "", "route")
        self.tree.add(key, self)

    def end(self, outputs: Any, error: BaseException | None) -> None:
        task, state, self._task, self._state = self._task, self._state, None, None
        if task is None or task.ending is not None:
            return
        self._check.end(*stop_of(error))
        if error is None:
            task.choices += (Choice(self._branch, task.graph.shape.routes(self._branch, outputs), state),)
