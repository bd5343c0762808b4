"""The parts of a document that the reader uses. Every other field and `ext` namespace is passed over."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from ocp_integrations.document import vocabulary as v

SEVERAL_MODELS = "(several models)"
STREAMS = ("input_tokens", "cached_input_tokens", "cache_creation_tokens", "output_tokens")

# The upper bounds keep sums finite and inside a 64-bit column.
Count = Annotated[int, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]


def time_of(text: str | None) -> datetime | None:
    """In UTC, which a time with no offset is taken to be. One that cannot be read is unknown."""
    if text:
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def tier_of(word: str | None) -> v.Tier:
    """Evidence that is absent, or of a tier that we do not know, is the weakest."""
    return _TIERS.get(word or "", "asserted")


_TIERS: dict[str, v.Tier] = {tier: tier for tier in v.TIERS}


class Record(Struct, gc=False):
    """Decoded JSON has no cycles, so the garbage collector need not track it."""


class ModelRef(Record):
    id: str | None = None
    raw: str | None = None
    provider: str | None = None


class CostExt(Record):
    model_tokens: Any = field(default=None, name=v.MODEL_TOKENS)
    other_tokens: Any = field(default=None, name=v.OTHER_TOKENS)
    service_tiers: Any = field(default=None, name=v.SERVICE_TIERS)


class Tariff(Record):
    id: str | None = None


class Cost(Record):
    """None is unknown. `cache_creation_tokens` is the buckets' sum where a document gives only those.

    `Spend` reads the fields by position.
    """

    input_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_creation_tokens: Count | None = None
    cache_creation_5m_tokens: Count | None = None
    cache_creation_1h_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    requests: Count | None = None
    usd: Amount | None = None
    basis: str | None = None
    tariff: Tariff | None = None
    ext: CostExt | None = None
    kept_price: bool = field(default=False, name=v.EXT + "kept_price")  # set by repricing, not by a document

    def __post_init__(self) -> None:
        if self.cache_creation_tokens is None:
            short, long = self.cache_creation_5m_tokens, self.cache_creation_1h_tokens
            if short is not None or long is not None:
                self.cache_creation_tokens = (short or 0) + (long or 0)

    @property
    def by_model(self) -> "dict[str, Cost] | None":
        """The producer's split of this cost. Empty when several models ran and it gave no usable one."""
        if self.ext is None or self.ext.model_tokens is None:
            return None
        try:
            return msgspec.convert(self.ext.model_tokens, dict[str, Cost], strict=False)
        except msgspec.ValidationError:
            return {}


class Cause(Record):
    type: str | None = None
    ref: str | None = None
    by: str | None = None


class Outcome(Record):
    evidence: str | None = None
    via: str | None = None
    reason: str | None = None


class AttemptExt(Record):
    unmetered_requests: Count = field(default=0, name=v.UNMETERED_REQUESTS)
    opencode: Any = field(default=None, name="dev.loopmath.adapter.opencode")
    pi: Any = field(default=None, name="dev.loopmath.adapter.pi")
    omp: Any = field(default=None, name="dev.loopmath.adapter.omp")


class Attempt(Record):
    id: str
    node: str
    status: str
    n: Count | None = None
    round: Count | None = None
    harness: str | None = None
    model: ModelRef | None = None
    effort: str | None = None
    cause: Cause | None = None
    outcome: Outcome | None = None
    cost: Cost | None = None
    session: str | None = None
    vertex: str | None = None
    setting: dict[str, Any] | None = None
    started_at: str | None = None
    ended_at: str | None = None
    ext: AttemptExt | None = None

    @property
    def model_name(self) -> str | None:
        model = self.model
        return None if model is None else model.id or model.raw or None

    @property
    def model_names(self) -> list[str]:
        return [name for name, _ in self.by_model() if name]

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "working")

    @property
    def evidence(self) -> v.Tier | None:
        """How the outcome is known; None while there is none."""
        return None if self.is_open else tier_of(self.outcome.evidence if self.outcome else None)

    @property
    def started(self) -> datetime | None:
        return time_of(self.started_at)

    @property
    def ended(self) -> datetime | None:
        return time_of(self.ended_at)

    @property
    def seconds(self) -> float | None:
        started, ended = self.started, self.ended
        return (ended - started).total_seconds() if started and ended and started <= ended else None

    def by_model(self) -> "list[tuple[str | None, Attempt]]":
        """This attempt once for each model that it used, with that model's part of the cost."""
        cost = self.cost
        split = None if cost is None else cost.by_model
        if cost is None or split is None:
            return [(self.model_name, self)]
        if len(split) <= 1:
            return [(next(iter(split), SEVERAL_MODELS), self)]
        shares: list[tuple[str | None, Attempt]] = []
        for name, part in split.items():
            part.basis, part.kept_price = cost.basis, cost.kept_price
            # Unmetered requests are counted once, with the first model.
            shares.append((name, msgspec.structs.replace(self, cost=part, ext=None if shares else self.ext)))
        return shares


class Node(Record):
    id: str
    kind: str | None = None
    state: str | None = None
    vertex: str | None = None


class EdgeExt(Record):
    relation: str | None = field(default=None, name=v.RELATION)


class Edge(Record):
    source: str = field(name="from")
    target: str = field(name="to")
    kind: str | None = "dep"
    from_attempt: str | None = None
    to_attempt: str | None = None
    ext: EdgeExt | None = None

    @property
    def is_handoff(self) -> bool:
        return self.ext is not None and self.ext.relation == "handoff"


class Signal(Record):
    kind: str
    name: str
    value: str | float | bool | None = None
    tier: str | None = None
    observed_at: str | None = None
    at_attempt: str | None = None


class ScoreTarget(Record):
    name: str
    target: float
    better: str | None = None


class RuleExt(Record):
    mark: Any = field(default=None, name="dev.loopmath.rule")


class Rule(Record):
    name: str | None = None
    definition: str | None = None
    requires: list[str] | None = None
    score: ScoreTarget | None = None
    excludes_events: list[str] | None = None
    window_days: Amount | None = None
    ext: RuleExt | None = None


class Preference(Record):
    id: str
    winner: str  # a run's id, or "tie"


class Task(Record):
    id: str | None = None


class RunExt(Record):
    ending: str | None = field(default=None, name=v.ENDING)
    error_type: str | None = field(default=None, name=v.ERROR_TYPE)
    continues: str | None = field(default=None, name=v.CONTINUES)
    waited_seconds: Amount = field(default=0.0, name=v.WAITED_SECONDS)


class RunFields(Struct):
    id: str
    title: str | None = None
    started_at: str | None = None
    ended_at: str | None = None
    labels: dict[str, str | int | float | bool | None] | None = None
    task: Task | None = None
    configuration: msgspec.Raw = msgspec.Raw(b"null")  # decoded once for all the runs that share it
    acceptance_rule: Rule | None = None
    signals: list[Signal] | None = None
    preferences: list[Preference] | None = None
    ext: RunExt | None = None


class Producer(Record):
    name: str | None = None


class Document(Struct):
    ocp: str
    run: RunFields
    kind: Any = None
    producer: Producer | None = None
    nodes: list[Node] | None = None
    edges: list[Edge] | None = None
    attempts: list[Attempt] | None = None
