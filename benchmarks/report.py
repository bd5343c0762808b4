"""Time `ocp report --by model` against a small reader that uses only the standard library.

    python -m benchmarks.report [--documents 50000] [--repeats 3]

Both run as whole processes, in turn, over the same recorded runs, and must count the same tokens.
Figures are medians, and memory is the sum over a command's processes. Linux only.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ocp_integrations as ocp

PLAIN_READER = """
import collections, json, os, sys

tokens, uncosted, endings = (collections.Counter() for _ in range(3))
for entry in os.scandir(sys.argv[1]):
    with open(entry, encoding="utf-8") as file:
        document = json.load(file)
    if document.get("ocp") in ("0.1", "0.2", "0.3"):
        for attempt in document.get("attempts", ()):
            model = attempt.get("model", {})
            model = model.get("id") or model.get("raw") or ""
            if cost := attempt.get("cost"):
                written = cost.get("cache_creation_tokens")
                if written is None:
                    written = sum(cost.get(f"cache_creation_{kept}_tokens", 0) for kept in ("5m", "1h"))
                read = cost.get("input_tokens", 0) + cost.get("cached_input_tokens", 0)
                tokens[model] += read + written + cost.get("output_tokens", 0)
            else:
                uncosted[model] += 1
            if outcome := attempt.get("outcome"):
                endings[attempt.get("harness"), attempt["status"], outcome.get("evidence", "asserted")] += 1
print(json.dumps(tokens))
"""
STREAMS = ("input_tokens", "cached_input_tokens", "cache_creation_tokens", "output_tokens")
MODELS = {"plan": "gpt-4o-mini", "write": "gpt-4o", "review": "claude-sonnet-4-5"}
WORKFLOW = ocp.Workflow(
    "article",
    "benchmark",
    pieces=tuple(ocp.Piece(name, (ocp.Model(model),)) for name, model in MODELS.items()),
    edges=(("plan", "write"), ("write", "review")),
)


def recorded(folder: Path, refusals: int) -> tuple[str, str]:
    """The id and text of a run whose draft is sent back `refusals` times."""
    recorder = ocp.RunRecorder()
    with ocp.run(output=folder, acceptance=["approved"]) as run, recorder.start_call(WORKFLOW) as call:
        for position, name in enumerate(["plan", *["write", "review"] * (refusals + 1)]):
            with call.start_step(name) as step:
                tokens = ocp.Tokens(input=900 + position, output=210, cache_read=128)
                step.start_request(MODELS[name]).end(ocp.Reply(tokens))
            if name == "review":
                run.verdict("approved", position > 2 * refusals, of="write")
    return run.id, run.path.read_text()


def fill(folder: Path, documents: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        originals = [recorded(Path(scratch), refusals) for refusals in (0, 0, 1, 2)]
    for number in range(documents):
        run_id, text = originals[number % len(originals)]
        (folder / f"{run_id}-{number}.ocp.json").write_text(text.replace(run_id, f"{run_id}-{number}"))


def peak_kib(pid: int, peaks: dict[int, int]) -> None:
    """Notes the peak resident memory of a process and its children. Shared pages count in each."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = [
            each
            for task in Path(f"/proc/{pid}/task").iterdir()
            for each in (task / "children").read_text().split()
        ]
    except OSError:
        return
    if "VmHWM:" in status:
        peaks[pid] = int(status.partition("VmHWM:")[2].split()[0])
    for child in children:
        peak_kib(int(child), peaks)


def measured(command: list[str]) -> tuple[float, float, float, dict]:
    """Wall seconds, CPU seconds, megabytes and the JSON that was printed."""
    peaks: dict[int, int] = {}
    before, started = os.times(), time.perf_counter()
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as process:
        while process.poll() is None:
            peak_kib(process.pid, peaks)
            time.sleep(0.02)
        wall, after = time.perf_counter() - started, os.times()
        output.seek(0)
        printed = json.load(output)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, cpu, sum(peaks.values()) * 1024 / 1e6, printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), options.documents)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        commands = {
            "standard library": [sys.executable, "-c", PLAIN_READER, folder],
            "ocp report": [
                sys.executable,
                "-m",
                "ocp_integrations",
                "report",
                folder,
                "--by",
                "model",
                "--json",
            ],
        }
        rounds = [[measured(command) for command in commands.values()] for _ in range(options.repeats)]

    (*_, expected), (*_, report) = rounds[0]
    counted = {row["key"]: sum(row[stream] for stream in STREAMS) for row in report["rows"] if row["key"]}
    if counted != expected or report["runs"] != options.documents:
        sys.exit(f"The readers disagree: {counted} and {expected}")
    print(f"{options.documents:,} documents, {size / 1e6:.0f} MB, {os.cpu_count()} cores")
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        wall, cpu, memory = (statistics.median(result[at] for result in results) for at in range(3))
        print(f"{name:18}{wall:6.2f} s wall {cpu:6.2f} s CPU {memory:5.0f} MB")


if __name__ == "__main__":
    main()
