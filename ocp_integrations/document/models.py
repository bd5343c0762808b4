"""OCP 0.3 as pydantic models.

They check what users hand in and type what users get back. The mapping writes plain dictionaries of
the same shape, because building models would cost more than the rest of a run's recording.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ocp_integrations.document.text import ID_LENGTH, PATH_LENGTH, TEXT_LENGTH, WORD_LENGTH
from ocp_integrations.document.vocabulary import Json, Tier

Id = Annotated[str, Field(min_length=1, max_length=ID_LENGTH)]
Name = Annotated[str, Field(max_length=ID_LENGTH)]
Word = Annotated[str, Field(max_length=WORD_LENGTH)]
Text = Annotated[str, Field(max_length=TEXT_LENGTH)]
Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
EvidenceTier = Literal["verified", "heuristic", "reported"]
Result = Literal["done", "failed", "rejected", "canceled", "settled_unverified", "lost"]
Better = Literal["higher", "lower"]
Scale = Literal["linear", "log", "fraction"]


class Record(BaseModel):
    """Any OCP object. Fields that this version does not know are kept."""

    model_config = ConfigDict(extra="allow", defer_build=True, serialize_by_alias=True)

    ext: Json = Field(default_factory=dict)

    def to_dict(self) -> Json:
        """The object as it stands in a file."""
        return self.model_dump(mode="json", exclude_unset=True)


class Producer(Record):
    name: Name
    version: Word | None = None
    framework: Name | None = None
    framework_version: Word | None = None
    source_contract: Name | None = None
    emitted_at: AwareDatetime | None = None
    capabilities: dict[str, bool] = {}


class Privacy(Record):
    profile: Literal["metadata_only", "full"]
    note: Text | None = None


class Source(Record):
    kind: Word
    ref: Text | None = None


class TaskGroup(Record):
    level: Word
    id: Text


class Labeler(Record):
    how: Word
    model: Name | None = None
    tier: Tier | None = None


class Task(Record):
    id: Id
    title: Text | None = None
    type: Word | None = None
    subtype: Text | None = None
    repo: Text | None = None
    org: Name | None = None
    groups: list[TaskGroup] = []
    features: dict[str, bool | int | Number | str] = {}
    base_commit: Name | None = None
    source: Source | None = None
    labeled_by: Labeler | None = None


class Provenance(Record):
    kind: Literal["logged", "designed"]
    chooser: Word | None = None


class ScoreTarget(Record):
    name: Name
    target: Number
    better: Better
    scale: Scale | None = None

    @model_validator(mode="after")
    def _target_fits_scale(self) -> Self:
        if self.scale == "fraction" and not 0 <= self.target <= 1:
            raise ValueError("a target on the scale 'fraction' lies between 0 and 1")
        return self


class AcceptanceRule(Record):
    name: Name
    definition: Text
    requires: list[Name] = []
    score: ScoreTarget | None = None
    excludes_events: list[Name] = ["revert", "incident"]
    window_days: NonNegativeInt = 14


class Signal(Record):
    id: Id
    kind: Literal["verdict", "score", "event"]
    name: Name
    value: Text | Number | None
    observed_at: AwareDatetime
    tier: Tier
    unit: Word | None = None
    better: Better | None = None
    target: Number | None = None
    scale: Scale | None = None
    at_attempt: Name | None = None
    source: Source | None = None


class ModelRef(Record):
    raw: Name | None = None
    id: Name | None = None
    family: Word | None = None
    provider: Word | None = None
    tier: EvidenceTier | None = None


class Setting(Record):
    harness: Word | None = None
    model: ModelRef | None = None
    effort: Word | None = None
    context_policy: Word | None = None
    options: Json = {}


class WorkflowRef(Record):
    ref: Id
    version: PositiveInt | None = None


class Piece(Record):
    id: Id
    role: Word | None = None
    width: PositiveInt = 1
    workflow: "Workflow | WorkflowRef | None" = None


class WorkflowArtifact(Record):
    id: Id
    kind: Word | None = None


class Control(Record):
    gates: list[Name] = []
    repair: dict[str, Name] = {}
    budget: NonNegativeInt | None = None


class Workflow(Record):
    id: Name | None = None
    version: PositiveInt | None = None
    title: Text | None = None
    pieces: list[Piece]
    artifacts: list[WorkflowArtifact] = []
    edges: list[tuple[Name, Name]] = []
    control: Control | None = None


class Configuration(Record):
    id: Annotated[str, Field(pattern=r"^cfg_[0-9a-f]{12}$")] | None = None
    workflow: Workflow | WorkflowRef | None = None
    settings: dict[str, Setting] = {}


class Run(Record):
    id: Id
    title: Text | None = None
    started_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    labels: dict[str, Text] = {}
    task: Task | None = None
    configuration: Configuration | None = None
    provenance: Provenance | None = None
    acceptance_rule: AcceptanceRule | None = None
    signals: list[Signal] = []


class Node(Record):
    id: Id
    kind: Word
    title: Text | None = None
    state: Word | None = None
    vertex: Name | None = None
    gate: Json | None = None


class Edge(Record):
    from_: Name = Field(alias="from")
    to: Name
    kind: str = "dep"
    tier: EvidenceTier
    artifact: Name | None = None
    from_attempt: Name | None = None
    to_attempt: Name | None = None


class Tariff(Record):
    id: Name | None = None
    date: str | None = None
    source: Text | None = None


class Cost(Record):
    input_tokens: NonNegativeInt | None = None
    cached_input_tokens: NonNegativeInt | None = None
    cache_creation_tokens: NonNegativeInt | None = None
    cache_creation_5m_tokens: NonNegativeInt | None = None
    cache_creation_1h_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None
    requests: NonNegativeInt | None = None
    usd: Annotated[Number, Field(ge=0)] | None = None
    basis: str | None = None
    tariff: Tariff | None = None


class Cause(Record):
    type: str
    ref: Name | None = None
    by: Name | None = None
    reason: Text | None = None


class Outcome(Record):
    result: Result
    evidence: str | None = None
    via: Name | None = None
    receipt: Text | None = None
    reason: Text | None = None


class Attempt(Record):
    id: Id
    node: Name
    status: Literal["queued", "working"] | Result
    n: PositiveInt | None = None
    harness: Word | None = None
    model: ModelRef | None = None
    effort: Word | None = None
    cause: Cause | None = None
    started_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    outcome: Outcome | None = None
    cost: Cost | None = None
    session: Text | None = None
    vertex: Name | None = None
    round: PositiveInt | None = None
    setting: Setting | None = None


class ArtifactKind(Record):
    value: Word | None
    tier: EvidenceTier


class Artifact(Record):
    id: Id
    path: Annotated[str, Field(min_length=1, max_length=PATH_LENGTH)]
    kind: ArtifactKind
    producer: Name
    writers: list[Name]
    consumers: list[Name]
    first_write_at: AwareDatetime | None
    n_writes: PositiveInt | None
    n_reads: NonNegativeInt | None
    version: PositiveInt | None = None
    supersedes: Name | None = None


class Event(Record):
    at: AwareDatetime
    type: Word
    node: Name | None = None
    attempt: Name | None = None
    detail: Text | None = None


class Document(Record):
    """One run as OCP 0.3. The fields are those of the format, and `to_dict()` gives its JSON form.

    Examples:
        >>> [(attempt.id, attempt.status) for attempt in run.document.attempts]
    """

    ocp: str
    producer: Producer
    privacy: Privacy
    run: Run
    nodes: list[Node]
    edges: list[Edge] = []
    attempts: list[Attempt] = []
    artifacts: list[Artifact] = []
    events: list[Event] = []


def checked(model: type[Record], value: Any, what: str) -> Json:
    """Validate a user's `value` and return its JSON form. A `ValueError` names `what` and the bad field."""
    try:
        record = model.model_validate(value)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors())
        raise ValueError(f"{what}: {'; '.join(problems)}") from None
    if record.model_extra:
        raise ValueError(
            f"{what}: unknown field {next(iter(record.model_extra))!r}; your own data goes in 'ext'"
        )
    return record.model_dump(mode="json", exclude_unset=True, exclude_none=True)
