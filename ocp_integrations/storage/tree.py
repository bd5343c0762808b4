"""All the files under a folder or a URL, for the commands that read, archive and delete runs.

Each change names the version of the file that it is based on, and is refused if the file has moved on.
"""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from math import inf
from typing import IO, NamedTuple, Protocol

from ocp_integrations.storage.folder import Folder
from ocp_integrations.storage.names import ARCHIVE_TABLE, WORK_FOLDER

ARCHIVE, _, _MARKER_NAME = ARCHIVE_TABLE.partition("/")
DAY_FILE = re.compile(r"(?:^|/)day=(\d{4}-\d\d-\d\d)/runs\.parquet$")
START_BYTES = 4096
# the start of a tombstone: an object that stands in for a document being removed
TOMBSTONE = b'{"moved_to_archive":'

_STAGED_PREFIX = ".staged-"
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)

Version = Hashable


class ChangedError(OSError):
    """The file is no longer the version that was asked for."""


class TooLargeError(Exception):
    def __init__(self, start: bytes) -> None:
        self.start = start


class Content(NamedTuple):
    data: bytes
    version: Version
    mode: int = 0o666  # permission bits


class Listing(NamedTuple):
    documents: list[str]
    day_files: dict[str, Version]
    problems: list[tuple[str, str]]  # a location, and why it cannot be read
    outputs: list[str]  # the folders that a recorder has, or may have, written to


class Tree(Protocol):
    """Names are relative to `root`, with forward slashes."""

    root: str
    is_remote: bool

    def locate(self, name: str) -> str: ...

    def listing(self, under: str = "") -> Listing:
        """List files at any depth, skipping hidden ones. `under` is empty or ends with a slash."""

    def names(self, under: str) -> list[str]:
        """The names of all the files in one folder, whatever they hold."""

    def written(self, name: str) -> float:
        """An epoch time at or after the last write, which copying or restoring a file cannot set back."""

    def read(self, name: str, limit: float = inf) -> Content:
        """Read a whole file. Raises `FileNotFoundError`, or `TooLargeError` past `limit` bytes."""

    def open(self, name: str, version: Version) -> IO[bytes]:
        """Open a file to read parts of it.

        It raises `ChangedError` rather than give another version's bytes.
        """

    def replacing(
        self, name: str, version: Version, modes: Iterable[int]
    ) -> AbstractContextManager[IO[bytes]]:
        """A file that takes the place of `version` (None for no file) when the block ends without an error.

        It gets no permission that the old file or one of `modes` lacks. Raises `ChangedError`.
        """

    def remove(self, name: str, version: Version) -> bool:
        """Remove a document. False, with nothing removed, if a writer has changed it or it is gone."""

    def erase(self, name: str) -> None:
        """Remove a file whatever it holds."""

    def maintaining(self, folder: str) -> AbstractContextManager[None]:
        """The lock to hold while runs are archived or deleted. A bucket has none, and relies on versions."""


class LocalTree:
    is_remote = False

    def __init__(self, root: str) -> None:
        self.root = root
        self._prefix = os.path.join(root, "")

    def locate(self, name: str) -> str:
        return self._prefix + name.replace("/", os.sep)

    def listing(self, under: str = "") -> Listing:
        found = Listing([], {}, [], [])
        folders = [under]
        while folders:
            folder = folders.pop()
            try:
                folders += self._list_folder(folder, found)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                found.problems.append((self.locate(folder), error.strerror or "cannot be listed"))
        return found

    def _list_folder(self, folder: str, found: Listing) -> list[str]:
        subfolders = []
        with os.scandir(self.locate(folder) or ".") as entries:
            for entry in entries:
                name = entry.name
                if name[0] == ".":
                    if name == WORK_FOLDER:
                        found.outputs.append(folder)
                elif name[-5:].lower() == ".json" and entry.is_file():
                    if name != _MARKER_NAME:
                        found.documents.append(folder + name)
                # An archive may be a link to a larger disk; any other link could lead in a circle.
                elif entry.is_dir(follow_symlinks=folder + name == ARCHIVE):
                    subfolders.append(f"{folder}{name}/")
                elif name.lower().endswith(".json"):  # reading a pipe could wait for ever
                    found.problems.append((entry.path, "not a regular file"))
                elif DAY_FILE.search(entry.path.replace(os.sep, "/")):
                    with suppress(FileNotFoundError):
                        found.day_files[folder + name] = _version(os.stat(entry))
        return subfolders

    def names(self, under: str) -> list[str]:
        return [under + name for name in Folder(self.locate(under)).names()]

    def written(self, name: str) -> float:
        try:
            status = os.stat(self.locate(name))
        except OSError:
            return inf
        return max(status.st_mtime, status.st_ctime)

    def read(self, name: str, limit: float = inf) -> Content:
        descriptor = os.open(self.locate(name), _READ_FLAGS)  # a file object would double the cost
        try:
            status = os.fstat(descriptor)
            if status.st_size > limit:
                raise TooLargeError(os.read(descriptor, START_BYTES))
            data = os.read(descriptor, status.st_size)
            while len(data) < status.st_size and (more := os.read(descriptor, status.st_size - len(data))):
                data += more
        finally:
            os.close(descriptor)
        return Content(data, _version(status), status.st_mode)

    def version(self, name: str) -> Version:
        """The file's version, or None if there is no such file."""
        try:
            return _version(os.stat(self.locate(name)))
        except FileNotFoundError:
            return None

    def open(self, name: str, version: Version) -> IO[bytes]:
        with suppress(FileNotFoundError):
            file = open(self.locate(name), "rb")  # noqa: SIM115
            if _version(os.fstat(file.fileno())) == version:
                return file
            file.close()
        raise ChangedError(self.locate(name))

    @contextmanager
    def replacing(self, name: str, version: Version, modes: Iterable[int]) -> Iterator[IO[bytes]]:
        path = self.locate(name)
        folder = os.path.dirname(path)
        os.makedirs(folder, exist_ok=True)
        staged = os.path.join(folder, _STAGED_PREFIX + os.urandom(8).hex())
        try:
            with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())  # the documents are removed next, so a power cut must not lose this
            if self.version(name) != version:
                raise ChangedError(path)
            mode = 0o666 if version is None else os.stat(path).st_mode & 0o666
            for each in modes:
                mode &= each
            os.chmod(staged, mode)
            os.replace(staged, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(staged)
            _remove_if_empty(folder)
        _sync_folder(folder)
        _sync_folder(os.path.dirname(folder))

    def remove(self, name: str, version: Version) -> bool:
        folder, file = os.path.split(self.locate(name))
        with Folder(folder or ".").locked(file):
            if unchanged := self.version(name) == version:
                self.erase(name)
        return unchanged

    def erase(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.locate(name))
        if DAY_FILE.search(name):
            _remove_if_empty(os.path.dirname(self.locate(name)))

    @contextmanager
    def maintaining(self, folder: str) -> Iterator[None]:
        with Folder(self.locate(folder) or ".").lock(f"{WORK_FOLDER}/locks/archive", wait_seconds=inf):
            for parent, _, names in os.walk(self.locate(folder + ARCHIVE)):
                for name in names:
                    if name.startswith(_STAGED_PREFIX):  # its writer held this lock, so it was killed
                        os.unlink(os.path.join(parent, name))
            yield


def _version(status: os.stat_result) -> Version:
    """A file's version. This is enough, since writers never edit a file: they rename a new one over it."""
    return status.st_ino, status.st_mtime_ns, status.st_size


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def _sync_folder(path: str) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
