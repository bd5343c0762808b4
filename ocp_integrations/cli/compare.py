"""`ocp compare`"""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ocp_integrations.cli import opening, options, printing

if TYPE_CHECKING:
    from ocp_integrations.reading import Skipped
    from ocp_integrations.reading.comparison import Side
    from ocp_integrations.reading.corpus import Stage

_EXIT_CODES = {"pass": 0, "regression": 1, "inconclusive": 2}
_SIDE_HELP = "A folder, file or URL, or a configuration's id (or the start of one)."


def compare(
    base: Annotated[str, typer.Argument(help=_SIDE_HELP)],
    new: Annotated[str, typer.Argument(help=_SIDE_HELP)],
    max_increase: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="Be a CI gate, as with 10%: exit 1 on a regression, 2 for unknown cost or too few runs.",
        ),
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(
            "--in", metavar="PATH", help="Where to look for ids. Default: OCP_OUTPUT, else ocp-runs."
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Say how two sets of runs differ, and what that did to cost and acceptance."""
    from ocp_integrations.reading import comparison as comparing
    from ocp_integrations.views.comparison import comparison_lines

    limit = None if max_increase is None else _share(max_increase)
    stages = opening.stages_for(since, until, labels, reprice, prices)
    (before, base_skipped), (after, new_skipped) = (_side(name, within, stages) for name in (base, new))
    comparison = comparing.compare(before, after)
    skipped = list(dict.fromkeys((*base_skipped, *new_skipped)))
    verdict = None if limit is None else comparison.gate(limit)
    if as_json:
        gate = verdict._asdict() if verdict else None
        printing.print_json(
            {**comparison.to_json(), "gate": gate, "skipped": [each._asdict() for each in skipped]}
        )
    else:
        printing.print_lines(comparison_lines(comparison, (base, new), verdict))
    raise typer.Exit(_EXIT_CODES[verdict.result] if verdict else 0)


def _share(percent: str) -> float:
    # A bare 0.1 could mean a tenth or a tenth of a percent.
    if not re.fullmatch(r"[+-]?\d{1,6}(\.\d+)?%", percent):
        printing.fail(f"Error: write --max-increase with a percent sign, such as 10%, not {percent!r}")
    return float(percent[:-1]) / 100


def _side(name: str, within: list[str] | None, stages: "Sequence[Stage]") -> "tuple[Side, list[Skipped]]":
    from ocp_integrations.reading.comparison import Side
    from ocp_integrations.reading.selection import in_configuration

    is_id = name.startswith(("cfg_", "unverified_")) and not os.path.exists(name)
    with opening.opened(within if is_id else [name], stages) as corpus:
        side = Side.of(in_configuration(corpus, name) if is_id else corpus)
    if not (side.runs or side.unfinished):
        printing.fail(*opening.no_runs_message(corpus))
    return side, corpus.skipped
