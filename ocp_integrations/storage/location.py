"""The `output` option: a folder or an object store's URL."""

import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Protocol

from ocp_integrations import _forks
from ocp_integrations._guard import ignoring

DEFAULT_OUTPUT = "ocp-runs"

_URL = re.compile(r"(s3|gs|az)://[A-Za-z0-9][\w.-]*(/[^/?#\x00-\x1f]+)*")

# A function from a file's present content (None if there is no file) to its new content, or to None to leave
# it.
Edit = Callable[[bytes | None], bytes | None]
Destination = tuple[str, str | None]  # the options `output` and `spool`


class Store(Protocol):
    """Files by name, each written whole or not at all. Trouble with a disk or a network is an `OSError`."""

    def locate(self, name: str) -> str: ...

    def read(self, name: str) -> bytes | None: ...

    def create(self, name: str, data: bytes) -> bool:
        """Write a new file. False when the name is taken."""

    def write(self, name: str, data: bytes) -> None: ...

    def update(self, name: str, edit: Edit) -> None:
        """Apply `edit` with no other writer in between. It may be called more than once."""

    def remove(self, name: str) -> None: ...


def is_url(location: str) -> bool:
    return "://" in location


def checked_location(location: str | os.PathLike[str]) -> str:
    """Validate an output. A folder is made absolute at once, so that a later `chdir` does not move it."""
    text = os.fspath(location)
    if is_url(text):
        return _checked_url(text.rstrip("/"))
    if not text or "\0" in text:
        raise ValueError(f"output must be a folder or a URL, not {text!r}")
    if text.startswith(("s3:/", "gs:/", "az:/")):
        raise ValueError(f"{text!r} is a URL with a slash missing; give a URL as a string, not as a Path")
    return absolute(text)


def absolute(path: str | os.PathLike[str]) -> str:
    path = os.path.expanduser(path)
    return os.path.normpath(path if os.path.isabs(path) else os.path.join(_working_folder(), path))


def _working_folder() -> str:
    """The working folder, or the last one known if it was deleted or the host forbids blocking calls."""
    global _last_working_folder
    with ignoring(Exception):
        _last_working_folder = os.getcwd()
    return _last_working_folder


def _checked_url(url: str) -> str:
    # The error does not quote the URL: a wrong one is often wrong because it holds a key.
    if not _URL.fullmatch(url) or {".", ".."} & set(url.split("/")):
        raise ValueError(
            "output must be a folder, or a URL like s3://bucket/prefix, gs://bucket/prefix or "
            "az://container/prefix; credentials and endpoints go in the environment"
        )
    if not _has_obstore():
        raise ImportError("a URL as output needs the cloud extra: pip install 'ocp-integrations[cloud]'")
    _forks.watch()  # a child must know whether its parent had used obstore
    return url


def _has_obstore() -> bool:
    with ignoring(Exception):  # a server that forbids blocking calls; the first upload then finds out
        return find_spec("obstore") is not None
    return True


_last_working_folder = ""
_working_folder()
