"""The span processor, and its companion for evaluation results that are emitted as log events."""

from contextvars import ContextVar
from typing import Any, Unpack
from weakref import ref

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.version import __version__ as sdk_version
from opentelemetry.trace import get_current_span

from ocp_integrations.otel import evaluations
from ocp_integrations.otel.tracker import Tracker
from ocp_integrations.shim import Listeners, Options, RunRecorder, add_locator, flush, guarded

# All processors feed one tracker, so a span is recorded once however many of them see it.
tracker = Tracker()
_open_recorders: Listeners[RunRecorder] = Listeners()
newest_recorder = _open_recorders.newest
# The last log record that was handled. A logger gives each record to all its processors, and it must count
# once.
_last_event: ContextVar[ref[Any] | None] = ContextVar("ocp_last_evaluation", default=None)


class OCPSpanProcessor(SpanProcessor):
    """Records each outermost agent or workflow span as a run, and writes its document when the span ends.

    With several processors open, each run is recorded once, under the options of the newest.

    Args:
        **options: Any option of `ocp.run()`.

    Example:
        ```python
        tracer_provider = TracerProvider()
        tracer_provider.add_span_processor(ocp.OCPSpanProcessor(labels={"app": "desk"}))
        trace.set_tracer_provider(tracer_provider)
        ```
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._recorder = RunRecorder(**options)
        if self._recorder.enabled:
            _open_recorders.add(self._recorder)
            add_locator(tracker.locate, outlasts_run=True)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        tracker.start(span, parent_context, self._recorder_if_open)

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        tracker.end(span, self._recorder_if_open)

    def log_processor(self) -> Any:
        """A processor for `LoggerProvider.add_log_record_processor`, to record evaluation events.

        From here on, the latest runs stay in memory, since evaluations often come after a run's end.

        Example:
            ```python
            logger_provider.add_log_record_processor(processor.log_processor())
            ```
        """
        if tuple(map(int, sdk_version.split(".")[:2])) < (1, 35):
            raise RuntimeError(f"log_processor() needs opentelemetry-sdk 1.35 or later, not {sdk_version}")
        tracker.recent.enabled = True
        return _EvaluationLogProcessor(self)

    @guarded
    def close(self) -> None:
        """Record no further runs. Those in progress are still written when they end."""
        _open_recorders.remove(self._recorder)
        if not _open_recorders:
            tracker.recent.switch_off()
        tracker.end_dropped()
        self._recorder.close()

    def shutdown(self) -> None:
        self.close()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until every finished run is stored. False if the time runs out first."""
        guarded(tracker.end_dropped)()
        return flush(timeout_millis / 1000)

    def _recorder_if_open(self) -> RunRecorder | None:
        return newest_recorder() if self._recorder in _open_recorders else None


class _EvaluationLogProcessor:
    """A log record processor for evaluation events.

    It has no base class: the SDK's logs module is private.
    """

    def __init__(self, owner: OCPSpanProcessor) -> None:
        self._owner = owner
        self.force_flush = owner.force_flush

    @guarded
    def on_emit(self, log_record: Any) -> None:
        event = log_record.log_record
        if event.event_name != evaluations.EVENT or not self._owner._recorder_if_open():
            return
        if (last := _last_event.get()) and last() is log_record:
            return
        _last_event.set(ref(log_record))
        current = get_current_span()
        is_current = current.is_recording() and current.get_span_context().span_id == event.span_id
        tracker.evaluate(event.attributes or {}, event.span_id, is_here=is_current or not event.span_id)

    def enabled(self, *, event_name: str | None = None, **_: object) -> bool:
        return event_name in (None, evaluations.EVENT)

    def shutdown(self) -> None:
        pass
