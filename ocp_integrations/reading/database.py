"""SQL over an archive's files, with DuckDB. DuckDB never touches the network: we read buckets for it."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from glob import escape
from typing import TYPE_CHECKING, Any

from ocp_integrations.reading.archive_table import SCHEMA_VERSION, TableFile, require_extra
from ocp_integrations.reading.selection import Selection
from ocp_integrations.reading.sources import DayFile
from ocp_integrations.reading.workers import threaded

if TYPE_CHECKING:
    import pyarrow as pa

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "preserve_insertion_order": False,
    "enable_external_file_cache": False,
    "temp_directory": "",  # else it would spill runs into the working folder
}
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_NESTING = frozenset(("list", "element", "key_value", "key", "value"))


class Database:
    """The table `runs`, with the columns `file_index` and `file_row_number` added. Use it in a `with`.

    A statement may read `runs` once. It raises `ChangedError` if a file was replaced meanwhile.
    """

    def __init__(self, files: Sequence[DayFile]) -> None:
        require_extra(os.path.dirname(os.path.dirname(files[0].location)))
        import duckdb

        self.files = files
        self._stack = ExitStack()
        self._connection = self._stack.enter_context(duckdb.connect(config=_SETTINGS))
        self._connection.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
        # DuckDB takes only paths that are UTF-8.
        self._streams = any(file.tree.is_remote or _NOT_UTF8.search(_path(file)) for file in files)
        self._opened: list[TableFile] = []

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def rows(self, statement: str) -> list[Any]:
        import duckdb

        try:
            if self._streams:
                self._connection.register("runs", self._stream(statement).__arrow_c_stream__())
            else:
                self._connection.execute(f"CREATE OR REPLACE VIEW runs AS {self._local_scan()}")
            found = self._connection.execute(statement).fetchall()
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(str(error).partition("\n")[0]) from None
        except duckdb.Error as error:
            self._check_unchanged()
            cause = str(error).partition("\n")[0]
            raise ValueError(f"the archive is damaged, or from a later release: {cause}") from None
        self._check_unchanged()
        return found

    def keep(self, name: str, query: str) -> None:
        """Hold a query's rows in memory, for later statements."""
        self.rows(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")

    @contextmanager
    def limited(self, memory: str) -> Iterator[None]:
        """In this block, a statement that needs more memory raises `MemoryError`."""
        self.rows(f"SET memory_limit = {text(memory)}")
        try:
            yield
        finally:
            self._connection.execute("SET memory_limit = '80%'")

    def rules_versions(self) -> dict[DayFile, int]:
        """The rules version of each file that has rows. Raises for a file from a later release."""
        versions = {}
        for at, schema, rules in self.rows(
            "SELECT file_index, max(schema_version), max(rules_version) FROM runs GROUP BY ALL"
        ):
            if schema > SCHEMA_VERSION:
                raise ValueError(f"{self.files[at].location} is from a later release; upgrade to read it")
            versions[self.files[at]] = rules
        return versions

    def _local_scan(self) -> str:
        paths = ", ".join(text(escape(_path(file))) for file in self.files)
        scan = f"read_parquet([{paths}], hive_partitioning = false)"
        return f"SELECT *, file_index, file_row_number FROM {scan}"

    def _check_unchanged(self) -> None:
        for file in () if self._streams else self.files:
            file.tree.open(file.name, file.version).close()

    def _stream(self, statement: str) -> "pa.RecordBatchReader":
        """Stream the columns that the statement mentions.

        They are held compressed, and decoded as it reads.
        """
        import pyarrow as pa

        self._opened = self._opened or list(map(self._stack.enter_context, threaded(TableFile, self.files)))
        words = {"id", *_NESTING, *re.findall(r"\w+", statement)}
        leaves = [leaf for leaf in self._opened[0].leaves if words.issuperset(leaf.split("."))]
        list(threaded(lambda each: each.prefetch(leaves), self._opened))

        def numbered(table: "pa.Table", position: int, first_row: int) -> "pa.Table":
            rows = range(first_row, first_row + len(table))
            table = table.append_column("file_index", pa.repeat(position, len(table)))
            return table.append_column("file_row_number", pa.array(rows, pa.int64()))

        def batches() -> Iterator["pa.RecordBatch"]:
            for position, each in enumerate(self._opened):
                for group, first_row in enumerate(each.first_rows[:-1]):
                    yield from numbered(each.read(group, leaves), position, first_row).to_batches()

        empty = self._opened[0].parquet.read_row_groups([], leaves, use_threads=False)
        return pa.RecordBatchReader.from_batches(numbered(empty, 0, 0).schema, batches())


def _path(file: DayFile) -> str:
    return os.path.abspath(file.location)


# Values are written into statements, since DuckDB imports pandas to look at a bound parameter.


def text(value: str) -> str:
    quoted = value.encode(errors="backslashreplace").decode().replace("'", "''")
    return "('" + quoted.replace("\0", "' || chr(0) || '") + "')"


def timestamp(time: datetime) -> str:
    return f"TIMESTAMP '{time.astimezone(UTC).replace(tzinfo=None).isoformat()}'"


def listed(values: Iterable[str]) -> str:
    """A subquery of texts for `IN`, which streams. With `EXISTS`, DuckDB would hold all the rows."""
    as_json = text(json.dumps(list(values), ensure_ascii=False))
    return f"""(SELECT unnest(from_json({as_json}, '["VARCHAR"]')))"""


def table(rows: Sequence[Mapping[str, object]], types: Mapping[str, str]) -> str:
    """A subquery with these rows, whose columns have these SQL types."""
    as_json = json.dumps(rows, ensure_ascii=False, default=lambda time: f"{time:%Y-%m-%d %H:%M:%S}")
    return f"(SELECT unnest(from_json({text(as_json)}, {text(json.dumps([types]))}), recursive := true))"


def label(key: str) -> str:
    return f"labels[{text(key)}]"


def selected(selection: Selection) -> str:
    """The condition for the runs that a selection keeps."""
    conditions = [
        f"{label(key)} IN ({', '.join(map(text, values))})" if values else "false"
        for key, values in selection.labels.items()
    ]
    if selection.since:
        conditions.append(f"started >= {timestamp(selection.since)}")
    if selection.until:
        conditions.append(f"started < {timestamp(selection.until)}")
    return " AND ".join(conditions) or "true"
