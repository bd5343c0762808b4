"""`ocp report`"""

from typing import Annotated

import typer

from ocp_integrations.cli import common


def report(
    paths: common.Paths = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIMENSION",
            help="model (default), node, harness, cause, outcome, session, day, task, configuration, "
            "acceptance, run or label:KEY. Repeat it, or use commas.",
        ),
    ] = None,
    since: common.Since = None,
    until: common.Until = None,
    labels: common.Labels = None,
    reprice: common.Reprice = False,
    prices: common.PricesFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Sum tokens, dollars and acceptance over many runs."""
    from ocp_integrations import reading
    from ocp_integrations.reading.grouping import checked_dimensions

    with common.input_errors():
        dimensions = checked_dimensions(by or "model")
    with common.opened(paths, common.stages_for(since, until, labels, reprice, prices)) as corpus:
        summed = reading.report(corpus, dimensions)
    if as_json:
        common.print_json(summed.to_json())
    elif summed.runs:
        from ocp_integrations.views.report import report_lines

        common.print_lines(report_lines(summed))
    if not summed.runs:
        common.end_without_runs(corpus)
