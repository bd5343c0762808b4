"""What a span hands down to the spans inside it, and the outermost scope: the trace."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from agents import Agent
from agents.tracing import Span, Trace

from ocp_integrations.openai_agents.endings import CANCELED, raised
from ocp_integrations.shim import (
    LiveRun,
    Place,
    PlainPlace,
    RunRecorder,
    Step,
    copy_labels,
    derived_run_id,
    link_trace,
    whereabouts,
)

if TYPE_CHECKING:
    from ocp_integrations.openai_agents.agent import AgentScope
    from ocp_integrations.openai_agents.calls import CallScope

_DEFAULT_TRACE_NAME = "Agent workflow"

# Takes an ending span, and the exception that is ending it.
End = Callable[[Span[Any], BaseException | None], None]


class Setup(NamedTuple):
    recorder: RunRecorder
    agents: tuple[Agent[Any], ...] = ()
    is_fallback: bool = False  # true for `install()` or a block, false for an `OCPProcessor`


class Scope:
    """What a span hands down to the spans inside it. Used directly for a span that records nothing."""

    refusals: list[Step] | None = None  # a tool's triggered guardrails; its end tells if they were tripwires

    def __init__(self, parent: "Scope") -> None:
        self.trace: TraceScope = parent.trace
        self.call: CallScope | None = parent.call
        self.agent: AgentScope | None = parent.agent
        self.place: Place | None = parent.place
        self.in_runner: bool = parent.in_runner  # false inside a tool or a guardrail

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        pass

    def working_agent(self) -> "AgentScope | None":
        """The agent at work here.

        Older releases run approved tools and some guardrails before its span starts.
        """
        return self.agent or (self.call.agent_ahead_of_span() if self.call else None)

    def place_for_work(self) -> Place | None:
        """Where a call or a request that starts in here belongs."""
        return self.place

    def has_foreign_step_inside(self) -> bool:
        """Whether the calling code is in another framework's step, or another run's block, within this."""
        run, step_key = whereabouts()
        own = self.place_for_work()
        return run is not None and (own is None or (run, step_key) != (own.run, own.step_key))


class TraceScope(Scope):
    call = None
    agent = None
    place: Place | None = None
    in_runner = False
    held = False  # true between its start and end callbacks; a trace resumed in the same process gets neither
    run: LiveRun | None = None
    stale_error = 0  # the `id` of the exception that was being handled at its start
    seen_error = 0  # the `id` of the last exception that a call ended with

    def __init__(self, trace: Trace, setup: Setup) -> None:
        self.setup = setup
        self.id = trace.trace_id
        self.name = None if trace.name == _DEFAULT_TRACE_NAME else str(trace.name)
        group_id = getattr(trace, "group_id", None)
        self.session = None if group_id is None else str(group_id)
        self._metadata = getattr(trace, "metadata", None)
        self.span_ids: list[str] = []
        self.open_calls: dict[CallScope, None] = {}

    @property
    def trace(self) -> "TraceScope":  # type: ignore[override]
        return self

    def hold(self) -> None:
        self.run = self.setup.recorder.hold_run(self.id)
        self.place = PlainPlace(self.run)  # for code directly in a `with trace()` block
        self.held = True
        link_trace(self.run, "openai_agents", self.id)
        copy_labels(self.run, self._metadata)

    def describe(self, run: LiveRun) -> None:
        """Give the trace's id and labels to a run that one of its calls has joined.

        That may not be the trace's own run, or it may have new options by now.
        """
        if run is not self.run:
            link_trace(run, "openai_agents", self.id)
        copy_labels(run, self._metadata)

    def release(self, error: BaseException | None) -> None:
        if not self.held or self.run is None:
            return
        self.held = False
        try:
            for call in list(self.open_calls):
                if call.awaits_agent:
                    call.close(CANCELED if error is None else raised(error))
            # No call ended with this error, so the host's own code raised it, or the runner did before its
            # first span.
            if error is not None and id(error) != self.seen_error and self.run.id == derived_run_id(self.id):
                self.run.end(*raised(error))
        finally:
            self.run.release()
