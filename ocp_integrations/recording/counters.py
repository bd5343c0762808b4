"""The OpenTelemetry counters, and the bound on how many series they make."""

from functools import lru_cache
from typing import Any

from ocp_integrations._version import __version__

OTHER = "(other)"
_MOST_VALUES = 200  # the most values of one attribute
_MOST_SERIES = 2000  # the most series of one counter

_COUNTERS = {
    "ocp.cost": ("{USD}", "Known dollars spent on model requests and fees"),
    "ocp.tokens": ("{token}", "Tokens, in streams that do not overlap"),
    "ocp.requests": ("{request}", "Model requests, by whether their cost is known"),
    "ocp.runs": ("{run}", "Runs that have ended"),
    "ocp.rework.cost": ("{USD}", "The part of ocp.cost that went to rejected and failed attempts"),
    "ocp.verdicts": ("{verdict}", "Verdicts, during a run or later"),
}
# These take a few fixed words, and an alert must be able to rely on them.
_NEVER_FOLDED = frozenset(("stream", "status", "ending", "acceptance", "complete", "late"))


class Counters:
    """One provider's counters. Past a bound, new values are counted under `(other)`, so sums stay right."""

    def __init__(self, provider: Any) -> None:
        meter = provider.get_meter("ocp_integrations", __version__)
        self._counters = {name: meter.create_counter(name, *about) for name, about in _COUNTERS.items()}
        self._series: dict[str, set[tuple[tuple[str, str], ...]]] = {name: set() for name in _COUNTERS}
        self._values: dict[str, set[str]] = {}

    def add(self, name: str, amount: float, attributes: dict[str, str]) -> None:
        if amount <= 0:
            return
        series = self._series[name]
        if tuple(attributes.items()) not in series:
            attributes = {key: self._bounded(key, value) for key, value in attributes.items()}
            if len(series) < _MOST_SERIES:
                series.add(tuple(attributes.items()))
            elif tuple(attributes.items()) not in series:
                attributes = {
                    key: value if key in _NEVER_FOLDED else OTHER for key, value in attributes.items()
                }
        self._counters[name].add(amount, attributes)

    def _bounded(self, key: str, value: str) -> str:
        values = self._values.setdefault(key, set())
        if len(values) < _MOST_VALUES:
            values.add(value)
        return value if value in values else OTHER


@lru_cache(maxsize=32)
def counters_of(provider: Any) -> Counters:
    """A provider's counters. `True` stands for the global one, which the host may also set later."""
    if provider is True:
        from opentelemetry.metrics import get_meter_provider

        provider = get_meter_provider()
    return Counters(provider)
