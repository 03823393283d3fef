"""Run a plan's tasks on threads, and hand their results back in order."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bvm_pymc.simulation.arguments import whole
from bvm_pymc.simulation.stop import threads
from bvm_pymc.studies.plan import Plan
from bvm_pymc.studies.summary import Summary


def usable_cores(cores: int | None) -> int:
    if cores is not None:
        return whole("cores", cores)
    # A container or a batch job may be allowed fewer than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> Any:
    """BLAS rounds differently on several threads, and tasks keep the cores busy anyway."""
    return threadpool_limits(1)


def in_order(
    submit: Callable[[int], Any], tasks: range, ahead: Callable[[], int], pending: deque[Any]
) -> Iterator[Any]:
    """Yield each task's result. Only about `ahead()` futures wait in `pending` at any time."""
    for index in tasks:
        pending.append(submit(index))
        while len(pending) > ahead() or (pending and index == tasks[-1]):
            yield pending[0].result()
            pending.popleft()


@contextmanager
def on_threads(plan: Plan, tasks: range, cores: int) -> Iterator[Iterator[Summary]]:
    # Freeing one large block stops glibc from returning every task's arrays to the system.
    np.empty(31 * 2**20, np.uint8)
    if plan.experiment.compiled_loop is None:
        cores = 1
    with threads(cores, plan.experiment.stop) as submit:
        yield in_order(partial(submit, plan.task), tasks, lambda: 2 * cores, deque())
