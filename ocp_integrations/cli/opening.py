"""Opening the runs that a command is to read."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

from ocp_integrations.cli.printing import FIRST_RUN, fail, input_errors, tell

if TYPE_CHECKING:
    from ocp_integrations.reading import Corpus, Skipped
    from ocp_integrations.reading.corpus import Stage
    from ocp_integrations.reading.survey import Progress

_MAX_WORKERS = 4  # each is a Python process, so this bounds memory
_PROGRESS_FROM_FILES = 2000


def stages_for(
    since: str | None = None,
    until: str | None = None,
    labels: list[str] | None = None,
    reprice: bool = False,
    prices: str | None = None,
) -> "list[Stage]":
    from ocp_integrations.reading import Selection

    stages: list[Stage] = []
    with input_errors():
        if since or until or labels:
            stages.append(Selection.parsed(since, until, labels or ()))
        if reprice or prices:
            from ocp_integrations.reading.repricing import Repricing

            stages.append(Repricing(prices or os.environ.get("OCP_PRICES", "").strip() or None))
    return stages


@contextmanager
def opened(paths: Sequence[str] | None, stages: "Sequence[Stage]" = ()) -> "Iterator[Corpus]":
    """Open the runs for this block, with a progress bar on a terminal. Skipped files are named afterwards."""
    from ocp_integrations.reading import Corpus
    from ocp_integrations.reading.sources import default_location
    from ocp_integrations.storage.location import is_url

    if (
        not paths
        and not is_url(default := default_location())
        and not os.path.exists(os.path.expanduser(default))
    ):
        fail(f"No runs yet: there is no folder {default}.", FIRST_RUN)
    with input_errors(), progress_bar() as progress:
        corpus = Corpus(*paths or (), stages=stages, workers=worker_count(), progress=progress)
        yield corpus
    name_skipped(corpus.skipped)


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_WORKERS)


def no_runs_message(corpus: "Corpus") -> list[str]:
    where = ", ".join(corpus.locations)
    if corpus.files_read:
        return [f"No run in {where} matches the filters."]
    if corpus.skipped:
        return [f"No readable runs in {where}."]
    return [f"No runs in {where}.", FIRST_RUN]


def end_without_runs(corpus: "Corpus") -> NoReturn:
    """Exit when there are no runs: with 0 if a filter matched nothing, or 2 if nothing could be read."""
    tell(*no_runs_message(corpus))
    raise typer.Exit(0 if corpus.files_read else 2)


def name_skipped(skipped: "Iterable[Skipped]") -> None:
    for path, reason in skipped:
        tell(f"Skipped {path}: {reason}")


@contextmanager
def progress_bar() -> "Iterator[Progress | None]":
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    # No refresh thread, since worker processes are forked while the bar is up.
    bar = Bar(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    task = bar.add_task("Reading runs")

    def advance(done: int, total: int) -> None:
        if total >= _PROGRESS_FROM_FILES:
            bar.update(task, completed=done, total=total)
            bar.start()
            bar.refresh()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
