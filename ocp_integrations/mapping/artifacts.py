"""Files that attempts wrote and read. Paths only, never content."""

from msgspec import Struct, field

from ocp_integrations.document.text import PATH_LENGTH, TEXT_LENGTH, fit, timestamp
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import ArtifactTouched
from ocp_integrations.mapping.names import Names
from ocp_integrations.mapping.records import Attempt


class _Version(Struct):
    id: str
    path: str
    first_write_at: int
    earlier: "_Version | None"
    number: int
    writes: list[Attempt] = []
    reads: list[Attempt] = []


class Artifacts(Struct):
    _versions: list[_Version] = []
    _latest: dict[str, _Version] = {}
    _names: Names = field(default_factory=Names)

    def touch(self, attempt: Attempt, fact: ArtifactTouched) -> Json:
        """Record a read or a write, and return its event.

        A file that no attempt wrote gets only events, since an OCP artifact needs a writer.
        """
        version = self._latest.get(fact.path)
        if not fact.read:
            if version is None or version.reads:
                number = version.number + 1 if version else 1
                version = _Version(self._names.fresh(fact.path), fact.path, fact.at, version, number)
                self._versions.append(version)
                self._latest[fact.path] = version
            version.writes.append(attempt)
        elif version is not None and any(writer is not attempt for writer in version.writes):
            version.reads.append(attempt)
        return {
            "type": "artifact_read" if fact.read else "artifact_written",
            "node": attempt.node,
            "attempt": attempt.id,
            "detail": fit(fact.path, TEXT_LENGTH),
        }

    def records(self) -> list[Json]:
        return [_record(version) for version in self._versions]

    def flows(self) -> list[tuple[Attempt, Attempt, str]]:
        """A (producer, reader, artifact id) triple for each reader of each artifact."""
        return [
            (version.writes[0], reader, version.id)
            for version in self._versions
            for reader in dict.fromkeys(version.reads)
        ]


def _record(version: _Version) -> Json:
    record = {
        "id": version.id,
        "path": fit(version.path, PATH_LENGTH),
        "kind": {"value": None, "tier": "reported"},
        "producer": version.writes[0].id,
        "writers": [attempt.id for attempt in dict.fromkeys(version.writes)],
        "consumers": [attempt.id for attempt in dict.fromkeys(version.reads)],
        "first_write_at": timestamp(version.first_write_at),
        "n_writes": len(version.writes),
        "n_reads": len(version.reads),
        "version": version.number,
    }
    if version.earlier:
        record["supersedes"] = version.earlier.id
    return record
