"""Record LangGraph runs, through a checkpointer or a callback handler."""

try:
    import langgraph.pregel  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("Recording LangGraph needs: pip install 'ocp-integrations[langgraph]'") from error

from ocp_integrations.langgraph.checkpointer import OCPCheckpointer
from ocp_integrations.langgraph.handler import OCPCallbackHandler

__all__ = ["OCPCallbackHandler", "OCPCheckpointer"]
