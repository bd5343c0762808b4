"""Ollama's own API."""

from typing import Any

from msgspec import Struct

from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.tokens import REPLAYED, Reply, checked_tokens


class Generation(Struct, gc=False):
    model: Any = None
    done_reason: Any = None
    prompt_eval_count: Any = None
    eval_count: Any = None


def ollama_reply(generation: Any) -> Reply:
    """Read a whole reply, or a stream's last line."""
    if field(generation, "done_reason") in ("load", "unload"):  # it only moved the model in or out of memory
        return REPLAYED
    prompt, output = field(generation, "prompt_eval_count"), field(generation, "eval_count") or 0
    return Reply(checked_tokens(prompt, output, input_includes_cache=True), word(field(generation, "model")))
