"""Compile the loop for a policy and an environment, and keep it on disk where that is sound.

numba's cache notices only edits to the loop's own file. So the loop is named after a digest of
every function and value that goes into it, as they are in memory, and of its argument types. A
change to any of them gives another name, and so another file.
"""

import inspect
import sys
from collections.abc import Callable, Iterable
from enum import EnumType
from functools import lru_cache
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from bvm_pymc.simulation import loop, streams
from bvm_pymc.support import jit
from bvm_pymc.support.digest import Digest, function_parts

#: Code from these is known by their versions.
_VERSIONED = ("builtins", "math", "numba", "numpy")
#: The source of the files that set the compiler's options.
_OPTIONS = [inspect.getsource(x) for x in (jit, streams, sys.modules[__name__])]


@lru_cache(64)
def compiled_loop(
    choose: Callable[..., int], respond: Callable[..., Any], arms: int, signature: tuple[Any, ...]
) -> Callable[..., Any]:
    """Return `loop.build`'s function, compiled for arguments of these numba types."""
    function, digest = loop.build(choose, respond, arms), _CodeDigest()
    parts = function, signature, np.__version__, _OPTIONS
    function.__qualname__ = f"loop_{digest(parts)}"
    # The loop allocates nothing, so it can do without counting references to its views. The
    # option is private to numba, but a step of UCB takes ten times as long without it.
    dispatcher: Any = jit.compiled(function, digest.is_complete, _nrt=False)
    dispatcher.compile(signature)
    return dispatcher


def are_built_in(functions: Iterable[Any]) -> bool:
    return all(_package_of(function) == jit.PACKAGE for function in functions)


def _package_of(value: Any) -> str:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(home).partition(".")[0]


class _CodeDigest(Digest):
    """Reads this package's functions too. It is incomplete if anyone else's take part."""

    def parts(self, value: Any) -> list[Any]:
        if isinstance(value, numba.types.Type):
            return [str(value), getattr(value, "fields", ()), getattr(value, "types", ())]
        if isinstance(value, EnumType):
            return [{name: x.value for name, x in value.__members__.items()}]  # type: ignore[var-annotated]
        if isinstance(value, type) and hasattr(value, "_fields"):
            return [value._fields]
        if is_jitted(value):
            return [value.py_func, repr(sorted(value.targetoptions))]
        if isinstance(value, ModuleType) or callable(value):
            if (package := _package_of(value)) == jit.PACKAGE:
                return function_parts(value) if inspect.isfunction(value) else [value.__name__]
            if package not in _VERSIONED:
                return self._unknown(value)
        return super().parts(value)
