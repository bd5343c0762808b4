"""Finds the run that a resume continues. A run's id is stored in the metadata of its checkpoints."""

from collections.abc import Generator
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from ocp_integrations.langgraph.edits import Edit, edit_between
from ocp_integrations.langgraph.internals import Start, is_waiting
from ocp_integrations.shim import guarded, raise_if_hosts, warn_once

RUN_ID_KEY = "ocp_run_id"
# LangGraph keeps keys with this prefix out of what it streams, and savers keep them out of checkpoints.
HIDDEN_KEY = "__pregel_ocp_run_id"
_MOST_EDITS = 100


class Origin(NamedTuple):
    run_id: str | None = None
    edits: int = 0  # calls of `update_state` since that run's last checkpoint
    replayed_waves: int = 0  # in time travel, how many of the steps ahead had run before
    checkpoint_id: str | None = None  # that run's last checkpoint
    is_waiting: bool = False  # whether the thread is paused there
    edit: Edit | None = None  # what those calls changed, unless the resume is time travel


NEW = Origin()

# One search serves sync and async savers: it yields a config, and how many checkpoints to list (0: get one).
_Search = Generator[tuple[RunnableConfig, int], list[CheckpointTuple], Origin]


def stamp(start: Start, config: RunnableConfig, run_id: str) -> None:
    """Put `run_id` into the call's checkpoints, and keep it out of what the call streams.

    `OCPCheckpointer` adds it by itself. Any other saver copies a config's plain values into the metadata.
    """
    if hasattr(start.saver, "ocp_recorder"):
        config["configurable"][HIDDEN_KEY] = run_id
    else:
        config["configurable"][RUN_ID_KEY] = run_id
        start.edit_stream(_remove_stamp)


@guarded
def _remove_stamp(mode: str, payload: Any) -> None:
    if mode == "messages":  # older releases copy the config's values into a message's metadata
        payload[1].pop(RUN_ID_KEY, None)
    elif mode == "checkpoints" or (mode == "debug" and payload["type"] == "checkpoint"):
        checkpoint = payload.get("payload", payload)
        for config in (checkpoint["config"], checkpoint["parent_config"]):
            if config:
                config["configurable"].pop(RUN_ID_KEY, None)


def find(saver: BaseCheckpointSaver[Any], config: RunnableConfig, saved: CheckpointTuple | None) -> Origin:
    search = _search(config, saved)
    try:
        at, newest = next(search)
        while True:
            found = list(saver.list(at, limit=newest)) if newest else [saver.get_tuple(at)]
            at, newest = search.send([each for each in found if each])
    except StopIteration as done:
        return Origin(*done.value)
    except Exception as error:
        return _unreadable(error)


async def afind(
    saver: BaseCheckpointSaver[Any], config: RunnableConfig, saved: CheckpointTuple | None
) -> Origin:
    search = _search(config, saved)
    try:
        at, newest = next(search)
        while True:
            found = (
                [each async for each in saver.alist(at, limit=newest)]
                if newest
                else [await saver.aget_tuple(at)]
            )
            at, newest = search.send([each for each in found if each])
    except StopIteration as done:
        return Origin(*done.value)
    except Exception as error:
        return _unreadable(error)


def _search(config: RunnableConfig, saved: CheckpointTuple | None) -> _Search:
    given = config["configurable"]
    if "thread_id" not in given:
        return NEW
    thread = {"thread_id": str(given["thread_id"]), "checkpoint_ns": given.get("checkpoint_ns") or ""}
    if saved is None:
        saved = next(iter((yield {**config, "configurable": given | thread}, 0)), None)
    edits, edited = 0, saved
    while saved and saved.parent_config and _is_edit(saved) and edits < _MOST_EDITS:
        edits += 1
        saved = next(iter((yield saved.parent_config, 0)), None)
    if saved is None:
        return NEW
    run_id = saved.metadata.get(RUN_ID_KEY)
    if not isinstance(run_id, str):
        return NEW
    head = saved
    if edits or given.get("checkpoint_id"):
        newest = yield {"configurable": thread}, edits + 1
        head = next((each for each in newest if not _is_edit(each)), saved)
    is_replay = head.checkpoint["id"] != saved.checkpoint["id"]
    replayed_waves = max(1, head.metadata["step"] - saved.metadata["step"]) if is_replay else 0
    edit = edit_between(saved, edited) if edits and edited and not is_replay else None
    return Origin(run_id, edits, replayed_waves, head.checkpoint["id"], is_waiting(head), edit)


def _is_edit(saved: CheckpointTuple) -> bool:
    source = saved.metadata.get("source")
    return source == "update" or (source == "fork" and RUN_ID_KEY not in saved.metadata)


def _unreadable(error: Exception) -> Origin:
    raise_if_hosts(error)
    message = "The checkpointer raised %s when asked which run a resume goes on with. It is a new run."
    warn_once(("origin", type(error)), message, type(error).__name__)
    return NEW
