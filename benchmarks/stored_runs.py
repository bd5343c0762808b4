"""Many stored runs for `benchmarks.report`, made faster than they could be recorded.

A few thousand are recorded, with random tokens, tenants, tools and repairs. Each copy of one gets ids and
times of its own. One day is archived for real, and the other days are that file with its dates moved.
"""

import json
import os
import random
import re
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import ocp_integrations as ocp
from ocp_integrations.archive import archive_runs
from ocp_integrations.archive.writing import parquet_writer
from ocp_integrations.reading.price_patterns import pattern_number
from ocp_integrations.storage.names import new_run_id

ARCHIVED_DAYS, LOOSE_DAYS = 10, 30
FIRST_DAY = datetime(2026, 5, 1, tzinfo=UTC)
# More than fit in one of Parquet's pages, so that compression never meets the same run twice.
RECORDED = 3000
MODELS = {"plan": "gpt-4o-mini", "write": "gpt-4o", "review": "claude-sonnet-4-5"}
WORKFLOW = ocp.Workflow(
    "article",
    "benchmark",
    pieces=tuple(ocp.Piece(name, (ocp.Model(model),)) for name, model in MODELS.items()),
    edges=(("plan", "write"), ("write", "review")),
)
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
SPENT = re.compile(r'"at":(\d+)')


@cache
def scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


@cache
def recorded(number: int) -> tuple[str, list[str], list[timedelta]]:
    """A run's id, its text between the times, and how long after the start each of those is."""
    chance = random.Random(number)
    refusals, labels = chance.choice((0, 0, 1, 2)), {"tenant": f"t{chance.randrange(50)}"}
    block = ocp.run(output=scratch().name, acceptance=["approved"], labels=labels, task=f"T-{number % 500}")
    with block as run, ocp.RunRecorder().start_call(WORKFLOW, session=f"chat-{run.id[-12:]}") as call:
        for position, name in enumerate(["plan", *["write", "review"] * (refusals + 1)]):
            with call.start_step(name) as step:
                sent, written, cached = (chance.randrange(100, most) for most in (9000, 900, 2000))
                tokens = ocp.Tokens(input=sent, output=written, cache_read=cached)
                step.start_request(MODELS[name]).end(ocp.Reply(tokens))
                if name == "plan":
                    step.used_tool(chance.choice(("search", "fetch")), chance.randrange(10**6))
            if name == "review":
                run.verdict("approved", position > 2 * refusals, of="write")
    ocp.flush()
    text = run.path.read_text()
    times = list(map(datetime.fromisoformat, TIME.findall(text)))
    slower = 1000 + chance.random() * 1000  # as with real models
    return (
        run.id,
        TIME.split(text),
        [min((each - min(times)) * slower, timedelta(seconds=59)) for each in times],
    )


def write_runs(folder: Path, runs: int, days: int) -> dict:
    folder.mkdir(parents=True)
    size, ids = 0, []
    for number in range(runs):
        old_id, pieces, offsets = recorded(number % RECORDED)
        start = FIRST_DAY + timedelta(days=days, minutes=-1) * ((number + random.random()) / runs)
        segment = os.urandom(6).hex()
        run_id = new_run_id(int(start.timestamp() * 1e6), segment)
        times = {each: (start + each).isoformat(timespec="microseconds")[:26] + "Z" for each in set(offsets)}
        text = "".join(piece + times[each] for piece, each in zip(pieces, offsets, strict=False)) + pieces[-1]
        text = text.replace(old_id, run_id).replace(old_id[-12:], segment)
        text = SPENT.sub(f'"at":{int(start.timestamp())}', text)
        size += (folder / f"{run_id}.ocp.json").write_text(text)
        ids.append(run_id)
    return {"runs": runs, "bytes": size, "id": ids[runs // 2]}


def fill_loose(folder: Path, runs: int) -> None:
    days = {"day": day(LOOSE_DAYS // 2), "last_day": day(LOOSE_DAYS - 1)}
    (folder / ".facts").write_text(json.dumps(days | write_runs(folder, runs, LOOSE_DAYS)))


def fill_archive(folder: Path, runs: int) -> None:
    days = min(runs, ARCHIVED_DAYS)
    facts = write_runs(folder, runs // days, 1)
    began = time.perf_counter()
    (first,) = archive_runs(folder, datetime.now(UTC), workers=2).files
    facts["seconds_a_run"] = (time.perf_counter() - began) / facts["runs"]
    with pq.ParquetFile(first) as original:
        for later in range(1, days):
            path = Path(first.replace(day(0), day(later)))
            path.parent.mkdir()
            with path.open("wb") as file, parquet_writer(file) as writer:
                for group in range(original.num_row_groups):
                    table = original.read_row_group(group)
                    patterns = moved_patterns(table["patterns"], later)
                    columns = [
                        moved(table[name].combine_chunks(), name, later, patterns)
                        for name in table.column_names
                    ]
                    writer.write_table(pa.table(columns, schema=table.schema))
    facts |= {"runs": facts["runs"] * days, "bytes": facts["bytes"] * days, "day": day(days // 2)}
    (folder / ".facts").write_text(json.dumps(facts))


def day(later: int) -> str:
    return (FIRST_DAY + timedelta(days=later)).date().isoformat()


def moved_patterns(column: pa.ChunkedArray, days: int) -> dict:
    """Each price pattern, and its number, with what they are some days later."""
    texts = {
        each: SPENT.sub(lambda at: f'"at":{int(at[1]) + days * 86_400}', each)
        for each in pc.list_flatten(column).unique().to_pylist()
    }
    return texts | {pattern_number(old): pattern_number(new) for old, new in texts.items()}


def moved(values: pa.Array, name: str, days: int, patterns: dict) -> pa.Array:
    if pa.types.is_struct(values.type):
        fields = zip(values.flatten(), values.type.names, strict=True)
        return pa.StructArray.from_arrays(
            [moved(*each, days, patterns) for each in fields], fields=values.type
        )
    if pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(
            values.offsets, moved(values.values, name, days, patterns), values.type
        )
    if name in ("pattern", "patterns"):
        return pa.array(map(patterns.get, values.to_pylist()), values.type)
    if pa.types.is_timestamp(values.type):
        return pc.add(values, timedelta(days=days))
    if pa.types.is_string(values.type):
        for old, new in ((day(0), day(days)), (day(0).replace("-", ""), day(days).replace("-", ""))):
            values = pc.replace_substring(values, old, new)
    return values
