"""`ocp export`"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import IO, Annotated

import typer

from ocp_integrations.cli import opening, options, printing


class Per(StrEnum):
    ATTEMPT = "attempt"
    RUN = "run"


class Format(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"


def export(
    paths: options.Paths = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    per: Annotated[Per, typer.Option(help="What each row stands for.")] = Per.ATTEMPT,
    file_format: Annotated[
        Format | None, typer.Option("--format", help="Default: parquet for a FILE.parquet, else csv.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
) -> None:
    """Write one row for each attempt or run, as CSV or Parquet."""
    from ocp_integrations.views import tables

    named_parquet = output is not None and output.lower().endswith(".parquet")
    as_parquet = file_format is Format.PARQUET or (file_format is None and named_parquet)
    if output is None and as_parquet:
        printing.fail("Error: Parquet needs a file; name one with --output")
    if output is not None and ("://" in output or output.lower().endswith(".json")):
        printing.fail("Error: --output takes a local CSV or Parquet file, such as attempts.csv")
    table = tables.TABLES[per]
    with opening.opened(paths, opening.stages_for(since, until, labels, reprice, prices)) as corpus:
        runs = iter(corpus)
        first = list(islice(runs, 1))
        if corpus.files_read:  # else an earlier export would give way to an empty one
            rows = tables.rows_of(table, chain(first, runs))
            with _replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
                (tables.write_parquet if as_parquet else tables.write_csv)(table, rows, file)
    if not first:
        opening.end_without_runs(corpus)


@contextmanager
def _replacing(output: str) -> Iterator[IO[bytes]]:
    """A file that takes the name only once it is whole."""
    path = Path(output).expanduser().resolve()
    if path.exists() and not path.is_file():  # such as a pipe, which must not be renamed over
        with path.open("wb") as file:
            yield file
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with staged.open("wb") as file:
            yield file
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
