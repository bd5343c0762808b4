"""Work spread over processes, where there is enough of it to pay for them, and requests over threads."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 16


def mapped(work: Callable[[T], R], items: Sequence[T], workers: int, items_a_worker: int = 4) -> Iterator[R]:
    workers = min(workers, len(items) // items_a_worker)
    if workers < 2:
        yield from map(work, items)
        return
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(workers, initializer=_start_worker) as pool:
        yield from pool.map(work, items)


def _start_worker() -> None:
    from multiprocessing import parent_process
    from threading import Thread

    def exit_with_parent() -> None:
        """The workers of a killed parent would wait for ever, and keep its output pipes open."""
        if parent := parent_process():
            parent.join()
            os._exit(1)

    # Ctrl-C is the parent's to handle; each worker would print a traceback of its own.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()


def threaded(request: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, in threads. Only a few answers are fetched ahead, so that memory stays bounded."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_THREADS) as pool:
        for batch in batched(items, 8 * _THREADS):
            yield from pool.map(request, batch)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])
