"""Makes the children of `os.fork` and `multiprocessing` report their model requests, by hooks alone."""

import os
from typing import Any

from wrapt import register_post_import_hook

from ocp_integrations.meter.patching import Hook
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


class ProcessHook(Hook):
    def register(self) -> None:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self.before_child, after_in_child=lambda: children.start_as_child(children.files)
            )
        register_post_import_hook(self._add_to_config, "multiprocessing.process")

    @guarded
    def _add_to_config(self, module: Any) -> None:
        module.current_process()._config["ocp_integrations"] = self  # which each new `Process` copies

    @guarded
    def before_child(self) -> None:
        run = whereabouts()[0] if self.is_on else None
        # A child that starts outside any run may be a pool's worker, which will serve later runs.
        if self.is_on and (run is None or watches_clients(run)):
            children.watch()

    def __reduce__(self) -> tuple[Any, ...]:
        """Start the hook in a spawned child: `multiprocessing` pickles this object and unpickles it there."""
        self.before_child()
        return (exec, (_IN_SPAWNED_CHILD, {"files": children.files})) if children.files else (type(None), ())
