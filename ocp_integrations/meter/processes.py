"""Carries the run into the child processes of `os.fork` and `multiprocessing`, with nothing wrapped."""

import os
import threading
from functools import cache
from typing import Any

from wrapt import register_post_import_hook

from ocp_integrations.shim import guarded, hand_over, take_over

_forking = threading.local()


class ProcessHook:
    """Goes on and off like a `Patch`, and imports nothing."""

    _is_on = False

    def apply(self) -> None:
        self._is_on = True
        _register(self)

    def remove(self) -> None:
        self._is_on = False

    def before_fork(self) -> None:
        _forking.handover = hand_over() if self._is_on else None

    def __reduce__(self) -> tuple[Any, ...]:
        """`multiprocessing` pickles this in the thread that spawns a process, and unpickles it in that."""
        handover = hand_over() if self._is_on else None
        return (_after_spawn, (handover,)) if handover else (type(None), ())


PROCESS_HOOK = ProcessHook()


@cache
def _register(hook: ProcessHook) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=hook.before_fork, after_in_child=_after_fork)

    @guarded
    def add_to_config(module: Any) -> None:
        module.current_process()._config["ocp_integrations"] = hook  # which each new `Process` copies

    register_post_import_hook(add_to_config, "multiprocessing.process")


def _after_fork() -> None:
    take_over(getattr(_forking, "handover", None))


def _after_spawn(handover: bytes) -> ProcessHook:
    take_over(handover)
    return PROCESS_HOOK  # for this process's own children
