"""Documents in a local folder, never seen half written."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX

_LOCK_TIMEOUT_SECONDS = 10


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def locate(self, run_id: str) -> str:
        return f"{self.path}{os.sep}{run_id}{DOCUMENT_SUFFIX}"

    def ids(self, prefix: str = "") -> list[str]:
        names = (path.name for path in Path(self.path).glob(f"{prefix}*{DOCUMENT_SUFFIX}"))
        return sorted(name.removesuffix(DOCUMENT_SUFFIX) for name in names)

    def read(self, run_id: str) -> bytes | None:
        return _read(self.locate(run_id))

    def create(self, run_id: str, data: bytes) -> bool:
        """Store a new document. False when the id is taken."""
        path = self.locate(run_id)
        staged = _stage(path, data)
        try:
            os.link(staged, path)
        except FileExistsError:
            return False
        except OSError:  # a file system without hard links
            return self.update(run_id, lambda stored: data if stored is None else None)
        finally:
            os.unlink(staged)
        return True

    def update(self, run_id: str, change: Callable[[bytes | None], bytes | None]) -> bool:
        return update_file(self.locate(run_id), change)


def update_file(path: str, change: Callable[[bytes | None], bytes | None]) -> bool:
    """Replace a file with `change(its content)` under the folder's lock. False when `change` gives None."""
    from filelock import FileLock

    with FileLock(os.path.join(os.path.dirname(path), ".lock"), timeout=_LOCK_TIMEOUT_SECONDS):
        data = change(_read(path))
        if data is not None:
            os.replace(_stage(path, data), path)
    return data is not None


def _read(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        return None


def _stage(path: str, data: bytes) -> str:
    staged = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        try:
            _write(staged, data)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _write(staged, data)
    except BaseException:
        with suppress(OSError):
            os.unlink(staged)
        raise
    return staged


def _write(path: str, data: bytes) -> None:
    with open(path, "xb") as file:
        file.write(data)
