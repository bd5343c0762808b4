"""A run's facts as they are merged and stored.

Each process that works on a run appends to a segment of its own, so a fact's id is its segment and its
position, and the union of two logs keeps the longer copy of each segment.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import astuple

from ocp_integrations.mapping.facts import Fact

VERSION = 1

UNDECODABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

Log = dict[str, list[Fact]]


def union(earlier: Log, later: Log) -> Log:
    """Merge two logs. Segments keep the order in which they joined, whatever the hosts' clocks say."""
    merged = dict(earlier)
    for segment, facts in later.items():
        if len(facts) >= len(merged.get(segment, ())):
            merged[segment] = facts
    return merged


def facts_of(log: Log) -> list[Fact]:
    return list(chain.from_iterable(log.values()))


def lengths(log: Log) -> dict[str, int]:
    return {segment: len(facts) for segment, facts in log.items()}


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a name that is not valid Unicode survives only in ASCII escapes
        return json.dumps(value, separators=(",", ":"), default=astuple).encode()


def to_rows(facts: Iterable[Fact]) -> list[list[Any]]:
    return [[type(fact).__name__, *astuple(fact)] for fact in facts]


def from_rows(rows: list[list[Any]]) -> list[Fact]:
    return msgspec.convert(rows, list[Fact])


def encode(log: Log) -> str:
    """The facts as one JSON string, which is cheap for readers to skip."""
    segments = [[segment, to_rows(facts)] for segment, facts in log.items()]
    return to_json({"version": VERSION, "segments": segments}).decode()


def decode(text: str) -> Log | None:
    """The log that `encode` wrote. None if it is damaged, or from a later release."""
    with suppress(*UNDECODABLE):
        stored = json.loads(text)
        if stored["version"] == VERSION:
            return {segment: from_rows(rows) for segment, rows in stored["segments"]}
    return None
