"""Map a function over a stream on a few threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

#: Each thread holds its own part of the work in memory.
_MOST_THREADS = 4


def mapped[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """Yield the results in order. Only a few items are taken ahead of the one yielded."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
