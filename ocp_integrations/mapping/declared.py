"""What a developer declared, in framework-neutral words.

These are plain values: equal workflows share one cached plan, however often a host rebuilds its graph.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ocp_integrations.document.vocabulary import Tier

CheckKind = Literal["output", "input", "tool", "route"]

# A router's label and the piece that it leads to, or None for the end.
Route = tuple[str, str | None]


class Model(NamedTuple):
    """A model that a piece is declared to use.

    Attributes:
        name: Spelled as the requests spell it.
        effort: The reasoning effort, where one is set.

    Examples:
        >>> Model("gpt-5-mini", effort="low")
    """

    name: str | None
    effort: str | None = None


class Guardrail(NamedTuple):
    """A check on a piece's output.

    Attributes:
        name: The gate's node is `<piece>/<name>`.
        retries: How often a refusal reruns the piece; None if it never does.
        model: The model that judges, if one does.

    Examples:
        >>> Guardrail("fits", retries=2)
    """

    name: str
    retries: int | None = None
    model: Model | None = None


class Router(NamedTuple):
    """A choice of where to go after a piece.

    Attributes:
        name: None when the piece itself chooses.
        routes: Pairs of a label and the piece that it leads to (None for the end). Empty if undeclared.
        clues: The names in its code that tell what it decides on, such as `is_valid`.
        likely: Undeclared routes that its code returns.
        asks_person: Whether the choice waits for a person.

    Examples:
        >>> Router("decide", routes=(("revise", "write"), ("accept", None)))
    """

    name: str | None
    routes: tuple[Route, ...] = ()
    clues: tuple[str, ...] = ()
    likely: tuple[Route, ...] = ()
    asks_person: bool = False


class Piece(NamedTuple):
    """One declared part of a workflow: a graph's node, a crew's task or an agent.

    Attributes:
        name: Unique in its workflow.
        models: The models that it asks for.
        guardrails: The checks on its output.
        routers: The choices of where to go next.
        inner: The workflows that it calls, such as subgraphs and agents used as tools.

    Examples:
        >>> Piece("write", models=(Model("gpt-5-mini"),), guardrails=(Guardrail("fits"),))
    """

    name: str
    models: tuple[Model, ...] = ()
    guardrails: tuple[Guardrail, ...] = ()
    routers: tuple[Router, ...] = ()
    inner: tuple["Workflow", ...] = ()


class Workflow(NamedTuple):
    """A graph, crew, flow or set of agents: the shape that a configuration's id is made from.

    Use tuples throughout. Workflows are hashed, so that each shape is worked out once.

    Attributes:
        name: The developer's name for it.
        harness: The framework that runs it.
        pieces: With none, the shape is inferred from what ran.
        edges: Pairs of pieces that follow each other, apart from routers' routes. Cycles are allowed.
        entries: The pieces where a call starts. Default: the first.
        shares_pieces: Whether a piece is the same node in other workflows of the run, as an agent is.
        harness_version: The framework's version.
        source_contract: The interface that the facts were read from, for the document's `producer`.

    Examples:
        >>> Workflow("poem", "mine", (Piece("write"), Piece("review")), edges=(("write", "review"),))
    """

    name: str
    harness: str
    pieces: tuple[Piece, ...] = ()
    edges: tuple[tuple[str, str], ...] = ()
    entries: tuple[str, ...] = ()
    shares_pieces: bool = False
    harness_version: str | None = None
    source_contract: str | None = None


class Gate(NamedTuple):
    """A router that judges, for the `gates` option.

    Attributes:
        repair: The node that refused work goes back to.
        tier: How the verdict is known: `"verified"` for tests or a schema, `"reported"` for a model or a
            person.
        budget: The rounds allowed, the first included.
        passed: What tells a pass from running out of tries. Either the state key that holds the verdict
            (`"approved"`, `"review.ok"`, `"not errors"`), or a function that is given the state and says
            whether the work passed.

    Examples:
        >>> gates = {"review": Gate("write", budget=3, passed=lambda state: state["score"] >= 8)}
    """

    repair: str
    tier: Tier = "reported"
    budget: int | None = None
    passed: str | Callable[[Any], object] | None = None


class DeclaredGate(NamedTuple):
    """The part of a `Gate` that is stored. Its `passed` is applied while the run goes on."""

    repair: str
    tier: Tier = "reported"
    budget: int | None = None


Gates = tuple[tuple[str, DeclaredGate], ...]


class Overrides(NamedTuple):
    """The `gates` and `settings` options, by node id."""

    gates: Gates | None = None  # None leaves gates to inference
    settings: tuple[tuple[str, Model], ...] = ()

    def over(self, lower: "Overrides") -> "Overrides":
        if lower == NO_OVERRIDES:
            return self
        return Overrides(lower.gates if self.gates is None else self.gates, self.settings or lower.settings)


NO_OVERRIDES = Overrides()
