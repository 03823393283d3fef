"""numba's reference counting and its cache. Without either, the same code is only slower."""

from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from bvm_pymc.internals.lookup import find

_FunctionCache = find("numba.core.caching.FunctionCache")
#: Options for a function that may allocate arrays, at the price of counting references, and for one
#: that may not. A function with neither inherits its caller's.
ALLOCATING, NOT_ALLOCATING = (
    ({"_nrt": True}, {"_nrt": False}) if find("numba.core.cpu.CPUTargetOptions._nrt") else ({}, {})
)


class _DispensableCache(_FunctionCache or object):  # type: ignore[misc]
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


def keep_on_disk(dispatcher: Any) -> None:
    """numba tries NUMBA_CACHE_DIR, the package's own folder and the user's cache, in that order."""
    if _FunctionCache:
        with suppress(RuntimeError):
            dispatcher._cache = _DispensableCache(dispatcher.py_func)


def newly_kept_in(dispatcher: Any) -> Path | None:
    """Return the cache's folder, if the function was compiled and not loaded from there."""
    stats = dispatcher.stats
    return Path(stats.cache_path) if stats.cache_path and stats.cache_misses else None


def option_names(dispatcher: Any) -> list[str]:
    return sorted(dispatcher.targetoptions)
