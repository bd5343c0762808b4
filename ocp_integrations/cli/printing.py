"""What the commands print, and how they report errors."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from rich.text import Text

FIRST_RUN = """\
To make a first run, start your program with `ocp record -- python app.py`, or add one line to it:
  Any framework  install()
  LangGraph      builder.compile(checkpointer=OCPCheckpointer())
  CrewAI         OCPListener()
  Agents SDK     add_trace_processor(OCPProcessor())
Each imports from ocp_integrations. Runs go to OCP_OUTPUT, else to ./ocp-runs."""


@contextmanager
def input_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, ValueError, ImportError, MemoryError) as error:
        fail(f"Error: {error}")


def tell(*messages: str) -> None:
    """Print a line on standard error.

    Only `FIRST_RUN` may span lines, since the rest can hold names from documents.
    """
    from ocp_integrations.views.text import printable

    for message in messages:
        print(message if message is FIRST_RUN else printable(message), file=sys.stderr)


def fail(*messages: str) -> NoReturn:
    tell(*messages)
    raise typer.Exit(2)


def print_lines(lines: "Iterable[Text]") -> None:
    if not sys.stdout.isatty():
        sys.stdout.writelines(f"{line.plain}\n" for line in lines)
        return
    from rich.console import Console

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(line)


def print_json(value: object) -> None:
    import json

    import msgspec

    from ocp_integrations.mapping.log import to_json

    data = to_json(value)
    if not data.isascii():  # only the standard library escapes the rest, which a terminal could act on
        data = json.dumps(value).encode()
    with suppress(msgspec.DecodeError):  # a file's name may be no valid text; then it all stays on one line
        data = msgspec.json.format(data, indent=2)
    print(data.decode())
