"""What a benchmark row is, and how it is measured."""

import importlib
import logging
import os
import pkgutil
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, chdir
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks import rows

ROOT = Path(__file__).parents[1]
#: Warm calls are repeated until they have taken this many seconds, or are this many.
_ENOUGH_SECONDS, _ENOUGH_CALLS = 1.0, 20
#: Warming up would not change a call that takes this many seconds by much.
_TOO_LONG_TO_REPEAT = 30.0


class Job(NamedTuple):
    """Calls to time. Their inputs are ready, and the working folder is a temporary one."""

    run: Callable[[], Any]
    #: What a user would run otherwise, and its name.
    baseline: Callable[[], Any] | None = None
    against: str = ""
    #: Describes what `run` returned, such as its error.
    note: Callable[[Any], str] = lambda result: ""


class Row(NamedTuple):
    name: str
    #: Makes the inputs, untimed. As a context manager, it can also clear up.
    prepare: Callable[[], Job | AbstractContextManager[Job]]
    #: Whether it runs without ``--full``.
    quick: bool = False


class Measurement(NamedTuple):
    cold: float
    warm: float
    megabytes: float
    against: str
    baseline: float | None
    note: str


class Finished(NamedTuple):
    """A process, whose own peak memory is the one to report."""

    usage: resource.struct_rusage


def python(*arguments: Any) -> Callable[[], Finished]:
    """Return a call that runs Python with these arguments, as a process of its own."""
    command = [sys.executable, *map(str, arguments)]

    def run() -> Finished:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        return Finished(usage)

    return run


def rows_of(module: str) -> list[Row]:
    return importlib.import_module(f"{rows.__name__}.{module}").ROWS


def catalogue() -> list[tuple[str, str, bool]]:
    """Return each row's module, its name, and whether it is quick."""
    modules = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    return [(module, row.name, row.quick) for module in modules for row in rows_of(module)]


def measure(module: str, name: str, cpu: bool, with_baseline: bool) -> Measurement:
    """Time one row. The process must be a new one, or nothing would be cold."""
    os.environ["BVM_QUIET"] = "1"
    logging.disable(logging.ERROR)
    (row,) = [row for row in rows_of(module) if row.name == name]
    clock = _cpu_seconds if cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        job = row.prepare()
        job = job if isinstance(job, Job) else stack.enter_context(job)
        cold, warm, result = _cold_and_warm(job.run, clock)
        peak = (result.usage if isinstance(result, Finished) else _usages()[0]).ru_maxrss
        baseline = (
            _cold_and_warm(job.baseline, clock)[1] if job.baseline and with_baseline else None
        )
        megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
        return Measurement(cold, warm, megabytes, job.against, baseline, job.note(result))


def _cold_and_warm(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, float, Any]:
    """Return the first call's seconds, the median of the later ones', and the last result."""
    seconds: list[float] = []
    while True:
        result, start = None, clock()
        result = call()
        seconds.append(clock() - start)
        cold, *warm = seconds
        if cold > _TOO_LONG_TO_REPEAT or sum(warm) > _ENOUGH_SECONDS or len(warm) == _ENOUGH_CALLS:
            return cold, median(warm or [cold]), result


def _usages() -> list[resource.struct_rusage]:
    return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def _cpu_seconds() -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in _usages())
