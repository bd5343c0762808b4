"""A long run as several documents, so that none grows past what a reader takes or a resume can afford.

The run's own document keeps its id, lists its parts, and is the only one that is rewritten. A part holds
attempts that can no longer change. Each is a valid document, so what refers to an attempt in another one is
kept under `ext`, for `joined` and the reader to put back.

Parts are stored first. One that the run's document does not list belongs to a write that did not go through.
Its writer removes it, and if that writer was killed, the reader ignores it.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from operator import itemgetter

from pydantic_core import from_json

from ocp_integrations.document import vocabulary as v
from ocp_integrations.document.text import fit
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.build import encode
from ocp_integrations.mapping.graphs import without_cycles
from ocp_integrations.storage import names
from ocp_integrations.storage.location import Store

PARTS = v.EXT + "parts"  # run.ext of the run's own document: the ids of its parts
PART = v.EXT + "part"  # run.ext: `causes`, `links` and `segments`

PART_BYTES = 8 << 20

_KINDS = ("artifacts", "edges", "events", "signals")
_ORDERING = ("dep", "fan_in")
_ATTEMPT_FIELDS = ("from_attempt", "to_attempt", "at_attempt", "attempt", "producer")


def parts_of(whole: Json, own: Json, segments: dict[str, int], write: object) -> list[Json]:
    """All that `whole` has and `own` lacks, as parts. `segments` are those whose facts go with them.

    A part is named by its content and by the `write` that made it. So a retry finds its parts there, and the
    loser of a race can remove its own while the winner's stay.
    """
    kept = {attempt["id"] for attempt in own["attempts"]}
    attempts = [attempt for attempt in whole["attempts"] if attempt["id"] not in kept]
    count = max(0, len(encode(whole)) - len(encode(own))) // PART_BYTES + 1
    parts = [_empty_part(whole) for _ in range(count)]
    homes: dict[tuple[str, str], int] = {}
    for position, attempt in enumerate(attempts):
        homes["attempt", attempt["id"]] = number = position * count // len(attempts)
        parts[number]["attempts"].append(attempt)
    # The run's own document numbers its artifacts afresh.
    suffix = f"@{len(whole['run']['ext'].get(PARTS, ())) + 1}"
    for kind in _KINDS:
        present = set(map(encode, _items(own, kind)))
        items = [
            _with_artifacts_renamed(item, suffix)
            for item in _items(whole, kind)
            if encode(item) not in present
        ]
        for position, item in enumerate(items):
            referred_to = {homes.get(reference, count) for reference in _references(item)}
            number = min(referred_to - {count}, default=position * count // len(items))
            if referred_to <= {number}:
                _add(parts[number], kind, [item])
                if kind == "artifacts":
                    homes["artifact", item["id"]] = number
            else:
                parts[number]["run"]["ext"][PART].setdefault("links", {}).setdefault(kind, []).append(item)
    parts[-1]["run"]["ext"][PART]["segments"] = segments
    for part in parts:
        set_causes_aside(part)
        part["run"]["id"] = names.part_id(whole["run"]["id"], sha256(encode([part, write])).hexdigest())
    return parts


def without_attempts(whole: Json) -> Json:
    """What an ended run's own document keeps: the workflow, and each signal's latest value."""
    free = [signal for signal in _items(whole, "signals") if "at_attempt" not in signal]
    latest = {(signal["kind"], signal["name"]): signal for signal in free}
    signals = [
        each for each in free if v.LATE in each.get("ext", ()) or latest[each["kind"], each["name"]] is each
    ]
    run = {**whole["run"], "signals": signals, "ext": dict(whole["run"]["ext"])}
    edges = [edge for edge in whole["edges"] if "from_attempt" not in edge]
    return {**_without(whole, "artifacts", "events"), "run": run, "edges": edges, "attempts": []}


def set_causes_aside(document: Json) -> None:
    """Move each cause's reference to an attempt of another document into `ext`."""
    ids = {attempt["id"] for attempt in document["attempts"]}
    for attempt in document["attempts"]:
        if (ref := attempt["cause"].get("ref")) and ref not in ids:
            document["run"]["ext"].setdefault(PART, {}).setdefault("causes", {})[attempt["id"]] = ref
            attempt["cause"] = _without(attempt["cause"], "ref")


def put_causes_back(document: Json) -> Json:
    """Undo `set_causes_aside`. Returns the `PART` entry, which it removes from `ext`."""
    aside: Json = document["run"]["ext"].pop(PART, {})
    for attempt in document["attempts"]:
        if ref := aside.get("causes", {}).get(attempt["id"]):
            attempt["cause"]["ref"] = ref
    return aside


def joined(data: bytes, store: Store) -> bytes:
    """A run's own document with its parts put back. It goes on listing those that are missing."""
    if PARTS.encode() not in data:
        return data
    whole: Json = from_json(data)
    ext = whole["run"]["ext"]
    missing = dict.fromkeys(ext.pop(PARTS, ()))
    put_causes_back(whole)
    for part in _stored(list(missing), store):
        del missing[part["run"]["id"]]
        aside = put_causes_back(part)
        whole["attempts"] += part["attempts"]
        whole["nodes"] = list({node["id"]: node for node in part["nodes"] + whole["nodes"]}.values())
        for kind in _KINDS:
            _add(whole, kind, [*_items(part, kind), *aside.get("links", {}).get(kind, ())])
    whole["edges"] = _acyclic(list({encode(edge): edge for edge in whole["edges"]}.values()))
    whole["attempts"].sort(key=itemgetter("started_at", "n"))
    _items(whole, "signals").sort(key=itemgetter("observed_at"))
    _items(whole, "events").sort(key=itemgetter("at"))
    if missing:
        ext[PARTS] = list(missing)
    return encode(whole)


def facts_in_parts(part_ids: list[str], segment: str, store: Store) -> int:
    """How many of a segment's facts these parts account for."""
    counts = (part["run"]["ext"][PART].get("segments", {}) for part in _stored(reversed(part_ids), store))
    return next((each[segment] for each in counts if segment in each), 0)


def _acyclic(edges: list[Json]) -> list[Json]:
    """Drop `dep` and `fan_in` edges that form a cycle. Each part was only checked by itself."""
    pairs = list({(edge["from"], edge["to"]): None for edge in edges if edge["kind"] in _ORDERING})
    kept = set(without_cycles(pairs, [source for source, _ in pairs]))
    return [edge for edge in edges if edge["kind"] not in _ORDERING or (edge["from"], edge["to"]) in kept]


def _stored(part_ids: Iterable[str], store: Store) -> Iterator[Json]:
    for part_id in part_ids:
        if data := store.read(names.document_name(names.derived_run_id(part_id))):
            yield from_json(data)


def _empty_part(whole: Json) -> Json:
    run = _without(whole["run"], "ended_at", "signals")
    run["ext"] = {v.ENDING: "paused", v.CONTINUES: run["id"], PART: {}}
    nodes = [_without(node, "state") for node in whole["nodes"]]
    return {**_without(whole, *_KINDS), "run": run, "nodes": nodes, "edges": [], "attempts": []}


def _items(document: Json, kind: str) -> list[Json]:
    items: list[Json] = (document["run"] if kind == "signals" else document).get(kind, [])
    return items


def _add(document: Json, kind: str, items: list[Json]) -> None:
    if items:
        (document["run"] if kind == "signals" else document).setdefault(kind, []).extend(items)


def _references(item: Json) -> Iterator[tuple[str, str]]:
    attempts = (*map(item.get, _ATTEMPT_FIELDS), *item.get("writers", ()), *item.get("consumers", ()))
    yield from (("attempt", each) for each in attempts if each)
    yield from (("artifact", item[field]) for field in ("artifact", "supersedes") if field in item)


def _with_artifacts_renamed(item: Json, suffix: str) -> Json:
    fields = ("id", "supersedes") if "producer" in item else ("artifact",)
    return item | {field: fit(item[field] + suffix) for field in fields if field in item}


def _without(record: Json, *fields: str) -> Json:
    return {field: value for field, value in record.items() if field not in fields}
