"""A trace provider that stands in front of the SDK's own, and hands everything on to it.

A processor alone is not enough for two things: `set_trace_processors` removes it, and the SDK swallows
what it raises. So `install()`, blocks and limits also use the SDK's other hook, `set_trace_provider`.
"""

from collections.abc import Iterable
from typing import Any, cast

from agents.tracing import (
    Span,
    SpanData,
    Trace,
    TraceProvider,
    TracingProcessor,
    get_trace_provider,
    set_trace_provider,
)
from wrapt import ObjectProxy

from ocp_integrations.openai_agents import internals, limits, spans


class _Provider(ObjectProxy):  # type: ignore[type-arg]
    # Our processor, which stays registered whatever the host sets. It comes last, so that the host's own
    # `OCPProcessor` is asked first. wrapt keeps `_self_` attributes on the proxy.
    _self_kept: TracingProcessor | None = None

    def set_processors(self, processors: Iterable[TracingProcessor]) -> None:
        kept = [] if self._self_kept is None else [self._self_kept]
        self.__wrapped__.set_processors([*self._of_the_host(processors), *kept])

    def register_processor(self, processor: TracingProcessor) -> None:
        self.__wrapped__.register_processor(processor)
        if self._self_kept is not None and (registered := internals.registered_processors()):
            self.set_processors(registered)

    def get_processors(self) -> tuple[TracingProcessor, ...]:
        return tuple(self._of_the_host(self.__wrapped__.get_processors()))

    def create_trace(self, *args: Any, **kwargs: Any) -> Trace:
        trace: Trace = self.__wrapped__.create_trace(*args, **kwargs)
        spans.trace_created(trace)
        return trace

    def create_span(self, span_data: SpanData, *args: Any, **kwargs: Any) -> Span[Any]:
        return limits.within_limits(self.__wrapped__.create_span(span_data, *args, **kwargs))

    def _of_the_host(self, processors: Iterable[TracingProcessor]) -> list[TracingProcessor]:
        return [each for each in processors if each is not self._self_kept]


def stand_in() -> _Provider:
    """Put our provider in front of the current one, unless it is there already."""
    current = get_trace_provider()
    if isinstance(current, _Provider):
        return current
    provider = _Provider(current)
    set_trace_provider(cast(TraceProvider, provider))
    return provider


def keep_registered(processor: TracingProcessor) -> None:
    provider, registered = stand_in(), internals.registered_processors()
    is_missing = provider._self_kept is None if registered is None else processor not in registered
    provider._self_kept = processor
    if is_missing:
        provider.register_processor(processor)


def step_aside() -> None:
    """Remove our provider and processor.

    Behind a provider that the host added later, ours stays and does nothing.
    """
    provider = get_trace_provider()
    if isinstance(provider, _Provider):
        if (registered := internals.registered_processors()) is not None:
            provider.__wrapped__.set_processors(provider._of_the_host(registered))
        set_trace_provider(provider.__wrapped__)
