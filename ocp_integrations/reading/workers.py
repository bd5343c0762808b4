"""Work spread over processes, where there is enough of it to pay for them."""

import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_ITEMS_A_WORKER = 4


def mapped(work: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    workers = min(workers, len(items) // _ITEMS_A_WORKER)
    if workers < 2:
        yield from map(work, items)
        return
    from concurrent.futures import ProcessPoolExecutor

    # Ctrl-C is the parent's to handle; each worker would print a traceback of its own.
    with ProcessPoolExecutor(
        workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    ) as pool:
        yield from pool.map(work, items)
