"""What CrewAI's LLM objects ask for and report."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.responses import read_response
from ocp_integrations.cost.tokens import UNMETERED, Reply, Requested, Tokens, checked_tokens
from ocp_integrations.cost.usage import (
    bedrock_tokens,
    openai_tokens,
    reported_usd,
    warn_unmetered,
    with_hidden_reasoning,
)

_REMEDY = "If it was streamed, give the LLM stream=False: CrewAI drops the counts of some streams."
_RESPONSE_VARIABLES = (
    "final_response final_message final_completion response parsed_response completion_chunk chunk update"
).split()


def requested(llm: Any) -> Requested:
    """From an LLM object, which is also the source of its events, or from a model's name."""
    if isinstance(llm, str):
        return Requested(word(llm))
    get = _getter(llm)
    provider = "litellm" if get("is_litellm") else word(get("provider"))
    effort = get("reasoning_effort") or field(get("thinking_config"), "thinking_level")
    return Requested(word(get("model")), provider, (effort and (word(effort) or "").lower()) or None)


def reply_of(usage: Any, llm: Any, callers: Iterable[Mapping[str, Any]] = ()) -> Reply:
    """From `LLMCallCompletedEvent.usage` and the event's source.

    The event leaves out the served model and tier, some cache counts, and at times all usage. The provider's
    response is still in `callers`: the local variables of the LLM's methods on the stack, innermost first.
    """
    if not usage and completes_twice(llm):
        return UNMETERED
    tokens = _tokens(usage)
    for original in _originals(callers):
        if not usage or _same_request(original.tokens, tokens):
            return original._replace(provider=None)
    if tokens is None:
        warn_unmetered(_REMEDY)
        return UNMETERED
    get = _getter(llm)
    tier = get("service_tier") or field(get("additional_params"), "service_tier")
    usd = reported_usd(usage, through_litellm=bool(get("is_litellm")))
    return Reply(tokens, None, "billed", word(tier), usd)


def completes_twice(llm: Any) -> bool:
    """Whether a completion without usage may be followed by one with usage, for the same request."""
    return bool(field(llm, "is_litellm") and field(llm, "stream"))


def unannounced_reply(callers: Iterable[Mapping[str, Any]]) -> Reply | None:
    """A second request that has no event: LiteLLM's stream is sent again to be given a structure."""
    for variables in callers:
        if "instructor_instance" in variables and "full_response" in variables:
            return read_response(field(variables.get("result"), "_raw_response")) or UNMETERED
    return None


def _originals(callers: Iterable[Mapping[str, Any]]) -> Iterator[Reply]:
    for variables in callers:
        held = (*map(variables.get, _RESPONSE_VARIABLES), field(variables.get("event"), "response"))
        for response in filter(None, held):
            if type(response) is not str and (reply := read_response(response)) and reply.tokens:
                yield reply


def _same_request(original: Tokens | None, told: Tokens | None) -> bool:
    """The event may leave out input: that of Gemini's hosted tools."""
    return bool(original and told and original.output == told.output and original.all_input >= told.all_input)


def _getter(holder: Any) -> Callable[[str], Any]:
    """For reading many fields of what is nearly always a dict."""
    return holder.get if type(holder) is dict else partial(field, holder)


def _tokens(usage: Any) -> Tokens | None:
    get = _getter(usage)
    if get("inputTokens") is not None:
        return bedrock_tokens(usage)
    if get("prompt_tokens_details") is not None:
        return openai_tokens(usage)
    prompt = get("prompt_tokens")
    output, reasoning = get("completion_tokens"), get("reasoning_tokens")
    if prompt is not None:
        output, reasoning = with_hidden_reasoning(prompt, output, reasoning, get("total_tokens"))
    elif (prompt := get("prompt_token_count")) is None:
        prompt, output = get("input_tokens"), get("output_tokens")
    return checked_tokens(
        prompt,
        output,
        input_includes_cache=True,
        cache_read=get("cached_prompt_tokens"),
        cache_write=get("cache_creation_tokens"),
        reasoning=reasoning,
    )
