"""Roles and output paths as the developer wrote them.

CrewAI fills inputs in, in place, and keeps the template aside. A copy or a checkpoint of a crew that has
run gets the filled-in text alone, and takes it for the template.
"""

from collections import OrderedDict
from typing import Any

from ocp_integrations.crewai import internals

_REMEMBERED = 10_000
# By the hash of the filled-in text, so that no input is kept.
_templates: OrderedDict[int, str] = OrderedDict()


def as_written(thing: Any, field: str, *, has_run: bool = False) -> str | None:
    """None when the text may hold inputs. `has_run`: this crew, or one that it was made from, has run."""
    text: str = getattr(thing, field)
    try:
        template = internals.template_of(thing, field)
    except LookupError:
        return None
    if template is not None and template != text:
        return template
    return _templates.get(hash((field, text)), None if has_run else text)


def remember(thing: Any, field: str, *, has_run: bool) -> None:
    """Note what the filled-in text stands for, in case it comes back in a copy."""
    written = as_written(thing, field, has_run=has_run)
    if written is None:
        return
    key = hash((field, getattr(thing, field)))
    _templates.pop(key, None)
    _templates[key] = written
    if len(_templates) > _REMEMBERED:
        _templates.popitem(last=False)
