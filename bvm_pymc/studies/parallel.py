"""Run tasks on threads, and hand their results back in order."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

import numpy as np

from bvm_pymc.simulation.arguments import whole


def usable_cores(cores: int | None) -> int:
    if cores is not None:
        return whole("cores", cores)
    # A container or a batch job may be allowed fewer than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order[T](task: Callable[[int], T], count: int, cores: int, stop: Event) -> Iterator[T]:
    """Yield task(0), task(1), ... Only a few results wait in memory. `stop` is set at the end."""
    # Freeing one large block stops glibc from returning every task's arrays to the system.
    np.empty(31 * 2**20, np.uint8)
    if min(cores, count) == 1:
        yield from map(task, range(count))
        return
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(cores)
    try:
        for index in range(count):
            pending.append(pool.submit(task, index))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
