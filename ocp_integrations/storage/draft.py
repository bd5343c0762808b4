"""What one process knows of a run: all that is needed to store it, now or after a crash."""

from _thread import RLock
from enum import IntEnum
from typing import TYPE_CHECKING

from msgspec import Struct, field

from ocp_integrations.cost.prices import Prices
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.declared import NO_OVERRIDES
from ocp_integrations.mapping.facts import Described, Fact
from ocp_integrations.mapping.log import Log

if TYPE_CHECKING:
    from ocp_integrations.storage.journal import Journal


class State(IntEnum):
    """How far a run has come in this process."""

    OFF = 0  # it is never stored: recording is disabled, or the run was discarded
    EMPTY = 1  # nothing has happened that is worth a document
    WORKING = 2
    SENT = 3  # a write has begun, so the store may hold some of its facts
    STORED = 4  # the store holds some, and `home` says where


class Snapshot(Struct, frozen=True):
    """A draft at one moment. Storing it twice, or after a later snapshot, changes nothing."""

    id: str
    segment: str
    resumed: bool
    aliases: tuple[str, ...]
    state: State  # once STORED, `id` is the run's real id, never an alias
    prices: Prices
    facts: list[Fact]
    earlier: Log


class Saved(Struct, frozen=True):
    home: str  # the run that the snapshot belongs to
    id: str  # the document that holds it, which differs from `home` for a continuation
    earlier: Log
    is_paused: bool = False


class Draft(Struct, eq=False):
    id: str
    segment: str
    options: Json  # the options in effect
    state: State
    facts: list[Fact] = []  # this process's segment; only ever appended to
    holds: list[object] = []  # the run is open while there are any
    handed_over: int = 0  # how many of `facts` are stored or queued
    home: str | None = None
    aliases: tuple[str, ...] = ()  # other ids under which a resume may ask for this run
    resumes: str | None = None  # the id or alias of the paused run that this one resumes
    earlier: Log | None = None  # the other segments, once they have been looked for
    journal: "Journal | None" = None  # the journal that it is written to
    lock: RLock = field(default_factory=RLock)  # a finaliser or a signal handler can re-enter

    def tell(self, fact: Fact) -> None:
        """Add a fact, with no lock and no I/O."""
        self.facts.append(fact)
        if journal := self.journal:
            journal.wake()

    def log(self) -> Log:
        """All that is known of the run, with this process's segment last. The lists are not copies."""
        return {**(self.earlier or {}), self.segment: self.facts}

    def snapshot(self, start: int = 0) -> Snapshot:
        state = self.state  # read this first: the outbox's thread may be setting `home`
        return Snapshot(
            self.home or self.id,
            self.segment,
            self.resumes is not None,
            self.aliases,
            state,
            self.options["prices"],
            self.facts[start:],
            self.earlier or {},
        )

    def declare_privacy(self) -> bool:
        """Whether the run may keep text.

        If so, add a fact that says it, since the options can still change.
        """
        full = self.options.get("privacy") == "full"
        if full and self.facts:
            self.facts.append(Described(self.facts[-1].at, 0, {"privacy": "full"}, NO_OVERRIDES))
        return full

    def note_saved(self, saved: Saved) -> None:
        # Running totals have already read `earlier`, so it may only grow, even if some facts have since moved
        # to parts.
        if (self.earlier or {}).keys() <= saved.earlier.keys():
            self.earlier = saved.earlier
        self.home, self.id = saved.home, saved.id
        if self.state is not State.OFF:
            self.state = State.STORED
