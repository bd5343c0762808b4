"""Time the commands over many runs, archived and loose. Linux only; needs the archive extra.

    python -m benchmarks.report [--archived 1000000] [--loose 500000] [--repeats 3] [--folder DIR]
                                [--only WORDS]

An archived report is held against the same query by hand in DuckDB, and must give the same dollars. A
question about a few loose runs is held against reading them all. Each runs as a whole process; figures
are medians, and memory is the sum over a command's processes. `--folder` keeps the data for next time.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import hand_queries, stored_runs

OCP = [sys.executable, "-m", "ocp_integrations"]
# It times the statements alone, and prints that with the dollars in the last one's last column. A grouping
# set gives their total as a row.
BY_HAND = """
import duckdb, json, sys, time
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("SET enable_progress_bar = false")
began, cpu = time.perf_counter(), time.process_time()
for statement in sys.argv[1:]:
    rows = connection.execute(statement).fetchall()
total = (max if "GROUPING SETS" in statement else sum)(row[-1] or 0 for row in rows)
print(json.dumps([time.perf_counter() - began, time.process_time() - cpu, total]))
"""


class Measure(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    output: str


def peak_kib(pid: int, peaks: dict[int, int]) -> None:
    """Notes the peak resident memory of a process and its children. Shared pages count in each."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [each for task in tasks for each in (task / "children").read_text().split()]
    except OSError:
        return
    if "VmHWM:" in status:
        peaks[pid] = int(status.partition("VmHWM:")[2].split()[0])
    for child in children:
        peak_kib(int(child), peaks)


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measured_once(command: list[str], folder: Path) -> Measure:
    peaks: dict[int, int] = {}
    environment, cpu, started = os.environ | {"OCP_OUTPUT": str(folder)}, children_cpu(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(command, stdout=output, env=environment) as process:
            while process.poll() is None:
                peak_kib(process.pid, peaks)
                time.sleep(0.02)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{command[-4:]} failed")
        output.seek(0)
        return Measure(seconds, children_cpu() - cpu, sum(peaks.values()) * 1024 / 1e6, output.read())


def measured(command: list[str], folder: Path, repeats: int) -> Measure:
    return sorted(measured_once(command, folder) for _ in range(repeats))[repeats // 2]


def one_round(
    command: str, statements: list[str], idle: list[str], folder: Path, one_run: Path
) -> tuple[float, ...]:
    """The figures of one line. They are taken together, since a shared machine's speed drifts."""
    start_up = measured_once(idle, one_run)
    as_json = measured_once([*OCP, *command.split(), "--json"], folder)
    seconds, cpu, dollars = json.loads(
        measured_once([sys.executable, "-c", BY_HAND, *statements], folder).output
    )
    as_text = measured_once([*OCP, *command.split()], folder)
    answer = json.loads(as_json.output)
    totals = [answer[key] for key in ("total", "base", "new") if key in answer]
    if not math.isclose(sum(each["known_usd"] for each in totals), dollars, abs_tol=1e-6):
        sys.exit(f"The command and the query disagree on {command}")
    return (
        as_json.seconds,
        as_text.seconds,
        seconds,
        *((each.seconds - start_up.seconds) / seconds for each in (as_json, as_text)),
        (as_json.cpu - start_up.cpu) / cpu,
        max(as_json.megabytes, as_text.megabytes),
    )


def time_archived(folder: Path, one_run: Path, repeats: int, only: str) -> None:
    facts = json.loads((folder / ".facts").read_text())
    size = sum(path.stat().st_size for path in folder.rglob("*.parquet"))
    print(f"{facts['runs']:,} archived runs, {size / 1e6:,.0f} MB: {size / facts['bytes']:.1%} of the JSON")
    print(f"Archiving took {facts['seconds_a_run'] * 1e3:.2f} ms a run")
    prices = folder.with_name("prices.toml")
    prices.write_text(hand_queries.PRICES_FILE)
    os.environ["OCP_PRICES"] = str(prices)
    plain, priced = (measured([*OCP, "report", *more], one_run, 3).seconds for more in ([], ["--reprice"]))
    print(f"Start-up, as a report on one archived run: {plain:.2f} s, or {priced:.2f} s with the price table")
    questions = {name: each for name, each in hand_queries.questions(facts["day"]).items() if only in name}
    view = f"CREATE VIEW runs AS FROM '{folder}/archive/*/*.parquet'"
    titles = ("JSON", "text", "by hand", "JSON x", "text x", "CPU x", "MB")
    print(
        f"{'':50}{''.join(f'{each:>8}' for each in titles)}  lowest and highest ratio, all without start-up"
    )
    for command, statements in questions.items():
        idle = [*OCP, "report", *["--reprice"] * ("--reprice" in command or "--what-if" in command)]
        rounds = [one_round(command, [view, *statements], idle, folder, one_run) for _ in range(repeats)]
        columns = list(zip(*rounds, strict=True))
        as_json, as_text, by_hand, json_ratio, text_ratio, cpu_ratio, megabytes = map(median, columns)
        ratios = columns[3] + columns[4]
        print(
            f"ocp {command:46}{as_json:8.2f}{as_text:8.2f}{by_hand:8.2f}{json_ratio:8.1f}{text_ratio:8.1f}"
            f"{cpu_ratio:8.1f}{megabytes:8.0f}  {min(ratios):.1f} {max(ratios):.1f}",
            flush=True,
        )
    run_id = facts["id"]
    for name, command in (
        ("show", ["show"]),
        ("show ID", ["show", run_id]),
        ("show START-OF-ID", ["show", run_id[:-6]]),
        ("signal ID quality=1", ["signal", run_id, "quality=1"]),
    ):
        if only not in name:
            continue
        results = []
        for _ in range(repeats):
            results.append(measured_once([*OCP, *command], folder))
            (folder / f"{run_id}.ocp.json").unlink(missing_ok=True)
        seconds, _, megabytes, _ = sorted(results)[repeats // 2]
        print(f"ocp {name:46}{seconds:16.2f}{megabytes:40.0f}")


def time_loose(folder: Path, repeats: int) -> None:
    facts = json.loads((folder / ".facts").read_text())
    # The quicker of two, since the first may have to fetch the files from the disk.
    whole = min(measured_once([*OCP, "report", "--json"], folder) for _ in range(2))
    if json.loads(whole.output)["runs"] != facts["runs"]:
        sys.exit("The report missed runs")
    print(f"{facts['runs']:,} loose runs of {stored_runs.LOOSE_DAYS} days, {facts['bytes'] / 1e6:,.0f} MB")
    print(f"{'':50}{'seconds':>8}{'share':>16}{'CPU':>8}{'share':>16}{'MB':>8}")
    for name, command in {
        "report": None,
        "show": ["show"],
        "show START-OF-ID": ["show", facts["id"][:-6]],
        "report, the last day": ["report", "--since", facts["last_day"]],
        "report, a day in the middle": ["report", "--since", facts["day"], "--until", facts["day"]],
    }.items():
        seconds, cpu, megabytes, _ = measured([*OCP, *command], folder, repeats) if command else whole
        print(
            f"ocp {name:46}{seconds:8.2f}{seconds / whole.seconds:16.1%}"
            f"{cpu:8.2f}{cpu / whole.cpu:16.1%}{megabytes:8.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--archived", type=int, default=1_000_000)
    parser.add_argument("--loose", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder")
    parser.add_argument("--only", default="", help="time the archive's commands that hold these words")
    options = parser.parse_args()
    with nullcontext(options.folder) if options.folder else tempfile.TemporaryDirectory() as top:
        archived, one_run, loose = (Path(top, name).absolute() for name in ("archived", "one", "loose"))
        if options.archived:
            for folder, runs in ((archived, options.archived), (one_run, 1)):
                if not (folder / ".facts").exists():
                    stored_runs.fill_archive(folder, runs)
            time_archived(archived, one_run, options.repeats, options.only)
        if options.loose:
            if not (loose / ".facts").exists():
                stored_runs.fill_loose(loose, options.loose)
            time_loose(loose, options.repeats)


if __name__ == "__main__":
    main()
