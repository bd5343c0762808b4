"""Runs read once into all that the page needs: sums, a line for each run, and its details, packed."""

import gzip
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import Row, RunRecord, Skipped, pool_names, report
from ocp_integrations.reading.configurations import Setup
from ocp_integrations.views.html.details import run_details
from ocp_integrations.views.html.figures import pool_figures
from ocp_integrations.views.html.pools import FEWEST_DECIDED, pools_of

# Neighbouring runs are alike, so they pack well together; a batch is unpacked whole to show one of them.
_BATCH_BYTES = 1_000_000


class Contents:
    """Keeps no run, so that memory grows only with the page."""

    def __init__(self, runs: Iterable[RunRecord]) -> None:
        self._columns: dict[str, list[object]] = {}
        self._setups: list[Setup | None] = []
        self._batches: list[str] = []
        self._unpacked = bytearray()
        self._report = report(self._noting(runs), "configuration")
        self._pack()
        self.runs = self._report.runs

    def data(self, skipped: Iterable[Skipped] = (), selection: str = "") -> Json:
        """For at least one run. `selection` says how the runs were filtered or changed."""
        pools = pools_of(self._report.rows)
        position = {pool["id"]: index for index, pool in enumerate(pools)}
        names = pool_names(filter(None, self._setups))
        return {
            "all": pool_figures(self._report.total),
            "pools": pools,
            "fewestDecided": FEWEST_DECIDED,
            "runs": self._columns | {"pool": [position[setup and names[setup]] for setup in self._setups]},
            "batches": self._batches,
            "skipped": [each._asdict() for each in skipped],
            "selection": selection,
        }

    def _noting(self, runs: Iterable[RunRecord]) -> Iterator[RunRecord]:
        setups: dict[Setup | None, Setup | None] = {}  # equal ones are kept once
        for run in runs:
            details = run_details(run, Row.of(run))
            place = {"batch": len(self._batches), "offset": len(self._unpacked)}
            for name, value in (_line(run, details["total"]) | place).items():
                self._columns.setdefault(name, []).append(value)
            setup = run.setup
            self._setups.append(setups.setdefault(setup, setup))
            self._unpacked += msgspec.json.encode(details) + b"\n"
            if len(self._unpacked) > _BATCH_BYTES:
                self._pack()
            yield run

    def _pack(self) -> None:
        self._batches.append(b64encode(gzip.compress(self._unpacked, compresslevel=6, mtime=0)).decode())
        self._unpacked.clear()


def _line(run: RunRecord, total: Json) -> Json:
    started, acceptance = run.started, run.acceptance
    return {
        "id": run.id,
        "task": run.task,
        "labels": [f"{key}={value}" for key, value in run.labels.items()],
        "models": run.models,
        "outcome": acceptance.result,
        "tier": acceptance.evidence,
        "started": started and round(started.timestamp(), 3),
        "seconds": run.seconds,
        "statuses": list(Counter(attempt.status for attempt in run.attempts).items()),
        **{name: total[name] for name in ("attempts", "cost", "reworkShare")},
    }
