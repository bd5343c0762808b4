"""Agent and workflow spans as calls and steps."""

import threading
from contextvars import Context

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.version import __version__ as sdk_version
from opentelemetry.trace import SpanContext, format_span_id, format_trace_id

from ocp_integrations.otel import conventions, usage
from ocp_integrations.otel.usage import Attributes
from ocp_integrations.shim import (
    Call,
    LiveRun,
    Outcome,
    Place,
    RunRecorder,
    Step,
    Workflow,
    copy_labels,
    current_place,
    link_trace,
)


class Invocation:
    """One agent or workflow span. Once it is open, it is a `Place` that other work can be nested in.

    An agent is a step: in its workflow's call, else in a call of its own. A workflow is a call.
    """

    run: LiveRun
    is_open = False
    has_ended = False
    saw_model = False
    tool_definitions: object = None
    _call: Call
    _step: Step | None = None
    _owns_call = False
    _agents_ended = 0

    def __init__(
        self,
        span: ReadableSpan,
        attributes: Attributes,
        outer: "Invocation | None",
        context: Context,
        recorder: RunRecorder,
    ) -> None:
        self.outer = outer
        self.started_us = (span.start_time or 0) // 1000
        self.may_be_native = conventions.may_be_native(span)
        self._is_agent = conventions.role_of(attributes) == "agent"
        self._name = conventions.invoked_name(attributes)
        self._session = conventions.conversation_id(attributes)
        self.ids: SpanContext = span.context
        # A direct child of another agent is driven by the framework, which may close it early on purpose.
        driven = outer is not None and span.parent and span.parent.span_id == outer.ids.span_id
        self._driver = outer if driven else None
        self._closed_early: list[Step] = []
        self._recorder = recorder
        # the context variables at the span's start, kept until `open`
        self._context: Context | None = context
        self._lock = threading.RLock()
        self._workflow: Invocation | None = None
        self._working_tools: set[str] = set()
        self._failed_tools: list[tuple[str, int]] = []

    @property
    def step_key(self) -> int | None:
        return self._step.key if self._is_agent and self._step else self._call.step_key

    def innermost_open(self) -> "Invocation | None":
        invocation: Invocation | None = self
        while invocation is not None and not invocation.is_open:
            invocation = invocation.outer
        return invocation

    def open(self) -> None:
        with self._lock:
            context, self._context = self._context, None
            if context is not None:
                context.run(self._begin)

    def leave_to_native_shim(self) -> None:
        self._context = None
        if self.outer is not None and self.outer.may_be_native:
            self.outer.leave_to_native_shim()

    def working_step(self) -> Step:
        """The step for this span's work, started on first use.

        A workflow that calls models itself gets a step named after it.
        """
        with self._lock:
            if self._step is None:
                wave = self._workflow._agents_ended if self._workflow else None
                self._step = self._call.start_step(self._name, wave=wave, started_us=self.started_us)
                self._step.note("trace_id", format_trace_id(self.ids.trace_id))
                self._step.note("span_id", format_span_id(self.ids.span_id))
            return self._step

    def workplace(self) -> Step:
        """The step that pays for a model request in this span. The meter calls this too, through `payer`."""
        self._note_model()
        return self.working_step()

    def copy_labels(self, attributes: Attributes) -> None:
        """Copy the labels that `labels_from` names.

        Called again at the end, when some frameworks set them.
        """
        if self.is_open and self.outer is None and "labels_from" in self.run.draft.options:
            copy_labels(self.run, conventions.metadata_of(attributes))

    def used_tool(self, name: str, duration_us: int, failed: bool) -> None:
        if failed:  # held back until the end, since the model may have made the name up
            self._failed_tools.append((name, duration_us))
        else:
            self._working_tools.add(name)
            self.working_step().used_tool(name, duration_us)

    def end(self, stop: Outcome, attributes: Attributes) -> None:
        self._context, self.has_ended = None, True
        if not self.is_open:
            return
        self._report_failed_tools(conventions.tool_definitions(attributes) or self.tool_definitions)
        self.tool_definitions = None
        self.copy_labels(attributes)
        if not self.saw_model and usage.reply_of(attributes).tokens:
            # Usage with no model span, as a remote agent reports. The sum cannot be priced, so it is recorded
            # as an unmetered request, or the step would look free.
            model, provider, effort = usage.requested(attributes)
            self.workplace().start_request(model, provider=provider, effort=effort).end()
        if self._workflow is not None:
            self._workflow._agents_ended += 1
        stop = self._allow_for_transfer(stop)
        if self._step is not None:
            self._step.end(*stop)
        if self._owns_call:
            self._call.end(*stop)

    def _note_model(self) -> None:
        invocation: Invocation | None = self
        while invocation is not None and not invocation.saw_model:
            invocation.saw_model = True
            invocation = invocation.outer

    def _begin(self) -> None:
        if self._driver is not None:
            self._driver._closed_early.clear()
        place = place_within(self.outer)
        if place is not None and not place.run.is_open:
            place = self.outer = self._driver = None
        if isinstance(place, Invocation) and not (place._is_agent or place.has_ended):
            self._workflow, self._call = place, place._call
        else:
            workflow = Workflow(
                self._name, "otel", harness_version=sdk_version, source_contract=conventions.SOURCE_CONTRACT
            )
            self._call = self._recorder.start_call(
                workflow, parent=place, session=self._session, started_us=self.started_us
            )
            self._owns_call = True
        self.run = self._call.run
        if self.outer is None:
            link_trace(self.run, "otel", format_trace_id(self.ids.trace_id))
        if self._is_agent:
            self.working_step()
        self.is_open = True

    def _allow_for_transfer(self, stop: Outcome) -> Outcome:
        """Treat an agent that Google's ADK closed for a transfer to another agent as finished.

        It counts as canceled after all if its parent is canceled before any other agent starts.
        """
        closed, self._closed_early = self._closed_early, []
        if stop.error == "GeneratorExit" and self._driver and not self._driver.has_ended:
            self._driver._closed_early += [*closed, self._step] if self._step else closed
            return Outcome("finished")
        if stop.ending == "canceled":
            for step in closed:
                step.end(*stop)
        return stop

    def _report_failed_tools(self, definitions: object) -> None:
        if self._failed_tools:
            defined = conventions.defined_names(definitions)
            for name, duration_us in self._failed_tools:
                if name in self._working_tools or name in defined:
                    self.working_step().used_tool(name, duration_us, failed=True)
            self._failed_tools.clear()


def place_within(parent: Invocation | None) -> Place | None:
    """The place for new work: its span's parent, unless another shim has begun a step inside that.

    A parent from a framework with its own shim is opened here, unless that shim is already recording the
    work, which the parent would only repeat.
    """
    around = current_place()
    if parent is None:
        return around
    # In a new thread, the inherited place stands for an `Invocation` without being one, so check the harness
    # too.
    if around is None or isinstance(around, Invocation) or around.run.harnesses == {"otel"}:
        parent.open()
        return parent.innermost_open() or around
    if parent.may_be_native:
        parent.leave_to_native_shim()
    own = parent.innermost_open()
    return own if own and own.run.is_open and own.started_us > around.started_us else around
