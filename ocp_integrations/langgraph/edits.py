"""Records a decision that a person made with `update_state`, replacing or overruling a judge.

LangGraph runs no node for it, and does not save `as_node`. The decision shows only in which nodes were next
before the edit and after it.
"""

from typing import Any, NamedTuple

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import END

from ocp_integrations.langgraph.internals import nodes_ahead
from ocp_integrations.langgraph.shape import Branch, Shape
from ocp_integrations.shim import Call, Seen, guarded


class Edit(NamedTuple):
    was_ahead: set[str]  # the nodes that were next before the edit, or only END
    ahead: set[str]
    state: dict[str, Any]
    update: dict[str, Any]


def edit_between(before: CheckpointTuple, after: CheckpointTuple) -> Edit:
    state = after.checkpoint["channel_values"]
    old, new = before.checkpoint["channel_versions"], after.checkpoint["channel_versions"]
    update = {key: value for key, value in state.items() if new.get(key) != old.get(key)}
    return Edit(set(nodes_ahead(before) or [END]), set(nodes_ahead(after) or [END]), state, update)


@guarded
def report_edit(call: Call, shape: Shape, edit: Edit) -> None:
    """Record the edit as an attempt of the node whose router explains it, if exactly one router does."""
    # Skip an edit that left the next nodes in place, and one that only abandoned the thread, writing nothing.
    if edit.was_ahead <= edit.ahead or (END in edit.ahead and not edit.update):
        return
    routers = [
        (node, branch)
        for node in shape.may_repeat
        for branch in shape.branches.get(node, ())
        if edit.ahead <= _targets(branch)
    ]
    replaced = [(node, branch) for node, branch in routers if node in edit.was_ahead]
    overruled = [(node, branch) for node, branch in routers if edit.was_ahead <= _targets(branch)]
    if len(deciders := replaced or overruled) != 1:
        return
    ((node, branch),) = deciders
    routes = (route for target in sorted(edit.ahead) for route in shape.routes_to(branch, target))
    seen = Seen(edit.state, branch.code, written=edit.update, keys=shape.telling_keys, answers=[edit.update])
    step = call.start_step(node)
    step.end("finished")
    step.routed(branch.name, *routes, seen=seen)


def _targets(branch: Branch) -> set[str]:
    declared = {target or END for _, target in branch.routes.values()}
    return declared or set(branch.code.labels if branch.code else ())
