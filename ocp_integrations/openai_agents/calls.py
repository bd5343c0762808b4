"""One `Runner` call: its workflow, the run that it belongs to, and how it ended."""

from contextvars import ContextVar
from typing import Any
from weakref import ref

from agents import RunConfig
from agents.tracing import AgentSpanData, Span

from ocp_integrations.openai_agents import internals
from ocp_integrations.openai_agents.agent import AgentScope
from ocp_integrations.openai_agents.endings import OUT_OF_TURNS, call_outcome
from ocp_integrations.openai_agents.internals import Responses, Start
from ocp_integrations.openai_agents.scopes import Scope
from ocp_integrations.openai_agents.team import Member, Team, workflow_of
from ocp_integrations.shim import Call, Outcome, Step, copy_labels, field, watches_clients, whereabouts

# Without task spans, only the runner's context ties the agents of one call together.
_latest_without_span: ContextVar["ref[CallScope] | None"] = ContextVar("ocp_agents_call", default=None)


class CallScope(Scope):
    """A task span, or with those switched off, a chain of agent spans."""

    agent = None
    in_runner = True
    last_agent: AgentScope | None = None
    awaits_agent = False  # it has no task span, and one agent has handed off to the next
    refused = False  # a guardrail tripped
    crash: str | None = None  # the type of what a guardrail raised
    request_count = 0  # its own and those of the calls inside it
    _outcome: Outcome | None = None
    _pause: str | None = None

    def __init__(self, parent: Scope, *, has_span: bool = True) -> None:
        self.trace = parent.trace
        self.outer = parent.call
        self.has_span = has_span
        start = internals.call_start()
        self.responses: Responses = start.responses if start else tuple
        self.responses_seen = start.earlier_responses if start else 0
        self._team = self._team_of(start)
        self._first = self._team.member(start.first) if start and self._team else None
        self.place = self.handle = self._start(parent, start)
        self.trace.open_calls[self] = None
        if self.outer is None or self.outer.trace is not self.trace:
            self.trace.describe(self.handle.run)
            if start is not None:  # inside a `with trace()`, the SDK drops a call's own metadata
                copy_labels(self.handle.run, start.config.trace_metadata)
        if parent.agent is not None:
            parent.agent.requests.turn_has_inner_call = True

    @property
    def call(self) -> "CallScope":  # type: ignore[override]
        return self

    def start_agent(self, name: str) -> AgentScope:
        member = self._member(name)
        previous = self.last_agent
        if previous is not None and previous.ahead_of_span and previous.hands_to is None:
            scope = previous
        else:
            if previous is not None and previous.ahead_of_span:
                previous.step.end()
            scope = self.last_agent = AgentScope(self, member, previous)
        scope.ahead_of_span = self.awaits_agent = False
        return scope

    def agent_ahead_of_span(self) -> AgentScope | None:
        if self.last_agent is None and self._first is not None:
            self.last_agent = AgentScope(self, self._first, None)
            self.last_agent.ahead_of_span = True
        return self.last_agent

    def handed_off(self) -> None:
        if not self.has_span:
            self.awaits_agent = True
            _latest_without_span.set(ref(self))

    def outcome(self, error: BaseException | None) -> Outcome:
        """How the call ended. It is worked out once: when its last agent's span ends, or else its own."""
        if self._outcome is None:
            finish = internals.call_finish()
            out_of_turns = self.last_agent is not None and self.last_agent.failure is OUT_OF_TURNS
            self._outcome = call_outcome(error, finish, self.refused, self.crash, out_of_turns)
            self._pause = finish.pause if finish else None
        if error is not None:
            self.trace.seen_error = id(error)
        return self._outcome

    def end(self, span: Span[Any], error: BaseException | None) -> None:
        outcome, agent = self.outcome(error), self.last_agent
        if agent is not None and agent.ahead_of_span:
            agent.end_step(outcome)
        if agent is not None and self.outer is None:
            for _ in range(self._unreported_requests(span)):
                agent.step.start_request(None).end()
        self.close(outcome)

    def _unreported_requests(self, span: Span[Any]) -> int:
        """How many requests the task span counts that no model span has reported.

        Those are session compaction and nested calls with tracing off.
        """
        counted = field(span.span_data.usage, "requests") or 0
        if counted <= self.request_count:
            return 0
        known = self.request_count
        if watches_clients(self.handle.run):  # the meter has seen those that went over HTTP
            totals = self.handle.run.totals()
            known = max(known, totals.requests + totals.unmetered_requests)
        return counted - known

    def close(self, outcome: Outcome) -> None:
        self.trace.open_calls.pop(self, None)
        self.last_agent = self._team = self._outcome = None
        self.responses, self.awaits_agent = tuple, False
        if self.outer is not None:
            self.outer.request_count += self.request_count
        if self._pause is not None:
            self.handle.run.known_as(self.trace.id)
            self.handle.run.known_as(self._pause)
        self.handle.end(*outcome)

    def _member(self, name: str) -> Member:
        if self._team is None:
            return Member(name)
        member = self._team.named(name)
        if member is None or self._team.names_mislead:
            agent = internals.running_agent()
            if agent is not None and agent.name == name:
                return self._team.member(agent)
        return member or Member(name)

    def _team_of(self, start: Start | None) -> Team | None:
        declared = self.trace.setup.agents if self.outer is None else ()
        if declared:
            team = Team(declared, start.config if start else RunConfig())
            if start is None or start.entry in team:
                return team
        return Team([start.entry], start.config) if start else None

    def _start(self, parent: Scope, start: Start | None) -> Call:
        trace, recorder = self.trace, self.trace.setup.recorder
        name = trace.name if self.outer is None else None
        workflow = self._team.workflow(name) if self._team else workflow_of(name or "agents")
        if isinstance(place := parent.place_for_work(), Step) and not parent.has_foreign_step_inside():
            return recorder.start_call(workflow, parent=place)
        # A stream runs only when it is read, which can be after its trace has ended. Other late work is a new
        # run.
        late_stream = not trace.held and start is not None and start.streamed
        run = trace.run if late_stream and whereabouts()[0] is None else None
        resumes = start.resumes if start else None
        return recorder.start_call(workflow, run=run, session=trace.session, run_id=trace.id, resumes=resumes)


def start_agent(parent: Scope, data: AgentSpanData) -> Scope:
    if isinstance(parent, CallScope):
        return parent.start_agent(data.name)
    latest = _latest_without_span.get()
    call = latest() if latest else None
    if call is None or not call.awaits_agent or call.trace is not parent.trace:
        call = CallScope(parent, has_span=False)
    return call.start_agent(data.name)
