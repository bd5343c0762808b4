"""Verdicts, scores and events from the user, checked at the call."""

import math
import os
from abc import ABC, abstractmethod
from numbers import Real
from typing import Literal

from ocp_integrations.document.text import TEXT_LENGTH, WORD_LENGTH, fit
from ocp_integrations.document.vocabulary import TIERS, Json, Tier
from ocp_integrations.mapping.verdicts import verdict_value

_VERDICT_WORDS = ("pass", "fail", "accept", "reject", "error")


class Signals(ABC):
    """What can be said of a run's result, during the run or later. A bad value raises and changes nothing."""

    def verdict(self, name: str, passed: bool | str, *, tier: Tier = "reported") -> None:
        """Say whether the check `name` passed.

        Args:
            name: The check, as the run's `acceptance` names it.
            passed: A bool, or "pass", "fail", "accept", "reject" or "error".
            tier: How sure it is: "verified", "reported", "heuristic" or "asserted".

        Example:
            ```python
            ocp.open_run(run_id).verdict("helpful", True)
            ```
        """
        self._add(verdict_signal(name, passed, tier))

    def score(
        self,
        name: str,
        value: float,
        *,
        tier: Tier = "reported",
        unit: str | None = None,
        better: Literal["higher", "lower"] | None = None,
        scale: Literal["linear", "log", "fraction"] | None = None,
    ) -> None:
        """Record a measurement of the result.

        Args:
            name: What was measured.
            value: A finite number.
            tier: How sure it is, as for a verdict.
            unit: Such as "ms".
            better: Which way is better.
            scale: "fraction" for a value from 0 to 1.

        Example:
            ```python
            run.score("faithfulness", 0.92, better="higher", scale="fraction")
            ```
        """
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"score {name!r} must be a finite number")
        if better not in (None, "higher", "lower"):
            raise ValueError("better must be 'higher' or 'lower'")
        if scale not in (None, "linear", "log", "fraction"):
            raise ValueError("scale must be 'linear', 'log' or 'fraction'")
        if scale == "fraction" and not 0 <= value <= 1:
            raise ValueError(f"score {name!r} is a fraction, so it lies between 0 and 1")
        details = {"unit": unit and fit(unit, WORD_LENGTH), "better": better, "scale": scale}
        signal = new_signal("score", name, float(value), tier)
        self._add(signal | {key: detail for key, detail in details.items() if detail})

    def event(self, name: str, reference: str = "", *, tier: Tier = "reported") -> None:
        """Record what became of the result.

        Args:
            name: Such as "revert" or "incident".
            reference: A ticket or a commit.
            tier: How sure it is, as for a verdict.

        Example:
            ```python
            ocp.open_run(run_id).event("revert", "4f2a91c")
            ```
        """
        if not isinstance(reference, str):
            raise TypeError(f"the reference of event {name!r} must be a string")
        self._add(new_signal("event", name, fit(reference, TEXT_LENGTH), tier))

    @abstractmethod
    def _add(self, signal: Json) -> None: ...


def new_signal(kind: str, name: str, value: str | float, tier: Tier, source: str = "user") -> Json:
    if not isinstance(name, str) or not name:
        raise ValueError(f"a {kind} needs a name")
    if tier not in TIERS:
        raise ValueError(f"tier must be one of {', '.join(TIERS)}, not {tier!r}")
    signal_id = f"sig_{os.urandom(8).hex()}"
    return {
        "id": signal_id,
        "kind": kind,
        "name": fit(name),
        "value": value,
        "tier": tier,
        "source": {"kind": source},
    }


def verdict_signal(name: str, passed: object, tier: Tier) -> Json:
    if isinstance(passed, str) and passed in _VERDICT_WORDS:
        return new_signal("verdict", name, passed, tier)
    # Refuse other types, since truthiness would turn None, an exit code or "no" into a claim. NumPy's bool is
    # checked by name.
    if type(passed).__name__ not in ("bool", "bool_"):
        raise ValueError(f"verdict {name!r} must be True, False or one of {', '.join(_VERDICT_WORDS)}")
    return new_signal("verdict", name, verdict_value(bool(passed), tier), tier)


def check_against_rule(signal: Json, rule: Json | None) -> None:
    """Refuse a signal whose name the rule uses for another kind of signal, as the format requires."""
    rule = rule or {}
    name, kind = signal["name"], signal["kind"]
    if name in (rule.get("requires") or ()) and kind != "verdict":
        raise ValueError(
            f"the run's acceptance rule requires {name!r} as a verdict, so it cannot be a {kind}"
        )
    if name == (rule.get("score") or {}).get("name") and kind != "score":
        raise ValueError(f"the run's acceptance rule reads {name!r} as a score, so it cannot be a {kind}")
