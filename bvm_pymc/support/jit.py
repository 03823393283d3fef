"""The ways in which numeric code is compiled."""

from collections.abc import Callable
from functools import cache
from inspect import isfunction
from typing import Any

import numba
from numba.extending import is_jitted, register_jitable

from bvm_pymc.internals.numba import ALLOCATING, keep_on_disk

PACKAGE = __name__.partition(".")[0]


def compiled[F: Callable[..., Any]](function: F, *, is_kept: bool = True, **options: Any) -> F:
    """Compile a function when it is first called, and keep it on disk if there is a place."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if is_kept and is_jitted(dispatcher):
        keep_on_disk(dispatcher)
    return dispatcher


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function by itself. numba sees edits to its file only, so it calls no other's."""
    # A callee would inherit the simulation loop's ban on allocating.
    return compiled(function, **ALLOCATING)


def vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a `kernel` whose sums and products may be reordered, to run in vector lanes."""
    return compiled(function, **ALLOCATING, fastmath={"reassoc", "contract"})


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
    options = ALLOCATING if allocates else {"forceinline": True}
    register_jitable(error_model="numpy", **options)(function)


@inlined
def position(index: int) -> int:
    """Return an index from 0 to 2³¹, which the compiler then need not check for being negative."""
    return index & 0x7FFFFFFF
