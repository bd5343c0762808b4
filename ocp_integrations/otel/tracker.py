"""Follows the spans of runs from their start to their end."""

import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context

from opentelemetry.context import Context as SpanParent
from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import SpanContext, get_current_span

from ocp_integrations.otel import conventions, evaluations
from ocp_integrations.otel.conventions import EXECUTE_TOOL, INVOKE, OPERATION, Role, attributes_of
from ocp_integrations.otel.evaluations import Subject
from ocp_integrations.otel.invocations import Invocation
from ocp_integrations.otel.model_spans import ModelSpan, start_failed_try, start_model_span
from ocp_integrations.otel.usage import Attributes
from ocp_integrations.shim import (
    Leftovers,
    Outcome,
    RunRecorder,
    after_fork,
    guarded,
    logger,
    warn_once,
    whereabouts,
    word,
)

MOST_OPEN_INVOCATIONS = 10_000
_NOTHING: Attributes = {}
# Gives the recorder for a span that matters, or None if it is not to be recorded.
RecorderOf = Callable[[], RunRecorder | None]


class TrackedSpan(weakref.ref[ReadableSpan]):
    """What is known of one span. It lasts as long as the span object, which can be a parent after its end."""

    span_id: int
    recorder: RunRecorder
    role: Role | None = None
    invocation: Invocation | None = None  # the span's own invocation, or the nearest one around it
    model: ModelSpan | None = None  # the span's own model span, or the one that it is directly nested in
    context: Context | None = None  # kept while the span may still turn out to be an invocation
    # the id of an exception already being handled at the span's start, which is not the span's error
    handling = 0
    has_model_child = False
    has_ended = False


class Tracker:
    """Turns the starts and ends of spans into runs. Reporting the same start or end twice changes nothing."""

    def __init__(self) -> None:
        self.recent = evaluations.Recent()
        self._spans: dict[int, TrackedSpan] = {}
        self._unended: Leftovers[int, Invocation] = Leftovers(MOST_OPEN_INVOCATIONS, self._evicted)
        self._dropped: deque[Invocation] = deque()
        after_fork(self._spans.clear)
        after_fork(self._dropped.clear)

    @guarded
    def start(self, span: Span, parent_context: SpanParent | None, recorder_of: RecorderOf) -> None:
        parent = self._tracked(span.parent)
        attributes = attributes_of(span)
        is_gen_ai = OPERATION in attributes
        if parent is None and not is_gen_ai and not span.name.startswith(INVOKE):
            return
        if (known := self._spans.get(span.context.span_id)) and known() is span:
            return
        recorder = recorder_of() or _recorder_of_open_run(parent)
        if recorder is None or conventions.is_replay(span):
            logger.debug(
                "Span %016x is not recorded: no set-up of ours is open for it.", span.context.span_id
            )
            return
        if parent is None and is_gen_ai:
            parent = self._adopt(get_current_span(parent_context), recorder)
        tracked = self._add(span, parent, recorder)
        if is_gen_ai:
            self._recognise(tracked, span, attributes)
            if parent is not None and tracked.role == "model":
                parent.has_model_child = True
        elif span.name.startswith(INVOKE):
            tracked.context = copy_context()
        elif span.name.startswith(EXECUTE_TOOL):
            tracked.model = None
        elif tracked.model is not None and conventions.FAILED_TRY in attributes:
            tracked.role, tracked.model = (
                "model",
                start_failed_try(attributes, tracked.invocation, tracked.model),
            )

    def end(self, span: ReadableSpan, recorder_of: RecorderOf) -> None:
        tracked = self._tracked(span.context)
        attributes = attributes_of(span)
        if tracked is None:
            if OPERATION not in attributes and evaluations.NAME not in attributes and not span.events:
                return
            if conventions.role_of(attributes) != "model" and not _evaluations_on(span, attributes):
                return
            recorder = recorder_of()
            if recorder is None or conventions.is_replay(span):
                return
            tracked = self._add(span, self._tracked(span.parent), recorder)
        self._end(tracked, span, attributes)

    @guarded
    def locate(self) -> Invocation | None:
        if not self._spans:
            return None
        tracked = self._spans.get(get_current_span().get_span_context().span_id)
        if tracked is None:
            return None
        self._look_again(tracked)
        return tracked.invocation.innermost_open() if tracked.invocation else None

    def evaluate(self, result: Attributes, span_id: int | None, *, is_here: bool) -> None:
        """Record an evaluation's result.

        `is_here` says that the calling code runs inside the span `span_id`.
        """
        response_id = word(result.get("gen_ai.response.id"))
        subject = self.recent.get(response_id) or self._subject(span_id) or self.recent.get(span_id)
        if subject is None and is_here and response_id is None:
            run, step_key = whereabouts()
            subject = (run, step_key) if run else None
        evaluations.record(result, subject)

    def end_dropped(self) -> None:
        """Cancel the invocations whose spans were garbage-collected before their end, or evicted at the
        limit.
        """
        while True:
            try:
                invocation = self._dropped.popleft()
            except IndexError:
                return
            invocation.end(Outcome("canceled"), _NOTHING)

    def _tracked(self, ids: SpanContext | None) -> TrackedSpan | None:
        return self._spans.get(ids.span_id) if self._spans and ids is not None else None

    def _add(self, span: ReadableSpan, parent: TrackedSpan | None, recorder: RunRecorder) -> TrackedSpan:
        tracked = TrackedSpan(span, self._collected)
        tracked.span_id, tracked.recorder, tracked.handling = (
            span.context.span_id,
            recorder,
            id(sys.exception()),
        )
        if parent is not None:
            self._look_again(parent)
            tracked.invocation, tracked.model = parent.invocation, parent.model
        self._spans[tracked.span_id] = tracked
        return tracked

    def _adopt(self, span: object, recorder: RunRecorder) -> TrackedSpan | None:
        """Start to follow a GenAI span's parent.

        It may be a GenAI span too, whose attributes came after its start.
        """
        if not (isinstance(span, Span) and span.is_recording()):
            return None
        return self._add(span, self._tracked(span.parent), recorder)

    def _look_again(self, tracked: TrackedSpan) -> None:
        if tracked.has_ended or tracked.role not in (None, "agent") or (span := tracked()) is None:
            return
        if tracked.role is None:
            self._recognise(tracked, span, attributes_of(span))
        elif conventions.was_left_open(span):
            self._end(tracked, span, attributes_of(span))
            tracked.invocation = tracked.invocation and tracked.invocation.outer

    def _end(self, tracked: TrackedSpan, span: ReadableSpan, attributes: Attributes) -> None:
        if tracked.has_ended:
            return
        tracked.has_ended = True
        self._recognise(tracked, span, attributes)
        tracked.context = None
        for result in _evaluations_on(span, attributes):
            self.evaluate(result, tracked.span_id, is_here=True)
        if tracked.role not in (None, "other"):
            self._finish(tracked, span, attributes)

    def _recognise(self, tracked: TrackedSpan, span: ReadableSpan, attributes: Attributes) -> None:
        if tracked.role is not None or (role := conventions.role_of(attributes)) is None:
            return
        if role in ("agent", "workflow"):
            context = copy_context() if tracked.context is None else tracked.context
            invocation = Invocation(span, attributes, tracked.invocation, context, tracked.recorder)
            self._invoke(tracked, role, invocation)
            invocation.copy_labels(attributes)
        else:
            tracked.role = role
            if role == "tool" or (role == "model" and tracked.has_model_child):
                tracked.model = None
            elif role == "model":
                tracked.model = start_model_span(
                    attributes, tracked.invocation, tracked.model, conventions.may_be_native(span)
                )

    def _invoke(self, tracked: TrackedSpan, role: Role, invocation: Invocation) -> None:
        if tracked.role is not None:  # another thread was quicker
            return
        tracked.invocation, tracked.role, tracked.model, tracked.context = invocation, role, None, None
        self._unended.keep(tracked.span_id, invocation)
        if not invocation.may_be_native:
            invocation.open()
        self.end_dropped()

    def _finish(self, tracked: TrackedSpan, span: ReadableSpan, attributes: Attributes) -> None:
        raised = sys.exception()
        if id(raised) == tracked.handling:
            raised = None
        stop, invocation = conventions.stop_of(span, attributes, raised), tracked.invocation
        if tracked.role == "model":
            if model := tracked.model:
                reply = model.end(stop, attributes, raised, conventions.instrumentation_of(span))
                if reply.tokens:
                    model.warn_if_unstoppable()
                self.recent.remember(reply.response_id, (model.request.run, model.step_key))
                self.recent.remember(tracked.span_id, (model.request.run, model.step_key))
            tracked.model = None
        elif tracked.role == "tool":
            if invocation and invocation.is_open and (name := conventions.tool_name(attributes)):
                duration_us = ((span.end_time or 0) - (span.start_time or 0)) // 1000
                invocation.used_tool(name, duration_us, stop.ending != "finished")
        elif self._unended.pop(tracked.span_id, None) and invocation:
            if subject := self._subject(tracked.span_id):
                self.recent.remember(tracked.span_id, subject)
                # an evaluator's span wraps the function that calls the agent
                if span.parent and invocation.outer is None:
                    self.recent.remember(span.parent.span_id, subject)
            invocation.end(stop, attributes)

    def _subject(self, span_id: int | None) -> Subject | None:
        tracked = self._spans.get(span_id or 0)
        if tracked is None:
            return None
        self._look_again(tracked)
        invocation = tracked.invocation
        return (invocation.run, invocation.step_key) if invocation and invocation.is_open else None

    def _collected(self, tracked: TrackedSpan) -> None:
        # The garbage collector may call this under any lock, so the writing is left to `end_dropped`.
        if self._spans.get(tracked.span_id) is tracked:
            self._spans.pop(tracked.span_id, None)
            if invocation := self._unended.pop(tracked.span_id, None):
                self._dropped.append(invocation)

    def _evicted(self, invocation: Invocation) -> None:
        message = "Over %d agent spans have not ended; the oldest are recorded as canceled. End each span."
        warn_once("too many open spans", message, MOST_OPEN_INVOCATIONS)
        self._spans.pop(invocation.ids.span_id, None)
        self._dropped.append(invocation)


def _recorder_of_open_run(tracked: TrackedSpan | None) -> RunRecorder | None:
    """The recorder of the open run that the span is in. A run is recorded to its end even after `close()`."""
    invocation = tracked.invocation if tracked else None
    return (
        tracked.recorder if tracked and invocation and invocation.is_open and invocation.run.is_open else None
    )


def _evaluations_on(span: ReadableSpan, attributes: Attributes) -> list[Attributes]:
    results: list[Attributes] = [
        event.attributes or _NOTHING for event in span.events if event.name == evaluations.EVENT
    ]
    return results or ([attributes] if evaluations.NAME in attributes else [])
