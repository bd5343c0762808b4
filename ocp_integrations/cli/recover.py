"""`ocp recover`: store the runs of processes that died."""

import os
from typing import Annotated

import typer

from ocp_integrations.cli.printing import input_errors, tell


def recover(
    output: Annotated[
        str | None,
        typer.Argument(help="The folder or URL that the runs were for. Default: OCP_OUTPUT, else ocp-runs."),
    ] = None,
    spool: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="For a URL, the spool that was used. Default: OCP_SPOOL."),
    ] = None,
    all_hosts: Annotated[
        bool,
        typer.Option("--all-hosts", help="Also take other hosts' journals. Their writers must have stopped."),
    ] = False,
) -> None:
    """Write the runs that a crash cut short, and upload those that were left waiting."""
    from ocp_integrations.recording.options import ambient_options, checked_options
    from ocp_integrations.storage.folder import Folder
    from ocp_integrations.storage.location import is_url
    from ocp_integrations.storage.outbox import Outbox
    from ocp_integrations.views.text import printable

    with input_errors():
        options = ambient_options() | checked_options({"output": output, "spool": spool})
        outbox = Outbox(options, set())
        if not is_url(outbox.output):
            if output and not os.path.isdir(outbox.output):
                raise FileNotFoundError(f"there is no folder {outbox.output}")
            Folder(outbox.output).sweep()
        result = outbox.recover(all_hosts=all_hosts)
    for verb, locations in (("Recovered", result.lost), ("Stored", result.finished)):
        for location in locations:
            print(printable(f"{verb} {location}"))
    if not (result.lost or result.finished):
        print("Nothing to recover.")
    if result.in_use:
        tell(f"Left {result.in_use} file(s) alone, since live processes or other users have them.")
    if result.of_other_hosts:
        tell(
            f"Left {result.of_other_hosts} journal(s) of other hosts. If those have stopped, add --all-hosts."
        )
    if result.unreadable:
        tell(
            *(
                f"Could not recover {path}: it is damaged, or from a later release."
                for path in result.unreadable
            )
        )
        raise typer.Exit(1)
