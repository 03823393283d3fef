"""Columns as sequences of parts, of which only a few are in memory at a time."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import call, getitem
from threading import Lock
from typing import Any

from bvm_pymc.support.arrays import Bools
from bvm_pymc.support.spool import Scratch
from bvm_pymc.support.threads import mapped

PART_ROWS = 2**18
_PART_CELLS = 2**21


def part_rows(columns: int) -> int:
    return min(PART_ROWS, _PART_CELLS // columns)


@dataclass(frozen=True)
class Parts[T]:
    """Each part is fetched or computed anew whenever it is asked for."""

    loaders: list[Callable[[], T]]

    def __getitem__(self, index: int) -> T:
        return self.loaders[index]()

    def __iter__(self) -> Iterator[T]:
        return (mapped if len(self.loaders) > 1 else map)(call, self.loaders)

    def map[R](self, function: Callable[..., R], *others: "Parts[Any]") -> "Parts[R]":
        """Apply a function, which may run on any thread, to the matching parts of each."""

        def load(index: int) -> R:
            return function(*(parts[index] for parts in (self, *others)))

        return Parts([partial(load, index) for index in range(len(self.loaders))])


class Shelf:
    """Holds parts while a log is being read."""

    def __init__(self) -> None:
        self._scratch, self._lock = Scratch(), Lock()

    def put[T](self, part: T) -> Callable[[], T]:
        """Store a part, and return the function that fetches it."""
        with self._lock, self._scratch.appending() as file:
            start = file.tell()
            pickle.dump(part, file, protocol=5)
        return partial(self._get, start)

    def stored[T](self, parts: Iterable[T]) -> Parts[T]:
        return Parts(list(map(self.put, parts)))

    def close(self) -> None:
        with self._lock:
            self._scratch.close()

    def _get(self, start: int) -> Any:
        with self._lock:
            self._scratch.file.seek(start)
            return pickle.load(self._scratch.file)


class Selection:
    """The rows that stay, to be taken from each column in turn. No part is left empty."""

    def __init__(self, unwanted: Iterable[Bools], shelf: Shelf) -> None:
        self.left_out = 0
        self._masks: dict[int, Callable[[], Bools] | None] = {}
        for index, rows in enumerate(unwanted):
            self.left_out += int(rows.sum())
            if not rows.all():
                self._masks[index] = shelf.put(~rows) if rows.any() else None

    @property
    def is_empty(self) -> bool:
        return not self._masks

    def of[T](self, parts: Parts[T], take: Callable[[Any, Bools], T] = getitem) -> Parts[T]:
        def load(index: int) -> T:
            mask = self._masks[index]
            return parts[index] if mask is None else take(parts[index], mask())

        return Parts([partial(load, index) for index in self._masks])
