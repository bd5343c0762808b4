"""A `Question` as SQL. It only filters, groups and adds: the rules were applied when the rows were made."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ocp_integrations.cost.charges import MEASURES, Charge
from ocp_integrations.reading.archive_table import marks_of_kind
from ocp_integrations.reading.database import Database, text, timestamp
from ocp_integrations.reading.durations import Band, unpacked
from ocp_integrations.reading.flat import SEVERAL, setup_from
from ocp_integrations.reading.question_sql import NO_KEY, Cut, QuestionSql
from ocp_integrations.reading.sums import CUT, EACH_LABEL, PERIODS, Key, RunSums, Sums

if TYPE_CHECKING:
    from ocp_integrations.reading.archived_prices import Repriced

_COUNTS = MEASURES[: MEASURES.index("usd")]
_DOLLARS = ["coalesce(sum(usd), 0)", "coalesce(sum(usd * usd), 0)"]
_BAND = "floor(64 * log2(greatest(seconds, 0.001)))"  # each is about 1% wide


def archived_sums(
    database: Database, where: str, known: Sequence[Sums], repriced: "Repriced | None" = None
) -> Sums:
    """Answer a question from the rows that `where` keeps. `known` has its answers for all other runs."""
    return _Query(database, QuestionSql(known[0].question, where, repriced), known).sums


class _Query:
    def __init__(self, database: Database, sql: QuestionSql, known: Sequence[Sums]) -> None:
        self._database, self._sql = database, sql
        self._question = question = sql.question
        self.sums = Sums(question)
        if question.top is not None and EACH_LABEL in question.run_keys:
            self._leave_out_crowded_labels()
        self._has_mixed = bool(
            sql.shared_keys
            and database.rows(f"SELECT 1 FROM runs WHERE {sql.where} AND ({sql.is_mixed}) LIMIT 1")
        )
        self._cut = Cut(database, sql, known, self._has_mixed)
        self._add_runs()
        if question.lines:
            self._add_lines()
        if question.tools:
            self._add_tools()
        if "setup" in question.run_keys:
            self._add_configurations()

    def _leave_out_crowded_labels(self) -> None:
        """Skip labels with too many values, such as a request's id, which would make a group of each run."""
        labels = f"SELECT unnest(map_entries(labels)) AS label FROM runs WHERE {self._sql.where}"
        is_crowded = f"count(DISTINCT label.value) > {self._question.top}"
        crowded = self._database.rows(f"SELECT label.key FROM ({labels}) GROUP BY ALL HAVING {is_crowded}")
        self.sums.crowded_labels.update(key for (key,) in crowded)
        if keys := ", ".join(map(text, self.sums.crowded_labels)):
            self._sql.run_keys[EACH_LABEL] = (
                f"unnest(list_filter(map_entries(labels), lambda each: each.key NOT IN ({keys})))"
            )

    def _grouped(
        self,
        sums: Sequence[str],
        source: str,
        *,
        unnested: str | None = None,
        apart: Sequence[str] = (),
        where: str = "true",
    ) -> Iterator[tuple[Key, Key, Any]]:
        """For each group: its run key, its line key, and its values of `apart` and `sums`.

        Args:
            sums: Aggregates.
            source: What to select from.
            unnested: The list that gives each `line`, if these are to be grouped by the line keys.
            apart: What else to group by.
            where: A condition on the source.
        """
        line_keys = self._question.line_keys if unnested else ()
        keys = [*self._sql.aliases.items(), *((name, self._sql.field(name, unnested)) for name in line_keys)]
        is_kept = self._cut.is_kept(unnested)
        groups = []
        for name, sql in keys:
            # `SEVERAL` stays, since it tells a report that its rows are not of whole runs.
            stays = f"{is_kept} OR {sql} = {text(SEVERAL)}" if name in self._sql.shared_keys else is_kept
            groups.append(f"if({stays}, {sql}, NULL)" if name in self._cut.keys and sql != NO_KEY else sql)
        groups += [is_kept, *apart]
        rows = self._database.rows(
            f"SELECT {', '.join([*groups, *sums])} FROM {source} WHERE {where} "
            f"GROUP BY {', '.join(str(at + 1) for at in range(len(groups)))} HAVING count(*) > 0"
        )
        times = [at for at, (name, _) in enumerate(keys) if name in (*PERIODS, "last_hour", "started")]
        cut = [at for at, (name, _) in enumerate(keys) if name in self._cut.keys]
        count, end, has_label = len(self._sql.aliases), len(keys), EACH_LABEL in self._sql.aliases
        for row in rows:
            if times or has_label or not row[end]:
                row = list(row)
                for at in times:
                    row[at] = row[at] and row[at].replace(tzinfo=UTC)
                if has_label:
                    row[count - 1] = tuple(row[count - 1].values())
                for at in () if row[end] else cut:
                    row[at] = row[at] or CUT
            yield tuple(row[:count]), tuple(row[count:end]), row[end + 1 :]

    def _add_runs(self) -> None:
        question = self._question
        self._count_runs()
        if question.usd and self._sql.repriced:
            self._add_repriced_dollars()
        if question.runs:
            scores = self._sql.source(unnested="scores", where="has_scores")
            for key, _, score in self._grouped(["sum(line.value)", "count(*)"], scores, apart=["line.key"]):
                self.sums.runs[key].add_score(*score)
        statement = (
            f"SELECT DISTINCT unnest(preference_ids) FROM runs WHERE {self._sql.where} AND has_preferences"
        )
        self.sums.preference_ids.update(each for (each,) in self._database.rows(statement))

    def _count_runs(self) -> None:
        dollars, columns = ["0.0::DOUBLE"] * 2, []
        if self._question.usd and not self._sql.repriced:
            dollars, columns = _DOLLARS, ["usd"]
        if not self._question.runs:
            for key, _, figures in self._grouped(["count(*)", *dollars], self._sql.source(columns)):
                self.sums.runs[key] = RunSums(*figures)
            return
        durations = "list_filter(list(seconds), lambda each: each IS NOT NULL)"
        # A list crosses to Python several times faster as JSON. Only long ones are worth sorting first.
        as_json = f"to_json({durations if self._cut.keys else f'list_sort({durations})'})"
        for key, _, (band, least, timed, packed, *figures) in self._grouped(
            ["min(seconds)", "count(seconds)", as_json, "count(*)", *dollars, "sum(preferences_won)::BIGINT"],
            self._sql.source([*columns, "preferences_won", "seconds"]),
            apart=[f"if({self._cut.is_kept(None)} OR seconds IS NULL, NULL, {_BAND})"],
        ):
            sums = RunSums(*figures)
            if band is None:
                sums.durations = unpacked(packed)
            else:
                sums.bands = (Band(band, least, timed, packed),)
            self.sums.take_run_group(key, sums)

    def _add_repriced_dollars(self) -> None:
        row = ["file_index", "file_row_number"]
        keys = ", ".join([*self._sql.aliases.values(), *row, *["is_kept"] * bool(self._sql.computed)])
        lines = self._sql.source(row, "lines")
        runs = f"(SELECT {keys}, sum({self._sql.field('usd')}) AS usd FROM {lines} GROUP BY ALL)"
        for key, _, dollars in self._grouped(_DOLLARS, runs):
            self.sums.runs[key].add(RunSums(0, *dollars))

    def _add_lines(self) -> None:
        """Add up the lines: from the smaller column `totals`, unless a key or a measure needs `lines`."""
        question = self._question
        if (
            question.spent
            or question.itemized
            or self._sql.repriced
            or len(question.line_keys) > len(self._sql.shared_keys)
        ):
            self._add_lines_in("lines", "true")
        elif self._has_mixed:
            self._add_lines_in("totals", f"({self._sql.is_mixed}) IS NOT TRUE")
            self._add_lines_in("lines", f"({self._sql.is_mixed})")
        else:
            self._add_lines_in("totals", "true")

    def _add_lines_in(self, unnested: str, of_runs: str) -> None:
        sums = [  # a sum of integers is a HUGEINT, which is slow to fetch
            f"sum({self._sql.field(name, unnested)})::{'BIGINT' if name in _COUNTS else 'DOUBLE'}"
            for name in self._question.measures
        ]
        changed = ["changes.price", "changes.basis", "changes.uncached IS NULL"] if self._sql.repriced else []
        for run_key, key, values in self._grouped(
            sums,
            self._sql.source(unnested=unnested, where=of_runs),
            unnested=unnested,
            apart=["line.kind", *changed],
            where=_spent(self._question.spent),
        ):
            part, price, basis, gap, is_rework = marks_of_kind(values[0])
            if changed:
                price, basis = values[1] or price, basis or values[2]
            charge = Charge(part, price, basis, gap, *values[1 + len(changed) :])
            self.sums.lines[run_key][*key, is_rework].add(charge)

    def _add_tools(self) -> None:
        sums = ["sum(line.calls)", "sum(line.errors)", "sum(line.seconds)"]
        for run_key, key, totals in self._grouped(
            sums, self._sql.source(unnested="tools"), unnested="tools", apart=["line.tool"]
        ):
            self.sums.add_tools(run_key, key, *totals)

    def _add_configurations(self) -> None:
        for setup, configuration in self._database.rows(
            f"SELECT setup, any_value(configuration) FROM runs WHERE {self._sql.where} AND setup IS NOT NULL "
            "GROUP BY ALL"
        ):
            self.sums.configurations[setup_from(setup).id] = configuration.encode()


def _spent(window: tuple[datetime, datetime] | None) -> str:
    if window is None:
        return "true"
    since, until = map(timestamp, window)
    return f"line.hour IS NULL OR (line.hour < {until} AND coalesce(line.last_hour, line.hour) >= {since})"
