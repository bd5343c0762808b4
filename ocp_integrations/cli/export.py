"""`ocp export`"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from ocp_integrations.cli import opening, options, printing

if TYPE_CHECKING:
    from ocp_integrations.reading.corpus import Stage


class Per(StrEnum):
    ATTEMPT = "attempt"
    RUN = "run"
    CHARGE = "charge"


class Format(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"
    OCP = "ocp"


def export(
    paths: options.Paths = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    per: Annotated[Per, typer.Option(help="What each row stands for.")] = Per.ATTEMPT,
    file_format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="Default: parquet for a FILE.parquet, else csv. ocp writes the documents into a folder.",
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
    trace_url: options.TraceUrl = None,
) -> None:
    """Write a table of attempts, runs or charges as CSV or Parquet, or give the documents back."""
    from ocp_integrations.reading import TraceLinks
    from ocp_integrations.reading.exports import TABLES, rows_of
    from ocp_integrations.views.export_files import write_csv, write_parquet

    if file_format is Format.OCP:
        if reprice or prices or output is None or "://" in output:
            printing.fail("Error: --format ocp needs a local folder as --output, and changes no price")
        _export_documents(paths, opening.stages_for(since, until, labels), output)
        return
    named_parquet = output is not None and output.lower().endswith(".parquet")
    as_parquet = file_format is Format.PARQUET or (file_format is None and named_parquet)
    if output is None and as_parquet:
        printing.fail("Error: Parquet needs a file; name one with --output")
    if output is not None and ("://" in output or output.lower().endswith(".json")):
        printing.fail("Error: --output takes a local CSV or Parquet file, such as attempts.csv")
    table = TABLES[per]
    with opening.opened(paths, opening.stages_for(since, until, labels, reprice, prices)) as corpus:
        runs = iter(corpus)
        first = list(islice(runs, 1))
        if corpus.files_read:  # otherwise an empty export would overwrite an earlier one
            rows = rows_of(table, chain(first, runs), TraceLinks(trace_url))
            with _replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
                (write_parquet if as_parquet else write_csv)(table, rows, file)
    if not first:
        opening.end_without_runs(corpus)


def _export_documents(paths: list[str] | None, stages: "Sequence[Stage]", output: str) -> None:
    """Write the documents into the folder `output`. No file is replaced, since it may hold another run."""
    from ocp_integrations.cost.charges import counted

    folder, written = Path(output).expanduser(), 0
    with opening.opened(paths, stages) as corpus:
        for name, content in corpus.documents():
            if not (path := folder / name).exists():
                with _replacing(str(path)) as file:
                    file.write(content)
            elif path.read_bytes() != content:
                raise FileExistsError(f"{path} is there already, and differs; export into a new folder")
            written += 1
    if not written:
        opening.end_without_runs(corpus)
    printing.tell(f"Wrote {counted(written, 'document')} to {folder}")


@contextmanager
def _replacing(output: str) -> Iterator[IO[bytes]]:
    """Write to a temporary file, and rename it to `output` once it is whole."""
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
