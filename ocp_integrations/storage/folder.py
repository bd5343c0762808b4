"""Files in a local folder, never seen half written. Several users can share one."""

import errno
import os
import time
from _thread import LockType
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ocp_integrations._guard import ignoring, raise_if_hosts
from ocp_integrations.storage import names
from ocp_integrations.storage.greenlets import new_lock
from ocp_integrations.storage.location import Edit
from ocp_integrations.storage.locks import Lock

T = TypeVar("T")

SLOW_SECONDS = 1.0
_LOCK_WAIT_SECONDS = 5
_DEBRIS_AGE_SECONDS = 600
_WRITE = os.O_WRONLY | getattr(os, "O_BINARY", 0)
_NEW = _WRITE | os.O_CREAT | os.O_EXCL
_UNNAMED = getattr(os, "O_TMPFILE", 0)  # Linux only
# How a mounted bucket, or a network share, says that it lacks an operation.
_UNSUPPORTED = frozenset((errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EPERM, errno.EXDEV))


class Pace:
    """Times a folder's operations.

    It counts as stalled from one slow operation until a write is quick again.
    """

    def __init__(self) -> None:
        self._was_slow = False
        self._under_way: dict[LockType, float] = {}  # when each operation began

    @property
    def is_stalled(self) -> bool:
        if self._was_slow or not self._under_way:
            return self._was_slow
        late = time.monotonic() - SLOW_SECONDS
        return any(began <= late and running.locked() for running, began in self._under_way.copy().items())

    def time(self, operation: Callable[..., T], *args: object, is_write: bool = False) -> T:
        running, began = new_lock(), time.monotonic()
        try:
            with running:  # a signal handler's exception can skip the `pop` below, but not this release
                self._under_way[running] = began
                return operation(*args)
        finally:
            self._under_way.pop(running, None)
            is_slow = time.monotonic() - began >= SLOW_SECONDS
            if is_slow or is_write:
                self._was_slow = is_slow


class Folder:
    def __init__(self, path: str, pace: Pace | None = None) -> None:
        self.path = path
        self._timed = (pace or Pace()).time

    def locate(self, name: str) -> str:
        return f"{self.path}{os.sep}{name}"

    def read(self, name: str) -> bytes | None:
        with ignoring(FileNotFoundError):
            return self._timed(_read, self.locate(name))
        return None

    def create(self, name: str, data: bytes) -> bool:
        try:
            self._timed(_publish, self.locate(name), data, False, is_write=True)
        except FileExistsError as error:
            raise_if_hosts(error)
            return False
        return True

    def write(self, name: str, data: bytes) -> None:
        self._timed(_publish, self.locate(name), data, True, is_write=True)

    def update(self, name: str, edit: Edit) -> None:
        with self.locked(name):
            stored = self.read(name)
            if stored is None:
                data = edit(None)
                if data is None or self.create(name, data):
                    return
                stored = self.read(name)  # `create` takes no lock, so another writer came first
            if (data := edit(stored)) is not None:
                self.write(name, data)

    def locked(self, name: str) -> Lock:
        """The lock that `update` holds for this name."""
        return self.lock(names.lock_name(name), _LOCK_WAIT_SECONDS)

    def lock(self, file_name: str, wait_seconds: float = 0) -> Lock:
        return self._timed(Lock, partial(_open_lock, self.locate(file_name)), wait_seconds)

    def append(self, name: str, data: bytes) -> None:
        """Add to a file that exists."""
        self._timed(lambda: _write_and_close(os.open(self.locate(name), _WRITE | os.O_APPEND), data))

    def remove(self, name: str) -> None:
        """Remove a file. This never raises, since one that stays is only litter."""
        with ignoring(OSError):
            self._timed(os.unlink, self.locate(name))

    def names(self) -> list[str]:
        with ignoring(FileNotFoundError, NotADirectoryError):
            return self._timed(os.listdir, self.path)
        return []

    def is_debris(self, name: str) -> bool:
        """Whether a temporary file is so old that its writer must have left it behind."""
        with ignoring(OSError):
            return time.time() - os.stat(self.locate(name)).st_mtime > _DEBRIS_AGE_SECONDS
        return False

    def sweep(self) -> None:
        """Remove what killed writers had staged."""
        for name in self.names():
            if name.endswith(names.STAGED_SUFFIX) and self.is_debris(name):
                self.remove(name)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _publish(path: str, data: bytes, replace: bool) -> None:
    """Write a file under a temporary name or none, then move it into place, keeping any old permissions."""
    is_alias = names.ALIASES in path
    if _UNNAMED and not (replace or is_alias) and _link_unnamed(path, data):
        return
    folder, former = os.path.dirname(path), None
    if replace:
        with ignoring(FileNotFoundError):
            former = os.stat(path)
    staged = f"{folder}{os.sep}.{os.urandom(8).hex()}{names.STAGED_SUFFIX}"
    try:
        descriptor = _open_new(staged, 0o600 if former else 0o666)
        # An alias gets its folder's permissions, since every user's resume must be able to follow it.
        _write_and_close(descriptor, data, former or (os.stat(folder) if is_alias else None))
        if not (_rename(staged, path) if replace else _link(staged, path)):
            # Such a mount is an object store, where a file appears whole when it is closed.
            os.unlink(staged)
            _write_and_close(
                os.open(path, _WRITE | os.O_CREAT | os.O_TRUNC if replace else _NEW, 0o666), data
            )
    except BaseException:
        with ignoring(OSError):
            os.unlink(staged)
        raise


def _link_unnamed(path: str, data: bytes) -> bool:
    """Write an unnamed file (`O_TMPFILE`) and link it to `path`. False if that cannot be done here.

    It is quicker than a temporary name, and a kill leaves nothing behind.
    """
    try:
        descriptor = _open_new(f"{path.rpartition('/')[0]}/.", 0o666, _WRITE | _UNNAMED)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
            # Without a `dir_fd`, older Pythons link to the symbolic link itself.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise_if_hosts(error)
        return False
    return True


def _link(staged: str, path: str) -> bool:
    """Move a file to a name that is free. False if the file system can neither link nor rename."""
    with ignoring(OSError):  # the name is taken, or the file system has no hard links
        os.link(staged, path)
        os.unlink(staged)
        return True
    if os.path.lexists(path):
        raise FileExistsError(path)
    return _rename(staged, path)


def _rename(staged: str, path: str) -> bool:
    try:
        os.replace(staged, path)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return False
    return True


def _open_new(path: str, mode: int, flags: int = _NEW) -> int:
    try:
        return os.open(path, flags, mode)
    except FileNotFoundError as error:
        raise_if_hosts(error)
    _make_folder(os.path.dirname(path))
    return os.open(path, flags, mode)


def _open_lock(path: str) -> int:
    """Open or make a lock file that whoever may write in the folder can take, whatever its maker's umask."""
    try:
        with ignoring(FileNotFoundError):
            return os.open(path, os.O_RDWR)
    except PermissionError as error:
        raise_if_hosts(error)
        return os.open(path, os.O_RDONLY)  # enough on a local disk
    with ignoring(FileExistsError):
        descriptor = _open_new(path, 0o666, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        _copy_access(descriptor, os.stat(os.path.dirname(path)))
        return descriptor
    return os.open(path, os.O_RDWR)


def _make_folder(path: str) -> None:
    """Make a folder. Our own folders inside an output get the output's permissions, and no more."""
    parent = os.path.dirname(path)
    is_ours = names.WORK_FOLDER in (os.path.basename(path), os.path.basename(parent))
    if is_ours and not os.path.isdir(parent):
        _make_folder(parent)
    # a dangling link raises this too, which callers would take for a document that exists
    with ignoring(FileExistsError):
        os.makedirs(path)
        if is_ours and hasattr(os, "fchown"):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                # The sticky bit would keep users from replacing each other's aliases.
                _copy_access(descriptor, os.stat(parent), 0o2777 if path.endswith(names.ALIASES) else 0o3777)
            finally:
                os.close(descriptor)


def _copy_access(descriptor: int, model: os.stat_result, bits: int = 0o666) -> None:
    """Give a new file the owner, group and permissions of `model`, as far as this user may."""
    if not hasattr(os, "fchown"):  # on Windows, a file has those of its folder
        return
    mode, made = model.st_mode & bits, os.fstat(descriptor)
    if (made.st_uid, made.st_gid) != (model.st_uid, model.st_gid):
        for owner, group in ((-1, model.st_gid), (model.st_uid, -1)):
            with ignoring(OSError):
                os.fchown(descriptor, owner, group)
        if os.fstat(descriptor).st_gid != model.st_gid:  # our own group gets only what everyone had
            mode = mode & ~0o070 | (mode & 0o007) << 3
    with ignoring(OSError):  # some mounts have no permissions
        os.fchmod(descriptor, mode)


def _write_and_close(descriptor: int, data: bytes, access: os.stat_result | None = None) -> None:
    try:
        if access:
            _copy_access(descriptor, access)
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)
