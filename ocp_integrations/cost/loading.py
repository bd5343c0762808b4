"""Loads the genai-prices table in the background, during the host's first run."""

import os
import threading
from contextlib import suppress
from importlib import import_module

_LONGEST_FORK_WAIT_SECONDS = 30
_first_call = threading.Lock()


def start_loading() -> None:
    """Load the price table in the background, once. Whoever needs it sooner waits on the import."""
    # The package's small part imports libraries that the host uses too. Imported by another thread, they
    # could be seen half made: `openai` looks into `sys.modules["httpx2"]` without waiting.
    import genai_prices  # noqa: F401

    if not _first_call.acquire(blocking=False):
        return
    # Not a daemon: one that is stopped inside an extension module can abort the process at exit.
    loader = threading.Thread(target=_load, name="ocp-prices", daemon=False)
    try:
        loader.start()
    except RuntimeError:  # no new threads, as at exit
        return

    def finish_loading() -> None:
        """Wait before a fork, or the child inherits import locks that no thread will release."""
        if loader.is_alive():
            loader.join(_LONGEST_FORK_WAIT_SECONDS)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=finish_loading)


def _load() -> None:
    with suppress(Exception):  # the first quote tries again
        import_module("ocp_integrations.cost.table")
