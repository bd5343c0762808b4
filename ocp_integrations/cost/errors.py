"""The `Reply` of a request that raised."""

from ocp_integrations.cost.fields import field
from ocp_integrations.cost.tokens import CUT_SHORT, REFUSED, Reply
from ocp_integrations.cost.wire.openai import chat_reply

_DEEPEST_CAUSE = 8
# LiteLLM gives these a status of its own making, though the provider may have done the work.
_NO_ANSWER = frozenset(
    {"APIConnectionError", "MidStreamFallbackError", "TimeoutException", "TransportError", "Timeout"}
)


def reply_of_error(error: object) -> Reply:
    """The reply for a request that raised `error`.

    It is refused for an HTTP error, billed if the error holds a reply that failed to parse, and otherwise cut
    short.
    """
    refused = False
    for _ in range(_DEEPEST_CAUSE):
        if not isinstance(error, Exception):
            break
        if (completion := field(error, "completion")) is not None:
            return chat_reply(completion)
        if any(kind.__name__ in _NO_ANSWER for kind in type(error).__mro__):
            return CUT_SHORT
        refused = refused or _has_error_status(error)
        error = error.__cause__
    return REFUSED if refused else CUT_SHORT


def _has_error_status(error: Exception) -> bool:
    """Whether the error has an HTTP status of 400 or more. One in the middle of a stream has 200."""
    response = field(error, "response")
    status = (
        field(response, "status_code")
        or field(field(response, "ResponseMetadata"), "HTTPStatusCode")  # botocore
        or field(error, "status_code")
    )
    return isinstance(status, int) and status >= 400
