"""Time the package beside what a user would run otherwise, and print Markdown tables."""

import argparse
import re
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from operator import itemgetter
from typing import Any

from benchmarks.harness import Measurement, catalogue, measure

_COLUMNS = "cold", "warm", "peak", "baseline", "its time", "ratio", "note"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", help="run every row whose 'module: name' has this regular expression")
    add("--full", action="store_true", help="run every row, not only the quick ones")
    add("--cpu", action="store_true", help="count processor time, which suits a busy machine")
    add("--no-baseline", action="store_true", help="time this package alone")
    add("--list", action="store_true", help="name the rows, and run nothing")
    arguments = parser.parse_args()
    chosen = [
        (module, name)
        for module, name, quick in _apart(catalogue)
        if re.search(arguments.pattern or "", f"{module}: {name}")
        and (quick or arguments.full or arguments.pattern)
    ]
    if not chosen:
        parser.error("no row matches. See them all with --full --list.")
    if arguments.list:
        print("\n".join(map(": ".join, chosen)))
        return 0
    failed = False
    for module, named in groupby(chosen, itemgetter(0)):
        print(f"\n{_line(module, *_COLUMNS)}\n|---{'|--:' * 3}|---{'|--:' * 2}|---|", flush=True)
        for _, name in named:
            try:
                found = _apart(measure, module, name, arguments.cpu, not arguments.no_baseline)
                print(_line(name, *_cells(found)), flush=True)
            except Exception:
                traceback.print_exc()
                print(_line(name, *[""] * 6, "failed"), flush=True)
                failed = True
    return int(failed)


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call in a new process. This one stays small, as a child starts from its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _cells(found: Measurement) -> list[str]:
    beside = ["", "", ""]
    if found.baseline is not None:
        beside = [found.against, _duration(found.baseline), _rounded(found.baseline / found.warm)]
    own = _duration(found.cold), _duration(found.warm), f"{found.megabytes:,.0f} MB"
    return [*own, *beside, found.note]


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _duration(seconds: float) -> str:
    return f"{_rounded(1e3 * seconds)} ms" if seconds < 0.995 else f"{_rounded(seconds)} s"


def _rounded(value: float) -> str:
    return f"{value:.1f}" if value < 9.95 else f"{float(f'{value:.2g}'):,.0f}"


if __name__ == "__main__":
    raise SystemExit(main())
