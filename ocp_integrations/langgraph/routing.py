"""Where a node sent the work, by a conditional edge or a `Command`, and what the state said of it."""

from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from langgraph.constants import END
from langgraph.errors import ParentCommand
from langgraph.types import Command, Send

from ocp_integrations.langgraph.shape import Branch
from ocp_integrations.shim import Route, Seen, fields_of

if TYPE_CHECKING:
    from ocp_integrations.langgraph.tasks import Task


class Choice(NamedTuple):
    """A conditional edge's answer, kept until the node's end, when the node's own update is known."""

    branch: Branch
    routes: tuple[Route, ...]
    state: Any


def report_routes(
    task: "Task", choices: tuple[Choice, ...], inputs: Any, outputs: Any, error: BaseException | None
) -> None:
    graph, step = task.graph, task.step
    shape, node = graph.shape, step.name
    if step.call is not graph.call or node not in shape.nodes:
        return
    if isinstance(error, ParentCommand) and error.args[0].graph != Command.PARENT:
        outputs = error.args[0]  # a subgraph's command, now addressed to this graph
    gotos, update = ((), outputs) if type(outputs) is dict else _split(outputs)

    def seen(branch: Branch, state: Any = None) -> Seen | None:
        is_declared = bool(step.call.gates)
        if not (is_declared or node in shape.may_repeat or not branch.routes):
            return None
        if state is None:
            state = _updated(inputs, update) if is_declared else _merged_fields(inputs, update)
        answers = graph.invocation.answer_to(task.id) if graph.invocation else ()
        return Seen(state, branch.code, branch.node_code, inputs, update, shape.telling_keys, answers)

    for branch, routes, state in choices:
        step.routed(branch.name, *routes, seen=seen(branch, state))
    if gotos and node not in shape.error_handlers:
        command = shape.command_of(node)
        routes = shape.routes(command, gotos)
        step.routed(None, *routes, seen=seen(command))
        if error is not None:
            graph.handoffs.update((target, step) for _, target in routes if target)
    for branch in shape.branches.get(node, ()):
        if branch.run_name is None and (silent := _silent_routes(task, branch)):
            step.routed(branch.name, *silent, seen=seen(branch) if step.call.gates else None)


def _silent_routes(task: "Task", branch: Branch) -> list[Route]:
    """The routes of a router that makes no callbacks, read from the nodes that its task triggered."""
    invocation = task.graph.invocation
    targets = invocation.targets_of(task.id) if invocation else None
    if targets is None:
        return []
    possible = {target for _, target in branch.routes.values()}
    chosen = [target for target in dict.fromkeys(targets) if target in possible] or [END]
    return [route for node in chosen for route in task.graph.shape.routes_to(branch, node)]


def _split(outputs: Any) -> tuple[list[Any], Any]:
    """Where a node's result sends the work, and its update."""
    gotos: list[Any] = [outputs] if isinstance(outputs, Send) else []
    update = outputs
    for command in outputs if isinstance(outputs, list | tuple) else (outputs,):
        if isinstance(command, Command):
            gotos += [command.goto] if isinstance(command.goto, str | Send) else command.goto
            update = command.update
    return gotos, update


def _merged_fields(state: Any, update: Any) -> dict[Any, Any]:
    """A node's input with its update laid over it. Reducers are the host's code, so none is applied."""
    return {key: value for each in (state, update) for key, value in dict.items(fields_of(each) or {})}


def _updated(state: Any, update: Any) -> Any:
    """The merged fields as an object of the state's own class, which a gate's predicate expects."""
    fields = fields_of(state)
    if fields is None or fields is state:
        return _merged_fields(state, update)
    updated = copy(state)
    vars(updated).update(_merged_fields(state, update))
    return updated
