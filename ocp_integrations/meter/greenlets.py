"""Carries the run and the step into gevent's greenlets, through gevent's own hook."""

from contextvars import Context, copy_context
from threading import Thread
from typing import Any

from wrapt import register_post_import_hook

from ocp_integrations.meter.patching import Hook
from ocp_integrations.shim import guarded, position


class SpawnHook(Hook):
    def register(self) -> None:
        add = guarded(lambda module: module.Greenlet.add_spawn_callback(self.spawned))
        register_post_import_hook(add, "gevent.greenlet")

    @guarded
    def spawned(self, greenlet: Any) -> None:
        # Under gevent a thread is a greenlet too. It may be a pool's, which must keep no run.
        is_thread = isinstance(getattr(greenlet._run, "__self__", None), Thread)
        if self.is_on and not is_thread and greenlet.gr_context is None and (here := position()):
            greenlet.gr_context = Context().run(here.call, copy_context)
