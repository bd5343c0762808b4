"""What one process knows of a run: all that is needed to store it, now or after a crash."""

import os
import re
import time
from dataclasses import dataclass, field

from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import Fact
from ocp_integrations.mapping.log import Log, union

_RUN_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,119}")


def new_run_id(at_us: int) -> str:
    second = time.strftime("%Y%m%d-%H%M%S", time.gmtime(at_us // 1_000_000))
    return f"{second}-{at_us % 1_000_000:06d}-{os.urandom(6).hex()}"


def derived_run_id(foreign_id: str) -> str:
    """The same id for the same trace or flow, safe as a file name on any system."""
    return foreign_id if _RUN_ID.fullmatch(foreign_id) else f"run-{digest(foreign_id, 32)}"


@dataclass(eq=False)
class Draft:
    id: str
    options: Json  # in effect: output, spool, prices, privacy, on_document
    segment: str = field(default_factory=lambda: os.urandom(6).hex())
    facts: list[Fact] = field(default_factory=list)  # this process's segment; only ever appended to
    earlier: Log = field(default_factory=dict)  # other segments, once read from the store
    resumed: bool = False  # the id is that of a run which began elsewhere
    stored: bool = False  # a document with this id holds facts of this segment
    skipped: int = 0  # leading facts that another run's document accounts for

    def log(self) -> Log:
        """A snapshot, safe while other threads append."""
        return union(self.earlier, {self.segment: self.facts[self.skipped :]})
