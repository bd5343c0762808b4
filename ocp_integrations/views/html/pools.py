"""Configurations as the page compares them: named by what sets each apart."""

import re
from collections import defaultdict

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import Row
from ocp_integrations.reading.configurations import text_of
from ocp_integrations.views.html.figures import pool_figures

_SHAPE_HASH = re.compile(r"-[0-9a-f]{8}$")
# One lucky run must not make a configuration the cheapest.
FEWEST_DECIDED = 5


def pools_of(rows: list[Row]) -> list[Json]:
    """For rows by configuration. Those with decided runs come first, then by their runs, then by cost."""
    settings = [_settings(row) for row in rows]
    by_workflow = defaultdict(list)
    for row, own in zip(rows, settings, strict=True):
        by_workflow[_workflow(row)].append(set(own))
    shared = {workflow: set.intersection(*each) for workflow, each in by_workflow.items()}
    cheapest = _cheapest(rows)
    pools = [
        {
            "id": row.key[0],
            "name": _name(row, [words for words in own if words not in shared[_workflow(row)]]),
            "workflow": _workflow(row),
            "cheapest": row is cheapest,
            **pool_figures(row),
        }
        for row, own in zip(rows, settings, strict=True)
    ]
    pools.sort(key=lambda pool: (not pool["decided"], -pool["runs"], pool["mean"][0] or 0))
    return [pool | {"number": number} for number, pool in enumerate(pools, 1)]


def _workflow(row: Row) -> str:
    return _SHAPE_HASH.sub("", (row.configuration and row.configuration.name) or "")


def _name(row: Row, differences: list[str]) -> str:
    if row.configuration is None:
        return "No configuration"
    return ", ".join(differences or row.configuration.models) or _workflow(row) or row.configuration.id


def _settings(row: Row) -> list[str]:
    words = []
    for piece, setting in row.configuration.settings.items() if row.configuration else ():
        declared = (setting[field] for field in ("model", "effort"))
        if model := " ".join(text_of(each) for each in declared if each and each != "default"):
            words.append(f"{piece}: {model}")
        if isinstance(options := setting["options"], dict):
            words += (f"{name}={text_of(value)}" for name, value in options.items())
    words += (f"{use.step} ran with {use.setting}" for use in row.departures)
    return list(dict.fromkeys(words))


def _cheapest(rows: list[Row]) -> Row | None:
    """None where there is no rival, or where the lowest figure is only a lower bound."""
    rivals = [
        (stats.usd_per_accepted_run, stats.decided_spend.complete, row)
        for row in rows
        if row.configuration and (stats := row.stats)
        if stats.decided >= FEWEST_DECIDED and stats.usd_per_accepted_run is not None
    ]
    if len(rivals) < 2:
        return None
    _, complete, row = min(rivals, key=lambda rival: rival[0])
    return row if complete else None
