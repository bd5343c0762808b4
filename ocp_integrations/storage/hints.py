"""Hints, which point readers to the few documents whose names mislead.

A reader picks documents by the id and the time in their names. That would miss a continuation under an id
of its own, and a run that began long before or after the time in its id. Each of those gets a hint: an
empty part of it, named after the run that a reader would look for. Being a document, a hint is copied,
archived and deleted with the others.
"""

import re
from datetime import datetime
from functools import lru_cache
from math import inf
from operator import attrgetter

from ocp_integrations._version import __version__
from ocp_integrations.document import vocabulary as v
from ocp_integrations.document.text import digest
from ocp_integrations.mapping.build import encode
from ocp_integrations.mapping.facts import Noted, StepStarted
from ocp_integrations.storage import names
from ocp_integrations.storage.draft import Saved, Snapshot, State
from ocp_integrations.storage.location import Store
from ocp_integrations.storage.parts import PART

# Release 0.1 wrote no hints, and its ids have a digit in place of the `z`.
TIMED_ID = r"[12]\d{7}-\d{6}-\d{5}[\dz]-[0-9a-f]{12}"
# How far the start of a run with no hint may lie from the time in its id.
MAX_LATER_SECONDS = 300
MAX_EARLIER_SECONDS = 3600

_is_timed = re.compile(TIMED_ID, re.ASCII).fullmatch
_time_of = attrgetter("at")


def write_hints(snapshot: Snapshot, saved: Saved, store: Store) -> None:
    """Write the hint that a saved snapshot needs, if any. An ordinary run needs none."""
    continued = [fact.value for fact in snapshot.facts if type(fact) is Noted and fact.key == "continues"]
    if continued and not saved.id.startswith(continued[-1]):
        _write_hint(continued[-1], saved.id, store)
    elif _is_timed(saved.id) and not _began_on_time(snapshot, epoch_of(saved.id[:15])):
        _write_hint(saved.id, saved.id, store)


def _began_on_time(snapshot: Snapshot, named: float) -> bool:
    """Whether the run began near the time in its id.

    It may not have: a span can be given a past start, and a block can stand idle before its first fact.
    """
    facts, latest = snapshot.facts, named + MAX_LATER_SECONDS
    opens_late = facts[0].at / 1e6 > latest and not snapshot.resumed and snapshot.state < State.STORED
    if opens_late and not any(type(fact) is StepStarted and fact.at / 1e6 <= latest for fact in facts):
        return False
    return bool(min(map(_time_of, facts)) / 1e6 >= named - MAX_EARLIER_SECONDS)


def _write_hint(named_after: str, run_id: str, store: Store) -> None:
    hint_id = names.part_id(named_after, digest(run_id, 12))
    hint = {
        "ocp": v.OCP_VERSION,
        "producer": {"name": v.PRODUCER_NAME, "version": __version__, "capabilities": {}},
        "privacy": {"profile": "metadata_only"},
        "run": {"id": hint_id, "ext": {v.ENDING: "paused", v.CONTINUES: run_id, PART: {}}},
        "nodes": [],
        "edges": [],
        "attempts": [],
    }
    store.create(names.document_name(hint_id), encode(hint))


@lru_cache(maxsize=1)  # runs that end together have mostly begun in one second
def epoch_of(second: str) -> float:
    """The epoch time of a second as an id writes it, or -inf if it is not a time."""
    try:
        return datetime.fromisoformat(second.replace("-", "T") + "Z").timestamp()
    except ValueError:
        return -inf
