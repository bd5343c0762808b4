"""The `ocp_integrations` logger, and warnings that are given once."""

import logging
from contextlib import suppress

logger = logging.getLogger("ocp_integrations")

# A warning's kind can include a model's name, so a host that invents names could grow `_warned` for ever.
_MOST_OF_A_FAMILY = 100
_warned: dict[object, set[object]] = {}


def warn_once(kind: object, message: str, *args: object) -> None:
    """Log a warning, once for each `kind`. Never pass an exception's text: it can hold a prompt.

    The message should say what went wrong and the remedy. Tuples with the same first item, such as
    `("unpriced", model)`, are a family, and each family gets at most `_MOST_OF_A_FAMILY` warnings.
    """
    given = _warned.setdefault(kind[0] if isinstance(kind, tuple) else kind, set())
    if kind not in given and len(given) < _MOST_OF_A_FAMILY:
        given.add(kind)
        is_last = len(given) == _MOST_OF_A_FAMILY
        with suppress(ValueError):  # the host has closed stderr
            logger.warning(message + " Further warnings of this kind are left out." * is_last, *args)
