"""The work folder: journals of open runs, and finished runs that wait to be stored.

A file's name begins with its owner's. A process holds the lock `<owner>.lock` for as long as it has files
there, so whoever gets that lock knows that the owner is dead, whatever became of its pid.
"""

import errno
import os
import stat
from functools import cache
from typing import NamedTuple

from ocp_integrations import _forks
from ocp_integrations._guard import ignoring
from ocp_integrations.document.text import digest
from ocp_integrations.storage import names
from ocp_integrations.storage.folder import Folder, Pace
from ocp_integrations.storage.location import Destination, is_url
from ocp_integrations.storage.names import JOURNAL_SUFFIX, LOCK_SUFFIX, PENDING_SUFFIX, owner_of


class _Claim:
    """An owner's lock, which is released with its last file.

    Threads coordinate without a mutex, so that a signal handler cannot deadlock: one that adds a file then
    checks `is_closing`, and one that sets `is_closing` then checks the files.
    """

    def __init__(self, folder: Folder, owner: str) -> None:
        self.folder, self.owner = folder, owner
        self.files: set[str] = set()
        self.is_closing = False
        self.lock = folder.lock(owner + LOCK_SUFFIX)

    def add(self, name: str) -> bool:
        self.files.add(name)
        if self.is_closing:
            self.drop(name)
            return False
        if not os.path.exists(self.folder.locate(self.owner + LOCK_SUFFIX)):  # someone deleted the folder
            self.lock.release()
            self.lock = self.folder.lock(self.owner + LOCK_SUFFIX)
        return True

    def drop(self, name: str) -> None:
        self.files.discard(name)
        self.is_closing = self.is_closing or not self.files
        if self.is_closing and not self.files:
            self.lock.release()
            self.folder.remove(self.owner + LOCK_SUFFIX)


class OwnFile(NamedTuple):
    claim: _Claim
    name: str

    @property
    def folder(self) -> Folder:
        return self.claim.folder

    def remove(self) -> None:
        self.folder.remove(self.name)
        self.disown()

    def disown(self) -> None:
        """Leave the file to another process's recovery."""
        self.claim.drop(self.name)


class Spool:
    """This process's view of one destination's work folder."""

    def __init__(self, destination: Destination, pace: Pace | None = None) -> None:
        self._destination, self._pace = destination, pace
        self._token = os.urandom(4).hex()
        self._claim: _Claim | None = None

    def folder(self) -> Folder:
        output, spool = self._destination
        if not is_url(output):
            return Folder(os.path.join(output, names.WORK_FOLDER), self._pace)
        return Folder(os.path.join(spool or _private_folder(), digest(output, 16)), self._pace)

    def keep(self, suffix: str, data: bytes, replacing: OwnFile | None = None) -> OwnFile:
        """Write or replace a file that no one else touches while this process lives."""
        folder, claim = self.folder(), self._claim
        while claim is None or not claim.add(claim.owner + suffix):
            owner = f"{names.this_host()}-{self._token}{os.urandom(4).hex()}"
            claim = self._claim = _Claim(folder, owner)
        file = OwnFile(claim, claim.owner + suffix)
        try:
            folder.write(file.name, data)
        except BaseException:
            if file != replacing:
                file.remove()
            raise
        if replacing and replacing != file:
            replacing.remove()
        return file

    def files_of_others(self) -> list[str]:
        """Other processes' files.

        Finished runs come first, since one may be the pause that a journal resumes, or a journal's own end.
        """
        found = [name for name in self.folder().names() if f"-{self._token}" not in owner_of(name)]
        pending = [name for name in found if name.endswith(PENDING_SUFFIX)]
        pending.sort(key=lambda name: name.partition(".")[2])
        return pending + [name for name in found if name.endswith(JOURNAL_SUFFIX)]

    def is_held(self, name: str) -> bool:
        """Whether the file's owner is alive. This creates no file, since a reader may lack permission."""
        folder, lock_name = self.folder(), owner_of(name) + LOCK_SUFFIX
        if os.path.exists(folder.locate(lock_name)):
            try:
                # wait a little: another reader may hold it for an instant
                folder.lock(lock_name, 0.005).release()
            except OSError as error:
                return isinstance(error, BlockingIOError)
        # with no lock, the owner is dead unless it has just removed its file
        return not os.path.exists(folder.locate(name))


def waiting_for(output: str, spool_folder: str | None = None) -> int:
    """How many files hold runs that `ocp recover` would store: spooled runs, and dead processes' journals."""
    spool = Spool((output, spool_folder))
    with ignoring(OSError):
        found = spool.files_of_others()
        return sum(name.endswith(PENDING_SUFFIX) or not spool.is_held(name) for name in found)
    return 0


def _private_folder() -> str:
    """The default spool. Another user must neither read our runs there nor plant runs for us to upload."""
    if not hasattr(os, "geteuid"):  # on Windows, each user has a temporary folder of their own
        return os.path.join(_temporary_folder(), "ocp-spool")
    path = os.path.join(_temporary_folder(), f"ocp-spool-{os.geteuid()}")
    with ignoring(FileExistsError):
        os.mkdir(path, 0o700)
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(errno.EACCES, "it is not private to this user", path)
    return path


@cache
def _temporary_folder() -> str:
    with _forks.delayed():
        import tempfile

        return tempfile.gettempdir()
