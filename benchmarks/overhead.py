"""The CPU that recording adds to a run, beside the other recorders.

    python -m benchmarks.overhead langgraph|openai_agents|crewai|otel [--clients [--latency SECONDS]]

With --clients, the programs call a provider on loopback through its real client, and each peer is set up to
see those calls too. Without, the models are in-process fakes. With --latency, each reply takes that long, as
a real one does: caches go cold, runs are journaled, and background threads have time to wake.

Each recorder lives in a process of its own. They take turns, in shuffled order, to run a batch; a
recorder's cost is the median over rounds of its CPU time less that of the unrecorded batch of that round.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.workloads import answer
from tests.support.offline import go_offline
from tests.support.provider import Provider

PEERS = ("openllmetry", "openinference", "langfuse")
OUR_OTHER_SET_UPS = ("installed", "limited", "with_metrics")
BATCH_SECONDS = 0.1


def set_up(framework, recorder, folder, provider_url=None):
    go_offline()
    if provider_url:
        os.environ.update(OPENAI_BASE_URL=provider_url, OPENAI_API_KEY="unused")
    for noisy in ("crewai", "langchain_core"):  # of custom models, and of a peer's missing callbacks
        logging.getLogger(noisy).setLevel(logging.ERROR)
    programs = import_module(f"benchmarks.workloads.{framework}")
    rig = getattr(import_module("benchmarks.recorders"), recorder)(framework, folder)
    if provider_url:
        rig.see_clients()
    return programs.CLIENT_WORKLOADS if provider_url else programs.WORKLOADS, rig


def serve(pipe, framework, recorder, folder, provider_url):
    """A workload's name sets it up, and a number runs a batch of that size."""
    # A crew changes threads over a thousand times. On one core, its CPU time varies a third as much.
    if framework == "crewai" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    workloads, rig = set_up(framework, recorder, folder, provider_url)
    pipe.send(list(workloads))
    while order := pipe.recv():
        if isinstance(order, str):
            run, order = workloads[order](rig), 1
            before = bytes_in(folder)
            measure(run, rig, 3)
            if bytes_in(folder) == before and recorder != "unrecorded":
                assert recorder in PEERS, "we recorded nothing"
                pipe.send(None)
                continue
            gc.collect()
            gc.freeze()  # a full collection over a framework's imports would land on one batch at random
        pipe.send(measure(run, rig, order))


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.iterdir() if path.suffix in (".json", ".pb"))


def measure(run, rig, runs):
    """Milliseconds of CPU a run, on all threads."""
    gc.collect()
    started = time.process_time()
    for _ in range(runs):
        run()
    rig.flush()
    return (time.process_time() - started) * 1000 / runs


@contextmanager
def workers(framework, recorders, root, provider_url):
    spawn, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    os.environ["PYTHONHASHSEED"] = str(random.randrange(1, 2**32))  # the same dict layouts in each process
    try:
        for recorder in recorders:
            pipes[recorder], theirs = spawn.Pipe()
            folder = Path(tempfile.mkdtemp(dir=root))
            arguments = theirs, framework, recorder, folder, provider_url
            processes.append(spawn.Process(target=serve, args=arguments))
            processes[-1].start()
            theirs.close()
        workloads, *_ = [pipe.recv() for pipe in pipes.values()]
        yield pipes, workloads
    finally:
        for process in processes:
            process.terminate()
            process.join()


def ask(pipe, order):
    pipe.send(order)
    return pipe.recv()


def sample(workload, pipes, rounds, latency):
    """A peer that does not record this workload is left out."""
    first = {recorder: ask(pipe, workload) for recorder, pipe in pipes.items()}
    pipes = {recorder: pipe for recorder, pipe in pipes.items() if first[recorder] is not None}
    seconds = first["unrecorded"] / 1000
    runs = max(1, round(BATCH_SECONDS / (seconds + latency)))
    for _ in range(rounds if seconds < BATCH_SECONDS else max(2, rounds // 3)):
        yield {recorder: ask(pipes[recorder], runs) for recorder in random.sample(list(pipes), len(pipes))}


def row(workload, samples, recorders, peers):
    added = {
        name: statistics.median(each[name] - each["unrecorded"] for each in samples) for name in samples[0]
    }
    cheapest = min((added[name] for name in peers if name in added), default=0)
    added["unrecorded"] = statistics.median(each["unrecorded"] for each in samples)
    figures = [f"{added[name]:.2f}" if name in added else "no record" for name in recorders]
    ratio = f"{added['ours'] / cheapest:.2f}" if cheapest > 0 else "-"
    return f"| {workload} | {' | '.join(figures)} | {ratio} |"


def answer_after(seconds, asked):
    if seconds:
        time.sleep(seconds)
    return answer(asked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["langgraph", "openai_agents", "crewai", "otel"])
    parser.add_argument("--clients", action="store_true", help="use real clients on loopback")
    parser.add_argument("--latency", type=float, default=0, help="seconds before each reply, with --clients")
    parser.add_argument("--also", action="append", choices=OUR_OTHER_SET_UPS, default=[])
    parser.add_argument("--only", action="append", help="a workload's exact name; may be repeated")
    parser.add_argument("--peer", action="append", choices=PEERS, help="leave the other peers out")
    parser.add_argument("--rounds", type=int, default=12, help="for each start of the processes")
    # Two processes that run the same code differ by a few percent for as long as they live.
    parser.add_argument("--starts", type=int, default=5, help="how often the processes are started anew")
    arguments = parser.parse_args()
    peers = ["batch_export"] if arguments.framework == "otel" else arguments.peer or PEERS

    recorders = "unrecorded", "ours", *arguments.also, *peers

    samples = {}
    # Files stay until the end: ext4 is slower to create one while many have just been deleted.
    with tempfile.TemporaryDirectory() as root, closing(Provider()) as provider:
        provider.answer = partial(
            answer_after, arguments.latency
        )  # in this process, whose CPU is not counted
        url = provider.openai_url if arguments.clients else None
        for _ in range(arguments.starts):
            with workers(arguments.framework, recorders, root, url) as (pipes, workloads):
                for workload in arguments.only or workloads:
                    taken = sample(workload, pipes, arguments.rounds, arguments.latency)
                    samples.setdefault(workload, []).extend(taken)
                    provider.asked.clear()
    print(f"| CPU, ms a run | {' | '.join(recorders)} | ours / cheapest peer |")
    for workload, taken in samples.items():
        print(row(workload, taken, recorders, peers))


if __name__ == "__main__":
    main()
