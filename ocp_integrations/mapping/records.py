"""What the mapping knows about a call and an attempt while it reads the facts."""

from msgspec import Struct

from ocp_integrations.document.vocabulary import Ending, Json, Tier
from ocp_integrations.mapping.declared import CheckKind, Overrides
from ocp_integrations.mapping.facts import Finding, ToolUsed
from ocp_integrations.mapping.plan import Plan
from ocp_integrations.mapping.router_gates import RouterGate
from ocp_integrations.mapping.same_request import RequestReport


class Cause(Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt's `cause`, in the document's form."""

    type: str
    ref: str | None = None
    by: str | None = None


INITIAL = Cause("initial")
FOLLOWUP = Cause("followup")


class Stop(Struct, gc=False):
    """The shape that `StepEnded`, `CallEnded` and `RunEnded` share."""

    at: int
    ending: Ending
    error_type: str | None = None
    message: str | None = None


class Judgement(Struct, gc=False):
    via: str  # the gate's node
    passed: bool
    evidence: Tier


class Repair(Struct):
    """A gate's refusal, kept until the node's next attempt takes it as its cause."""

    cause: Cause
    refused_round: int


class CallRecord(Struct, eq=False):
    declared: Plan  # what the configuration is made from
    plan: Plan  # the same, with what the run showed of its routers
    parent: "Attempt | None"
    session: str | None
    overrides: Overrides
    nodes: dict[str, str]  # piece name to node id
    stop: Stop | None = None
    attempts: list["Attempt"] = []
    latest: dict[str, "Attempt"] = {}  # by piece
    by_work: dict[str, "Attempt"] = {}
    blocked: list[str] = []  # node ids
    rounds: dict[str, int] = {}  # by loop
    repairs: dict[str, Repair] = {}  # by piece
    awaiting: dict[RouterGate, list["Attempt"]] = {}
    # the findings at each gate's latest refusal, until it passes
    refusing: dict[RouterGate, tuple[Finding, ...]] = {}

    def release(self) -> None:
        """Break the cycles between calls and attempts, so that freeing a run needs no garbage collection."""
        self.parent, self.attempts, self.latest, self.by_work = None, [], {}, {}


class Attempt(Struct, eq=False):
    call: CallRecord
    enclosing: "Attempt | None"
    name: str
    node: str
    n: int
    id: str
    started: int
    requests: list[RequestReport] = []
    tool_uses: list[ToolUsed] = []
    inner_calls: list[CallRecord] = []
    stop: Stop | None = None
    cause: Cause = INITIAL
    own_round: int = 1
    work: str | None = None
    wave: int | None = None
    fan_out_cause: Cause = INITIAL  # the cause of further copies in the same wave
    check: CheckKind | None = None  # set for a guardrail, a judging router and a user's verdict
    checked: "Attempt | None" = None
    gate: RouterGate | None = None
    verdict_tier: Tier | None = None  # set once a gate's attempt has decided
    judgements: tuple[Judgement, ...] = ()
    handed_from: "Attempt | None" = None
    used_model: bool = False  # itself or through nested work
    was_paused: bool = False
    vertex: str | None = None
    ext: Json | None = None

    @property
    def round(self) -> int:
        attempt = self
        while attempt.enclosing is not None:
            attempt = attempt.enclosing
        return attempt.own_round

    def note(self, key: str, value: object) -> None:
        self.ext = {**(self.ext or {}), key: value}
