"""Callbacks for each stored document: `on_document`, and the sinks that are added, such as metrics."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from ocp_integrations import _forks
from ocp_integrations._guard import guarded, ignoring, raise_if_hosts
from ocp_integrations._trouble import warn_once
from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX, Json
from ocp_integrations.storage.greenlets import call_host
from ocp_integrations.storage.location import Store, is_url
from ocp_integrations.storage.tree import TOMBSTONE

if TYPE_CHECKING:
    from ocp_integrations.document.models import Document

Source = Literal["run", "signal", "recovery"]


class Change(Struct):
    """One write of a run's document.

    When a long run is split, `after` still has all that `before` had. What is stored in its place is `own`,
    and beside it the `parts`, each a file's name and its bytes.
    """

    before: bytes | None
    after: bytes
    source: Source = "run"
    own: bytes | None = None
    parts: tuple[tuple[str, bytes], ...] = ()

    @property
    def documents(self) -> list[bytes]:
        return [*(data for _, data in self.parts), self.own or self.after]


Sink = Callable[[Change, Json], object]


class Writes:
    """Writes to a store, and keeps each change that went through until it is published.

    A write can succeed and still report failure. Make the retry through the same object, which then
    recognises its own bytes.
    """

    def __init__(self, store: Store, source: Source = "run") -> None:
        self.store, self._source = store, source
        self.changes: list[Change] = []
        self._unsure: dict[str, Change] = {}
        # The parts that are not yet known to be listed, each with the name of its run's document.
        self._parts: dict[str, str] = {}

    def create(self, name: str, change: Change) -> bool:
        """Write a new document. False when the name is taken."""
        is_retry = name in self._unsure
        self._unsure.setdefault(name, change)
        if self.store.create(name, self._prepare(name, change)):
            del self._unsure[name]
            self._went_through(change)
            return True
        if not (is_retry or is_url(self.store.locate(name))):  # an object store's client retries by itself
            del self._unsure[name]
        return False

    def update(self, name: str, edit: Callable[[bytes | None], Change | None]) -> None:
        """Edit a stored document. `edit` is given its bytes, and may be called more than once."""

        def edited(stored: bytes | None) -> bytes | None:
            unsure = self._unsure.pop(name, None)
            if unsure and unsure.documents[-1] == stored:
                self._went_through(unsure)
            change = edit(stored)
            if change is None:
                return None
            self._unsure[name] = change
            return self._prepare(name, change)

        self.store.update(name, edited)
        if name in self._unsure:
            self._went_through(self._unsure.pop(name))

    def remove_unlisted_parts(self) -> None:
        """Remove the parts of writes that lost a race, which other tools would count beside the winner's."""
        for part, name in self._parts.copy().items():
            with ignoring(PermissionError):  # our own reader ignores such a part anyway
                listing = self.store.read(name) or TOMBSTONE  # an archived run may list it
                if not (
                    listing.startswith(TOMBSTONE) or part.removesuffix(DOCUMENT_SUFFIX).encode() in listing
                ):
                    self.store.remove(part)
            del self._parts[part]

    def publish(self, options: Json) -> None:
        while self.changes:
            change = self.changes.pop(0)
            change.source = self._source
            call_host(partial(_notify_sinks, change, options))

    def _prepare(self, name: str, change: Change) -> bytes:
        """Store a change's parts first, so that no document lists a missing one.

        Returns the document's bytes.
        """
        for part, data in change.parts:
            self._parts[part] = name
            self.store.create(part, data)
        return change.own or change.after

    def _went_through(self, change: Change) -> None:
        self.changes.append(change)
        for part, _ in change.parts:
            self._parts.pop(part, None)


def add_sink(sink: Sink) -> None:
    """Have `sink(change, options)` called once for each write that this process wins, on any thread."""
    _sinks.setdefault(sink, guarded(sink))


def _notify_sinks(change: Change, options: Json) -> None:
    for sink in tuple(_sinks.values()):
        sink(change, options)


def call_on_document(change: Change, options: Json) -> None:
    if (callback := options.get("on_document")) is not None and change.source == "run":
        _call_with_documents(callback, change)


@guarded
def _call_with_documents(callback: "Callable[[Document], object]", change: Change) -> None:
    for data in change.documents:
        document = _document_class().model_validate_json(data)
        try:
            callback(document)
        except Exception as error:
            raise_if_hosts(error)
            message = "Your on_document callback raised %s. The document is stored; catch errors in it."
            warn_once(("on_document", type(error)), message, type(error).__name__)


@cache
def _document_class() -> "type[Document]":
    with _forks.delayed():
        from ocp_integrations.document.models import Document
    return Document


_sinks: dict[Sink, Sink] = {call_on_document: call_on_document}
