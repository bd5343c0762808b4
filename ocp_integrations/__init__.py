"""Record agent runs as Orchestration Context Protocol (OCP 0.3) documents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ocp_integrations._flush import flush
from ocp_integrations._version import __version__ as __version__

if TYPE_CHECKING:
    from ocp_integrations.cost.tokens import Reply, Tokens
    from ocp_integrations.crewai import OCPListener as OCPListener
    from ocp_integrations.document.models import Document
    from ocp_integrations.langgraph import OCPCallbackHandler as OCPCallbackHandler
    from ocp_integrations.langgraph import OCPCheckpointer as OCPCheckpointer
    from ocp_integrations.mapping.declared import Gate, Guardrail, Model, Piece, Router, Workflow
    from ocp_integrations.mapping.totals import Totals
    from ocp_integrations.openai_agents import OCPProcessor as OCPProcessor
    from ocp_integrations.otel import OCPSpanProcessor as OCPSpanProcessor
    from ocp_integrations.recording.block import run
    from ocp_integrations.recording.endings import LimitExceeded
    from ocp_integrations.recording.findings import Seen
    from ocp_integrations.recording.installation import Installation, install
    from ocp_integrations.recording.recorder import RunRecorder
    from ocp_integrations.recording.run import Run, current_run
    from ocp_integrations.recording.stored_run import StoredRun, UnknownRunError, open_run

# The shims' classes are public too. They are left out so that `import *` needs no framework.
__all__ = [
    "Document",
    "Gate",
    "Guardrail",
    "Installation",
    "LimitExceeded",
    "Model",
    "Piece",
    "Reply",
    "Router",
    "Run",
    "RunRecorder",
    "Seen",
    "StoredRun",
    "Tokens",
    "Totals",
    "UnknownRunError",
    "Workflow",
    "current_run",
    "flush",
    "install",
    "open_run",
    "run",
]

# Names load on first use, so that importing the package costs nothing and needs no framework.
_CORE = {
    "cost.tokens": ("Reply", "Tokens"),
    "document.models": ("Document",),
    "mapping.declared": ("Gate", "Guardrail", "Model", "Piece", "Router", "Workflow"),
    "mapping.totals": ("Totals",),
    "recording.block": ("run",),
    "recording.findings": ("Seen",),
    "recording.installation": ("Installation", "install"),
    "recording.endings": ("LimitExceeded",),
    "recording.recorder": ("RunRecorder",),
    "recording.run": ("Run", "current_run"),
    "recording.stored_run": ("StoredRun", "UnknownRunError", "open_run"),
}
_SHIMS = {
    "crewai": ("OCPListener",),
    "langgraph": ("OCPCallbackHandler", "OCPCheckpointer"),
    "openai_agents": ("OCPProcessor",),
    "otel": ("OCPSpanProcessor",),
}
_MODULE_OF = {name: module for module, names in (_CORE | _SHIMS).items() for name in names}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        # Tools that read every listed attribute would trip over a shim whose framework is missing.
        return sorted({*globals(), *__all__})
