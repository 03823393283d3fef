"""From the evidence against each parameter value to the ends of intervals.

The *evidence* against θ is log E(θ), where E is the likelihood averaged over a mixing distribution
and divided by the likelihood at θ. Blocks' evidence adds up. At the truth it stays below log(1/α)
for ever with probability 1 − α, and an interval spans the values at which it is below that now.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import elementwise

from bvm_pymc.arrays import Floats, Ints


class Terms(NamedTuple):
    """Rows that each stand for ``weights @ θ`` over one block of one data set."""

    #: The block's place among all blocks of all data sets.
    block: Ints
    #: ``(terms, width)``
    weights: Floats


#: Follows terms upward from the MLE, at the least evidence for each value. It maps distances
#: ``(n, any)``, roughly in standard errors, and their terms ``(n,)`` to (evidence, value).
type Path = Callable[[Floats, Ints], tuple[Floats, Floats]]

_DISTANCES = (3.0, 4.5, 7.0, 12.0, 30.0, 1e2, 1e3, 1e5, 1e8, 1e12)
# A mixing distribution that moves with θ has its least evidence a little off the MLE.
_SHARES, _SLACK = np.linspace(-1 / 8, 1, 37), 0.05
_GOLDEN, _SECTIONS = (np.sqrt(5) - 1) / 2, 36


def highest_sums(path: Path, terms: Ints, limit: float) -> Floats:
    """Return the most that each row of terms can add up to, with total evidence below `limit`."""
    flat = terms.ravel()
    if terms.shape[1] == 1:
        return path(_distance_at(path, flat, np.full(len(flat), limit))[:, None], flat)[1][:, 0]
    least = path(np.zeros((len(flat), 1)), flat)[0].reshape(terms.shape)
    others = least.sum(axis=1, keepdims=True) - least
    distance = _distance_at(path, flat, (limit + _SLACK - others).ravel())
    furthest = path(distance[:, None], flat)[1].reshape(terms.shape)
    evidence, value = path(np.minimum(distance, _DISTANCES[-1])[:, None] * _SHARES, flat)
    shape = (*terms.shape, len(_SHARES))
    with np.errstate(invalid="ignore"):
        short = value.reshape(shape) - furthest[..., None]
        bound = furthest.sum(axis=1) + _shared_budget(evidence.reshape(shape), short, limit)
    return np.where((furthest < np.inf).all(axis=1), bound, np.inf)


def _distance_at(path: Path, terms: Ints, limit: Floats) -> Floats:
    """Return where each path's evidence passes its limit; ∞ if it never does."""
    near, far = np.zeros(len(terms)), np.full(len(terms), np.inf)

    def excess(distance: Floats, index: Ints) -> Floats:
        return np.minimum(path(distance[:, None], terms[index])[0][:, 0], 1e9) - limit[index]

    waiting = np.arange(len(terms))
    for distance in _DISTANCES:
        is_past = excess(np.full(len(waiting), distance), waiting) > 0
        far[waiting[is_past]] = distance
        if not len(waiting := waiting[~is_past]):
            break
        near[waiting] = distance
    if len(passing := np.flatnonzero(far < np.inf)):
        tolerances = {"xrtol": 1e-9, "fatol": 1e-8}
        found = elementwise.find_root(
            excess, (near[passing], far[passing]), args=(passing,), tolerances=tolerances
        )
        far[passing] = np.where(found.success, found.x, far[passing])
    return far


def _shared_budget(evidence: Floats, value: Floats, limit: float) -> Floats:
    """Maximise the sum of values ``(sums, terms, points)``, with the sum of evidence limited.

    Any price on evidence gives an upper bound, and the best price gives the maximum itself where
    the evidence is convex. So what error there is widens the interval.
    """
    is_usable = np.isfinite(value) & np.isfinite(evidence)
    unit = np.where(is_usable, -value, 0).max(axis=(1, 2)).clip(1e-300)
    value = np.where(is_usable, value / unit[:, None, None], -1e30)
    evidence = np.where(is_usable, evidence, 0.0)

    def bound(log_price: Floats) -> Floats:
        price = np.exp(log_price)
        return price * limit + _peak(value - price[:, None, None] * evidence).sum(axis=1)

    outer, other = np.full(len(value), -12.0), np.full(len(value), 4.0)
    inner = outer + _GOLDEN * (other - outer)
    best = bound(inner)
    for _ in range(_SECTIONS):
        trial = other + _GOLDEN * (outer - other)
        found = bound(trial)
        is_better = found < best
        outer, other = np.where(is_better, outer, other), np.where(is_better, inner, trial)
        inner, best = np.where(is_better, trial, inner), np.minimum(found, best)
    return np.minimum(best, 0) * unit


def _peak(heights: Floats) -> Floats:
    """Return the maximum along the last axis, raised to the top of a parabola through it."""
    top = heights.argmax(axis=-1)[..., None]
    around = top.clip(1, heights.shape[-1] - 2) + np.arange(-1, 2)
    left, middle, right = np.moveaxis(np.take_along_axis(heights, around, axis=-1), -1, 0)
    slope, bend = (right - left) / 2, 2 * middle - left - right
    is_inside = (np.abs(slope) < bend) & (np.minimum(left, right) > -1e29)
    vertex = middle + slope**2 / np.where(is_inside, 2 * bend, np.inf)
    return np.maximum(vertex, np.maximum(left, np.maximum(right, heights.max(axis=-1))))
