"""Handles on a call and a step. Each method adds one fact to the run."""

from contextvars import Token
from types import TracebackType
from typing import Self

from ocp_integrations._guard import guarded
from ocp_integrations.document.vocabulary import Ending
from ocp_integrations.mapping import facts as f
from ocp_integrations.mapping.declared import CheckKind, Gate, Route
from ocp_integrations.recording.context import Place, current_place, entered_place, leave
from ocp_integrations.recording.endings import ending_of
from ocp_integrations.recording.findings import Reading, Seen, findings_in
from ocp_integrations.recording.gates import GivenGates, declared_verdict, gates_within
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.requests import Request


class _Scope:
    """The base of `Step` and `Call`. In a `with` block, new work nests in it, and it ends with the block."""

    __slots__ = ("_ended", "_token", "key", "run", "started_us")

    run: LiveRun
    key: int
    started_us: int
    _ended: bool
    _token: Token[Place | None]

    @property
    def step_key(self) -> int | None:
        raise NotImplementedError

    def end(self, ending: Ending | None = None, error: BaseException | str | None = None) -> None:
        raise NotImplementedError

    def start_request(
        self,
        model: str | None,
        *,
        provider: str | None = None,
        effort: str | None = None,
        secondhand: bool = False,
    ) -> Request:
        """Report a model request that the meter cannot see. It is unmetered until its `end`.

        Args:
            model: The name as requested.
            provider: Who serves it.
            effort: The reasoning effort that was asked for.
            secondhand: True for a report that another hook may repeat, such as a span's.
        """
        return Request(self.run, self.step_key, model, provider, effort, secondhand)

    def _tell_end(
        self, ended: type[f.StepEnded | f.CallEnded], ending: Ending | None, error: BaseException | str | None
    ) -> None:
        run, self._ended = self.run, True
        if error is None:
            run.tell(ended(run.now(), self.key, ending or "finished", None, None))
        else:
            ending = ending or ("failed" if isinstance(error, str) else ending_of(error))
            run.tell(ended(run.now(), self.key, ending, *run.failure(error)))

    def __enter__(self) -> Self:
        self._token = entered_place.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        leave(entered_place, self._token)
        if not self._ended:
            self.end(error=error)


class Step(_Scope):
    """One try at a piece of work, or one run of a guardrail or a router."""

    __slots__ = ("call", "name")

    def __init__(self, call: "Call", name: str, started_us: int | None = None) -> None:
        self.call = call
        self.name = name
        self.run = run = call.run
        self.key = run.new_key()
        self.started_us = started_us or run.now()
        self._ended = False

    @property
    def step_key(self) -> int:
        return self.key

    def end(self, ending: Ending | None = None, error: BaseException | str | None = None) -> None:
        """End the step. A later `end` corrects this one.

        Args:
            ending: `"finished"`, `"refused"`, `"failed"`, `"canceled"` or `"paused"`.
            error: An exception or its type's name. It implies the ending, where none is given.
        """
        self._tell_end(f.StepEnded, ending, error)
        if not self.run.holds:
            self.run.save_if_closed()

    @property
    def request_count(self) -> int:
        """How many reports of model requests this step has so far, the user's included."""
        count = 0
        for fact in reversed(self.run.draft.facts):
            if isinstance(fact, (f.RequestSent, f.StepStarted, f.CheckStarted)) and fact.step == self.key:
                if type(fact) is not f.RequestSent:
                    break
                count += 1
        return count

    def start_check(self, name: str, kind: CheckKind = "output") -> "Step":
        """Start a guardrail on this step's `output`, `input` or `tool`. This step may have ended."""
        check = Step(self.call, name)
        self.run.tell(f.CheckStarted(check.started_us, check.key, self.key, name, kind))
        return check

    def decided(self, passed: bool, *, stops: bool = True, feedback: object = None) -> None:
        """A guardrail's verdict, before its `end`. `stops` is false if work goes on despite a refusal."""
        run = self.run
        run.tell(f.CheckDecided(run.now(), self.key, bool(passed), stops, run.text(feedback)))

    def routed(self, router: str | None, *routes: Route, seen: Seen | None = None) -> None:
        """Where this step's router sent the work.

        Args:
            router: Its name, or None if the step itself chose.
            routes: Pairs of a declared label and a piece. Never give a value from the state.
            seen: The state and the code that chose, to read the judge's verdict from. Neither is kept.

        Examples:
            >>> step.routed("verdict", ("revise", "write"), seen=Seen(state))
        """
        findings = (self._findings(router, seen) or ()) if seen else ()
        self.run.tell(
            f.RouteTaken(self.run.now(), self.key, self.call.key, self.name, router, routes, findings)
        )

    @guarded
    def _findings(self, router: str | None, seen: Seen) -> tuple[f.Finding, ...]:
        gates = self.call.gates
        if declared := gates and declared_verdict(gates, self.name, router, seen.state):
            return declared
        return findings_in(seen, self.call.readings.setdefault((self.name, router), {}))

    def used_tool(self, name: str, duration_us: int, *, failed: bool = False) -> None:
        """Count a call of a declared tool. Leave out a name that a model made up: it is the model's text."""
        self.run.tell(f.ToolUsed(self.run.now(), self.key, name, duration_us, failed))

    def touched(self, path: str, *, read: bool = False) -> None:
        """Record that this step wrote the file at `path`, or read it."""
        self.run.tell(f.ArtifactTouched(self.run.now(), self.key, path, read))

    def directed(self, how: str, *, waited_us: int = 0) -> None:
        """A person steered this step. `how` is a fixed word, never what they said."""
        self.run.tell(f.Directed(self.run.now(), self.key, how, waited_us))

    def note(self, key: str, value: bool | int | str) -> None:
        """Set `dev.ocp_integrations.<key>` in the attempt's `ext`."""
        self.run.tell(f.Noted(self.run.now(), self.key, key, value))


class Call(_Scope):
    """One invocation of a workflow. A top-level call holds its run open until it ends."""

    __slots__ = ("_parent_key", "gates", "readings")

    def __init__(self, run: LiveRun, parent_key: int | None, started_us: int | None = None) -> None:
        self.run = run
        self.key = run.new_key()
        self.started_us = started_us or run.now()
        self._parent_key = parent_key
        self.gates: GivenGates = ()  # the declared ones, by their names in this call
        self.readings: dict[tuple[str, str | None], Reading] = {}  # by piece and router
        self._ended = False

    @property
    def step_key(self) -> int | None:
        return self._parent_key

    def take_gates(self, own: GivenGates | None, parent: Place | None) -> None:
        """Choose the declared gates whose `passed` predicates apply in this call, by the mapping's
        precedence.
        """
        if self._parent_key is None:
            self.gates = self.run.watchers.get(Gate, own) or ()
        elif own is not None:
            self.gates = own
        elif isinstance(parent := parent or current_place(), Step) and parent.call.gates:
            self.gates = gates_within(parent.call.gates, parent.name)

    def start_step(
        self,
        name: str,
        *,
        work: str | None = None,
        wave: int | None = None,
        handed_from: Step | None = None,
        replay: bool = False,
        started_us: int | None = None,
    ) -> Step:
        """Start a try at a piece.

        Args:
            name: The piece.
            work: Names the unit of work across tries. After a failure, the next step with the same `work`
                is a retry; after a pause, it is the same attempt.
            wave: Steps of one piece in one wave are copies of a fan-out.
            handed_from: The step that handed off to this one.
            replay: Whether the step replaces one that ran before.
            started_us: Microseconds since the epoch. Default: now.
        """
        step = Step(self, name, started_us)
        source = handed_from.key if handed_from else None
        self.run.tell(f.StepStarted(step.started_us, step.key, self.key, name, work, wave, source, replay))
        return step

    def blocked(self, piece: str) -> None:
        """A piece that has not started waits for a person."""
        self.run.tell(f.Blocked(self.run.now(), self.key, piece))

    def directed(self, how: str, *, waited_us: int = 0) -> None:
        """A person steered the call. `how` is a fixed word, never what they said."""
        self.run.tell(f.Directed(self.run.now(), None, how, waited_us))

    def end(self, ending: Ending | None = None, error: BaseException | str | None = None) -> None:
        """End the call, as `Step.end` does. Steps that are still open pause or are canceled with it."""
        run = self.run
        holds_run = not self._ended and self._parent_key is None
        self._tell_end(f.CallEnded, ending, error)
        if holds_run:
            run.release()
        else:
            run.save_if_closed()
