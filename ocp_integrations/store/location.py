"""The `output` option: a folder or an object store's URL."""

import os

DEFAULT_OUTPUT = "ocp-runs"


def checked_location(location: str | os.PathLike[str]) -> str:
    """A folder is made absolute at once, so that a host that changes directory does not move it."""
    text = os.fspath(location)
    if not text or "\0" in text or "://" in text:
        raise ValueError(f"output must be a folder, not {text!r}")
    return os.path.abspath(os.path.expanduser(text))
