"""Run ids, and the name of every file in an output.

    <run id>.ocp.json                   a run's document
    <run id>-<segment>.ocp.json         work that this document could not take: a continuation
    <run id>-part-<digest>.ocp.json     older attempts of a long run, or a hint (see `hints`)
    .ocp/aliases/<id>                   the runs that a resume of this id may mean, the newest last
    .ocp/locks/<digit>                  held to change a file
    .ocp/<owner>.lock                   held by a live process that has files here
    .ocp/<owner>.journal                its open runs
    .ocp/<owner>.<time>-<key>.pending   a finished run that is not stored yet

For a URL, the last three are in the spool. An owner is `<host>-<token>`.
"""

import re
import socket
import time
from functools import lru_cache

from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import DOCUMENT_SUFFIX

WORK_FOLDER = ".ocp"
ALIASES = f"{WORK_FOLDER}/aliases"
ARCHIVE_TABLE = "archive/_table.json"
JOURNAL_SUFFIX, PENDING_SUFFIX, LOCK_SUFFIX = ".journal", ".pending", ".lock"
STAGED_SUFFIX = ".ocp-staged"

# The look-ahead excludes the names that Windows reserves for devices.
_RUN_ID = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,119}")
_MAX_STEM = 100


def new_run_id(at_us: int, segment: str) -> str:
    """A new run's id. Its `z` tells readers that the writer leaves `hints`, so its time can be trusted."""
    return f"{_second(at_us // 1_000_000)}-{at_us % 1_000_000 // 10:05d}z-{segment}"


def derived_run_id(foreign_id: str) -> str:
    """A run id for another tool's trace or flow id: always the same, and safe as a file name anywhere."""
    return foreign_id if _RUN_ID.fullmatch(foreign_id) else f"run-{digest(foreign_id, 32)}"


def spellings_of(given_id: str) -> list[str]:
    """The ids that a user's id may be stored under: itself, then any derived one, as for `ORD-12`."""
    return list(dict.fromkeys((given_id, derived_run_id(given_id))))


def continuation_id(run_id: str, segment: str) -> str:
    return f"{_stem(run_id)}-{segment}"


def part_id(run_id: str, content_hash: str) -> str:
    return f"{_stem(run_id)}-part-{content_hash[:12]}"


def document_name(run_id: str) -> str:
    return run_id + DOCUMENT_SUFFIX


def alias_name(run_id: str) -> str:
    return f"{ALIASES}/{run_id}"


def alias_targets(content: bytes | None) -> list[str]:
    return [derived_run_id(line.strip('"')) for line in (content or b"").decode(errors="replace").split()]


def alias_content(targets: list[str]) -> bytes:
    return "\n".join(f'"{run_id}"' for run_id in targets).encode()


def lock_name(name: str) -> str:
    """The lock for a file. All files share 16, so none is ever removed and unrelated writers seldom meet."""
    return f"{WORK_FOLDER}/locks/{digest(name.lower(), 1)}"


def pending_suffix(key: str) -> str:
    """The end of a spooled run's file name. These sort by time, so a pause is stored before its resume."""
    return f".{time.time_ns():020d}-{key}{PENDING_SUFFIX}"


def this_host() -> str:
    return digest(socket.gethostname())


def owner_of(name: str) -> str:
    return name.partition(".")[0]


def _stem(run_id: str) -> str:
    return run_id if len(run_id) <= _MAX_STEM else digest(run_id, 32)


@lru_cache(maxsize=1)
def _second(epoch_seconds: int) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(epoch_seconds))
