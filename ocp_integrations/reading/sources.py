"""Paths, folders and URLs to the documents and the archive's files that they hold."""

import os
from collections.abc import Iterable
from contextlib import suppress
from math import inf
from typing import NamedTuple

from ocp_integrations.reading.parse import MAX_BYTES, UnreadableError, check_large, parse, read_file
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.storage.bucket import names_a_document
from ocp_integrations.storage.location import DEFAULT_OUTPUT, checked_location, is_url
from ocp_integrations.storage.names import derived_run_id, document_name
from ocp_integrations.storage.parts import PARTS
from ocp_integrations.storage.remote_tree import RemoteTree
from ocp_integrations.storage.tree import (
    ARCHIVE,
    DAY_FILE,
    TOMBSTONE,
    Content,
    Listing,
    LocalTree,
    TooLargeError,
    Tree,
    Version,
)

_CACHE_BYTES = 128 * 1024 * 1024


class Skipped(NamedTuple):
    """A file that could not be read, and why.

    Examples:
        >>> for path, reason in report(Corpus()).skipped:
        ...     print(path, reason)
    """

    path: str
    reason: str


class File(NamedTuple):
    """A loose document."""

    tree: Tree
    name: str

    @property
    def location(self) -> str:
        return self.tree.locate(self.name)

    @property
    def base_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def folder(self) -> str:
        """Its folder within the tree: empty, or with a slash at the end."""
        return self.name[: self.name.rfind("/") + 1]

    def content(self) -> Content | None:
        """The file's content, or None if it is gone since it was listed.

        Raises `UnreadableError`, or `OSError` for a bucket.
        """
        try:
            try:
                content = self.tree.read(self.name, MAX_BYTES)
            except TooLargeError as large:
                check_large(large.start)
                content = self.tree.read(self.name)
        except FileNotFoundError:
            return None
        except OSError as error:
            if self.tree.is_remote and not isinstance(error, PermissionError):
                raise
            raise UnreadableError(error.strerror or str(error)) from None
        return None if content.data.startswith(TOMBSTONE) else content

    def document(self) -> "StoredDocument | None":
        content = self.content()
        return content and StoredDocument(self.base_name, content, parse(content.data, self.location), self)


class DayFile(NamedTuple):
    """One version of an archive's file."""

    tree: Tree
    name: str
    version: Version

    @property
    def location(self) -> str:
        return self.tree.locate(self.name)

    @property
    def day(self) -> str:
        path = self.location if self.tree.is_remote else os.path.abspath(self.location).replace(os.sep, "/")
        found = DAY_FILE.search(path)
        assert found is not None
        return found[1]

    def newest(self) -> "DayFile":
        """The file as it is now. Its version is None if it no longer exists."""
        listing = self.tree.listing(self.name[: self.name.rfind("/") + 1])
        return self._replace(version=listing.day_files.get(self.name))


class StoredDocument(NamedTuple):
    name: str  # the file name that it has, or had before it was archived
    content: Content
    run: RunRecord
    source: File | DayFile


class Sources:
    """Lists some locations once. Raises `FileNotFoundError` for one that is not there."""

    def __init__(self, locations: Iterable[str], caching: bool = True) -> None:
        self.skipped: list[Skipped] = []
        self.documents: dict[Tree, list[str]] = {}
        # the trees that were listed, not those opened for a single document
        self._whole_trees: set[Tree] = set()
        self._outputs: list[tuple[Tree, str]] = []
        self._archives: dict[tuple[Tree, str], None] = {}  # the folders to look in for day files
        self._cache_bytes = _CACHE_BYTES if caching else 0
        for location in locations:
            self._add_url(location) if is_url(location) else self._add_path(os.path.expanduser(location))
        if len(self.documents) > 1:
            self._drop_overlaps()
        self.is_remote = any(tree.is_remote for tree in self.documents)

    @classmethod
    def of_archive(cls, output: str) -> "Sources":
        """Only the archive in a folder or at a URL, for which the loose documents need not be listed."""
        sources = cls(())
        tree = RemoteTree(output) if is_url(output) else LocalTree(output)
        sources._add_listing(tree, Listing([], {}, [], []))
        return sources

    def day_files(self) -> list[DayFile]:
        """The archive's files now.

        Ask after reading the documents, so that none that moved meanwhile is missed.
        """
        found = {}
        for tree, folder in self._archives:
            listing = tree.listing(folder)
            for path, reason in listing.problems:
                if not path.lower().endswith(".json"):
                    raise OSError(f"the archive cannot be read, at {path}: {reason}")
            for name, version in listing.day_files.items():
                found[_identity(tree.locate(name))] = DayFile(tree, name, version)
        return sorted(found.values(), key=lambda file: (file.day, file.location))

    def watch_archive(self, tree: Tree, folder: str) -> None:
        """Also look beside the documents of this folder, which may have had no archive when it was listed."""
        if tree in self._whole_trees:
            self._archives[tree, f"{folder}{ARCHIVE}/"] = None

    def outputs(self) -> set[str]:
        """The locations for which runs may be waiting to be stored."""
        return {checked_location(tree.locate(folder) or ".") for tree, folder in self._outputs}

    def folders(self, tree: Tree) -> list[str]:
        """The tree's folders that a recorder or an archiver may be writing to."""
        archives = (folder.removesuffix(f"{ARCHIVE}/") for each, folder in self._archives if each is tree)
        documents = (File(tree, name).folder for name in self.documents[tree] if "/" in name)
        return sorted({*archives, *documents, *(folder for each, folder in self._outputs if each is tree)})

    def _add_url(self, url: str) -> None:
        url = checked_location(url)
        if names_a_document(url):
            url, _, name = url.rpartition("/")
            tree = RemoteTree(url, self._cache_bytes)
            tree.check_exists(name)
            self._add_document(File(tree, name))
        else:
            tree = RemoteTree(url, self._cache_bytes)
            self._add_listing(tree, tree.listing())

    def _add_path(self, path: str) -> None:
        folder, name = os.path.split(path)
        if os.path.isdir(path):
            tree = LocalTree(path)
            self._add_listing(tree, tree.listing())
        elif DAY_FILE.search(os.path.abspath(path).replace(os.sep, "/")) and os.path.isfile(path):
            self._add_path(folder or ".")
        elif os.path.isfile(path):
            self._add_document(File(LocalTree(folder), name))
        elif not os.path.exists(path):
            raise FileNotFoundError(f"there is no file or folder {path}")
        else:
            try:
                self.documents[_Pipe(folder, read_file(path))] = [name]
            except UnreadableError as error:
                self.skipped.append(Skipped(path, str(error)))

    def _add_document(self, file: File) -> None:
        """Add one document and, for a long run, the parts that it lists."""
        names = self.documents[file.tree] = [file.name]
        with suppress(UnreadableError):
            if (content := file.content()) and PARTS.encode() in content.data:
                ext = parse(content.data).document.run.ext
                listed = ext.parts if ext and ext.parts else ()
                names += (document_name(each) for each in listed if derived_run_id(each) == each)

    def _add_listing(self, tree: Tree, listing: Listing) -> None:
        self.documents[tree] = listing.documents
        self._outputs += ((tree, folder) for folder in listing.outputs)
        self.skipped += map(Skipped._make, listing.problems)
        self._whole_trees.add(tree)
        self.watch_archive(tree, "")
        for name in listing.day_files:
            self._archives[tree, "".join(f"{part}/" for part in name.split("/")[:-2])] = None

    def _drop_overlaps(self) -> None:
        seen: set[str] = set()
        for tree, names in self.documents.items():
            root = _identity(tree.root)
            self.documents[tree] = [name for name in names if f"{root}/{name}" not in seen]
            seen.update(f"{root}/{name}" for name in names)


class _Pipe(LocalTree):
    """A pipe's content, kept because a pipe cannot be read twice."""

    def __init__(self, root: str, data: bytes) -> None:
        super().__init__(root)
        self._data = data

    def written(self, name: str) -> float:
        return inf

    def read(self, name: str, limit: float = inf) -> Content:
        return Content(self._data, None)


def default_location() -> str:
    return os.environ.get("OCP_OUTPUT", "").strip() or DEFAULT_OUTPUT


def checked_output(output: str | os.PathLike[str]) -> str:
    """A folder that exists, or a URL that names no single document."""
    location = checked_location(output)
    if names_a_document(location) if is_url(location) else not os.path.isdir(location):
        raise FileNotFoundError(f"there is no folder {location}")
    return location


def _identity(location: str) -> str:
    return location if is_url(location) else os.path.realpath(location)
