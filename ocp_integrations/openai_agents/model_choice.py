"""Which model and effort an agent will ask for, by the SDK's rules, without building a client."""

from functools import lru_cache
from typing import Any

from agents import Agent, ModelSettings, RunConfig
from agents.models import get_default_model, get_default_model_settings
from msgspec import Struct

from ocp_integrations.openai_agents import internals
from ocp_integrations.shim import Json, Model, field, word

_ROUTING_PREFIXES = ("openai", "litellm", "any-llm")


class Choice(Struct, frozen=True):
    model: Model
    custom: bool = False  # the host's own `Model` class may answer, and need not start a span
    untraced_effort: str | None = None
    service_tier: str | None = None  # as asked for
    cache_points: object = None  # where LiteLLM is to mark the prompt for caching, and for how long


UNKNOWN = Choice(Model(None))


def choice_of(agent: Agent[Any], config: RunConfig) -> Choice:
    chosen = agent.model if config.model is None else config.model
    if chosen is None or isinstance(chosen, str):
        custom = not _is_the_sdks(config.model_provider)
        if chosen is None and not custom and agent.prompt:  # the stored prompt picks the model
            return UNKNOWN
        selection = chosen or (None if custom else get_default_model())
        name, default_effort = _resolve(selection) if selection else (None, None)
    else:
        custom = not _is_the_sdks(chosen)
        name, default_effort = word(getattr(chosen, "model", None)), None

    settings, overrides = agent.model_settings, config.model_settings
    effort = _effort_in(settings)
    if overrides is not None and overrides.reasoning is not None:
        effort = _effort_in(overrides)
    elif effort != default_effort and (name or chosen) and internals.has_default_settings(agent):
        effort = default_effort
    if not (extras := _extras(settings, overrides)):
        return Choice(Model(name, effort), custom)
    untraced = word(extras.get("reasoning_effort") or field(extras.get("reasoning"), "effort"))
    tier, cache_points = word(extras.get("service_tier")), extras.get("cache_control_injection_points")
    return Choice(Model(name, untraced or effort), custom, untraced, tier, cache_points)


def _is_the_sdks(model_or_provider: object) -> bool:
    return type(model_or_provider).__module__.startswith(("agents.models.", "agents.extensions."))


@lru_cache(maxsize=256)
def _resolve(selection: str) -> tuple[str, str | None]:
    """The name as requests spell it, and the effort that the SDK gives that model by default."""
    prefix, _, rest = selection.partition("/")
    name = rest if rest and prefix in _ROUTING_PREFIXES else selection
    if internals.DEFAULTS_FOLLOW_PREFIXES:
        selection = name.removeprefix("openai/").removeprefix("openrouter/openai/")
    return name, _effort_in(get_default_model_settings(selection))


def _effort_in(settings: ModelSettings) -> str | None:
    return None if settings.reasoning is None else word(field(settings.reasoning, "effort"))


def _extras(settings: ModelSettings, overrides: ModelSettings | None) -> Json:
    """Request fields that are passed through as they are. Spans leave them out."""
    if overrides is not None and (overrides.extra_args or overrides.extra_body):
        settings = settings.resolve(overrides)
    body = settings.extra_body
    return {**(settings.extra_args or {}), **(body if isinstance(body, dict) else {})}
