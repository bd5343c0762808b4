"""What the mapping knows about a call and an attempt while it reads the facts."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ocp_integrations.document.vocabulary import Ending, Json, Tier
from ocp_integrations.mapping.declared import CheckKind, Overrides
from ocp_integrations.mapping.plan import Plan
from ocp_integrations.mapping.requests import Request
from ocp_integrations.mapping.router_gates import RouterGate

INITIAL: Json = {"type": "initial"}
FOLLOWUP: Json = {"type": "followup"}


class Stop(NamedTuple):
    """The shape that `StepEnded`, `CallEnded` and `RunEnded` share."""

    at: int
    ending: Ending
    error_type: str | None = None
    message: str | None = None


class Judgement(NamedTuple):
    gate: "Attempt"
    passed: bool
    evidence: Tier


@dataclass(slots=True)
class Repair:
    """A refusal that the next attempt at a node will answer."""

    cause: Json
    refused_round: int


@dataclass(eq=False, slots=True)
class Call:
    declared: Plan  # what the configuration is made from
    plan: Plan  # the same, with the undeclared routes that were taken
    parent: "Attempt | None"
    session: str | None
    overrides: Overrides
    nodes: dict[str, str]  # piece name to node id
    stop: Stop | None = None
    attempts: list["Attempt"] = field(default_factory=list)
    latest: dict[str, "Attempt"] = field(default_factory=dict)  # by piece
    by_work: dict[str, "Attempt"] = field(default_factory=dict)
    blocked: list[str] = field(default_factory=list)  # node ids
    rounds: dict[str, int] = field(default_factory=dict)  # by loop
    repairs: dict[str, Repair] = field(default_factory=dict)  # by piece
    awaiting: dict[RouterGate, list["Attempt"]] = field(default_factory=dict)
    refusing: set[RouterGate] = field(default_factory=set)


class Attempt:
    # Defaults live on the class: most attempts never set them, and a run makes many attempts.
    stop: Stop | None = None
    cause: Json = INITIAL
    own_round = 1
    work: str | None = None
    wave: int | None = None
    fan_out_cause: Json = INITIAL  # the cause of further copies in the same wave
    check: CheckKind | None = None  # set for a guardrail, a judging router and a user's verdict
    checked: "Attempt | None" = None
    gate: RouterGate | None = None
    verdict_tier: Tier | None = None  # set once a gate's attempt has decided
    judgements: tuple[Judgement, ...] = ()
    handed_from: "Attempt | None" = None
    inner_calls: tuple[Call, ...] = ()
    used_model = False  # itself or through nested work
    was_paused = False
    vertex: str | None = None
    ext: Json | None = None

    def __init__(self, call: Call, name: str, node: str, n: int, started: int) -> None:
        self.call = call
        self.name = name
        self.node = node
        self.n = n
        self.id = f"{node}.a{n}"
        self.started = started
        self.enclosing = call.parent
        self.requests: list[Request] = []

    @property
    def round(self) -> int:
        attempt = self
        while attempt.enclosing is not None:
            attempt = attempt.enclosing
        return attempt.own_round

    def note(self, key: str, value: object) -> None:
        self.ext = {**(self.ext or {}), key: value}
