"""The CPU that recording adds to a run, beside the other recorders.

    python -m benchmarks.overhead langgraph|openai_agents|crewai|otel [--only WORKLOAD] [--rounds N]

Each recorder lives in a process of its own. They take turns, in shuffled order, to run a batch; a
recorder's cost is the median over rounds of its CPU time less that of the unrecorded batch of that round.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import random
import shutil
import statistics
import tempfile
import time
from importlib import import_module
from pathlib import Path

from tests.support.offline import go_offline

PEERS = ("openllmetry", "openinference", "langfuse")
BATCH_SECONDS = 0.1


def serve(framework, recorder, folder, pipe):
    go_offline()
    logging.disable(logging.WARNING)
    workloads = import_module(f"benchmarks.workloads.{framework}").WORKLOADS
    rig = getattr(import_module("benchmarks.recorders"), recorder)(framework, folder)
    pipe.send(list(workloads))
    while order := pipe.recv():
        if isinstance(order, str):
            run = workloads[order](rig)
            for _ in range(3):
                run()
            gc.collect()
            gc.freeze()  # a full collection over a framework's imports would land on one batch at random
        pipe.send(measure(run, rig, 1 if isinstance(order, str) else order))
        wrote = [path for path in folder.iterdir() if path.is_file()]
        assert wrote or recorder == "unrecorded", f"{recorder} recorded nothing"
        for path in wrote:
            path.unlink()
        pipe.send("clean")


def measure(run, rig, runs):
    """Seconds of CPU a run, on all threads."""
    rig.flush()
    gc.collect()
    started = time.process_time()
    for _ in range(runs):
        run()
    rig.flush()
    return (time.process_time() - started) / runs


def ask(pipe, order):
    pipe.send(order)
    seconds, _ = pipe.recv(), pipe.recv()
    return seconds


def compare(workload, pipes, rounds):
    first = {recorder: ask(pipe, workload) for recorder, pipe in pipes.items()}
    runs = max(1, round(BATCH_SECONDS / first["unrecorded"]))
    order, rng, samples = list(pipes), random.Random(0), []
    for _ in range(rounds if first["unrecorded"] < BATCH_SECONDS else max(5, rounds // 4)):
        rng.shuffle(order)
        samples.append({recorder: ask(pipes[recorder], runs) * 1000 for recorder in order})
    added = {name: statistics.median(each[name] - each["unrecorded"] for each in samples) for name in pipes}
    cheapest = min(cost for name, cost in added.items() if name not in ("unrecorded", "ours"))
    added["unrecorded"] = statistics.median(each["unrecorded"] for each in samples)
    ratio = f"{added['ours'] / cheapest:.2f}" if cheapest > 0 else "within noise"
    return [workload, *(f"{cost:.2f}" for cost in added.values()), ratio]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["langgraph", "openai_agents", "crewai", "otel"])
    parser.add_argument("--only", action="append", help="a workload's exact name; may be repeated")
    parser.add_argument("--peer", action="append", choices=PEERS, help="leave the other peers out")
    parser.add_argument("--rounds", type=int, default=40)
    arguments = parser.parse_args()
    peers = ["batch_export"] if arguments.framework == "otel" else arguments.peer or PEERS

    os.environ["PYTHONHASHSEED"] = "0"
    spawn, root, pipes = multiprocessing.get_context("spawn"), Path(tempfile.mkdtemp()), {}
    workers = []
    for recorder in ("unrecorded", "ours", *peers):
        (root / recorder).mkdir()
        pipes[recorder], theirs = spawn.Pipe()
        workers.append(
            spawn.Process(target=serve, args=(arguments.framework, recorder, root / recorder, theirs))
        )
        workers[-1].start()
        theirs.close()
    try:
        names, *_ = [pipe.recv() for pipe in pipes.values()]
        print("| CPU, ms a run |", " | ".join(pipes), "| ours / cheapest peer |")
        for workload in arguments.only or names:
            print("|", " | ".join(compare(workload, pipes, arguments.rounds)), "|", flush=True)
    finally:
        for worker in workers:
            worker.terminate()
            worker.join()
        shutil.rmtree(root)


if __name__ == "__main__":
    main()
