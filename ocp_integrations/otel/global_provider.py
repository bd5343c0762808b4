"""Records through the global tracer provider, for `install()` and blocks.

OpenTelemetry announces no new provider, and setting one ourselves would keep the host from setting its own.
So we look for one when a block opens, and when the core asks where code runs, as at each model request.
"""

import gc
from weakref import WeakValueDictionary, ref

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from ocp_integrations.otel.processor import newest_recorder, tracker
from ocp_integrations.shim import RunRecorder, add_locator, fallback_recorder, guarded, logger


class _DefaultProcessor(SpanProcessor):
    """The processor that we add to the global provider.

    Without `install()`, it ignores spans outside a run.
    """

    def __init__(self) -> None:
        self.is_attached = False
        self._joined: ref[TracerProvider] | None = None
        # The spans that were open when we joined, by id.
        self._earlier: WeakValueDictionary[int, Span] = WeakValueDictionary()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if self._earlier and span.parent:
            self._catch_up(span.parent.span_id)
        tracker.start(span, parent_context, self._recorder)

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        if self._earlier:
            self._catch_up(span.context.span_id)
        tracker.end(span, self._recorder)

    def shutdown(self) -> None:
        # Phoenix's provider shuts down the processors that it replaces, so `join` may have to add us again
        self._joined = None

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    @guarded
    def join(self) -> None:
        if not self.is_attached:
            return
        provider = trace.get_tracer_provider()
        provider = getattr(provider, "provider", provider)  # Logfire's provider wraps the SDK's
        if isinstance(provider, TracerProvider) and not (self._joined and self._joined() is provider):
            self._joined = ref(provider)
            # Call the base class's method, since Phoenix's override would drop the host's exporter.
            TracerProvider.add_span_processor(provider, self)
            logger.debug("Joined the global tracer provider.")
            if trace.get_current_span().is_recording():
                self._earlier.update((span.context.span_id, span) for span in _open_spans())
        if self._earlier:
            self._catch_up(trace.get_current_span().get_span_context().span_id)

    def _recorder(self) -> RunRecorder | None:
        recorder = fallback_recorder() if self.is_attached else None
        return recorder and (newest_recorder() or recorder)

    @guarded
    def _catch_up(self, span_id: int) -> None:
        """Tell the tracker about a span whose start we missed, and about its missed ancestors."""
        missed = []
        while span := self._earlier.pop(span_id, None):
            missed.append(span)
            span_id = span.parent.span_id if span.parent else 0
        for span in reversed(missed):
            tracker.start(span, Context(), self._recorder)


def _open_spans() -> list[Span]:
    """All recording spans in the process.

    The SDK keeps no list, so the garbage collector is asked for the instances of its span classes.
    """
    found = gc.get_referrers(*Span.__subclasses__())
    return [each for each in found if issubclass(type(each), Span) and each.is_recording()]


_processor = _DefaultProcessor()


def attach() -> None:
    """Record the global tracer provider's agent spans, under `install()` and in blocks."""
    _processor.is_attached = True
    add_locator(_processor.join)  # never returns a place; as a locator, it runs just before `tracker.locate`
    add_locator(tracker.locate, outlasts_run=True)
    _processor.join()


def detach() -> None:
    """Stop recording. A provider cannot remove a processor, so ours stays in it, idle."""
    _processor.is_attached = False
