"""Arrays that live in a nameless temporary file once they are large.

They are plain NumPy arrays. The functions here read parts of one and leave none of it in memory.
"""

import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter, methodcaller
from typing import IO, Any, Self

import numpy as np

from bvm_pymc.errors import LogError
from bvm_pymc.support.arrays import Ints

MEMORY_BYTES = 2**23


class Scratch:
    """Bytes that move from memory to disk as they grow, and vanish with this object."""

    def __init__(self) -> None:
        self.file: IO[bytes] = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self.close = weakref.finalize(self, _discard, self.file)

    @contextmanager
    def appending(self) -> Iterator[IO[bytes]]:
        try:
            self.file.seek(0, 2)
            yield self.file
            self.file.flush()
        except OSError as error:
            raise LogError(
                f"A large log is kept in '{tempfile.gettempdir()}', which cannot take it "
                f"({error.strerror}). Make room there, or set TMPDIR to another folder."
            ) from error


def _discard(file: IO[bytes]) -> None:
    # Closing retries a write that has failed, and that failure was reported.
    with suppress(OSError):
        file.close()


class Spool:
    """Builds one array from its consecutive parts."""

    def __init__(self) -> None:
        self._scratch, self._rows = Scratch(), 0

    def append(self, part: np.ndarray) -> None:
        self._dtype, self._row_shape = part.dtype, part.shape[1:]
        self._rows += len(part)
        with self._scratch.appending() as file:
            file.write(np.ascontiguousarray(part).view(np.uint8).data)

    def array(self) -> np.ndarray:
        """Return all that was appended, read-only."""
        file = self._scratch.file
        if file.tell() > MEMORY_BYTES:
            buffer: Any = _Mapping.of(self._scratch)
        else:
            file.seek(0)
            buffer = file.read()
        return np.ndarray((self._rows, *self._row_shape), self._dtype, buffer)


class _Mapping(mmap.mmap):
    scratch: Scratch

    @classmethod
    def of(cls, scratch: Scratch) -> Self:
        mapping = cls(scratch.file.fileno(), 0, access=mmap.ACCESS_READ)
        mapping.scratch = scratch
        return mapping


def section(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return ``array[start:stop]``."""
    if not isinstance(array.base, _Mapping):
        return array[start:stop]
    return _briefly(array, lambda whole: whole[start:stop].copy())


def values_at(array: np.ndarray, positions: Ints) -> np.ndarray:
    """Return ``array[positions]``, for a few positions."""
    return np.array([_briefly(array, itemgetter(position)) for position in positions])


def count_up_to(array: np.ndarray, bounds: np.ndarray) -> Ints:
    """Return how many values of a sorted array are at most each of a few bounds."""
    # Bounds of another type would make NumPy convert the whole array.
    searches = (methodcaller("searchsorted", x, "right") for x in bounds.astype(array.dtype))
    return np.array([_briefly(array, search) for search in searches])


def _briefly(array: np.ndarray, read: Callable[[np.ndarray], Any]) -> Any:
    """Read from an array. Pages count as memory in use for as long as their mapping lasts."""
    if not isinstance(array.base, _Mapping):
        return read(array)
    return read(np.ndarray(array.shape, array.dtype, _Mapping.of(array.base.scratch)))
