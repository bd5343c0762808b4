"""Connects the shims and the meter to the libraries that the host has imported, or imports later.

They lie above this layer and may import a framework, so they are loaded by name, when needed.
"""

import sys
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import NamedTuple
from weakref import WeakSet

from wrapt import register_post_import_hook

from ocp_integrations._guard import guarded, raise_if_hosts
from ocp_integrations._trouble import logger


class Framework(NamedTuple):
    module: str
    sign: str  # an attribute that tells it from a host's own module of that name, such as `agents`
    shim: str


FRAMEWORKS = (
    Framework("langchain_core", "__version__", "ocp_integrations.langgraph"),
    Framework("crewai", "Crew", "ocp_integrations.crewai"),
    Framework("agents", "add_trace_processor", "ocp_integrations.openai_agents"),
    Framework("opentelemetry.sdk.trace", "TracerProvider", "ocp_integrations.otel"),
)
_METER = "ocp_integrations.meter"

# The open installations, blocks and recorders that need the shims, and those that need the meter.
_need_frameworks: WeakSet[object] = WeakSet()
_need_meter: WeakSet[object] = WeakSet()
_attached: set[str] = set()
_broken: set[str] = set()


def attach_frameworks(user: object) -> None:
    """Have every framework's calls offered to `fallback_recorder`."""
    _need_frameworks.add(user)
    watch_imports()
    for framework in FRAMEWORKS:
        _attach_if_imported(framework)


def attach_meter(user: object) -> None:
    _need_meter.add(user)
    _attach(_METER)


def release(user: object) -> None:
    _need_frameworks.discard(user)
    _need_meter.discard(user)


def detach_unneeded() -> None:
    for name in _attached.copy():
        if not (_need_meter if name == _METER else _need_frameworks):
            _attached.discard(name)
            guarded(sys.modules[name].detach)()


@cache
@guarded
def watch_imports() -> None:
    """Attach each framework when its import ends, if it is needed by then.

    A framework imports its HTTP client. If that may lead to `install()`, call this before the import begins,
    since `install()` would find the framework only half imported.
    """
    for framework in FRAMEWORKS:
        for module in (framework.module, framework.shim):
            register_post_import_hook(partial(_imported, framework), module)


def _imported(framework: Framework, _: ModuleType) -> None:
    if _need_frameworks:
        _attach_if_imported(framework)


def _attach_if_imported(framework: Framework) -> None:
    if framework.sign in getattr(sys.modules.get(framework.module), "__dict__", ()):
        _attach(framework.shim)


@guarded
def _attach(name: str) -> None:
    if name in _broken:
        return
    try:
        module = sys.modules[name] if name in _attached else import_module(name)
    except Exception as error:
        raise_if_hosts(error)
        _broken.add(name)  # such as with a release of the framework that is too old
        raise
    # A shim that is itself importing its framework is not whole yet. Its own import hook comes next.
    if hasattr(module, "attach"):
        module.attach()
        if name not in _attached:
            _attached.add(name)
            logger.debug("Attached %s.", name)
