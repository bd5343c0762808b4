"""The parts of a document that the reader uses. Every other field and `ext` namespace is passed over."""

from datetime import UTC, datetime
from math import isclose
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from ocp_integrations.cost.lines import LINES, BillLine
from ocp_integrations.document import vocabulary as v

T = TypeVar("T")

SEVERAL_MODELS = "(several models)"

# The upper bounds keep sums finite and inside a 64-bit column.
Count = Annotated[int, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]


def time_of(text: str | None) -> datetime | None:
    """Parse an ISO time into UTC. One with no offset is taken as UTC, and one that is unreadable is None."""
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def tier_of(word: str | None) -> v.Tier:
    """An evidence tier. One that is absent or unknown counts as the weakest."""
    return _TIERS.get(word or "", "asserted")


_TIERS: dict[str, v.Tier] = {tier: tier for tier in v.TIERS}


def _tolerant(value: Any, kind: type[T]) -> T | None:
    """Convert a detail from `ext`, or give None if it is misshapen, so that the run is still read."""
    try:
        return None if value is None else msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return None


class Record(Struct, gc=False):
    """The base of the decoded records. JSON has no cycles, so the garbage collector need not track them."""


class ModelRef(Record):
    id: str | None = None
    raw: str | None = None
    provider: str | None = None


class _BoundedLine(BillLine, gc=False):
    """A line of an attempt's bill, with the same bounds on its numbers as the other records."""

    at: Annotated[int, Meta(ge=0, lt=253_402_300_800)]  # before the year 10000
    items: dict[str, tuple[Amount, Amount | None]] = field(default_factory=dict)
    requests: Count = 1
    unmetered: Count = 0
    saved: Annotated[float, Meta(ge=-1e15, le=1e15)] | None = None
    details: dict[str, Count] = field(default_factory=dict)


_decode_line = msgspec.json.Decoder(_BoundedLine, strict=False).decode


class CostExt(Record):
    # decoded only when the sums are not enough
    lines: list[msgspec.Raw] | None = field(default=None, name=LINES)
    model_tokens: Any = field(default=None, name=v.MODEL_TOKENS)
    other_tokens: Any = field(default=None, name=v.OTHER_TOKENS)
    service_tiers: Any = field(default=None, name=v.SERVICE_TIERS)


class Tariff(Record):
    id: str | None = None


class Cost(Record):
    """An attempt's cost, in which None is unknown.

    Where a document gives cache writes only by lifetime, `cache_creation_tokens` is their sum.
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
    # These two are set by repricing, not by a document: whether the dollars stayed as recorded, and the sums
    # as a priced line.
    kept_price: bool = field(default=False, name=v.EXT + "kept_price")
    itemized: BillLine | None = field(default=None, name=v.EXT + "itemized")

    def __post_init__(self) -> None:
        if self.itemized is not None:
            self.itemized = None  # ignore one from a document, which would be unchecked
        if self.cache_creation_tokens is None:
            short, long = self.cache_creation_5m_tokens, self.cache_creation_1h_tokens
            if short is not None or long is not None:
                self.cache_creation_tokens = (short or 0) + (long or 0)

    @property
    def lines(self) -> list[BillLine] | None:
        """The lines of the bill. None where none can be read, or another tool has changed `usd` since."""
        if self.ext is None or not self.ext.lines:
            return None
        try:
            lines: list[BillLine] = list(map(_decode_line, self.ext.lines))
        except ValueError:
            return None
        usd = _usd_of(lines)
        agree = usd is self.usd if usd is None or self.usd is None else isclose(usd, self.usd, abs_tol=1e-9)
        return lines if agree else None

    def replace_lines(self, lines: list[BillLine]) -> None:
        """Replace the bill's lines, and set `usd` to their sum."""
        self.ext = self.ext or CostExt()
        self.ext.lines = [msgspec.Raw(msgspec.json.encode(line)) for line in lines]
        self.usd = _usd_of(lines)

    @property
    def by_model(self) -> "dict[str, Cost] | None":
        """The producer's split of this cost. Empty when several models ran and it gave no usable one."""
        if self.ext is None or self.ext.model_tokens is None:
            return None
        return _tolerant(self.ext.model_tokens, dict[str, Cost]) or {}


def _usd_of(lines: list[BillLine]) -> float | None:
    total = 0.0
    for line in lines:
        for _, usd in line.items.values():
            if usd is not None:
                total += usd
            elif not line.stated:
                return None
    return total


class Cause(Record):
    type: str | None = None
    ref: str | None = None
    by: str | None = None


class Outcome(Record):
    evidence: str | None = None
    via: str | None = None
    reason: str | None = None


class ToolUse(Record):
    calls: Count = 0
    errors: Count = 0
    seconds: Amount = 0.0


_decode_tools = msgspec.json.Decoder(dict[str, ToolUse], strict=False).decode


class AttemptExt(Record):
    unmetered_requests: Count = field(default=0, name=v.UNMETERED_REQUESTS)
    tools: msgspec.Raw = field(default=msgspec.Raw(), name=v.TOOLS)
    opencode: Any = field(default=None, name="dev.loopmath.adapter.opencode")
    pi: Any = field(default=None, name="dev.loopmath.adapter.pi")
    omp: Any = field(default=None, name="dev.loopmath.adapter.omp")


class Attempt(Record):
    """One try at a node, with the OCP fields that the reader uses.

    Examples:
        >>> [(each.node, each.status, each.model_name) for each in read_run(path).attempts]
    """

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
        if self.cost and (lines := self.cost.lines):
            return list(dict.fromkeys(line.model for line in lines if line.model))
        split = self.cost.by_model if self.cost else None
        if split is None:
            return [self.model_name] if self.model_name else []
        return list(split) or [SEVERAL_MODELS]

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

    @property
    def tools(self) -> dict[str, ToolUse]:
        try:
            return _decode_tools(self.ext.tools) if self.ext and self.ext.tools else {}
        except ValueError:  # misshapen, which must not keep the run from being read
            return {}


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


class SignalExt(Record):
    evidence: Any = field(default=None, name=v.EVIDENCE)


class Signal(Record):
    kind: str
    name: str
    value: str | float | bool | None = None
    tier: str | None = None
    observed_at: str | None = None
    at_attempt: str | None = None
    ext: SignalExt | None = None

    @property
    def grounds(self) -> list[str]:
        """What a router's verdict was inferred from, such as `label:revise`."""
        return (_tolerant(self.ext.evidence, list[str]) if self.ext else None) or []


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


class OpenQuestions(Record):
    """What the recorder could not tell about a run's loops. See the keys in `document.vocabulary`."""

    loops: dict[str, str]
    suggested_gates: dict[str, str]
    exits: list[str]


class RunExt(Record):
    ending: str | None = field(default=None, name=v.ENDING)
    error_type: str | None = field(default=None, name=v.ERROR_TYPE)
    continues: str | None = field(default=None, name=v.CONTINUES)
    waited_seconds: Amount = field(default=0.0, name=v.WAITED_SECONDS)
    segments: Any = field(default=None, name=v.SEGMENTS)
    outside_runs: bool = field(default=False, name=v.OUTSIDE_RUNS)
    traces: Any = field(default=None, name=v.TRACES)
    undecided_loops: Any = field(default=None, name=v.UNDECIDED_LOOPS)
    suggested_gates: Any = field(default=None, name=v.SUGGESTED_GATES)
    undecided_exits: Any = field(default=None, name=v.UNDECIDED_EXITS)
    parts: list[str] | None = field(default=None, name=v.EXT + "parts")
    part: dict[str, Any] | None = field(default=None, name=v.EXT + "part")

    @property
    def trace_ids(self) -> dict[str, list[str]]:
        return _tolerant(self.traces, dict[str, list[str]]) or {}

    @property
    def open_questions(self) -> "OpenQuestions":
        loops = _tolerant(self.undecided_loops, dict[str, str]) or {}
        gates = _tolerant(self.suggested_gates, dict[str, str]) or loops
        return OpenQuestions(loops, gates, _tolerant(self.undecided_exits, list[str]) or [])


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
    version: Any = None


class Document(Struct):
    ocp: str
    run: RunFields
    kind: Any = None
    producer: Producer | None = None
    nodes: list[Node] | None = None
    edges: list[Edge] | None = None
    attempts: list[Attempt] | None = None
