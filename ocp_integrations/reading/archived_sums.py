"""A `Question` as SQL. It only filters, groups and adds: the rules were applied when the rows were made."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.document.vocabulary import USD_DIGITS
from ocp_integrations.reading.archive_table import marks_of_kind
from ocp_integrations.reading.database import Database, label, text, timestamp
from ocp_integrations.reading.flat import SEVERAL, Line, ToolLine, setup_from
from ocp_integrations.reading.sums import CUT, EACH_LABEL, LABEL, PERIODS, Key, RunSums, Sums

if TYPE_CHECKING:
    from ocp_integrations.reading.archived_prices import Repriced

# A report needs these keys of every group, or makes several rows of one value.
_NEVER_CUT = ("result", "ending", "setup", "tools")
# A report's row is not simply a value of these. Their SQL is of the key, `{}`, and of the run's columns.
_AS_RANKED = {
    "result": "if(outside_runs, NULL, {})",
    "setup": "split_part({}, '\"', 2)",  # the configuration's id
    "tools": "unnest(coalesce(string_split({}, chr(10)), [NULL]))",
}
_DOLLARS = {"usd": "coalesce(sum(usd), 0)", "usd_squared": "coalesce(sum(usd * usd), 0)"}
_FEW_GROUPS = 1000  # fetching these takes less time than ranking them


def archived_sums(
    database: Database, where: str, known: Sequence[Sums], repriced: "Repriced | None" = None
) -> Sums:
    """Answer a question from the rows that `where` keeps. `known` has its answers for all other runs."""
    return _Query(database, where, known, repriced).sums


class _Query:
    """In its statements, the run keys are `k0`, `k1` and so on, and a line is `line`."""

    def __init__(
        self, database: Database, where: str, known: Sequence[Sums], repriced: "Repriced | None"
    ) -> None:
        self._database, self._where, self._repriced = database, where, repriced
        self._question = question = known[0].question
        self._run_keys = {name: _run_key(name) for name in question.run_keys}
        self._aliases = {name: f"k{at}" for at, name in enumerate(question.run_keys)}
        self._shared_keys = [name for name in question.line_keys if name in question.run_keys]
        self._is_mixed = " OR ".join(f"{name} = {text(SEVERAL)}" for name in self._shared_keys) or "false"
        self._cut: list[str] = []  # the keys that are `CUT`, but for the values in the table `kept`
        self._is_cut_by_line = False
        self.sums = Sums(question)
        if question.top is not None and EACH_LABEL in question.run_keys:
            self._leave_out_crowded_labels()
        elif question.top is not None:
            self._cut_to_top(question.top, known)
        self._add_runs()
        if question.lines:
            self._add_lines()
        if question.tools:
            self._add_tools()
        if "setup" in question.run_keys:
            self._add_configurations()

    def _source(self, columns: Sequence[str] = (), unnested: str | None = None, where: str = "true") -> str:
        """For `FROM`: the run keys with some columns, and a row for each `line` of the list `unnested`."""
        keys = [f"{sql} AS {self._aliases[name]}" for name, sql in self._run_keys.items()]
        selected = ", ".join([*keys, *columns, *filter(None, [unnested])]) or "1"
        source = f"(SELECT {selected} FROM runs WHERE {self._where} AND {where})"
        if unnested is None:
            return source
        items = "map_entries(scores)" if unnested == "scores" else unnested
        source = f"(SELECT *, unnest({items}) AS line FROM {source})"
        return f"{source} {self._repriced.join}" if self._repriced and unnested == "lines" else source

    def _field(self, name: str, unnested: str | None = "lines") -> str:
        if unnested == "tools" and name not in ToolLine.__struct_fields__:
            return "NULL::VARCHAR"
        if name in PERIODS:
            return f"date_trunc('{name}', line.hour)::TIMESTAMP"
        if unnested == "totals" and name in self._shared_keys:
            return self._aliases[name]
        changed = self._repriced.fields if self._repriced and unnested == "lines" else {}
        return changed.get(name, f'line."{name}"')

    def _row_key(self, name: str, unnested: str | None) -> str:
        """A key that runs and lines both have, such as `session`, is the run's unless it has several."""
        of_run, of_line = self._aliases.get(name), self._field(name, unnested)
        if name in self._shared_keys and self._is_cut_by_line:
            return f"if({of_run} = {text(SEVERAL)}, {of_line}, {of_run})"
        return of_run or of_line

    def _leave_out_crowded_labels(self) -> None:
        """Skip labels with too many values, such as a request's id, which would make a group of each run."""
        labels = f"SELECT unnest(map_entries(labels)) AS label FROM runs WHERE {self._where}"
        is_crowded = f"count(DISTINCT label.value) > {self._question.top}"
        crowded = self._database.rows(f"SELECT label.key FROM ({labels}) GROUP BY ALL HAVING {is_crowded}")
        self.sums.crowded_labels.update(key for (key,) in crowded)
        if keys := ", ".join(map(text, self.sums.crowded_labels)):
            self._run_keys[EACH_LABEL] = (
                f"unnest(list_filter(map_entries(labels), lambda each: each.key NOT IN ({keys})))"
            )

    def _cut_to_top(self, top: int, known: Sequence[Sums]) -> None:
        """Keep the keys of the dearest rows, and of those to which the known runs add."""
        ranked = self._question.ranked
        cut = [name for name in ranked if name not in _NEVER_CUT]
        # Lines have few values of any key but `session`, which runs have too.
        of_run = [_run_key(name) for name in cut if name in self._aliases or name == "session"]
        if not of_run:
            return
        ((groups, has_mixed),) = self._database.rows(
            f"SELECT approx_count_distinct(hash({', '.join(of_run)})), bool_or({self._is_mixed}) "
            f"FROM runs WHERE {self._where}"
        )
        if groups <= max(_FEW_GROUPS, top // 2):
            return
        has_mixed = has_mixed or any(SEVERAL in key for each in known for key in each.runs)
        self._is_cut_by_line = has_mixed or not self._aliases.keys() >= set(ranked)
        self._cut = cut
        types = [{name: "TIMESTAMP" if name in PERIODS else "VARCHAR" for name in cut}]
        values = [
            dict(zip(cut, key, strict=True)) for key in {key for each in known for key in each.row_keys(cut)}
        ]
        as_json = json.dumps(values, ensure_ascii=False, default=lambda time: f"{time:%Y-%m-%d %H:%M}")
        of_known = f"SELECT unnest(from_json({text(as_json)}, {text(json.dumps(types))})) AS known"
        hashed = ", ".join(f"struct_extract_at(known, {at + 1})" for at in range(len(cut)))
        self._database.keep(
            "kept", f"({self._dearest(top)}) UNION ALL SELECT hash({hashed}) FROM ({of_known})"
        )

    def _dearest(self, top: int) -> str:
        """The hashes of their keys, in the order of `reports.ranked`. A clash only keeps one row more."""
        ranked = self._question.ranked
        if self._is_cut_by_line or self._repriced:
            tokens = " + ".join(f"coalesce(line.{each}, 0)" for each in STREAMS)
            source, usd = self._source(["outside_runs"], "lines"), self._field("usd")
        else:
            source, usd, tokens = self._source(["outside_runs", "usd", "tokens"]), "usd", "tokens"
        names = {name: f"r{at}" for at, name in enumerate(ranked)}
        keys = [
            f"{_AS_RANKED.get(name, '{}').format(self._row_key(name, 'lines'))} AS {names[name]}"
            for name in ranked
        ]
        rows = f"SELECT {', '.join(keys)}, {usd} AS usd, ({tokens})::DOUBLE AS tokens FROM {source}"
        return (
            f"SELECT hash({', '.join(names[name] for name in self._cut)}) FROM ({rows}) "
            f"GROUP BY {', '.join(names.values())} "
            f"ORDER BY round(coalesce(sum(usd), 0), {USD_DIGITS}) DESC, coalesce(sum(tokens), 0) DESC, "
            f"{', '.join(f'{each} NULLS FIRST' for each in names.values())} LIMIT {top}"
        )

    def _is_kept(self, unnested: str | None) -> str:
        if self._is_cut_by_line and unnested is None:
            return "false"
        return f"hash({', '.join(self._row_key(name, unnested) for name in self._cut)}) IN (FROM kept)"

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
        keys = [*self._aliases.items(), *((name, self._field(name, unnested)) for name in line_keys)]
        is_kept = self._is_kept(unnested) if self._cut else "true"
        groups = []
        for name, sql in keys:
            # `SEVERAL` stays, since it tells a report that its rows are not of whole runs.
            stays = f"{is_kept} OR {sql} = {text(SEVERAL)}" if name in self._shared_keys else is_kept
            groups.append(f"if({stays}, {sql}, NULL)" if name in self._cut else sql)
        groups += [is_kept, *apart]
        rows = self._database.rows(
            f"SELECT {', '.join([*groups, *sums])} FROM {source} WHERE {where} "
            f"GROUP BY {', '.join(str(at + 1) for at in range(len(groups)))} HAVING count(*) > 0"
        )
        times = [at for at, (name, _) in enumerate(keys) if name in (*PERIODS, "last_hour", "started")]
        cut = [at for at, (name, _) in enumerate(keys) if name in self._cut]
        count = len(self._aliases)
        for row in rows:
            key = list(row[: len(keys)])
            for at in times:
                key[at] = key[at] and key[at].replace(tzinfo=UTC)
            if EACH_LABEL in self._aliases:
                key[count - 1] = tuple(key[count - 1].values())
            for at in () if row[len(keys)] else cut:
                key[at] = key[at] or CUT
            yield tuple(key[:count]), tuple(key[count:]), row[len(keys) + 1 :]

    def _add_runs(self) -> None:
        question = self._question
        figures, columns = {"count": "count(*)"}, []
        if question.usd and not self._repriced:
            figures, columns = figures | _DOLLARS, ["usd"]
        if question.runs:
            durations = "list_sort(list_filter(list(seconds), lambda each: each IS NOT NULL))"
            figures |= {"preferences_won": "sum(preferences_won)", "durations": durations}
            columns += ["preferences_won", "seconds"]
        for key, _, values in self._grouped(list(figures.values()), self._source(columns)):
            self.sums.runs[key] = RunSums(**dict(zip(figures, values, strict=True)))
        if question.usd and self._repriced:
            self._add_repriced_dollars()
        if question.runs:
            scores = self._source(unnested="scores", where="has_scores")
            for key, _, score in self._grouped(["sum(line.value)", "count(*)"], scores, apart=["line.key"]):
                self.sums.runs[key].add_score(*score)
        statement = (
            f"SELECT DISTINCT unnest(preference_ids) FROM runs WHERE {self._where} AND has_preferences"
        )
        self.sums.preference_ids.update(each for (each,) in self._database.rows(statement))

    def _add_repriced_dollars(self) -> None:
        row = ["file_index", "file_row_number"]
        keys = ", ".join([*self._aliases.values(), *row])
        lines = self._source(row, "lines")
        runs = f"(SELECT {keys}, sum({self._field('usd')}) AS usd FROM {lines} GROUP BY ALL)"
        for key, _, dollars in self._grouped(list(_DOLLARS.values()), runs):
            self.sums.runs[key].add(RunSums(0, *dollars))

    def _add_lines(self) -> None:
        """`totals` will do for a run unless a key, or a measure that they lack, tells its lines apart."""
        question = self._question
        if (
            question.spent
            or question.itemized
            or self._repriced
            or len(question.line_keys) > len(self._shared_keys)
        ):
            self._add_lines_in("lines", "true")
            return
        self._add_lines_in("totals", f"({self._is_mixed}) IS NOT TRUE")
        if self._shared_keys:
            self._add_lines_in("lines", f"({self._is_mixed})")

    def _add_lines_in(self, unnested: str, of_runs: str) -> None:
        measures = self._question.measures
        changed = ["changes.price", "changes.basis", "changes.uncached IS NULL"] if self._repriced else []
        for run_key, key, (kind, *values) in self._grouped(
            [f"sum({self._field(name, unnested)})" for name in measures],
            self._source(unnested=unnested, where=of_runs),
            unnested=unnested,
            apart=["line.kind", *changed],
            where=_spent(self._question.spent),
        ):
            line = Line(**marks_of_kind(kind), **dict(zip(measures, values[len(changed) :], strict=True)))
            if changed:
                line.price, line.basis = values[0] or line.price, line.basis or values[1]
            self.sums.add_lines(run_key, key, line)

    def _add_tools(self) -> None:
        sums = ["sum(line.calls)", "sum(line.errors)", "sum(line.seconds)"]
        for run_key, key, totals in self._grouped(
            sums, self._source(unnested="tools"), unnested="tools", apart=["line.tool"]
        ):
            self.sums.add_tools(run_key, key, *totals)

    def _add_configurations(self) -> None:
        for setup, configuration in self._database.rows(
            f"SELECT setup, any_value(configuration) FROM runs WHERE {self._where} AND setup IS NOT NULL "
            "GROUP BY ALL"
        ):
            self.sums.configurations[setup_from(setup).id] = configuration.encode()


def _run_key(name: str) -> str:
    if name in PERIODS:
        return f"date_trunc('{name}', started)::TIMESTAMP"
    if name == EACH_LABEL:
        return "unnest(map_entries(labels))"
    return label(name.removeprefix(LABEL)) if name.startswith(LABEL) else f'"{name}"'


def _spent(window: tuple[datetime, datetime] | None) -> str:
    if window is None:
        return "true"
    since, until = map(timestamp, window)
    return f"line.hour IS NULL OR (line.hour < {until} AND coalesce(line.last_hour, line.hour) >= {since})"
