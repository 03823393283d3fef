"""A part of a result that is too costly to compute unless it is wanted."""

from collections.abc import Callable
from typing import Any, Self


class Deferred[T]:
    """Computes its value on the first call, or else when it is pickled. Only the value is saved."""

    _value: T

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = compute

    @classmethod
    def of(cls, value: T) -> Self:
        return cls(lambda: value)

    def __call__(self) -> T:
        if compute := self._compute:
            self._value, self._compute = compute(), None
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return {"_value": self(), "_compute": None}
