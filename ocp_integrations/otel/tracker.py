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


class Node(weakref.ref[ReadableSpan]):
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
        self._nodes: dict[int, Node] = {}
        self._unended: Leftovers[int, Invocation] = Leftovers(MOST_OPEN_INVOCATIONS, self._evicted)
        self._dropped: deque[Invocation] = deque()
        after_fork(self._nodes.clear)
        after_fork(self._dropped.clear)

    @guarded
    def start(self, span: Span, parent_context: SpanParent | None, recorder_of: RecorderOf) -> None:
        parent = self._node_of(span.parent)
        attributes = attributes_of(span)
        is_gen_ai = OPERATION in attributes
        if parent is None and not is_gen_ai and not span.name.startswith(INVOKE):
            return
        if (known := self._nodes.get(span.context.span_id)) and known() is span:
            return
        recorder = recorder_of() or _recorder_of_open_run(parent)
        if recorder is None or conventions.is_replay(span):
            logger.debug(
                "Span %016x is not recorded: no set-up of ours is open for it.", span.context.span_id
            )
            return
        if parent is None and is_gen_ai:
            parent = self._adopt(get_current_span(parent_context), recorder)
        node = self._add(span, parent, recorder)
        if is_gen_ai:
            self._recognise(node, span, attributes)
            if parent is not None and node.role == "model":
                parent.has_model_child = True
        elif span.name.startswith(INVOKE):
            node.context = copy_context()
        elif span.name.startswith(EXECUTE_TOOL):
            node.model = None
        elif node.model is not None and conventions.FAILED_TRY in attributes:
            node.role, node.model = "model", start_failed_try(attributes, node.invocation, node.model)

    def end(self, span: ReadableSpan, recorder_of: RecorderOf) -> None:
        node = self._node_of(span.context)
        attributes = attributes_of(span)
        if node is None:
            if OPERATION not in attributes and evaluations.NAME not in attributes and not span.events:
                return
            if conventions.role_of(attributes) != "model" and not _evaluations_on(span, attributes):
                return
            recorder = recorder_of()
            if recorder is None or conventions.is_replay(span):
                return
            node = self._add(span, self._node_of(span.parent), recorder)
        self._end(node, span, attributes)

    @guarded
    def locate(self) -> Invocation | None:
        if not self._nodes:
            return None
        node = self._nodes.get(get_current_span().get_span_context().span_id)
        if node is None:
            return None
        self._look_again(node)
        return node.invocation.innermost_open() if node.invocation else None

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

    def _node_of(self, ids: SpanContext | None) -> Node | None:
        return self._nodes.get(ids.span_id) if self._nodes and ids is not None else None

    def _add(self, span: ReadableSpan, parent: Node | None, recorder: RunRecorder) -> Node:
        node = Node(span, self._collected)
        node.span_id, node.recorder, node.handling = span.context.span_id, recorder, id(sys.exception())
        if parent is not None:
            self._look_again(parent)
            node.invocation, node.model = parent.invocation, parent.model
        self._nodes[node.span_id] = node
        return node

    def _adopt(self, span: object, recorder: RunRecorder) -> Node | None:
        """Start to follow a GenAI span's parent.

        It may be a GenAI span too, whose attributes came after its start.
        """
        if not (isinstance(span, Span) and span.is_recording()):
            return None
        return self._add(span, self._node_of(span.parent), recorder)

    def _look_again(self, node: Node) -> None:
        if node.has_ended or node.role not in (None, "agent") or (span := node()) is None:
            return
        if node.role is None:
            self._recognise(node, span, attributes_of(span))
        elif conventions.was_left_open(span):
            self._end(node, span, attributes_of(span))
            node.invocation = node.invocation and node.invocation.outer

    def _end(self, node: Node, span: ReadableSpan, attributes: Attributes) -> None:
        if node.has_ended:
            return
        node.has_ended = True
        self._recognise(node, span, attributes)
        node.context = None
        for result in _evaluations_on(span, attributes):
            self.evaluate(result, node.span_id, is_here=True)
        if node.role not in (None, "other"):
            self._finish(node, span, attributes)

    def _recognise(self, node: Node, span: ReadableSpan, attributes: Attributes) -> None:
        if node.role is not None or (role := conventions.role_of(attributes)) is None:
            return
        if role in ("agent", "workflow"):
            context = copy_context() if node.context is None else node.context
            invocation = Invocation(span, attributes, node.invocation, context, node.recorder)
            self._invoke(node, role, invocation)
            invocation.copy_labels(attributes)
        else:
            node.role = role
            if role == "tool" or (role == "model" and node.has_model_child):
                node.model = None
            elif role == "model":
                node.model = start_model_span(
                    attributes, node.invocation, node.model, conventions.may_be_native(span)
                )

    def _invoke(self, node: Node, role: Role, invocation: Invocation) -> None:
        if node.role is not None:  # another thread was quicker
            return
        node.invocation, node.role, node.model, node.context = invocation, role, None, None
        self._unended.keep(node.span_id, invocation)
        if not invocation.may_be_native:
            invocation.open()
        self.end_dropped()

    def _finish(self, node: Node, span: ReadableSpan, attributes: Attributes) -> None:
        raised = sys.exception()
        if id(raised) == node.handling:
            raised = None
        stop, invocation = conventions.stop_of(span, attributes, raised), node.invocation
        if node.role == "model":
            if model := node.model:
                reply = model.end(stop, attributes, raised)
                if reply.tokens:
                    model.warn_if_unstoppable()
                self.recent.remember(reply.response_id, (model.request.run, model.step_key))
                self.recent.remember(node.span_id, (model.request.run, model.step_key))
            node.model = None
        elif node.role == "tool":
            if invocation and invocation.is_open and (name := conventions.tool_name(attributes)):
                duration_us = ((span.end_time or 0) - (span.start_time or 0)) // 1000
                invocation.used_tool(name, duration_us, stop.ending != "finished")
        elif self._unended.pop(node.span_id, None) and invocation:
            if subject := self._subject(node.span_id):
                self.recent.remember(node.span_id, subject)
                # an evaluator's span wraps the function that calls the agent
                if span.parent and invocation.outer is None:
                    self.recent.remember(span.parent.span_id, subject)
            invocation.end(stop, attributes)

    def _subject(self, span_id: int | None) -> Subject | None:
        node = self._nodes.get(span_id or 0)
        if node is None:
            return None
        self._look_again(node)
        invocation = node.invocation
        return (invocation.run, invocation.step_key) if invocation and invocation.is_open else None

    def _collected(self, node: Node) -> None:
        # The garbage collector may call this under any lock, so the writing is left to `end_dropped`.
        if self._nodes.get(node.span_id) is node:
            self._nodes.pop(node.span_id, None)
            if invocation := self._unended.pop(node.span_id, None):
                self._dropped.append(invocation)

    def _evicted(self, invocation: Invocation) -> None:
        message = "Over %d agent spans have not ended; the oldest are recorded as canceled. End each span."
        warn_once("too many open spans", message, MOST_OPEN_INVOCATIONS)
        self._nodes.pop(invocation.ids.span_id, None)
        self._dropped.append(invocation)


def _recorder_of_open_run(node: Node | None) -> RunRecorder | None:
    """The recorder of the open run that `node` is in. A run is recorded to its end even after `close()`."""
    invocation = node.invocation if node else None
    return node.recorder if node and invocation and invocation.is_open and invocation.run.is_open else None


def _evaluations_on(span: ReadableSpan, attributes: Attributes) -> list[Attributes]:
    results: list[Attributes] = [
        event.attributes or _NOTHING for event in span.events if event.name == evaluations.EVENT
    ]
    return results or ([attributes] if evaluations.NAME in attributes else [])
