"""Everything that can be said about a run. A document is a function of these alone.

Facts are stored by position in journals and paused documents. Add a field only at the end and with a
default; any other change needs a new version in `log.py`, and a migration.

`at` is microseconds since the epoch. Calls, steps and requests are named by integers that are unique
in a run. `message` and `feedback` are set only under privacy="full".
"""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ocp_integrations.cost.tokens import Reply, Requested
from ocp_integrations.document.vocabulary import Ending, Json
from ocp_integrations.mapping.declared import NO_OVERRIDES, CheckKind, Overrides, Route, Workflow


class _Fact(Struct, array_like=True, tag=True, gc=False):
    """A Struct, since those are quick to make and are not tracked by the garbage collector."""


class Described(_Fact):
    """Options that shape the document. A higher rank wins, and labels merge."""

    at: int
    rank: int
    values: Json
    overrides: Overrides


class CallStarted(_Fact):
    at: int
    call: int
    workflow: Workflow
    parent: int | None
    session: str | None
    resumed: bool
    overrides: Overrides


class CallEnded(_Fact):
    at: int
    call: int
    ending: Ending
    error_type: str | None
    message: str | None


class StepStarted(_Fact):
    at: int
    step: int
    call: int
    name: str
    work: str | None
    wave: int | None
    handed_from: int | None
    replay: bool


class CheckStarted(_Fact):
    """A guardrail or a router began. It is a step too: it can call models, and it ends."""

    at: int
    step: int
    of: int
    name: str
    kind: CheckKind


class StepEnded(_Fact):
    at: int
    step: int
    ending: Ending
    error_type: str | None
    message: str | None


class CheckDecided(_Fact):
    at: int
    step: int
    passed: bool
    stops: bool
    feedback: str | None


# What a finding rests on. `mapping.evidence` says what each is worth.
Source = Literal[
    "declared",  # a gate's `passed`
    "flag",  # a verdict that the router names
    "written",  # a verdict that only the judge names
    "answer",  # a person's answer
    "fault",  # a list of faults, or the mere absence of a complaint
    "note",  # a judge's prose
    "turned",  # the one thing that the router reads has changed since its last choice
    "limit",  # a limit on tries
    "judge_limit",  # a limit that the judge applies itself, and that is spent or cannot be read
    "judge_count",  # the judge handles a count of tries that the router does not read
    "person",  # a person was asked
]


class Finding(NamedTuple):
    """What the state said when a router chose: a conclusion, never a value."""

    source: Source
    key: str  # a name from the developer's code
    passed: bool | None  # for a limit, whether tries are left; None when it could not be read


class RouteTaken(_Fact):
    at: int
    step: int
    call: int
    piece: str
    router: str | None
    routes: tuple[Route, ...]
    findings: tuple[Finding, ...] = ()


class RequestSent(_Fact):
    at: int
    request: int
    step: int | None
    model: str | None
    provider: str | None
    effort: str | None
    secondhand: bool
    within: int | None = None  # the request whose report encloses this one
    on_wire: bool = False  # the meter saw it leave an HTTP client
    by_hand: bool = False  # the user gave it to `run.usage()`


class RequestEnded(_Fact):
    at: int
    request: int
    reply: Reply
    requested: Requested | None = None  # where that was not known at the start


class ToolUsed(_Fact):
    at: int
    step: int
    name: str
    duration_us: int
    failed: bool


class Blocked(_Fact):
    """A piece that has not started waits for a person."""

    at: int
    call: int
    piece: str


class Directed(_Fact):
    """A person steered the run, other than by resuming it."""

    at: int
    step: int | None
    how: str
    waited_us: int


class Signalled(_Fact):
    """A verdict, score or event that the user or an evaluator gave."""

    at: int
    signal: Json
    of: str | None  # the node whose latest attempt a verdict judges
    step: int | None  # the attempt that the signal is about, without judging it


class ArtifactTouched(_Fact):
    at: int
    step: int | None
    path: str
    read: bool


class Noted(_Fact):
    """One `ext` entry of an attempt, or of the run when there is no step."""

    at: int
    step: int | None
    key: str
    value: Any


class Traced(_Fact):
    """The id under which another tool knows this run's work."""

    at: int
    tool: str
    id: str


class Carried(_Fact):
    """Stands for the facts that a long run has dropped. `mapping.carried` has the details."""

    at: int
    state: Json
    totals: Json  # of the requests that were dropped


class RunEnded(_Fact):
    at: int
    ending: Ending
    error_type: str | None
    message: str | None


Fact = (
    Described
    | CallStarted
    | CallEnded
    | StepStarted
    | CheckStarted
    | StepEnded
    | CheckDecided
    | RouteTaken
    | RequestSent
    | RequestEnded
    | ToolUsed
    | Blocked
    | Directed
    | Signalled
    | ArtifactTouched
    | Noted
    | Traced
    | Carried
    | RunEnded
)


class Description:
    """What the user said about a run, through options and `label()`: its `Described` facts merged."""

    def __init__(self, facts: list[Fact]) -> None:
        self.values: Json = {}
        self.labels: dict[str, str] = {}
        self.overrides = NO_OVERRIDES
        self.keeps_text = False  # once true it stays so, since facts with text may already be in the log
        if Described not in map(type, facts):
            return
        for fact in sorted([fact for fact in facts if type(fact) is Described], key=lambda fact: fact.rank):
            self.values.update(fact.values)
            self.labels.update(fact.values.get("labels", ()))
            self.overrides = fact.overrides.over(self.overrides)
            self.keeps_text |= fact.values.get("privacy") == "full"
