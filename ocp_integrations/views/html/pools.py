"""Configurations as the page compares them: named by what sets each apart."""

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import Row
from ocp_integrations.reading.configurations import telling_settings
from ocp_integrations.views.html.figures import pool_figures

# One lucky run must not make a configuration the cheapest.
FEWEST_DECIDED = 5


def pools_of(rows: list[Row]) -> list[Json]:
    """For rows by configuration. Those with decided runs come first, then by their runs, then by cost."""
    telling = telling_settings([row.configuration for row in rows if row.configuration])
    cheapest = _cheapest(rows)
    pools = [
        {
            "id": row.key[0],
            "name": _name(row, telling),
            "workflow": row.configuration.family if row.configuration else "",
            "cheapest": row is cheapest,
            **pool_figures(row),
        }
        for row in rows
    ]
    pools.sort(key=lambda pool: (not pool["decided"], -pool["runs"], pool["mean"][0] or 0))
    return [pool | {"number": number} for number, pool in enumerate(pools, 1)]


def _name(row: Row, telling: dict[str, list[str]]) -> str:
    configuration = row.configuration
    if configuration is None:
        return "No configuration"
    differences = [*telling[configuration.id], *map(str, row.departures)]
    return ", ".join(differences or configuration.models) or configuration.family or configuration.id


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
