"""Carries the run and the step into threads and greenlets, without the host's own context variables."""

from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from threading import Thread
from types import BuiltinMethodType, MethodType
from typing import Any

from wrapt import register_post_import_hook

from ocp_integrations.meter.patching import Hook
from ocp_integrations.shim import Position, guarded, position

# Threads that run these modules' functions get no run. A pool's thread serves many callers, so each of its
# tasks gets one instead. asyncio's only shuts a pool down, at the end of each `asyncio.run`.
_POOLS = frozenset(("concurrent.futures.thread", "multiprocessing.pool", "asyncio.base_events"))

_position = guarded(position)


def start(wrapped: Any, thread: Thread, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps `Thread.start`."""
    if not needs_no_run(thread) and thread.ident is None:
        here = _position()
        if here is not None:
            _run_at(here, thread)
    return wrapped(*args, **kwargs)


def submit(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps the methods of a pool that take the task's function first."""
    # Another interpreter gets its tasks pickled, and shares no run with this one.
    if args and not brings_its_context(args[0]) and type(pool).__module__ != "concurrent.futures.interpreter":
        here = _position(is_brief=True)
        if here is not None:
            args = (partial(here.call, args[0]), *args[1:])
    return wrapped(*args, **kwargs)


def submit_by_name(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps the methods of multiprocessing's thread pool, which also take the function as `func=`."""
    if not args and "func" in kwargs:
        args = (kwargs.pop("func"),)
    return submit(wrapped, pool, args, kwargs)


def needs_no_run(thread: Thread) -> bool:
    """Whether this thread is a pool's own, or gets its run some other way."""
    target = getattr(thread, "_target", None)
    return getattr(target, "__module__", None) in _POOLS or brings_its_context(target)


def brings_its_context(function: object) -> bool:
    """Whether this is a `Context.run`, as from `asyncio.to_thread`. That context already has the run."""
    if type(function) is partial:
        function = function.func
    return type(function) is BuiltinMethodType and type(function.__self__) is Context


def _run_at(here: Position, thread: Thread) -> None:
    own = vars(thread)
    earlier: Callable[[], None] | None = own.get("run")

    def run(thread: Thread, /) -> None:
        if getattr(own.get("run"), "__func__", None) is run:  # leave the thread as the host made it
            if earlier is None:
                del own["run"]
            else:
                own["run"] = earlier
        here.call(earlier or MethodType(type(thread).run, thread))

    # A bound method, since Sentry takes `run` apart and calls its function with the thread.
    own["run"] = MethodType(run, thread)


class SpawnHook(Hook):
    """Carries the run into gevent's greenlets, through gevent's own hook."""

    def register(self) -> None:
        add = guarded(lambda module: module.Greenlet.add_spawn_callback(self.spawned))
        register_post_import_hook(add, "gevent.greenlet")

    @guarded
    def spawned(self, greenlet: Any) -> None:
        # Under gevent a thread is a greenlet too. It may be a pool's, which must keep no run.
        is_thread = isinstance(getattr(greenlet._run, "__self__", None), Thread)
        if self.is_on and not is_thread:
            _carry_into(greenlet)


def schedule(wrapped: Any, hub: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Wraps the method through which eventlet, which has no hook, starts each greenlet."""
    _scheduled(*args[1:3])
    return wrapped(*args, **kwargs)


@guarded
def _scheduled(switch: object = None, function: object = None) -> None:
    greenlet = getattr(switch, "__self__", None)
    if hasattr(greenlet, "gr_context") and (run := getattr(greenlet, "run", None)):  # it has not started
        is_thread = "eventlet.green.thread" in (getattr(each, "__module__", None) for each in (run, function))
        if not is_thread:
            _carry_into(greenlet)


def _carry_into(greenlet: Any) -> None:
    if greenlet.gr_context is None and (here := position()):
        greenlet.gr_context = Context().run(here.call, copy_context)
