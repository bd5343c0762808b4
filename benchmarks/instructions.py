"""The instructions that recording adds to a run, counted by Valgrind's Callgrind, which must be installed.

    python -m benchmarks.instructions langgraph|openai_agents|crewai WORKLOAD

A count is steadier than CPU time. It covers all threads, but neither the kernel's work nor the
time spent waiting for memory.
"""

import argparse
import gc
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.overhead import PEERS, bytes_in, measure, set_up

WARM_UP_RUNS = 10
RUNS = 10


def run_between_marks(framework, workload, recorder, folder):
    """Callgrind writes out its count, and starts again from zero, at each call of `getppid`."""
    workloads, rig = set_up(framework, recorder, Path(folder))
    run = workloads[workload](rig)
    measure(run, rig, WARM_UP_RUNS)
    gc.collect()
    gc.freeze()
    os.getppid()
    measure(run, rig, RUNS)
    os.getppid()


def count(framework, workload, recorder):
    """Millions of instructions a run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        callgrind = ["valgrind", "-q", "--tool=callgrind", "--dump-before=getppid"]
        program = f"import sys, {__spec__.name} as this; this.run_between_marks(*sys.argv[1:])"
        python = [sys.executable, "-c", program, framework, workload, recorder, name]
        command = [*callgrind, f"--callgrind-out-file={folder}/count", *python]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "0"}, check=True)
        assert recorder == "unrecorded" or bytes_in(folder), f"{recorder} recorded nothing"
        _start_up, between_marks = sorted(folder.glob("count.*"))
        return int(re.search(r"^totals: (\d+)", between_marks.read_text(), re.M)[1]) / RUNS / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["langgraph", "openai_agents", "crewai"])
    parser.add_argument("workload", help="its exact name")
    parser.add_argument("--peer", action="append", choices=PEERS, help="leave the other peers out")
    arguments = parser.parse_args()
    peers = arguments.peer or PEERS

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        count_of = partial(count, arguments.framework, arguments.workload)
        unrecorded, *recorded = pool.map(count_of, ("unrecorded", "ours", *peers))
    ours, *theirs = [each - unrecorded for each in recorded]
    figures = " | ".join(f"{each:.1f}" for each in (unrecorded, ours, *theirs))
    print(f"| Million instructions a run | unrecorded | ours | {' | '.join(peers)} | ours / cheapest peer |")
    print(f"| {arguments.workload} | {figures} | {ours / min(theirs):.2f} |")


if __name__ == "__main__":
    main()
