"""Has the children of `os.fork` and `multiprocessing` tell of their model requests, with nothing wrapped."""

import os
from functools import cache
from typing import Any

from wrapt import register_post_import_hook

from ocp_integrations.shim import children, guarded, watches_clients, whereabouts

# A child may run under another interpreter, where this library is not installed. It must start all the same.
_IN_SPAWNED_CHILD = """
try:
    from ocp_integrations import meter, shim
    shim.children.start_as_child(files)
    meter.attach()
except Exception:
    pass
"""


class ProcessHook:
    """Goes on and off like a `Patch`, and imports nothing."""

    _is_on = False

    def apply(self) -> None:
        self._is_on = True
        _register(self)

    def remove(self) -> None:
        self._is_on = False

    @guarded
    def before_child(self) -> None:
        run = whereabouts()[0] if self._is_on else None
        if run is not None and watches_clients(run):
            children.watch()

    def __reduce__(self) -> tuple[Any, ...]:
        """`multiprocessing` pickles this in the thread that spawns a process, and unpickles it in that."""
        self.before_child()
        return (exec, (_IN_SPAWNED_CHILD, {"files": children.files})) if children.files else (type(None), ())


@cache
def _register(hook: ProcessHook) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=hook.before_child, after_in_child=lambda: children.start_as_child(children.files)
        )

    @guarded
    def add_to_config(module: Any) -> None:
        module.current_process()._config["ocp_integrations"] = hook  # which each new `Process` copies

    register_post_import_hook(add_to_config, "multiprocessing.process")
