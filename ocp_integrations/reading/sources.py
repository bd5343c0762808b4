"""Paths, folders and URLs to a list of local files."""

import os
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ocp_integrations.reading.parse import UnreadableError, check_size
from ocp_integrations.store.location import DEFAULT_OUTPUT, is_url

if TYPE_CHECKING:
    from ocp_integrations.store.bucket import RemoteDocument

_DOWNLOAD_THREADS = 16

Files = dict[str, str]  # by location: where to read it locally


class Skipped(NamedTuple):
    path: str
    reason: str


def default_location() -> str:
    return os.environ.get("OCP_OUTPUT", "").strip() or DEFAULT_OUTPUT


class Sources:
    """The files that some locations hold. Raises `FileNotFoundError` for one that is not there.

    Objects are fetched once, into a private temporary folder, because they may be read twice.
    """

    def __init__(self, locations: Iterable[str], newest_objects: int | None = None) -> None:
        self.skipped: list[Skipped] = []
        self.files: Files = {}
        for location in locations:
            if is_url(location):
                self._fetch_all(location, newest_objects)
            else:
                self.files.update((path, path) for path in self._local(os.path.expanduser(location)))

    def _fetch_all(self, url: str, newest: int | None) -> None:
        import shutil
        import tempfile
        import weakref
        from concurrent.futures import ThreadPoolExecutor

        from ocp_integrations.store.bucket import documents_at

        documents = documents_at(url)
        if newest is not None:
            documents = sorted(documents, key=attrgetter("modified"))[-newest:]
        folder = tempfile.mkdtemp(prefix="ocp-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copies = [os.path.join(folder, str(position)) for position in range(len(documents))]
        with ThreadPoolExecutor(_DOWNLOAD_THREADS) as pool:
            for document, copy, trouble in zip(
                documents, copies, pool.map(_fetch, documents, copies), strict=True
            ):
                if trouble is None:
                    self.files[document.url] = copy
                else:
                    self.skipped.append(Skipped(document.url, trouble))

    def _local(self, path: str) -> Iterable[str]:
        if os.path.isdir(path):
            return sorted(self._walk(path))
        if not os.path.exists(path):
            raise FileNotFoundError(f"there is no file or folder {path}")
        return [path]

    def _walk(self, top: str) -> Iterator[str]:
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.name.startswith("."):
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        elif entry.name.lower().endswith(".json"):
                            if entry.is_file():
                                yield entry.path
                            else:  # reading a pipe could wait for ever
                                self.skipped.append(Skipped(entry.path, "not a regular file"))
            except OSError as error:
                self.skipped.append(Skipped(folder, error.strerror or "cannot be listed"))


def _fetch(document: "RemoteDocument", copy: str) -> str | None:
    """The reason, if this one object cannot be had. A store that is away raises."""
    try:
        check_size(document.size)
        data = document.read()
    except (UnreadableError, FileNotFoundError, PermissionError) as error:
        return str(error)
    Path(copy).write_bytes(data)
    return None
