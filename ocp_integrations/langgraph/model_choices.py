"""Models that a caller chooses for one call, through `configurable` or the context.

They belong to the configuration even where the run never reaches the node that would use them.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from langchain_core.language_models import BaseLanguageModel

from ocp_integrations.langgraph.usage import declared
from ocp_integrations.shim import Model, fields_of

Choices = tuple[tuple[str, Model], ...]  # by the key that holds each

_MOST_KEYS = 64
# Only a value that is clearly a model's name is recorded. The others are the host's data, and may be secrets.
_MODEL_NAME = re.compile(
    r"(?:(?:anthropic|azure_openai|bedrock|bedrock_converse|cohere|deepseek|fireworks|google_genai"
    r"|google_vertexai|groq|mistralai|ollama|openai|openrouter|perplexity|together|xai)[:/]"
    r"|(?=(?:claude|deepseek|gemini|gemma|gpt|grok|llama|mistral|qwen)[-\d]|o\d(?:-|$)))"
    r"([\w.:/-]{2,80})"
)


class Reader(NamedTuple):
    """How a node's code reads the call's settings."""

    names: frozenset[str]  # the keys and attributes in code that looks at `configurable` or the context
    # each configurable model's default, by the key that overrides it
    defaults: tuple[tuple[str, Model | None], ...]

    def models(self, found: tuple[Model, ...], choices: Choices) -> tuple[Model, ...]:
        """The node's models in this call, given those that were `found` in its code."""
        defaults = dict(self.defaults)
        chosen = {key: model for key, model in choices if key in self.names or key in defaults}
        if not chosen:
            return found
        names = {model.name for model in chosen.values()}
        if names <= {model.name for model in found} and not chosen.keys() & defaults.keys():
            models = {model for model in found if model.name in names}  # a choice from the node's own table
        else:
            models = {*found} - {defaults.get(key) for key in chosen} | {*chosen.values()}
        return tuple(sorted(models, key=str))


def choices_in(*holders: object) -> Choices:
    return tuple(sorted((each for holder in holders for each in _choices(holder)), key=str))


def _choices(holder: object) -> Iterator[tuple[str, Model]]:
    value: Any
    for key, value in islice(dict.items(fields_of(holder) or {}), _MOST_KEYS):
        if type(value) is str:
            if match := _MODEL_NAME.fullmatch(value):
                yield key, Model(match[1])
        elif BaseLanguageModel in type(value).__mro__:
            name, _, effort = declared(value)
            yield key, Model(name, effort)
