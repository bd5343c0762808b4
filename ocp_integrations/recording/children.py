"""The model requests of a child process, which count in the run that started it.

Parent and children share a temporary file. Each child appends its request facts to it, one line of JSON each,
and the run reads them whenever its spend is asked for. The run deletes the file when it ends.
"""

import os
import pickle
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple
from weakref import WeakSet

from msgspec import json
from msgspec.structs import replace

from ocp_integrations._guard import guarded
from ocp_integrations.cost.tokens import Reply
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import Carried, RequestEnded, RequestSent
from ocp_integrations.recording import attaching, context
from ocp_integrations.recording.blocking import call_blocking
from ocp_integrations.recording.bookkeeping import after_fork
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.options import LIMIT_OPTIONS
from ocp_integrations.recording.process import before_flush
from ocp_integrations.recording.requests import Request
from ocp_integrations.storage.draft import State

_decode = json.Decoder(RequestSent | RequestEnded).decode_lines
_with_children: WeakSet[LiveRun] = WeakSet()
after_fork(_with_children.clear)


class SharedFile:
    def __init__(self, path: str, offset: int = 0) -> None:
        self.path, self.offset = path, offset

    @guarded
    def read_into(self, run: LiveRun, *, then_delete: bool = False) -> bool:
        """Whether there were new facts."""
        with run.locked():
            facts = [] if run.is_inherited else call_blocking(self._read, then_delete)
            run.draft.facts.extend(facts)
        if facts:
            run.has_work = True
        return bool(facts)

    def close(self, run: LiveRun) -> None:
        """The run has ended. From now on its children are outside any run."""
        run.children = None
        if self.read_into(run, then_delete=True):
            run.save_if_closed()

    def _read(self, then_delete: bool) -> list[Any]:
        lines = b""
        with suppress(FileNotFoundError):  # the run has ended
            with open(self.path, "rb") as file:
                file.seek(self.offset)
                lines = file.read()
            if then_delete:
                os.remove(self.path)
        lines = lines[: lines.rfind(b"\n") + 1]
        self.offset += len(lines)
        return _decode(lines)


class _Handover(NamedTuple):
    path: str
    offset: int
    step_key: int | None
    options: Json
    spent: Json | None  # the run's totals up to `offset`, if it has a limit


class _ParentsRun(LiveRun):
    """Stands for the parent's run in a child. Its limits count what the run had spent, and all children."""

    def __init__(self, handover: _Handover) -> None:
        super().__init__(handover.options)
        self.draft.state = State.OFF  # the parent stores it
        self.holds.append(self)
        if handover.spent:
            self.tell(Carried(self.now(), {}, handover.spent))
        self.handover, self.children = handover, SharedFile(handover.path, handover.offset)
        self.tell = self._send_to_parent

    def _send_to_parent(self, fact: object, /) -> None:
        if isinstance(fact, RequestSent):
            fact = replace(fact, step=self.handover.step_key)
        if isinstance(fact, RequestSent | RequestEnded):
            with suppress(FileNotFoundError), open(self.handover.path, "r+b", 0, opener=_appending) as file:
                file.write(json.encode(fact) + b"\n")


def _appending(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_APPEND)


_parents: _ParentsRun | None = None


def parents_run() -> LiveRun | None:
    """In a child process, the run that started it, until that ends."""
    return _parents if _parents and call_blocking(os.path.exists, _parents.handover.path) else None


@guarded
def hand_over() -> bytes | None:
    """What a process that is started from here needs for `take_over`. None outside any run."""
    run, step_key = context.whereabouts()
    if run is None or not run.draft.options["watch_clients"]:
        return pickle.dumps(_parents.handover) if _parents and run is None else None
    has_limit = not LIMIT_OPTIONS.isdisjoint(run.draft.options)
    run.earlier_facts()
    try:
        with run.locked():
            shared = run.children = run.children or call_blocking(_new_file)
            spent, offset = asdict(run.totals()) if has_limit else None, shared.offset
    except OSError:
        Request(run, step_key, None, None, None, by_hand=True).end(Reply(partial=True, gap="child_process"))
        return None
    _with_children.add(run)
    before_flush(_read_all)
    names = run.draft.options.keys() & {"output", "prices", "watch_clients", *LIMIT_OPTIONS}
    options = {name: run.draft.options[name] for name in names}
    return pickle.dumps(_Handover(shared.path, offset, step_key, options, spent))


@guarded
def take_over(handover: bytes | None) -> None:
    """Call this in a new process, with what `hand_over` gave its parent."""
    global _parents
    _parents = None if handover is None else _ParentsRun(pickle.loads(handover))
    if _parents is not None:
        attaching.attach_meter(_parents)


def _new_file() -> SharedFile:
    import tempfile  # slow to import, and most programs start no child

    descriptor, path = tempfile.mkstemp(prefix="ocp-children-")
    os.close(descriptor)
    return SharedFile(path)


def _read_all() -> None:
    """For a run that is still open when the process exits."""
    for run in list(_with_children):
        if run.children and run.is_open:
            run.children.read_into(run)
