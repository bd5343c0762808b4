"""Reads a span's attributes by the GenAI conventions: only names, ids and numbers. Tokens are in `usage`."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, cast

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from ocp_integrations.otel import openinference
from ocp_integrations.otel.usage import Attributes
from ocp_integrations.shim import LimitExceeded, Outcome, ending_of, ignoring, word

SOURCE_CONTRACT = "opentelemetry-semantic-conventions-genai/0.1.0"
OPERATION = "gen_ai.operation.name"
# A workflow's operation is `invoke_workflow`, or `invoke_` plus a framework's own word. Span names have the
# same prefix.
INVOKE = "invoke_"
EXECUTE_TOOL = "execute_tool"
FAILED_TRY = "pydantic_ai.model_request.attempt"

Role = Literal["agent", "workflow", "model", "tool", "other"]

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion", "embeddings", "realtime_inference")
# Operations that Pydantic AI adds. Their spans do not give the units or rates that images and audio are
# billed by.
_UNMETERED_OPERATIONS = ("image_generation", "transcription")
_ROLES: dict[str, Role] = {"invoke_agent": "agent", EXECUTE_TOOL: "tool"}
_ROLES.update(dict.fromkeys(_MODEL_OPERATIONS + _UNMETERED_OPERATIONS, "model"))
_TYPE_NAME = re.compile(r"(?:[\w<>]+\.)*([A-Za-z0-9]\w{0,99})", re.ASCII)
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")
_CANCELLATIONS = ("CancelledError", "GeneratorExit", "KeyboardInterrupt", LimitExceeded.__name__)
# Maps a word in an instrumentation's name to our own shim for the same framework.
_NATIVE_SHIMS = {
    "langchain": "ocp_integrations.langgraph",
    "langgraph": "ocp_integrations.langgraph",
    "langsmith": "ocp_integrations.langgraph",
    "crewai": "ocp_integrations.crewai",
    "openai_agents": "ocp_integrations.openai_agents",
}


def attributes_of(span: ReadableSpan) -> Attributes:
    """The span's attributes as a plain dict.

    One look-up in the SDK's own mapping costs as much as this copy.
    """
    attributes = cast("MappingProxyType[str, Any]", span.attributes).copy()
    if openinference.KIND in attributes and not may_be_native(span):
        openinference.add_gen_ai_names(attributes, instrumentation_of(span), span.name)
    return attributes


def may_be_native(span: ReadableSpan) -> bool:
    """Whether the span describes a framework that one of our other shims may be recording."""
    name = instrumentation_of(span)
    return any(word in name and shim in sys.modules for word, shim in _NATIVE_SHIMS.items())


def is_replay(span: ReadableSpan) -> bool:
    """Whether LangSmith's exporter made this span afterwards, of a run that our handler has already seen."""
    return instrumentation_of(span).startswith("langsmith") and may_be_native(span)


def was_left_open(span: ReadableSpan) -> bool:
    """Whether this is a span that smolagents' instrumentation never ends, because its agent raised."""
    return span.status.status_code is StatusCode.ERROR and instrumentation_of(span).endswith(".smolagents")


def metadata_of(attributes: Attributes) -> Attributes:
    """The span's attributes, and the keys of the JSON `metadata` that Pydantic AI and OpenInference add."""
    with ignoring(KeyError, TypeError, ValueError):
        return {**attributes, **json.loads(attributes["metadata"])}
    return attributes


def role_of(attributes: Attributes) -> Role | None:
    """What kind of span this is, or None while it names no operation. Some frameworks set that late."""
    operation = attributes.get(OPERATION)
    if not isinstance(operation, str):
        return None
    return _ROLES.get(operation) or ("workflow" if operation.startswith(INVOKE) else "other")


def is_metered(attributes: Attributes) -> bool:
    return attributes.get(OPERATION) not in _UNMETERED_OPERATIONS


def invoked_name(attributes: Attributes) -> str:
    """The agent's or workflow's name from the attributes. The span's own name can be any text."""
    named = ("gen_ai.agent.name", "gen_ai.workflow.name")
    first, second = named if attributes[OPERATION] == "invoke_agent" else reversed(named)
    name = word(attributes.get(first)) or word(attributes.get(second))
    return name or attributes[OPERATION].removeprefix(INVOKE) or "workflow"


def conversation_id(attributes: Attributes) -> str | None:
    return word(attributes.get("gen_ai.conversation.id"))


def tool_name(attributes: Attributes) -> str | None:
    name = word(attributes.get("gen_ai.tool.name"))
    return name if name and _TOOL_NAME.fullmatch(name) else None


def tool_definitions(attributes: Attributes) -> object:
    """The agent's tool definitions, left unparsed since they are long and seldom needed.

    Strands Agents lists only names, under a key of its own.
    """
    return attributes.get("gen_ai.tool.definitions") or attributes.get("gen_ai.agent.tools")


def defined_names(definitions: object) -> list[object]:
    if isinstance(definitions, str):
        try:
            definitions = json.loads(definitions)
        except ValueError:  # cut short by a limit on the length of attributes
            return []
    if not isinstance(definitions, Sequence):
        return []
    return [each.get("name") if isinstance(each, Mapping) else each for each in definitions]


def stop_of(span: ReadableSpan, attributes: Attributes, raised: BaseException | None) -> Outcome:
    """How a span ended.

    `raised` is the exception that is leaving it, as OpenTelemetry records no cancellation.
    """
    status = span.status.status_code
    if status is not StatusCode.OK and ending_of(raised) == "canceled":
        return Outcome("canceled", type(raised).__name__)
    if status is not StatusCode.ERROR and "error.type" not in attributes:
        return Outcome("finished")
    error_type = _error_type(span, attributes)
    return Outcome("canceled" if error_type in _CANCELLATIONS else "failed", error_type)


def has_error_status(attributes: Attributes) -> bool:
    """Whether the provider answered with an HTTP error."""
    status = attributes.get("http.response.status_code") or attributes.get("error.type")
    return re.fullmatch(r"[45]\d\d", str(status)) is not None


def instrumentation_of(span: ReadableSpan) -> str:
    scope = span.instrumentation_scope
    return scope.name.replace("-", "_") if scope else ""


def _error_type(span: ReadableSpan, attributes: Attributes) -> str | None:
    """The exception's class name without its module. Any other text is dropped, since it may be a message."""
    recorded = (event.attributes or {} for event in reversed(span.events) if event.name == "exception")
    name = attributes.get("error.type") or next(recorded, {}).get("exception.type")
    match = _TYPE_NAME.fullmatch(name) if isinstance(name, str) else None
    return match[1] if match else None
