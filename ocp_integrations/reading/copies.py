"""Which documents are copies of one run, which are its parts, and which only share its id.

Writers never look into the archive. So after a run is archived its name is free again, and a late
verdict, a recovered journal or a reused id can each put a document there. They are told apart by their
segments: each process that works on a run gives its facts a random name.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from ocp_integrations.document import vocabulary as v
from ocp_integrations.reading.continuations import joined
from ocp_integrations.reading.parse import parse
from ocp_integrations.reading.records import RunExt
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import File, StoredDocument

# A writer that finds a run's name taken stores its segment as `<segment>c`, in the run `<id>-<segment>`.
_MOVED = re.compile(r"([0-9a-f]{12}(?:r\d+)?)c+")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class WholeRun(NamedTuple):
    """One run, with all that is stored of it."""

    run: RunRecord  # its parts joined
    parts: list[StoredDocument]
    copies: list[StoredDocument]  # the documents that only repeat `parts`
    is_merged: bool = False  # a part has signals from its copies, and so differs from what is stored

    @property
    def documents(self) -> list[StoredDocument]:
        return self.parts + self.copies


@dataclass
class Resolved:
    runs: list[WholeRun] = field(default_factory=list)
    clashes: list[StoredDocument] = field(default_factory=list)  # other producers' runs with a taken id
    repeated: int = 0  # copies, other than a run's own that is both loose and archived


def ids_of(run: RunRecord) -> tuple[str, ...]:
    """A document's id, then those of other documents that may be parts or copies of the same run."""
    ids = (run.id,) if run.continues is None else (run.id, run.continues)
    segments = _ext(run).segments
    for segment in segments if isinstance(segments, dict) else ():
        moved = segment.endswith("c") and _MOVED.fullmatch(segment)
        if moved and run.id.endswith(suffix := f"-{moved[1]}"):
            return (*ids, run.id.removesuffix(suffix))
    return ids


def families(members: Iterable[tuple[str, ...]]) -> Iterator[list[int]]:
    """Group members that share an id, directly or through others, and give each group's positions."""
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while (above := leaders.get(name, name)) != name:
            leaders[name] = leaders.get(above, above)
            name = above
        return name

    members = list(members)
    for own, *others in members:
        for other in others:
            leaders[leader(other)] = leader(own)
    groups = defaultdict(list)
    for position, (own, *_) in enumerate(members):
        groups[leader(own)].append(position)
    return iter(groups.values())


def resolve(documents: list[StoredDocument]) -> Resolved:
    """The runs that some documents make up. Joining changes the parts' records, so call it once."""
    result = Resolved()
    if len(documents) == 1:
        result.runs.append(WholeRun(documents[0].run, documents, []))
        return result
    for family in families(ids_of(each.run) for each in documents):
        originals = _originals([documents[at] for at in family], result)
        for lineage in _lineages(originals):
            parts = [each.with_late_signals() for each in lineage]
            run = joined([part.run for part in parts]) if len(parts) > 1 else parts[0].run
            copies = [copy for each in lineage for copy in each.copies]
            is_merged = any(part is not each.document for part, each in zip(parts, lineage, strict=True))
            result.runs.append(WholeRun(run, parts, copies, is_merged))
    return result


@dataclass(eq=False)
class _Original:
    document: StoredDocument
    copies: list[StoredDocument] = field(default_factory=list)

    @property
    def run(self) -> RunRecord:
        return self.document.run

    def with_late_signals(self) -> StoredDocument:
        """The document with the late signals of all its copies, since a verdict may have gone to any one."""
        own = self.document.content
        others = (each.content.data for each in self.copies if each.content.data != own.data)
        late = {str(signal["id"]): signal for data in others for signal in _late_signals(data)}
        if not late:
            return self.document
        document = json.loads(own.data)
        signals = document["run"].get("signals") or []
        for signal in signals:
            late.pop(str(signal.get("id")), None)
        if not late:
            return self.document
        document["run"]["signals"] = [*signals, *late.values()]
        data = json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
        return self.document._replace(content=own._replace(data=data), run=parse(data, self.run.location))


def _originals(family: list[StoredDocument], result: Resolved) -> list[_Original]:
    """The fullest of each set of copies."""
    originals: list[_Original] = []
    by_id: dict[tuple[str | None, str], _Original] = {}
    by_segment: dict[str, list[_Original]] = defaultdict(list)
    for document in sorted(family, key=_fullness, reverse=True):
        run = document.run
        segments = [_unmoved(segment) for segment in _segments(run)]
        sharing = (each for segment in segments for each in by_segment[segment])
        original = next((each for each in sharing if _repeats(run, each.run)), None)
        namesake = by_id.get((run.producer, run.id))
        if original is None and namesake and not (segments and _segments(namesake.run)):
            if not _beginning(namesake.run).startswith(_beginning(run)):  # a snapshot may have no attempt
                result.clashes.append(document)
                continue
            original = namesake
        if original is None:
            originals.append(original := _Original(document))
            by_id.setdefault((run.producer, run.id), original)
            for segment in segments:
                by_segment[segment].append(original)
        else:
            original.copies.append(document)
    for original in originals:
        sources = {each.source for each in (original.document, *original.copies)}
        loose = sum(isinstance(source, File) for source in sources)
        result.repeated += max(loose, len(sources) - loose) - 1
    return originals


def _lineages(originals: list[_Original]) -> Iterable[list[_Original]]:
    """Each run with its continuations. Runs that continue each other in a circle stay apart."""
    by_id = defaultdict(list)
    for each in sorted(originals, key=_start):
        for run_id in {each.run.id, *(copy.run.id for copy in each.copies)}:
            by_id[each.run.producer, run_id].append(each)
    children: dict[object, list[_Original]] = defaultdict(list)
    lineages: dict[object, list[_Original]] = defaultdict(list)
    for each in originals:
        if each.run.continues is None:
            lineages[each].append(each)
        elif namesakes := by_id.get(key := (each.run.producer, each.run.continues)):
            # Of the runs that had that id, it continues the last one to begin before it.
            earlier = [other for other in namesakes if _start(other) <= _start(each)]
            parent = earlier[-1] if earlier else namesakes[0]
            if (
                parent.run.id != each.run.continues
                and _ext(each.run).part is not None
                and not _segments(each.run)
            ):
                parent.copies += [each.document, *each.copies]  # older attempts of a copy
            else:
                children[parent].append(each)
        else:
            lineages[key].append(each)
    for lineage in lineages.values():
        for each in lineage:
            lineage += children.pop(each, ())
    return [*lineages.values(), *([each] for circle in children.values() for each in circle)]


def _start(original: _Original) -> datetime:
    return original.run.started or _LONG_AGO


def _fullness(document: StoredDocument) -> tuple[object, ...]:
    run = document.run
    is_lost = run.ending == "lost"
    facts = sum(_segments(run).values()) - is_lost  # recovery adds one, to say that the writer died
    has_ended = run.document.run.ended_at is not None
    size = (facts, has_ended and not is_lost, has_ended, len(run.attempts), len(run.signals))
    is_original = document.name == run.id + v.DOCUMENT_SUFFIX
    return (run.continues is None, *size, -len(run.id), is_original, isinstance(document.source, File))


def _repeats(run: RunRecord, other: RunRecord) -> bool:
    """Whether two documents with a segment in common hold the same work.

    Release 0.1 gave that same name to the mere remainder of a segment, which is no copy.
    """
    if run.id == other.id:
        return True
    if _segments(run).keys().isdisjoint(_segments(other)):
        starts = {each.started_at for each in other.attempts}
        is_whole = run.continues is None or bool(_ext(other).parts)
        return is_whole or any(each.started_at in starts for each in run.attempts)
    return False


def _beginning(run: RunRecord) -> str:
    return f"{run.document.run.started_at} {run.attempts[0].id if run.attempts else ''}"


def _segments(run: RunRecord) -> dict[str, int]:
    """How many facts of each segment the document holds. Other producers' have none."""
    segments = _ext(run).segments
    listed = segments.items() if isinstance(segments, dict) else ()
    return {name: facts for name, facts in listed if isinstance(facts, int)}


def _ext(run: RunRecord) -> RunExt:
    return run.document.run.ext or RunExt()


def _unmoved(segment: str) -> str:
    return moved[1] if (moved := _MOVED.fullmatch(segment)) else segment


def _late_signals(data: bytes) -> list[v.Json]:
    """The signals that a user gave, which are those that can come after a run has ended."""
    signals = json.loads(data)["run"].get("signals") or ()
    return [each for each in signals if each.get("source") == {"kind": "user"} and "id" in each]
