"""Record LangGraph's graphs and LangChain's chains and models, through a callback handler or a checkpointer.

A program may use langchain-core alone, so the modules that import LangGraph are loaded only with it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

try:
    import langchain_core  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("Recording LangGraph needs: pip install 'ocp-integrations[langgraph]'") from error

from ocp_integrations.langgraph.handler import OCPCallbackHandler, attach, detach

__all__ = ["OCPCallbackHandler", "OCPCheckpointer", "attach", "detach"]

if TYPE_CHECKING:
    from ocp_integrations.langgraph.checkpointer import OCPCheckpointer
else:

    def __getattr__(name: str) -> Any:
        if name != "OCPCheckpointer":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return import_module(f"{__name__}.checkpointer").OCPCheckpointer
        except ModuleNotFoundError as error:
            raise ImportError("OCPCheckpointer needs: pip install 'ocp-integrations[langgraph]'") from error
