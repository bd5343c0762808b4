"""Replacing a day's file with one that has more rows, or fewer. Readers see the old file or the new."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from ocp_integrations.reading import flat
from ocp_integrations.reading.archive_table import SCHEMA_VERSION, TableFile, row_of, schema
from ocp_integrations.reading.copies import WholeRun, resolve
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import DayFile, File
from ocp_integrations.storage.tree import ARCHIVE, Tree

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

# Fetching one run decodes the documents of its whole row group.
_GROUP_BYTES = 48 * 1024 * 1024
_BATCH_BYTES = 4 * 1024 * 1024
_TEXT = "documents.list.element.json"
_SELDOM_REPEATS = re.compile(r"id|started|last_active|.*usd|.*seconds|documents\..*")


class RowKey(NamedTuple):
    """Identifies a row. The id alone is not enough, since it may have been used twice."""

    id: str
    started: datetime | None  # in UTC, with no zone

    @classmethod
    def of(cls, run: RunRecord) -> "RowKey":
        started = run.started
        return cls(run.id, started and started.astimezone(UTC).replace(tzinfo=None))


class UnchangedError(Exception):
    """Raise it in a `rewriting` block to leave the file as it is."""


class Rewrite:
    """What is to change in a day's file.

    Attributes:
        dropped: The rows of the old file to leave out. The others follow the added ones.
        added: How many rows were added.
    """

    def __init__(self, writer: "pq.ParquetWriter", modes: set[int]) -> None:
        self.dropped: set[RowKey] = set()
        self.added = 0
        self._rows: list[tuple[Any, ...]] = []
        self._rows_bytes = 0
        self._tables: list[pa.Table] = []
        self._writer, self._modes = writer, modes

    def add(self, whole: WholeRun) -> None:
        self.added += 1
        self._modes.update(part.content.mode for part in whole.parts if isinstance(part.source, File))
        self._rows.append(row_of(whole.run, whole.parts))
        self._rows_bytes += sum(len(part.content.data) for part in whole.parts)
        if self._rows_bytes >= _BATCH_BYTES:
            self._convert()

    def finish(self, old: TableFile | None) -> None:
        self._convert()
        if old is not None:
            for group in range(len(old.groups)):
                self._copy(old, group)
        self._convert()
        self._flush()

    def _copy(self, old: TableFile, group: int) -> None:
        keys = old.read(group, ["id", "started", "schema_version", "rules_version"]).to_pydict()
        if max(keys["schema_version"], default=0) > SCHEMA_VERSION:
            raise ValueError(f"{old.file.location} is from a later release; upgrade to change it")
        kept = [key not in self.dropped for key in zip(keys["id"], keys["started"], strict=True)]
        if not any(kept):
            return
        if set(keys["rules_version"]) == {flat.VERSION} and old.leaves == leaves():
            old.prefetch(old.leaves, [group])
            self._hold(old.read(group).cast(schema()).filter(kept))
            return
        rows = [old.first_rows[group] + at for at, is_kept in enumerate(kept) if is_kept]
        for documents in old.documents(rows):
            for whole in resolve(documents).runs:
                self.add(whole)

    def _convert(self) -> None:
        import pyarrow as pa

        if self._rows:
            self._hold(pa.Table.from_struct_array(pa.array(self._rows, pa.struct(schema()))))
            self._rows, self._rows_bytes = [], 0

    def _hold(self, table: "pa.Table") -> None:
        if sum(each.nbytes for each in self._tables) + table.nbytes > _GROUP_BYTES:
            self._flush()
        self._tables.append(table)

    def _flush(self) -> None:
        import pyarrow as pa

        if self._tables:
            self._writer.write_table(pa.concat_tables(self._tables))
            self._tables = []


@contextmanager
def rewriting(file: DayFile) -> Iterator[Rewrite]:
    """Rewrite a day's file. Raises `ChangedError`, with nothing changed, if it has a newer version."""
    modes: set[int] = set()  # the permissions of the added documents
    with ExitStack() as stack:
        target = stack.enter_context(file.tree.replacing(file.name, file.version, modes))
        rewrite = Rewrite(stack.enter_context(parquet_writer(target)), modes)
        yield rewrite
        rewrite.finish(None if file.version is None else stack.enter_context(TableFile(file)))


def parquet_writer(target: IO[bytes]) -> "pq.ParquetWriter":
    import pyarrow.parquet as pq

    small = [leaf for leaf in leaves() if leaf != _TEXT]
    return pq.ParquetWriter(
        target,
        # No two versions of a file may be equal, since a bucket tells versions apart by their checksum.
        schema().with_metadata({"ocp.write": os.urandom(8).hex()}),
        compression="zstd",
        compression_level=9,
        use_dictionary=[leaf for leaf in small if not _SELDOM_REPEATS.fullmatch(leaf)],
        write_statistics=[leaf for leaf in small if leaf not in ("configuration", "setup")],
    )


def day_file(tree: Tree, folder: str, day: str) -> DayFile:
    """A day's file, at its present version."""
    return DayFile(tree, f"{folder}{ARCHIVE}/day={day}/runs.parquet", None).newest()


def row_keys(file: DayFile) -> Collection[RowKey]:
    with TableFile(file) as table:
        groups = (table.read(at, ["id", "started"]).to_pydict().values() for at in range(len(table.groups)))
        return {RowKey(*key) for columns in groups for key in zip(*columns, strict=True)}


@cache
def leaves() -> list[str]:
    """The paths of the schema's Parquet columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_metadata(schema(), sink)
    columns = pq.read_metadata(pa.BufferReader(sink.getvalue())).schema
    return [columns.column(at).path for at in range(len(columns))]
