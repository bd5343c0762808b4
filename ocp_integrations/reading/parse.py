"""Parses bytes or a dictionary into a run, or says why they are not one."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

import msgspec

from ocp_integrations.document.vocabulary import PRODUCER_NAME
from ocp_integrations.reading.adapters import adopt_split
from ocp_integrations.reading.records import Document
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.storage import parts
from ocp_integrations.storage.folder import Folder
from ocp_integrations.storage.tree import START_BYTES

VERSIONS = ("0.1", "0.2", "0.3", "0.4")
MAX_BYTES = 64 * 1024 * 1024  # for other producers' documents
MAX_DEPTH = 200  # decoding, comparing, printing and pickling all recurse

_OUR_PRODUCER = re.compile(rb'"producer"\s*:\s*\{\s*"name"\s*:\s*"%s"' % PRODUCER_NAME.encode())
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes: one level in, or one out
_ALL_ELSE = bytes(set(range(256)) - set(b'[{]}"'))
# Not strict, because JSON Schema counts 12.0 as an integer.
_decode = msgspec.json.Decoder(Document, strict=False).decode


class UnreadableError(ValueError):
    """The input is not a run that can be read. The message gives the cause.

    Examples:
        >>> try:
        ...     run = read_run("notes.json")
        ... except UnreadableError as cause:
        ...     print(cause)
    """


class _Envelope(msgspec.Struct):
    ocp: Any = None
    kind: Any = None


def read_run(source: str | os.PathLike[str] | bytes | Mapping[str, Any]) -> RunRecord:
    """Read one run of any producer.

    Args:
        source: A file's path, its bytes, or a document as a dictionary.

    Raises:
        UnreadableError: If it is not a run that can be read.

    Examples:
        >>> read_run("ocp-runs/chat-1.ocp.json").spend.usd
    """
    if isinstance(source, Mapping):
        return parse(msgspec.json.encode(source))
    if isinstance(source, bytes):
        if len(source) > MAX_BYTES:
            check_large(source)
        return parse(source)
    path = os.fspath(source)
    run = parse(data := read_file(path), path)
    if run.document.run.ext and run.document.run.ext.parts:  # a long run's older attempts lie beside it
        with suppress(OSError, ValueError, LookupError, TypeError):
            return parse(parts.joined(data, Folder(os.path.dirname(path) or ".")), path)
    return run


def read_file(path: str) -> bytes:
    """Read a regular file or a pipe, refusing one that is too large."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                check_large(data)
                data += file.read()
    except OSError as error:
        raise UnreadableError(error.strerror) from None
    return data


def check_large(start: bytes) -> None:
    """Refuse a document past `MAX_BYTES`, unless its first bytes show that this library wrote it."""
    if not _OUR_PRODUCER.search(start, endpos=START_BYTES):
        raise UnreadableError(f"larger than the limit of {MAX_BYTES >> 20} MiB")


def parse(data: bytes, location: str | None = None) -> RunRecord:
    data = data.removeprefix(BOM_UTF8)
    if _is_too_deep(data):
        raise UnreadableError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        document = _decode(data)
    except ValueError as error:
        _check_envelope(data)
        raise UnreadableError(f"not a valid OCP run: {error}") from None
    _check_kind(document.ocp, document.kind)
    run = RunRecord(document, location)
    if run.producer != PRODUCER_NAME:
        for attempt in run.attempts:
            adopt_split(attempt)
    return run


def _is_too_deep(data: bytes) -> bool:
    """Whether the JSON nests past `MAX_DEPTH`. It counts the brackets outside strings, without recursing."""
    # `replace` counts the brackets faster than `count` does.
    openings = 2 * len(data) - len(data.replace(b"{", b"")) - len(data.replace(b"[", b""))
    if openings <= MAX_DEPTH or not data.lstrip().startswith((b"{", b"[")):
        return False
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _ALL_ELSE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return MAX_DEPTH + 1 in accumulate(memoryview(outside_strings).cast("b"))


def _check_envelope(data: bytes) -> None:
    """Raise a plain error if the fault lies in the file as a whole, and not in one field."""
    if not data.strip():
        raise UnreadableError("the file is empty")
    try:
        envelope = msgspec.json.decode(data.decode(), type=_Envelope)
    except UnicodeDecodeError:
        raise UnreadableError("not UTF-8 text") from None
    except msgspec.ValidationError:
        raise UnreadableError("not an OCP document: it is not a JSON object") from None
    except msgspec.DecodeError as error:
        cause = "the JSON is truncated" if "truncated" in str(error) else str(error)
        raise UnreadableError(cause) from None
    _check_kind(envelope.ocp, envelope.kind)


def _check_kind(version: object, kind: object) -> None:
    if version is None:
        raise UnreadableError("not an OCP document: it has no 'ocp' version")
    if version not in VERSIONS:
        raise UnreadableError(
            f"unknown OCP version {version!r:.40}; known are {', '.join(map(repr, VERSIONS))}"
        )
    if kind == "flow":
        raise UnreadableError("an OCP flow, which describes a workflow and is not a run")
