"""Ends a call promptly once a limit has refused one of its requests, even if the host catches the error.

Callbacks raise the error, in the form that gets furthest at each level:

- Inside a node or a chain it is a `Halt`, which no `with_retry`, fallback or `except Exception` catches.
  In a task or thread of the host's own it is `LimitExceeded`, since a `Halt` could kill a worker that a node
  waits for. Only a loop that keeps retrying one call gets a `Halt` there.
- Out of a node it is LangGraph's own kind of signal. `RetryPolicy` and error handlers pass that by, and
  the other nodes of the step are not canceled, so their requests finish.
- Out of the root it is `LimitExceeded`.
"""

import asyncio
import logging
import re
from functools import cache, partial
from time import monotonic

from ocp_integrations.langgraph import deferring
from ocp_integrations.langgraph.events import current_event, was_called_by_framework
from ocp_integrations.langgraph.scopes import Scope, Tree
from ocp_integrations.shim import Halt, LimitExceeded, LiveRun, has_limit, limit_reached, stopped_by

_MOST_SECONDS_TO_DRAIN = 120
_SECONDS_BETWEEN_LOOKS = 0.01
# A loop is past both before it gets a `Halt`, so that bounded retries and a queue of equal items end by
# themselves.
_MOST_RETRIES = 100
_MOST_SECONDS_OF_RETRIES = 3.0
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}")  # each try's messages get new ids


class _Carrier(Exception):
    """An exception that carries the `LimitExceeded` as its argument."""


def hide_from_langchains_log() -> None:
    """LangChain logs whatever a callback raises as the callback's failure, once for each level."""
    logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_no_stop)


def _is_no_stop(record: logging.LogRecord) -> bool:
    error = record.args[-1] if isinstance(record.args, tuple) and record.args else None
    return not (isinstance(error, str) and error.startswith(("LimitExceeded('max_", "GraphStopped(Limit")))


def stop_in(tree: Tree) -> LimitExceeded | None:
    run = tree.run
    return stopped_by(run) if run is not None and has_limit(run) else None


def stop_at_start(tree: Tree, key: int) -> LimitExceeded | None:
    """`stop_in`, for the LangChain run `key` that is starting."""
    run = tree.run
    if run is None or not has_limit(run):
        return None
    stop = stopped_by(run)
    _note_background(tree, key, run, is_refused=stop is not None)
    return stop


def stop_of_request(tree: Tree, key: int, run: LiveRun) -> LimitExceeded | None:
    """The error that refuses the model call `key`, which is starting under a limit."""
    stop = limit_reached(run)
    _note_background(tree, key, run, is_refused=stop is not None)
    if stop is None and (task := deferring.current_task()) and id(task) != tree.root_task_id:
        tree.request_tasks[key] = task  # for `_drain`: once `gather` has raised, nothing else waits for it
    return stop


def _note_background(tree: Tree, key: int, run: LiveRun, *, is_refused: bool) -> None:
    """Note a run that must not raise a `Halt`, because its caller may be a queue's worker.

    A node that waits for a dead worker's queue would hang. This is checked at the run's start, because
    LangChain reports an async run's end from another task.
    """
    if not (was_called_by_framework() or (is_refused and _never_gives_up(run))):
        tree.in_background.add(key)


class _Refusals(dict[int, tuple[int, float]]):
    """How often a run's background calls were refused, and since when, by the hash of their input."""


def _never_gives_up(run: LiveRun) -> bool:
    """Count this refusal, and say whether the same call is being retried without end."""
    event = current_event()
    call = hash(_UUID.sub("", repr(event and event.arguments)))
    refusals = run.watchers.setdefault(_Refusals, _Refusals())
    count, since = refusals.get(call, (0, monotonic()))
    refusals[call] = count + 1, since
    return bool(count >= _MOST_RETRIES and monotonic() - since >= _MOST_SECONDS_OF_RETRIES)


def inside_node(tree: Tree, key: int, stop: LimitExceeded) -> BaseException:
    return Halt(stop) if tree.catches_halt and key not in tree.in_background else stop


def out_of_node(stop: LimitExceeded) -> BaseException:
    return _graph_signal()(stop)


def unwrapped(error: BaseException | None) -> BaseException | None:
    """The `LimitExceeded` inside a `Halt` or a `_Carrier`. Any other error is returned as it is."""
    return error.args[0] if isinstance(error, Halt | _Carrier) else error


def pass_on(scope: Scope, key: int, error: BaseException | None, stop: LimitExceeded) -> BaseException | None:
    """Pass a limit's stop outwards when the LangChain run `key` ends with `error`.

    Returns what the callback must raise at once. Where it can, it has the event raise that after the other
    handlers instead, and returns None.
    """
    tree, event = scope.tree, current_event()
    raised: BaseException
    if error is not None and not isinstance(error, Exception | Halt | BaseExceptionGroup):
        return None  # Ctrl-C and cancellation stay what they are
    if key == tree.root_key:
        if tree.request_tasks:
            deferring.defer(partial(_drain, tree))
        if event and event.is_of_sync_batch:
            return None  # raising here would keep the batch's other items from ending
        raised = stop if not isinstance(error, LimitExceeded) else error
    elif error is None:
        return None  # a reply that was paid for still reaches its caller
    else:
        is_node = scope.kind == "task" and scope.key == key
        raised = out_of_node(stop) if is_node else inside_node(tree, key, stop)
    if type(raised) is type(error):
        return None
    if error is not None and unwrapped(error) is error:
        stop.__cause__ = error
    stop.__suppress_context__ = True
    if event is None:
        return raised
    deferring.raise_last(event, raised)
    return None


async def _drain(tree: Tree) -> None:
    """Wait for the requests in flight, before the caller gets the error and closes its event loop."""
    deadline = monotonic() + _MOST_SECONDS_TO_DRAIN
    while monotonic() < deadline and not all(task.done() for task in tuple(tree.request_tasks.values())):
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


@cache
def _graph_signal() -> type[Exception]:
    from langgraph.errors import GraphBubbleUp  # loaded by now, since a graph is running

    return type("GraphStopped", (_Carrier, GraphBubbleUp), {})
