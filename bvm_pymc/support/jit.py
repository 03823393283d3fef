"""The ways in which numeric code is compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from inspect import isfunction
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import is_jitted, register_jitable

PACKAGE = __name__.partition(".")[0]


class _DispensableCache(FunctionCache):
    """numba's cache, except that a damaged file or a full disk only costs the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        # A damaged pickle may say so with any exception.
        except Exception:
            self._drop_index()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except (OSError, EOFError, UnpicklingError):
            # The index is written first, so it may now name a file of older code.
            self._drop_index()

    def _drop_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


def compiled[F: Callable[..., Any]](function: F, is_kept: bool, **options: Any) -> F:
    """Compile a function when it is first called, and keep it on disk if there is a place.

    numba tries NUMBA_CACHE_DIR, the package's own folder and the user's cache, in that order.
    """
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    if is_kept and is_jitted(dispatcher):
        with suppress(RuntimeError):
            dispatcher._cache = _DispensableCache(function)
    return dispatcher


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function by itself. numba sees edits to its file only, so it calls no other's."""
    # A callee would inherit the simulation loop's ban on allocating.
    return compiled(function, True, _nrt=True)


def vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a `kernel` whose sums and products may be reordered, to run in vector lanes."""
    return compiled(function, True, _nrt=True, fastmath={"reassoc", "contract"})


def inlined[F: Callable[..., Any]](function: F, allocates: bool = False) -> F:
    """Leave a function as plain Python, and let compiled code inline it."""
    _register(function, allocates)
    return function


@cache
def _register(function: Callable[..., Any], allocates: bool) -> None:
    if "<locals>" in function.__qualname__ and function.__module__.startswith(PACKAGE):
        # Machine code is linked by name, so closures over different functions must not share one.
        inner = (cell.cell_contents for cell in function.__closure__ or ())
        names = (f"_{x.__module__}_{x.__qualname__}" for x in inner if isfunction(x))
        function.__qualname__ += "".join(names)
    options = {"_nrt": True} if allocates else {"forceinline": True}
    register_jitable(error_model="numpy", **options)(function)


@inlined
def position(index: int) -> int:
    """Return an index from 0 to 2³¹, which the compiler then need not check for being negative."""
    return index & 0x7FFFFFFF
