"""A stored run, to add a verdict, score or event to from any process."""

import json
import os
import re
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from pydantic_core import to_json

from ocp_integrations._guard import ignoring
from ocp_integrations.document.text import now_us, timestamp
from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX, LATE, Json
from ocp_integrations.recording.options import ambient_options, overlay
from ocp_integrations.recording.recorder import installed_options
from ocp_integrations.recording.signals import Signals, check_against_rule
from ocp_integrations.storage import open_store, parts, service
from ocp_integrations.storage.bucket import names_a_document
from ocp_integrations.storage.location import Store, checked_location, is_url
from ocp_integrations.storage.names import ARCHIVE_TABLE, document_name, spellings_of
from ocp_integrations.storage.sinks import Change, Writes
from ocp_integrations.storage.tree import ARCHIVE, TOMBSTONE

if TYPE_CHECKING:
    from ocp_integrations.document.models import Document

# An id may come from a client, so it must never be able to name a path.
_PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}")
_UPLOAD_WAIT_SECONDS = 30


class UnknownRunError(LookupError):
    """`open_run` found no stored run with this id.

    Examples:
        >>> try:
        ...     ocp.open_run(run_id).verdict("helpful", True)
        ... except ocp.UnknownRunError:
        ...     raise HTTPException(404) from None
    """


class _ArchivedMeanwhile(Exception):
    pass


class StoredRun(Signals):
    """A run that `open_run` found. Each call stores at once, and keeps what other writers have added.

    An archived run can be opened too, with the archive extra. Its first signal brings its file back.

    Attributes:
        id: The run's id.
        path: Its document's path or URL.

    Examples:
        >>> stored = ocp.open_run(run_id)
        >>> stored.score("stars", 4)
        >>> stored.document.run.signals
    """

    def __init__(self, location: str, name: str) -> None:
        self._location, self._store, self._name = location, open_store(location), name
        self.path: Path | str = self._store.locate(name) if is_url(location) else Path(location, name)
        self.id: str = self._parse(self._read())["run"]["id"]

    def __repr__(self) -> str:
        return f"<StoredRun {self.id}>"

    @property
    def document(self) -> "Document":
        """The document as it is stored now."""
        from ocp_integrations.document.models import Document

        data = self._read()
        document = self._parse(data)
        if data and parts.PARTS in document["run"].get("ext", ()):
            document = self._parse(data := parts.joined(data, self._store))
            if parts.PARTS in document["run"]["ext"]:
                archived = cast(Store, SimpleNamespace(read=self._archived().get))
                document = self._parse(parts.joined(data, archived))
        return Document.model_validate(document)

    @property
    def rule(self) -> Json | None:
        """The run's acceptance rule, as it is stored."""
        rule: Json | None = self._parse(self._read())["run"].get("acceptance_rule")
        return rule

    def add_all(self, signals: list[Json]) -> None:
        """Store all of these signals in one write, or raise and store none."""
        writes = Writes(self._store, "signal")
        is_stored = False
        while not is_stored:
            name, data = self._loose()
            archived = self._archived().get(self._name) if data is None else None
            self._parse(archived if data is None else data)
            with ignoring(_ArchivedMeanwhile):
                writes.update(name, partial(self._with_signals, signals, archived))
                is_stored = True
        with ignoring(ValueError, OSError):  # a bad variable must not fail a signal that is stored
            writes.publish(overlay(installed_options(), ambient_options()))

    def _add(self, signal: Json) -> None:
        self.add_all([signal])

    def _read(self) -> bytes | None:
        if (data := self._loose()[1]) is None:
            # A run that has only just ended in this process may still be on its way.
            service.current.wait_for_queued(self._name, _UPLOAD_WAIT_SECONDS)
            data = self._loose()[1]
        return self._archived().get(self._name) if data is None else data

    def _loose(self) -> tuple[str, bytes | None]:
        """The file name to store the run under, and its content. Names with a tombstone are skipped."""
        name, copies = self._name, count(1)
        while (data := self._store.read(name)) and data.startswith(TOMBSTONE):
            name = document_name(f"{self._name.removesuffix(DOCUMENT_SUFFIX)}.{next(copies)}")
        return name, data

    def _archived(self) -> dict[str, bytes]:
        """The run's archived documents by name.

        A signal for one goes into a loose copy, which readers prefer.
        """
        if is_url(self._location):  # a recorder's credentials may not allow a listing
            has_archive = self._store.read(ARCHIVE_TABLE) is not None
        else:
            has_archive = os.path.isdir(self._store.locate(ARCHIVE))
        if not has_archive:
            return {}
        from ocp_integrations.reading.archived import archived_documents

        return archived_documents(self._location, self._name)

    def _with_signals(self, new: list[Json], archived: bytes | None, stored: bytes | None) -> Change | None:
        stored = archived if stored is None else stored
        if stored is None or stored.startswith(TOMBSTONE):
            raise _ArchivedMeanwhile
        document = self._parse(stored)
        if document["ocp"] in ("0.1", "0.2"):
            raise ValueError(f"{self.path} is OCP {document['ocp']}, which has no signals; migrate it to 0.3")
        run = document["run"]
        for signal in new:
            check_against_rule(signal, run.get("acceptance_rule"))
        signals = run.setdefault("signals", [])
        if not new or any(each.get("id") == new[0]["id"] for each in signals):
            return None  # an upload that was reported as failed had gone through
        # The last verdict of a name counts, so a slow clock here must not put these first.
        ours = (each["observed_at"] for each in signals if each.get("observed_at", "").endswith("Z"))
        observed_at = max([timestamp(now_us()), *ours])
        signals += [{**signal, "observed_at": observed_at, "ext": {LATE: True}} for signal in new]
        capabilities = document.get("producer", {}).get("capabilities", {})
        if capabilities.get("signals") is False:
            capabilities["signals"] = True
        return Change(stored, to_json(document))

    def _parse(self, data: bytes | None) -> Json:
        if data is None:
            raise UnknownRunError(f"there is no run at {self.path}")
        try:
            document: Json = json.loads(data)
            document["ocp"], document["run"]["id"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ValueError(f"{self.path} is not an OCP run document") from None
        return document


def open_run(run: str | os.PathLike[str], *, output: str | os.PathLike[str] | None = None) -> StoredRun:
    """Open a stored run from any process, to add a verdict, a score or an event.

    Args:
        run: An id, or the `Path` of a document. A string is only ever an id, so it may come from a client.
        output: The folder or URL in which to find the id. Default: `OCP_OUTPUT`, else `ocp-runs`.

    Raises:
        UnknownRunError: If there is no such run.

    Examples:
        >>> ocp.open_run(run_id).verdict("thumbs_up", True)
    """
    if not isinstance(run, str):
        path = Path(run).resolve()
        if path.is_dir():
            raise UnknownRunError(f"{path} is a folder, not a run's document")
        return StoredRun(str(path.parent), path.name)
    location = checked_location(output) if output else ambient_options()["output"]
    for spelling in filter(_PLAIN_ID.fullmatch, spellings_of(run)):
        with ignoring(UnknownRunError):
            return StoredRun(location, document_name(spelling))
    advice = "" if _PLAIN_ID.fullmatch(run) else "; to open a file, pass a pathlib.Path"
    raise UnknownRunError(f"there is no run {run[:80]!r} in {location}{advice}")


def open_named_run(name: str, *, output: str | None = None) -> StoredRun:
    """For a command line, where the user's own words may be an id, a document's path or its URL."""
    if is_url(name) and names_a_document(name):
        location, _, file = checked_location(name).rpartition("/")
        return StoredRun(location, file)
    return open_run(Path(name) if name.endswith(".json") else name, output=output)
