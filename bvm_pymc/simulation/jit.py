"""The two ways in which numeric code is compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.extending import register_jitable


@cache
def _register(function: Callable[..., Any], allocates: bool) -> None:
    options = {"_nrt": True} if allocates else {"forceinline": True}
    register_jitable(error_model="numpy", **options)(function)


def inlined[F: Callable[..., Any]](function: F, allocates: bool = False) -> F:
    """Leave a function as plain Python, and let compiled code inline it."""
    _register(function, allocates)
    return function


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function by itself, and keep the result on disk."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=True)(function)
