"""Translates OpenInference's attributes, as Agno and smolagents emit, to the GenAI conventions' names."""

import sys
from typing import Any

KIND = "openinference.span.kind"

_OPERATIONS = {"AGENT": "invoke_agent", "LLM": "chat", "EMBEDDING": "embeddings", "TOOL": "execute_tool"}
_INPUT = "gen_ai.usage.input_tokens"
_CACHED = ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens")
# Of two names for one attribute, the first wins.
_NAMES = {
    "agent.name": "gen_ai.agent.name",
    "graph.node.name": "gen_ai.workflow.name",
    "session.id": "gen_ai.conversation.id",
    "tool.name": "gen_ai.tool.name",
    "agno.tools": "gen_ai.agent.tools",
    "smolagents.tools_names": "gen_ai.agent.tools",
    "llm.model_name": "gen_ai.request.model",
    "embedding.model_name": "gen_ai.request.model",
    "llm.provider": "gen_ai.provider.name",
    "llm.system": "gen_ai.provider.name",
    "llm.token_count.prompt": _INPUT,
    "llm.token_count.completion": "gen_ai.usage.output_tokens",
    "llm.token_count.total": "gen_ai.usage.total_tokens",
    "llm.token_count.prompt_details.cache_read": _CACHED[0],
    "llm.token_count.prompt_details.cache_write": _CACHED[1],
    "llm.token_count.prompt_details.audio": "gen_ai.usage.audio.input_tokens",
    "llm.token_count.completion_details.audio": "gen_ai.usage.audio.output_tokens",
    "llm.token_count.completion_details.reasoning": "gen_ai.usage.reasoning.output_tokens",
}
_AGNO_CLAUDE_PROVIDERS = ("anthropic", "azurefoundry", "vertexai")


def add_gen_ai_names(attributes: dict[str, Any], instrumentation: str, span_name: str) -> None:
    """Add the GenAI names to `attributes` in place, without overwriting those that the span already has."""
    operation = _OPERATIONS.get(attributes[KIND])
    if "agno.workflow.steps_count" in attributes:
        operation = "invoke_workflow"
    if operation is None or (operation == "chat" and span_name.endswith(".count_tokens")):  # which is free
        return
    attributes.setdefault("gen_ai.operation.name", operation)
    for theirs, ours in _NAMES.items():
        if theirs in attributes:
            attributes.setdefault(ours, attributes[theirs])
    if operation == "invoke_agent" and instrumentation.endswith(".smolagents"):
        # only the span's name has it
        attributes.setdefault("gen_ai.agent.name", span_name.removesuffix(".run"))
    provider, prompt = str(attributes.get("llm.provider")).lower(), attributes.get("llm.token_count.prompt")
    if prompt is not None and instrumentation.endswith(".agno") and _omits_cache(provider, span_name):
        attributes[_INPUT] = prompt + sum(attributes.get(name, 0) for name in _CACHED)


def _omits_cache(provider: str, span_name: str) -> bool:
    """Whether the input count of an Agno model's span leaves out the cached tokens.

    Claude's and Bedrock's own counts do. Later releases of the instrumentor add them, but for Claude alone.
    """
    on_bedrock = provider == "awsbedrock"
    if provider in _AGNO_CLAUDE_PROVIDERS or (on_bedrock and "Claude" in span_name):
        instrumentor = sys.modules.get("openinference.instrumentation.agno._model_wrapper")
        return not hasattr(instrumentor, "_cache_tokens_excluded_from_input")
    return on_bedrock
