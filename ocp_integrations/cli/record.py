"""`ocp record`: record a command with no change to its code."""

import os
from typing import Annotated

import typer

from ocp_integrations.cli.printing import input_errors, tell

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # the exit codes that a shell uses


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run.")],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", help="A folder or URL. Default: OCP_OUTPUT, else ocp-runs."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label for every run. Repeatable.")
    ] = None,
    max_usd: Annotated[str | None, typer.Option(metavar="DOLLARS", help="Stop each run at this.")] = None,
    max_requests: Annotated[str | None, typer.Option(metavar="N", help="Stop each run at this.")] = None,
) -> None:
    """Run a command, and record every Python process of it as `ocp.install()` would."""
    from ocp_integrations.launch import deferred
    from ocp_integrations.launch.command import exit_with, run_command
    from ocp_integrations.launch.run_list import new_run_list
    from ocp_integrations.recording.options import ambient_options

    labels = "\n".join(filter(None, [os.environ.get("OCP_LABELS"), *(label or ())]))
    given = {"OUTPUT": output, "LABELS": labels, "MAX_USD": max_usd, "MAX_REQUESTS": max_requests}
    os.environ.update({f"OCP_{name}": value for name, value in given.items() if value})
    with input_errors():
        # Absolute, so that a child in another working folder writes to the same place.
        os.environ["OCP_OUTPUT"] = ambient_options()["output"]

    with new_run_list() as run_list:
        try:
            status = run_command(command, os.environ | deferred.environment(run_list.path))
        except OSError as error:
            tell(f"ocp: cannot run {command[0]}: {error.strerror}")
            raise typer.Exit(
                _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
            ) from None
        try:
            tell(f"ocp: {run_list.summary(os.environ['OCP_OUTPUT'])}")
        except (OSError, ValueError) as error:  # the exit status stays the command's
            tell(f"ocp: the runs could not be summed: {error}")
    exit_with(status)
