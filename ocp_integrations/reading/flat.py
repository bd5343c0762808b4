"""A run as flat, typed rows: one for the run, its lines of spend, and its lines of tool calls.

Every rule is applied here. A question then only filters, groups and adds these rows, whether Python
does that for documents or a database for an archive.
"""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from ocp_integrations.cost.charges import MEASURES
from ocp_integrations.reading.configurations import Setup, Use
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.spend import SpendLine, attempt_lines, hour_of

__all__ = [
    "MEASURES",
    "RunRow",
    "SpendLine",
    "ToolLine",
    "itemized_lines_of",
    "lines_of",
    "run_row",
    "tool_lines_of",
]

VERSION = 1  # raise it when a document would give other rows than before
SEVERAL = "(several)"


class RunRow(Struct, gc=False):
    """What is known of a run as a whole.

    Attributes:
        setup: The configuration's id with the settings that attempts had of their own, as JSON.
        harness: The one that all the attempts have, else `SEVERAL`. The same goes for `session`.
        result: accepted, refused, failed or unjudged.
        rule: The name of the acceptance rule; None if there is none.
        outside_runs: It holds requests that were made outside any run, so it is no task.
        lacks_record: An earlier part is missing, or another producer recorded no cost at all.
        complete: Whether `usd`, the known dollars, is all that the run cost.
    """

    id: str
    producer: str | None
    workflow: str | None
    task: str | None
    setup: str | None
    harness: str | None
    session: str | None
    labels: dict[str, str]
    started: datetime | None
    ending: str | None
    result: str
    evidence: str | None
    rule: str | None
    outside_runs: bool
    lacks_record: bool
    complete: bool
    seconds: float | None
    usd: float | None
    preferences_won: int
    scores: dict[str, float]
    preference_ids: list[str]


class ToolLine(Struct, gc=False):
    """An attempt's calls of one tool, under the keys of the attempt's first line."""

    node: str | None
    harness: str | None
    session: str | None
    cause: str | None
    outcome: str | None
    provider: str | None
    model: str | None
    tool: str
    calls: int
    errors: int
    seconds: float


def run_row(run: RunRecord) -> RunRow:
    return RunRow(**{name: column(run) for name, column in RUN_COLUMNS.items()})


def lines_of(run: RunRecord, *, detailed: bool = True) -> list[SpendLine]:
    """The lines of all the run's attempts. Hours and dollars by stream are set if `detailed`."""
    lines: list[SpendLine] = []
    rework_ids = run.rework_ids
    for attempt in run.attempts:
        own = attempt_lines(attempt, detailed=detailed)
        if attempt.id in rework_ids:
            for line in own:
                line.rework = True
        lines += own
    if detailed:
        for line in lines:
            line.hour = line.hour or hour_of(run.started)
    return lines


def itemized_lines_of(run: RunRecord) -> list[SpendLine]:
    """Like `lines_of`, with dollars by stream from the price table where the document has only sums."""
    if not all(each.cost is None or (each.cost.ext and each.cost.ext.lines) for each in run.attempts):
        from ocp_integrations.reading.repricing import Itemizing

        (run,) = Itemizing()(iter([run]))
    return lines_of(run)


def tool_lines_of(run: RunRecord) -> list[ToolLine]:
    found = []
    for attempt in run.attempts:
        if tools := attempt.tools:
            first = attempt_lines(attempt)[0]
            keys = {name: getattr(first, name) for name in _ATTEMPT_KEYS}
            found += [ToolLine(**keys, tool=name, **asdict(use)) for name, use in tools.items()]
    return found


def _shared(name: str) -> Callable[[RunRecord], str | None]:
    value_of = attrgetter(name)

    def shared(run: RunRecord) -> str | None:
        # A costless step that names none, such as a user's verdict, goes with the rest of its run.
        values = {value_of(each) for each in run.attempts if each.cost or value_of(each)}
        return SEVERAL if len(values) > 1 else next(iter(values), None)

    return shared


@lru_cache(maxsize=1024)
def setup_text(setup: Setup | None) -> str | None:
    return setup and msgspec.json.encode([setup.id, sorted(setup.uses)]).decode()


@lru_cache(maxsize=1024)
def setup_from(text: str) -> Setup:
    return Setup(*msgspec.json.decode(text, type=tuple[str, frozenset[Use]]))


_ATTEMPT_KEYS = ("node", "harness", "session", "cause", "outcome", "provider", "model")

# Each is worked out only for the questions that need it.
RUN_COLUMNS: dict[str, Callable[[RunRecord], Any]] = {
    **{name: attrgetter(name) for name in RunRow.__struct_fields__},
    "setup": lambda run: setup_text(run.setup),
    "harness": _shared("harness"),
    "session": _shared("session"),
    "result": attrgetter("acceptance.result"),
    "evidence": attrgetter("acceptance.evidence"),
    "complete": attrgetter("spend.complete"),
    "usd": attrgetter("spend.priced_usd"),
    # Each run of a slate (runs compared with each other) holds a copy of every preference, so count only its
    # own wins.
    "preferences_won": lambda run: sum(each.winner == run.id for each in run.preferences),
    "preference_ids": lambda run: [each.id for each in run.preferences],
}
