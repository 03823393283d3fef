"""Check the numbers that environments, policies and studies are given."""

from typing import Any

import numpy as np

from bvm_pymc.errors import InputError
from bvm_pymc.support.arrays import Floats


def whole(name: str, value: Any, least: int = 1) -> int:
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    if not (is_number and least <= value < 2**53 and value == int(value)):
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def number(
    name: str, value: Any, least: float = 0.0, most: float = np.inf, above: bool = False
) -> float:
    """Return a finite number in a range, which leaves out its lower end if `above`."""
    is_number = isinstance(value, int | float | np.number) and np.isfinite(value)
    if not (is_number and least <= value <= most and not (above and value == least)):
        lower = f" {'above' if above else 'from'} {least:g}" if least > -np.inf else ""
        upper = f" up to {most:g}" if most < np.inf else ""
        raise InputError(f"{name} must be a finite number{lower}{upper}, not {value!r}.")
    return float(value)


def array(name: str, value: Any, ndim: int, what: str) -> Floats:
    """Return a copy as floats, given `what` the argument should be, in words."""
    try:
        values = np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {what}.") from error
    if values.ndim != ndim or not values.size or not np.isfinite(values).all():
        raise InputError(f"{name} must be {what}, all finite.")
    return values


def entropy_of(random_seed: Any) -> int:
    """Return the whole number from which every stream of a run is derived."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**53))
    if isinstance(random_seed, int | np.integer) and random_seed >= 0:
        return int(random_seed)
    raise InputError("random_seed must be a whole number from 0, a NumPy Generator or None.")
