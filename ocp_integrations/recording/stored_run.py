"""A stored run, to add a verdict, score or event to from any process."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_json

from ocp_integrations.document.text import now_us, timestamp
from ocp_integrations.document.vocabulary import LATE, Json
from ocp_integrations.recording.options import ambient_options
from ocp_integrations.recording.signals import Signals, check_against_rule
from ocp_integrations.store.folder import Folder, update_file
from ocp_integrations.store.location import checked_location

if TYPE_CHECKING:
    from ocp_integrations.document.models import Document

# An id may come from a client, so it must never be able to name a path.
_PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}")

Change = Callable[[bytes | None], bytes | None]


class UnknownRunError(LookupError):
    """No stored run has this id."""


class StoredRun(Signals):
    """Each call stores at once, under a lock, and keeps whatever else the document holds."""

    def __init__(
        self, path: Path | str, read: Callable[[], bytes | None], update: Callable[[Change], bool]
    ) -> None:
        self.path = path
        self._read = read
        self._update = update
        self.id: str = self._parse(read())["run"]["id"]

    def __repr__(self) -> str:
        return f"<StoredRun {self.id}>"

    @property
    def document(self) -> "Document":
        from ocp_integrations.document.models import Document

        return Document.model_validate(self._parse(self._read()))

    def _add(self, signal: Json) -> None:
        def with_signal(stored: bytes | None) -> bytes:
            document = self._parse(stored)
            if document["ocp"] in ("0.1", "0.2"):
                raise ValueError(
                    f"{self.path} is OCP {document['ocp']}, which has no signals; migrate it to 0.3"
                )
            run = document["run"]
            check_against_rule(signal, run.get("acceptance_rule"))
            signals = run.setdefault("signals", [])
            # The last verdict of a name counts, so a slow clock here must not put this one first.
            ours = (each["observed_at"] for each in signals if each.get("observed_at", "").endswith("Z"))
            observed_at = max([timestamp(now_us()), *ours])
            signals.append({**signal, "observed_at": observed_at, "ext": {LATE: True}})
            capabilities = document.get("producer", {}).get("capabilities", {})
            if capabilities.get("signals") is False:
                capabilities["signals"] = True
            return to_json(document)

        self._update(with_signal)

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
    """Open a stored run by its id in `output`, or by its `Path`. A string is only ever an id."""
    if not isinstance(run, str):
        path = Path(run).resolve()
        return StoredRun(
            path,
            lambda: path.read_bytes() if path.is_file() else None,
            lambda change: update_file(str(path), change),
        )
    if not _PLAIN_ID.fullmatch(run):
        raise UnknownRunError(f"{run[:80]!r} is not a run id; to open a file, pass a pathlib.Path")
    store = Folder(checked_location(output) if output else ambient_options()["output"])
    return StoredRun(
        Path(store.locate(run)), lambda: store.read(run), lambda change: store.update(run, change)
    )
