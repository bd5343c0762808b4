"""Programs to record, on in-process models that report usage.

Each module has `WORKLOADS`: a name, and a function from a `Rig` to one run of the program.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

PROMPT = "Summarise the quarterly report for the board, and keep the figures exact. " * 4
ANSWER = "Revenue rose by four percent while costs stayed flat across all regions. " * 4
MODEL = "gpt-4.1-mini"


@dataclass
class Rig:
    """What a recorder needs from the program, where it does not install itself for the whole process."""

    callbacks: list = field(default_factory=list)
    wrap_saver: Callable | None = None
    around_run: Callable | None = None  # makes a context manager
    tracer_provider: object = None
    flush: Callable = lambda: None
