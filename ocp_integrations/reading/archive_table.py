"""The archive's table: one Parquet file a day, one row a run. docs/archive.md describes the columns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cache
from importlib.util import find_spec
from itertools import accumulate, product
from operator import attrgetter
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from msgspec import Struct, defstruct, structs

from ocp_integrations.cost.charges import ITEMS
from ocp_integrations.document.text import PATH_LENGTH, fit
from ocp_integrations.reading import flat
from ocp_integrations.reading.copies import ids_of
from ocp_integrations.reading.flat import RunRow, SpendLine, ToolLine
from ocp_integrations.reading.parse import parse
from ocp_integrations.reading.price_patterns import pattern_number, patterns_of
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sources import DayFile, StoredDocument
from ocp_integrations.storage.remote_tree import RemoteFile
from ocp_integrations.storage.tree import Content

if TYPE_CHECKING:
    import pyarrow as pa

SCHEMA_VERSION = 1  # raised when a column goes or changes its meaning; adding one does not raise it


class _Document(Struct):
    name: str
    json: str


class _StoredLine(SpendLine):
    kind: int = 0
    pattern: int | None = None


# `totals` holds a run's lines added up without their keys. Most reports need no more, and so read a quarter
# as much.
_TOTALLED = tuple(name for name in flat.MEASURES if name not in ITEMS)
_Total = defstruct(
    "_Total", [(name, get_type_hints(_StoredLine)[name]) for name in ("kind", "rework", *_TOTALLED)]
)

# Lines add up if they agree on their marks, and on which measures are unknown. A `kind` numbers each such
# combination, since a database groups by one number much faster than by twenty fields.
_MARKS = {
    "part": ("attempt", "model", "more"),
    "price": (None, "known", "missing", "missing_again", "unsplit"),
    "basis": (None, "allocated", "kept"),
    "gap": (None, "lost", "usage", "usage_again"),
    "rework": (False, True),
}
_COMBINATIONS = list(product(*_MARKS.values()))
_NUMBERS = {marks: number for number, marks in enumerate(_COMBINATIONS)}
_marks_of, _totalled_of = attrgetter(*_MARKS), attrgetter(*_TOTALLED)


class _Stored(Struct):
    """The columns beside those of `RunRow`."""

    last_active: datetime
    tokens: int | None
    configuration: str
    lines: list[_StoredLine]
    totals: list[_Total]  # type: ignore[valid-type]
    tools: list[ToolLine]
    patterns: list[str]
    has_scores: bool  # these two let a query skip whole row groups
    has_preferences: bool
    other_ids: list[str]
    documents: list[_Document]
    schema_version: int
    rules_version: int


def require_extra(location: str, libraries: Sequence[str] = ("duckdb", "pyarrow")) -> None:
    if not all(map(find_spec, libraries)):
        raise ImportError(
            f"the archive at {location} needs the archive extra: pip install 'ocp-integrations[archive]'"
        )


@cache
def schema() -> "pa.Schema":
    import pyarrow as pa

    return pa.schema([*_arrow_type(RunRow), *_arrow_type(_Stored)])


def _arrow_type(python_type: Any) -> "pa.DataType":
    """The Arrow type for a Python type. Times are UTC with no zone, so that no engine shifts them."""
    import pyarrow as pa

    origin, arguments = get_origin(python_type), get_args(python_type)
    if origin is UnionType:
        return _arrow_type(next(each for each in arguments if each is not NoneType))
    if origin is list:
        return pa.list_(pa.field("element", _arrow_type(arguments[0])))
    if origin is dict:
        return pa.map_(*map(_arrow_type, arguments))
    if issubclass(python_type, Struct):
        return pa.struct([(each.name, _arrow_type(each.type)) for each in structs.fields(python_type)])
    plain = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.timestamp("us") if python_type is datetime else plain[python_type]


def row_of(run: RunRecord, documents: Sequence[StoredDocument]) -> tuple[Any, ...]:
    """The values of a run's row, in the order of `schema`."""
    lines = flat.itemized_lines_of(run)
    patterns = [each for attempt in run.attempts for each in patterns_of(attempt)]
    numbers = [pattern_number(each) if each else None for each in patterns]
    row = flat.run_row(run)
    return (
        *structs.astuple(row),
        run.last_active,
        run.spend.tokens,
        bytes(run.document.run.configuration).decode(),
        [(*structs.astuple(line), _kind(line), each) for line, each in zip(lines, numbers, strict=True)],
        _totals(lines),
        list(map(structs.astuple, flat.tool_lines_of(run))),
        list(dict.fromkeys(filter(None, patterns))),
        bool(row.scores),
        bool(row.preference_ids),
        list(dict.fromkeys(name for each in documents for name in ids_of(each.run) if name != run.id)),
        [(fit(each.name, PATH_LENGTH), each.content.data.decode()) for each in documents],
        SCHEMA_VERSION,
        flat.VERSION,
    )


def _kind(line: SpendLine, measures: Sequence[str] = flat.MEASURES) -> int:
    unknown = sum([1 << at for at, name in enumerate(measures) if getattr(line, name) is None])
    return unknown * len(_NUMBERS) + _NUMBERS[_marks_of(line)]


def marks_of_kind(kind: int) -> tuple[Any, ...]:
    """A line's `MARKS`, and then whether it is rework."""
    return _COMBINATIONS[kind % len(_COMBINATIONS)]


def _totals(lines: list[SpendLine]) -> list[tuple[Any, ...]]:
    groups = defaultdict(list)
    for line in lines:
        groups[_kind(line, _TOTALLED), line.rework].append(_totalled_of(line))
    return [
        (*key, *(None if column[0] is None else sum(column) for column in zip(*rows, strict=True)))
        for key, rows in groups.items()
    ]


class TableFile:
    """One version of a day's file, opened with pyarrow. Raises `ChangedError` if that version is gone."""

    def __init__(self, file: DayFile) -> None:
        import pyarrow.parquet as pq

        self.file = file
        self._source = file.tree.open(file.name, file.version)
        try:
            self.parquet = pq.ParquetFile(self._source, pre_buffer=False)
        except ValueError as error:
            self._source.close()
            raise ValueError(f"the archive's file {file.location} is damaged: {error}") from None
        metadata = self.parquet.metadata
        self.groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        self.leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
        self.first_rows = list(accumulate((group.num_rows for group in self.groups), initial=0))

    def __enter__(self) -> "TableFile":
        return self

    def __exit__(self, *error: object) -> None:
        self._source.close()

    def prefetch(self, leaves: Collection[str], groups: Collection[int] | None = None) -> None:
        """In a bucket, fetch these columns while this version still exists. A local file needs nothing."""
        if isinstance(self._source, RemoteFile):
            chosen = self.groups if groups is None else [self.groups[at] for at in groups]
            columns = [at for at, leaf in enumerate(self.leaves) if leaf in leaves]
            self._source.hold(_span(group.column(at)) for group in chosen for at in columns)

    def read(self, group: int, columns: Sequence[str] | None = None) -> "pa.Table":
        return self.parquet.read_row_group(group, columns, use_threads=False)

    def documents(self, rows: Collection[int]) -> Iterator[list[StoredDocument]]:
        """The documents of each of these rows. Once this has returned, the file may safely change."""
        wanted = set(rows)
        spans = [range(*self.first_rows[at : at + 2]) for at in range(len(self.groups))]
        groups = {at: span for at, span in enumerate(spans) if not wanted.isdisjoint(span)}
        self.prefetch([leaf for leaf in self.leaves if leaf.startswith("documents.")], groups)
        return (
            [self._document(each["name"], each["json"].encode()) for each in cell.as_py()]
            for at, span in groups.items()
            for row, cell in zip(span, self.read(at, ["documents"])["documents"], strict=True)
            if row in wanted
        )

    def _document(self, name: str, data: bytes) -> StoredDocument:
        run = parse(data, f"{self.file.location}#{name}")
        return StoredDocument(name, Content(data, None), run, self.file)


def _span(column: Any) -> range:
    start = column.dictionary_page_offset or column.data_page_offset
    return range(start, start + column.total_compressed_size)
