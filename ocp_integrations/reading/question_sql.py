"""The SQL for a question's keys and lines, and the ranking that cuts them to `Question.top`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.document.vocabulary import USD_DIGITS
from ocp_integrations.reading.database import Database, label, table, text
from ocp_integrations.reading.flat import SEVERAL, ToolLine
from ocp_integrations.reading.sums import EACH_LABEL, LABEL, PERIODS, Question, Sums

if TYPE_CHECKING:
    from ocp_integrations.reading.archived_prices import Repriced

# A report's row is not simply one value of these keys, so they are used for ranking but never cut.
_AS_RANKED = {
    "ending": "{}",
    "result": "if(outside_runs, NULL, {})",
    "setup": "split_part({}, '\"', 2)",  # the configuration's id
    "tools": "unnest(coalesce(string_split({}, chr(10)), [NULL]))",
}
NO_KEY = "NULL::VARCHAR"
_FEW_GROUPS = 1000  # fetching these takes less time than ranking them
_RANKING_MEMORY = "750MB"
_SHARES = (1, 2, 4, 8, 24, 72)


class QuestionSql:
    """Pieces of statements. In them, the run keys are `k0`, `k1` and so on, and a line is `line`.

    Attributes:
        run_keys: The SQL of each, over a run's columns.
        shared_keys: Those that runs and lines both have, such as `session`.
        is_mixed: The condition that a run has several values of one of those.
        computed: More columns for every `source`.
    """

    def __init__(self, question: Question, where: str, repriced: "Repriced | None") -> None:
        self.question, self.where, self.repriced = question, where, repriced
        self.run_keys = {name: _run_key(name) for name in question.run_keys}
        self.aliases = {name: f"k{at}" for at, name in enumerate(question.run_keys)}
        self.computed: list[str] = []
        self.shared_keys = [name for name in question.line_keys if name in question.run_keys]
        self.is_mixed = " OR ".join(f"{name} = {text(SEVERAL)}" for name in self.shared_keys) or "false"

    def source(self, columns: Sequence[str] = (), unnested: str | None = None, where: str = "true") -> str:
        """For `FROM`: the run keys with some columns, and a row for each `line` of the list `unnested`."""
        keys = [f"{sql} AS {self.aliases[name]}" for name, sql in self.run_keys.items()]
        selected = ", ".join([*keys, *self.computed, *columns, *filter(None, [unnested])]) or "1"
        source = f"(SELECT {selected} FROM runs WHERE {self.where} AND {where})"
        if unnested is None:
            return source
        items = "map_entries(scores)" if unnested == "scores" else unnested
        source = f"(SELECT *, unnest({items}) AS line FROM {source})"
        return f"{source} {self.repriced.join}" if self.repriced and unnested == "lines" else source

    def field(self, name: str, unnested: str | None = "lines") -> str:
        """The SQL for a key or a measure of a `line`."""
        is_only_of_run = unnested == "totals" and name in self.shared_keys
        if is_only_of_run or (unnested == "tools" and name not in ToolLine.__struct_fields__):
            return NO_KEY
        if name in PERIODS:
            return f"date_trunc('{name}', line.hour)::TIMESTAMP"
        changed = self.repriced.fields if self.repriced and unnested == "lines" else {}
        return changed.get(name, f'line."{name}"')


class Cut:
    """Makes the table `kept`: the keys of the dearest rows, and of those to which the `known` runs add.

    The table holds hashes. A clash between two only keeps one row more.

    Attributes:
        keys: Those that become `CUT` where `is_kept` is false. None, if there are few groups anyway.
    """

    def __init__(self, database: Database, sql: QuestionSql, known: Sequence[Sums], has_mixed: bool) -> None:
        self._database, self._sql = database, sql
        self.keys: list[str] = []
        self._is_by_line = False
        top, ranked = sql.question.top, sql.question.ranked
        keys = [name for name in ranked if name not in _AS_RANKED]
        # Lines have few values of any key but `session`, which runs have too.
        of_run = [_run_key(name) for name in keys if name in sql.aliases or name == "session"]
        if top is None or not of_run:
            return
        if self._has_many_groups(of_run, max(_FEW_GROUPS, top // 2)):
            has_mixed = has_mixed or any(SEVERAL in key for each in known for key in each.runs)
            self.keys, self._is_by_line = keys, has_mixed or not sql.aliases.keys() >= set(ranked)
            database.keep("kept", f"({self._dearest(top)}) UNION ALL {self._of_known(known)}")
            if not self._is_by_line:  # testing once a run is quicker than once a line
                hashed = ", ".join(sql.run_keys[name] for name in keys)
                sql.computed.append(f"hash({hashed}) IN (FROM kept) AS is_kept")

    def _has_many_groups(self, keys: Sequence[str], few: int) -> bool:
        hashes = f"SELECT hash({', '.join(keys)}) AS key FROM runs WHERE {self._sql.where}"
        counts = (
            self._database.rows(f"SELECT approx_count_distinct(key) FROM ({hashes} {limit})")[0][0]
            for limit in (f"LIMIT {2 * few}", "")  # the first rows often settle it
        )
        return any(count > few for count in counts)

    def is_kept(self, unnested: str | None) -> str:
        """The SQL condition that a row is kept: for a line of the list `unnested`, or else for a run."""
        if not self.keys:
            return "true"
        if not self._is_by_line:
            return "is_kept"
        if unnested is None:
            return "false"
        return f"hash({', '.join(self._row_key(name, unnested) for name in self.keys)}) IN (FROM kept)"

    def _row_key(self, name: str, unnested: str | None) -> str:
        """The SQL for a row's key, chosen between the run's and the line's as `sums.row_values` does."""
        of_run, of_line = self._sql.aliases.get(name), self._sql.field(name, unnested)
        if name in self._sql.shared_keys and self._is_by_line:
            return f"if({of_run} = {text(SEVERAL)}, {of_line}, {of_run})"
        return of_run or of_line

    def _of_known(self, known: Sequence[Sums]) -> str:
        types = {f"f{at}": "TIMESTAMP" if name in PERIODS else "VARCHAR" for at, name in enumerate(self.keys)}
        keys = {key for each in known for key in each.row_keys(self.keys)}
        rows = [dict(zip(types, key, strict=True)) for key in keys]
        return f"SELECT hash({', '.join(types)}) FROM {table(rows, types)}"

    def _dearest(self, top: int) -> str:
        """A query for the `top` dearest keys, in the order of `reports.ranked`.

        Rows too many for memory are ranked a share at a time.
        """
        sql = self._sql
        if self._is_by_line or sql.repriced:
            tokens = " + ".join(f"coalesce(line.{each}, 0)" for each in STREAMS)
            source, usd = sql.source(["outside_runs"], "lines"), sql.field("usd")
        else:
            source, usd, tokens = sql.source(["outside_runs", "usd", "tokens"]), "usd", "tokens"
        names = {name: f"r{at}" for at, name in enumerate(sql.question.ranked)}
        keys = (
            f"{_AS_RANKED.get(name, '{}').format(self._row_key(name, 'lines'))} AS {names[name]}"
            for name in names
        )
        rows = f"SELECT {', '.join(keys)}, {usd} AS usd, ({tokens})::DOUBLE AS tokens FROM {source}"
        hashed = f"hash({', '.join(names[name] for name in self.keys)})"
        sums = f"round(coalesce(sum(usd), 0), {USD_DIGITS}) AS usd, coalesce(sum(tokens), 0) AS tokens"
        in_words = ", ".join(f"{each} NULLS FIRST" for each in names.values())
        best = f"ORDER BY usd DESC, tokens DESC, {in_words} LIMIT {top}"

        def in_shares(count: int) -> str:
            for share in range(count):
                is_own = f"{hashed} % {count} = {share}" if count > 1 else "true"
                groups = (
                    f"SELECT {', '.join(names.values())}, {sums} FROM ({rows}) WHERE {is_own} GROUP BY ALL"
                )
                self._database.keep(f"best{share}", f"FROM ({groups}) {best}")
            return (
                f"SELECT {hashed} FROM ({' UNION ALL '.join(f'FROM best{at}' for at in range(count))}) {best}"
            )

        for count in _SHARES[:-1]:
            with suppress(MemoryError), self._database.limited(_RANKING_MEMORY):
                return in_shares(count)
        return in_shares(_SHARES[-1])


def _run_key(name: str) -> str:
    if name in PERIODS:
        return f"date_trunc('{name}', started)::TIMESTAMP"
    if name == EACH_LABEL:
        return "unnest(map_entries(labels))"
    return label(name.removeprefix(LABEL)) if name.startswith(LABEL) else f'"{name}"'
