"""Timing shared by the benchmarks."""

import time


def best_of(repeats, function):
    """Return the shortest of several runs in seconds, and the last run's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result
