"""The commands. Each imports what it needs when it runs, so that start-up stays fast."""

import io
import sys
from typing import Annotated

import typer

from ocp_integrations._version import __version__
from ocp_integrations.cli.archive import archive, delete
from ocp_integrations.cli.compare import compare
from ocp_integrations.cli.export import export
from ocp_integrations.cli.record import record
from ocp_integrations.cli.recover import recover
from ocp_integrations.cli.report import bill, caching, report
from ocp_integrations.cli.show import show
from ocp_integrations.cli.signal import signal
from ocp_integrations.cli.view import view

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for command in (show, report, bill, caching, compare, view, export, signal, recover, archive, delete):
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(record)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ocp-integrations {__version__}")
        raise typer.Exit


@app.callback()
def ocp(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Read OCP run documents: what each attempt cost, why it ran, and whether the run was accepted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the terminal's encoding lacks
