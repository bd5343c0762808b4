"""JSON bodies as structs that name only the wanted fields, so that text and vectors are skipped."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ocp_integrations.cost.fields import entries, field, word

Body = bytes | str | Mapping[str, Any]
_Shape = TypeVar("_Shape", bound=Struct)
_MODEL_IN_FORM = re.compile(rb'; name="model"\r\n(?:[ -~]+\r\n)?\r\n([ -~]{1,200})\r\n--')


class Skipped(Struct, gc=False):
    """An object of which only the presence counts."""


_decoder = cache(msgspec.json.Decoder)


def decoded(body: Body, shape: type[_Shape]) -> _Shape | None:
    """Decode a body into `shape`, or return None if it is not JSON of that shape."""
    try:
        if not isinstance(body, bytes | bytearray | str):
            return msgspec.convert(body, shape)
        try:
            return _decoder(shape).decode(body)  # type: ignore[no-any-return]
        except msgspec.ValidationError:
            return None
        except msgspec.DecodeError:  # Python's clients also accept NaN and half a surrogate pair
            return msgspec.convert(json.loads(body), shape)
    except (ValueError, RecursionError):
        return None


class _Setting(Struct, gc=False):
    effort: Any = None
    thinking_level: Any = None
    thinkingLevel: Any = None  # Google's client sends either spelling


class _GeminiSettings(Struct, gc=False, rename="camel"):
    thinking_config: _Setting | None = None


class Asked(Struct, gc=False):
    """What any format's request asks for. Each format uses some of the fields."""

    model: Any = None
    agent: Any = None
    agent_id: Any = None
    assistant_id: Any = None
    model_id: Any = None
    reasoning_effort: Any = None
    reasoning: Any = None
    output_config: _Setting | None = None
    generation_config: _Setting | None = None
    generationConfig: _GeminiSettings | None = None
    service_tier: Any = None
    serviceTier: Any = None
    background_options: Any = None

    @property
    def name(self) -> str | None:
        return word(self.model or self.agent or self.agent_id)

    @property
    def effort(self) -> str | None:
        if self.reasoning_effort or self.reasoning or self.output_config:
            nested = field(self.reasoning, "effort") or field(self.output_config, "effort")
            return word(self.reasoning_effort or nested)
        if self.generationConfig or self.generation_config:
            thinking = field(self.generationConfig, "thinking_config") or self.generation_config
            level = word(field(thinking, "thinking_level") or field(thinking, "thinkingLevel"))
            return level and level.lower()
        return None

    @property
    def tier(self) -> str | None:
        tier = word(self.service_tier or self.serviceTier)
        return tier and tier.lower().removeprefix("service_tier_")


def asked_in(body: Body | None) -> Asked:
    """What a request asks for, from its JSON, its form's fields, or the bytes of its multipart form."""
    if isinstance(body, bytes) and body.startswith(b"--"):
        model = _MODEL_IN_FORM.search(body)
        return Asked(model and model[1].decode())
    return (decoded(body, Asked) if body else None) or Asked()


class Tool(Struct, gc=False):
    type: Any = None
    model: Any = None


class WithTools(Struct, gc=False):
    tools: list[Tool] | None = None


def image_model(holder: Any) -> str | None:
    """The model of the image tool, in a Responses request or reply."""
    tools = (tool for tool in entries(holder, "tools") if field(tool, "type") == "image_generation")
    return word(field(next(tools, None), "model"))
