"""`install()`, put off until the program imports something that could call a model.

Until then next to nothing is loaded, not even wrapt, which imports `ssl`. So helper processes start as
fast as ever, and a program can still patch the standard library first, as gevent does.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec

_SINKS = "ocp_integrations.storage.sinks"
# `install()` imports these, and they import `http.client`. It must not begin while one is half imported.
_NEEDED = ("http.cookiejar", "httpx", "httpx2", "urllib.request")


def environment(run_list_path: str) -> dict[str, str]:
    """The variables that have each Python of a command call `install_when_needed` as it starts."""
    from ocp_integrations.meter import client_modules
    from ocp_integrations.recording.attaching import FRAMEWORKS

    startup = os.path.join(os.path.dirname(__file__), "startup")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")])),
        "OCP_RUN_LIST": run_list_path,
        "OCP_INSTALL_ON": " ".join([*(each.module for each in FRAMEWORKS), *client_modules()]),
    }


def install_when_needed() -> None:
    sys.meta_path.insert(0, _FirstSign(os.environ["OCP_RUN_LIST"], os.environ["OCP_INSTALL_ON"].split()))


class _FirstSign:
    """An import finder that finds nothing, and steps aside once it has seen one of `modules`."""

    def __init__(self, run_list_path: str, modules: list[str]) -> None:
        self._run_list_path, self._modules = run_list_path, {*modules, *_NEEDED}
        self._imported: set[str] = set()
        self._has_installed = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in (*self._modules, _SINKS) or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        from ocp_integrations._guard import guarded

        guarded(self._watch_imports)()
        return find_spec(name)  # anew, so that the hooks see this import too

    def _watch_imports(self) -> None:
        from functools import partial

        from wrapt import register_post_import_hook

        from ocp_integrations._guard import guarded
        from ocp_integrations.launch.run_list import RunList
        from ocp_integrations.recording import attaching

        attaching.watch_imports()
        register_post_import_hook(guarded(lambda _: RunList(self._run_list_path).listen()), _SINKS)
        for module in self._modules:
            register_post_import_hook(partial(guarded(self._install), module), module)

    def _install(self, imported: str, module: object) -> None:
        self._imported.add(imported)
        if self._has_installed or any(name in sys.modules and name not in self._imported for name in _NEEDED):
            return
        self._has_installed = True
        package, _, name = imported.rpartition(".")
        # Python sets this attribute only after the hook, too late for our code that uses `http.client`
        if package:
            setattr(sys.modules[package], name, module)
        from ocp_integrations.recording.installation import install
        from ocp_integrations.recording.recorder import installed

        if not installed:  # the program's own installation has options that must not be overridden
            install()
