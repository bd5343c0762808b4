"""Warnings on the `ocp_integrations` logger, once a kind."""

import logging

logger = logging.getLogger("ocp_integrations")

# Kinds can hold a model's name, so a host that invents names must not grow this for ever.
_MAX_KINDS = 1000
_warned: set[object] = set()


def warn_once(kind: object, message: str, *args: object) -> None:
    """Say what went wrong and the remedy. Never pass an exception's text: it can hold a prompt."""
    if kind not in _warned and len(_warned) < _MAX_KINDS:
        _warned.add(kind)
        logger.warning(message, *args)
