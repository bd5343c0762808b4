"""What the commands print, and how they report errors."""

import json
import re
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
_NOT_ASCII = re.compile(r"[^\0-~]+")  # it is escaped in JSON, since a terminal could act on it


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
        if line.spans or line.style:
            console.print(line)
        else:
            print(line.plain)  # far quicker, for a table of thousands of rows


def print_json(value: object) -> None:
    import msgspec

    from ocp_integrations.mapping.log import to_json

    data = to_json(value)
    with suppress(msgspec.DecodeError):  # a file's name may be no valid text; then it all stays on one line
        data = msgspec.json.format(data, indent=2)
    text = data.decode()
    print(text if text.isascii() else _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text))
