"""Where an instrumentation's token counts are not what the GenAI conventions mean by them."""

from ocp_integrations.otel.usage import Attributes

# These copy Bedrock's own input count.
_WITHOUT_CACHE = ("opentelemetry.instrumentation.bedrock", "opentelemetry.instrumentation.botocore")
# These give a stream's counts so far as its usage, and a finish reason only if it was read to its end.
_FINISH_REASON = {
    "pydantic_ai": "gen_ai.response.finish_reasons",
    "logfire.anthropic": "gen_ai.response.finish_reasons",
    "openinference.instrumentation.anthropic": "llm.finish_reason",
    "openinference.instrumentation.google_genai": "llm.finish_reason",
}
_COUNTING_AS_THEY_STREAM = ("anthropic", "google", "gcp.")


def input_includes_cache(instrumentation: str) -> bool:
    return not instrumentation.startswith(_WITHOUT_CACHE)


def is_lower_bound(instrumentation: str, attributes: Attributes) -> bool:
    """Whether the provider may have billed more output than the span says."""
    provider = str(attributes.get("gen_ai.provider.name")).lower()
    if instrumentation.endswith(".agno"):
        return provider == "google"  # Gemini's thoughts are in none of its counts
    reason = _FINISH_REASON.get(instrumentation)
    if reason is None or reason in attributes or attributes.get("gen_ai.operation.name") == "embeddings":
        return False
    return provider.startswith(_COUNTING_AS_THEY_STREAM)
