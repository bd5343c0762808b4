"""`ocp compare`"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ocp_integrations.cli import opening, options, printing

if TYPE_CHECKING:
    from ocp_integrations.reading import Selection
    from ocp_integrations.reading.corpus import Stage
    from ocp_integrations.reading.sides import Side

_SIDE_HELP = (
    "A folder, file or URL; a window such as 14d..7d, 7d.., 2027-02 or 2027-02-01; "
    "a label such as release=42; or a configuration's id."
)


def compare(
    base: Annotated[str, typer.Argument(help=_SIDE_HELP)],
    new: Annotated[str, typer.Argument(help=_SIDE_HELP)],
    max_increase: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Gate: how much dearer a run may get, such as 10%.")
    ] = None,
    min_acceptance: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Gate: the share of new runs that must be accepted.")
    ] = None,
    max_acceptance_drop: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="Gate: by how many points acceptance may fall. Default: 0%."),
    ] = None,
    allow_missing_tasks: Annotated[
        bool, typer.Option("--allow-missing-tasks", help="Gate: the sides need not run the same tasks.")
    ] = False,
    within: Annotated[
        list[str] | None,
        typer.Option(
            "--in",
            metavar="PATH",
            help="Where to look for windows, labels and ids. Default: OCP_OUTPUT, else ocp-runs.",
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown for a pull request.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Say how two sets of runs differ, and why spend changed.

    With a limit it is a CI gate: it exits with 0 for a pass, 1 for a regression, and 2 if it cannot tell.
    """
    from ocp_integrations import reading
    from ocp_integrations.views.comparison import comparison_lines, comparison_text

    if markdown and as_json:
        printing.fail("Error: choose one of --markdown and --json")
    with printing.input_errors():
        limits = reading.Limits.parsed(max_increase, min_acceptance, max_acceptance_drop, allow_missing_tasks)
    stages = opening.stages_for(since, until, labels, reprice, prices)
    comparison = reading.compare(_side(base, within, stages), _side(new, within, stages))
    verdict = None if limits == reading.Limits() else comparison.gate(*limits)
    if as_json:
        printing.print_json(comparison.to_json() | {"gate": verdict and verdict._asdict()})
    elif markdown:
        print(comparison_text(comparison, (base, new), verdict, markdown=True))
    else:
        printing.print_lines(comparison_lines(comparison, (base, new), verdict))
    raise typer.Exit(verdict.exit_code if verdict else 0)


def _side(name: str, within: list[str] | None, stages: "Sequence[Stage]") -> "Side":
    from ocp_integrations.reading.corpus import LeftOut
    from ocp_integrations.reading.selection import in_configuration
    from ocp_integrations.reading.sides import Side
    from ocp_integrations.storage.location import is_url

    is_location = is_url(name) or os.path.exists(os.path.expanduser(name))
    is_id = not is_location and name.startswith(("cfg_", "unverified_"))
    with printing.input_errors():
        selection = None if is_location else _selection(name)
    with opening.opened(
        within if is_id or selection else [name], [*filter(None, [selection]), *stages]
    ) as corpus:
        side = Side.of(in_configuration(corpus, name) if is_id else corpus)
        if is_id:
            side.leave_out(LeftOut(corpus.skipped, corpus.waiting))
    if not side.runs and selection and corpus.files_read:
        printing.fail(f"No run in {', '.join(corpus.locations)} matches {name}.")
    if not side.runs:
        printing.fail(*opening.no_runs_message(corpus))
    return side


def _selection(name: str) -> "Selection | None":
    """The runs that a window or a label stands for, or None if `name` is meant as a path."""
    from ocp_integrations.reading import Selection
    from ocp_integrations.reading.bills import MONTH, month_window
    from ocp_integrations.reading.records import time_of

    if MONTH.fullmatch(name):
        return Selection(*month_window(name))
    if "/" in name.partition("=")[0] or os.sep in name.partition("=")[0]:
        return None
    if "=" in name:
        return Selection.parsed(labels=[name])
    since, dots, until = (each.strip() for each in name.partition(".."))
    if not dots:
        return Selection.parsed(name, name) if len(name) == len("2027-02-01") and time_of(name) else None
    window = Selection.parsed(since, None if until == "now" else until)
    if window.since and window.until and window.since >= window.until:
        raise ValueError(
            f"the window {name} ends before it starts; write the earlier time first, as in 14d..7d"
        )
    return window
