"""`ocp report`, `ocp caching` and `ocp bill`"""

import os
from collections.abc import Callable, Iterable, Sequence
from math import isclose
from typing import TYPE_CHECKING, Annotated

import typer

from ocp_integrations.cli import opening, options, printing

if TYPE_CHECKING:
    from rich.text import Text

    from ocp_integrations.document.vocabulary import Json
    from ocp_integrations.reading import Corpus, Report, Spend
    from ocp_integrations.reading.corpus import Stage
    from ocp_integrations.reading.repricing import WhatIf


def report(
    paths: options.Paths = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIMENSION",
            help="model (default), provider, node, tool, workflow, configuration, task, run, label:KEY, "
            "hour, day, week, month, acceptance, ending, outcome, cause, harness or session. "
            "Repeat it, or use commas.",
        ),
    ] = None,
    top: options.Top = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    what_if: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=OTHER", help="Price MODEL's tokens as OTHER's. Repeatable."),
    ] = None,
    what_if_node: Annotated[
        str | None, typer.Option(metavar="NODE", help="Apply --what-if at this node only.")
    ] = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Sum tokens, dollars and acceptance over many runs."""
    from ocp_integrations import reading
    from ocp_integrations.reading.reports import checked_dimensions

    with printing.input_errors():
        dimensions = checked_dimensions(by or "model")
        swap = _what_if(what_if or [], what_if_node, prices)
    stages = opening.stages_for(since, until, labels, reprice, prices)
    with opening.opened(paths, [*stages, *filter(None, [swap])]) as corpus:
        summed = reading.report(corpus, dimensions, top)
    recorded = swap and _spend_before(swap, summed.total.spend, paths, stages)

    def lines() -> "Iterable[Text]":
        from ocp_integrations.views.report import report_lines, what_if_lines

        yield from report_lines(summed)
        if swap and recorded:
            yield from what_if_lines(swap.models, swap.node, recorded, summed.total.spend)

    more: Json = {}
    if swap and recorded:
        more["what_if"] = {
            "models": swap.models,
            "node": swap.node,
            "keeps_token_counts": True,
            "recorded": recorded.to_json(),
        }
    _print(summed, corpus, lines, more if as_json else None)


def caching(
    paths: options.Paths = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="DIMENSION", help="As for `ocp report`. Default: node,model."),
    ] = None,
    top: options.Top = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how much input came from the providers' caches, and the dollars that this saved."""
    from ocp_integrations import reading
    from ocp_integrations.views.report import caching_lines

    with opening.opened(paths, opening.stages_for(since, until, labels, reprice, prices)) as corpus:
        summed = reading.caching(corpus, by or ("node", "model"), top)
    _print(summed, corpus, lambda: caching_lines(summed), {} if as_json else None)


def _print(
    summed: "Report", corpus: "Corpus", lines: "Callable[[], Iterable[Text]]", more_json: "Json | None"
) -> None:
    """Print the report: as JSON with the extra keys of `more_json`, or as text if that is None."""
    has_runs = summed.runs or summed.outside_runs
    if more_json is not None:
        printing.print_json(summed.to_json() | more_json)
    elif has_runs:
        printing.print_lines(lines())
    if not has_runs:
        opening.end_without_runs(corpus)


def _what_if(typed: list[str], node: str | None, prices: str | None) -> "WhatIf | None":
    if not typed:
        if node is not None:
            raise ValueError("--what-if-node needs --what-if")
        return None
    from ocp_integrations._labels import parse_labels
    from ocp_integrations.reading.repricing import WhatIf

    try:
        models = parse_labels(",".join(typed))
    except ValueError:
        models = {}
    if not (models and all(models.values())):
        raise ValueError("write --what-if as MODEL=OTHER, such as gpt-4.1=gpt-5.4, and name each MODEL once")
    return WhatIf(models, node, prices or os.environ.get("OCP_PRICES", "").strip() or None)


def _spend_before(
    swap: "WhatIf", after: "Spend", paths: list[str] | None, stages: "Sequence[Stage]"
) -> "Spend":
    """The total as recorded. Fails if the swap would change nothing, as with a mistyped name."""
    from ocp_integrations import reading
    from ocp_integrations.reading.reports import total_spend

    with opening.opened(paths, stages) as corpus:
        if len(swap.models) == 1:
            # If the same attempts cost something else, the model was used. Knowing that saves a pass.
            before = total_spend(corpus)
            if before.attempts == after.attempts and not isclose(before.known_usd, after.known_usd):
                return before
        summed = reading.report(corpus, "node,model")
    used = {model for node, model in (row.key for row in summed.rows) if model and swap.covers(node or "")}
    if summed.rows and (unused := swap.models.keys() - used):
        where = "no run" if swap.node is None else f"no node {swap.node!r}"
        printing.fail(
            f"Error: {where} used {min(unused)!r}; used were: {', '.join(sorted(used)[:20]) or 'none'}"
        )
    return summed.total.spend


def bill(
    month: Annotated[
        str | None, typer.Argument(metavar="[MONTH]", help="Such as 2027-02, in UTC. Default: this month.")
    ] = None,
    paths: options.Paths = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIMENSION",
            help="provider,model (default), node, workflow, label:KEY, day or hour. Repeatable.",
        ),
    ] = None,
    labels: options.Labels = None,
    reprice: options.Reprice = False,
    prices: options.PricesFile = None,
    as_json: options.AsJson = False,
) -> None:
    """List a month's spend as an invoice does: by provider, model and stream, booked when it was spent."""
    from ocp_integrations.reading import bills
    from ocp_integrations.storage.location import is_url
    from ocp_integrations.views.bill import bill_lines

    if month and not bills.MONTH.fullmatch(month) and (is_url(month) or os.path.exists(month)):
        paths = [month, *(paths or ())]
        month = None
    with printing.input_errors():
        bills.month_window(month)
    with opening.opened(paths, opening.stages_for(None, None, labels, reprice, prices)) as corpus:
        summed = bills.bill(corpus, month, by or ("provider", "model"))
    if as_json:
        printing.print_json(summed.to_json())
    elif summed.rows or (corpus.files_read and not summed.total.spend.complete):
        printing.print_lines(bill_lines(summed))
    elif corpus.files_read:
        printing.tell(f"No spend in {', '.join(corpus.locations)} falls in {summed.month}.")
    if not corpus.files_read:
        opening.end_without_runs(corpus)
