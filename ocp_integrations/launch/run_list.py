"""The runs that one command or test session wrote, from any number of processes.

The output may hold other runs too, so each process appends the locations of its own to one temporary file.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a recorded program loads the reader only once it has written a run
    from ocp_integrations.document.vocabulary import Json
    from ocp_integrations.reading import Corpus
    from ocp_integrations.storage.sinks import Change


class RunList:
    def __init__(self, path: str) -> None:
        self.path = path

    def listen(self) -> None:
        """Add every run that this process writes from now on."""
        from ocp_integrations.storage.sinks import add_sink

        add_sink(self._add)

    def corpus(self) -> "Corpus | None":
        """The runs that were written, or None if there are none."""
        from ocp_integrations.reading import Corpus

        documents = dict.fromkeys(f"{entry[0]}/{entry[1]}" for entry in self._entries() if entry)
        return Corpus(*documents) if documents else None

    def summary(self, output: str) -> str:
        """One line: runs, dollars, and where they are."""
        from ocp_integrations.cost.charges import counted
        from ocp_integrations.reading import report
        from ocp_integrations.storage.spool import waiting_for
        from ocp_integrations.views.text import usd_of

        entries, corpus = self._entries(), self.corpus()
        line = "no runs"
        if corpus is not None:
            summed = report(corpus)
            spend = summed.total.spend
            outputs = ", ".join(dict.fromkeys(entry[0] for entry in entries if entry))
            gaps = f" ({'; '.join(spend.gaps)})" if spend.gaps else ""
            line = f"{counted(summed.runs + summed.outside_runs, 'run')}, {usd_of(spend)}{gaps}, in {outputs}"
        if waiting_for(output, os.environ.get("OCP_SPOOL")):
            line += "; more wait in a journal or spool, for `ocp recover`"
        if None in entries:
            line += "; a Python that cannot import ocp_integrations went unrecorded"
        return line

    def _entries(self) -> list[list[str] | None]:
        """Each is an output and a document's name, or None for a process that could not record."""
        with open(self.path, encoding="ascii") as lines:
            return [json.loads(line) for line in lines]

    def _add(self, change: "Change", options: "Json") -> None:
        from ocp_integrations.reading.parse import parse
        from ocp_integrations.storage.names import document_name

        if change.source != "run":
            return
        entries = ([options["output"], document_name(parse(data).id)] for data in change.documents)
        lines = "".join(f"{json.dumps(entry)}\n" for entry in entries)
        with suppress(FileNotFoundError):  # a daemon can outlive the command that started it
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            with open(descriptor, "wb") as file:
                file.write(lines.encode())


@contextmanager
def new_run_list() -> Iterator[RunList]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="ocp-") as folder:
        run_list = RunList(os.path.join(folder, "runs"))
        open(run_list.path, "x").close()
        yield run_list
