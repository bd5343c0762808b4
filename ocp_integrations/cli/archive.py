"""`ocp archive` and `ocp delete`"""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ocp_integrations.cli import opening, options, printing

if TYPE_CHECKING:
    from ocp_integrations.archive import Archived, Deleted

_IDS_SHOWN = 20
Output = Annotated[
    str | None,
    typer.Argument(help="The folder or URL that holds the runs. Default: OCP_OUTPUT, else ocp-runs."),
]


def archive(
    output: Output = None,
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="Runs that ended longer ago than 2d or 12h, or before a date.")
    ] = "2d",
    as_json: options.AsJson = False,
) -> None:
    """Move ended runs into Parquet files, one a day. Every command still reads them."""
    from ocp_integrations.archive import archive_runs
    from ocp_integrations.reading.selection import parse_time
    from ocp_integrations.reading.sources import default_location
    from ocp_integrations.reading.spend import counted

    with printing.input_errors(), opening.progress_bar() as progress:
        before, location = parse_time(older_than), _given(output) or default_location()
        result = archive_runs(location, before, workers=opening.worker_count(), progress=progress)
    opening.name_skipped(result.skipped)
    if as_json:
        printing.print_json(_as_json(result))
        return
    moved = f"Archived {counted(result.runs, 'run')} in {counted(len(result.files), 'file')}"
    removed = f"removed {counted(result.documents, 'document')}"
    print(f"{moved}, and {removed}." if result.runs or result.documents else "Nothing to archive.")
    for reason, count in result.left.most_common():
        print(f"Left {counted(count, 'run')} loose: {reason}.")


def delete(
    output: Output = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="The run with this whole id. Repeatable.")
    ] = None,
    labels: options.Labels = None,
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="AGE", help="Runs that last did anything longer ago than 90d, or before a date."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without it, only say what would go.")] = False,
    spool: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", envvar="OCP_SPOOL", help="For a URL, the spool that was used."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Delete the runs that meet all the conditions given, loose or archived, and every trace of them."""
    from ocp_integrations.archive import delete_runs
    from ocp_integrations.reading.selection import Selection, parse_time
    from ocp_integrations.reading.sources import default_location

    if not (ids or labels or older_than):
        printing.fail("Error: say which runs to delete, with --id, --label or --older-than")
    if older_than and re.fullmatch(r"\d+ ?m", older_than.strip()):
        printing.fail(
            f"Error: {older_than} could mean minutes or months; write 30minutes, or days such as 180d"
        )
    with printing.input_errors(), opening.progress_bar() as progress:
        result = delete_runs(
            _given(output) or default_location(),
            ids=[each.strip() for each in ids or ()],
            labels=Selection.parsed(labels=labels or ()).labels,
            before=None if older_than is None else parse_time(older_than),
            dry_run=not yes,
            spool=spool,
            workers=opening.worker_count(),
            progress=progress,
        )
    if as_json:
        printing.print_json({"deleted": yes, **_as_json(result)})
    else:
        _print_deleted(result, yes)
    printing.tell(
        *(f"Could not check {path}: {reason}" for path, reason in result.skipped),
        *(f"Run {each} is still being recorded; delete it once it is stored." for each in result.running),
    )
    raise typer.Exit(1 if result.skipped or result.running else 0)


def _given(output: str | None) -> str | None:
    """Refuse an empty argument. It is most likely an unset variable, which must not mean the default."""
    if output == "":
        raise ValueError("the folder's name is empty")
    return output


def _print_deleted(result: "Deleted", yes: bool) -> None:
    from ocp_integrations.reading.spend import counted
    from ocp_integrations.views.text import printable

    counts = {"document": result.documents, "archived row": result.archived, "journal": result.journals}
    kinds = [counted(count, kind) for kind, count in counts.items() if count]
    kinds += [f"{result.aliases:,} alias{'es' * (result.aliases > 1)}"] * bool(result.aliases)
    if not kinds:
        print("No run matches.")
        return
    print(f"{'Deleted' if yes else 'Would delete'} {counted(len(result.runs), 'run')}: {', '.join(kinds)}.")
    for run_id in result.runs[:_IDS_SHOWN]:
        print(f"  {printable(run_id)}")
    if len(result.runs) > _IDS_SHOWN:
        print(f"  and {len(result.runs) - _IDS_SHOWN:,} more, which --json lists")
    if not yes:
        print("Nothing was deleted. Add --yes to delete them.")


def _as_json(result: "Archived | Deleted") -> dict[str, Any]:
    return vars(result) | {"skipped": [each._asdict() for each in result.skipped]}
