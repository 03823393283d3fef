"""From the evidence against each parameter value to the ends of intervals.

The *evidence* against θ is log E(θ), where E is the likelihood averaged over a mixing distribution
and divided by the likelihood at θ. Blocks' evidence adds up. At the truth it stays below log(1/α)
for ever with probability 1 − α, and an interval spans the values at which it is below that now.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import elementwise

from bvm_pymc.support.arrays import Floats, Ints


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
_NEAR, _SLACK = np.linspace(-0.5, 0.5, 5), 0.02
_BEHIND, _AHEAD = np.array([-4.0, -1.0, -0.3]), np.linspace(0, 1, 13)
#: Each zoom divides the two cells beside a term's best point at these places.
_ZOOMS, _CUTS = 4, np.arange(1, 4) / 4
_LOG_PRICES, _HALVINGS = (-30.0, 10.0), 20
#: Stands for infinite evidence, or for a value at −∞.
_HUGE = 1e30


def highest_sums(path: Path, terms: Ints, limit: float) -> Floats:
    """Return the most that each row of terms can add up to, with total evidence below `limit`."""
    flat = terms.ravel()
    if terms.shape[1] == 1:
        return path(_distance_at(path, flat, np.full(len(flat), limit))[:, None], flat)[1][:, 0]
    least = path(np.tile(_NEAR, (len(flat), 1)), flat)[0].min(axis=1).reshape(terms.shape) - _SLACK
    others = least.sum(axis=1, keepdims=True) - least
    distance = _distance_at(path, flat, (limit - others).ravel())
    furthest = path(distance[:, None], flat)[1].reshape(terms.shape)
    found = np.full(len(terms), np.inf)
    if (finite := np.isfinite(furthest).all(axis=1)).any():
        distance = np.minimum(distance, _DISTANCES[-1]).reshape(terms.shape)[finite]
        short = _shared_budget(path, terms[finite], distance, furthest[finite], limit)
        found[finite] = furthest[finite].sum(axis=1) + np.minimum(short, 0)
    return found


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


def _shared_budget(
    path: Path, terms: Ints, distance: Floats, furthest: Floats, limit: float
) -> Floats:
    """Return the highest sum of each row of terms, less what they reach if each has all the budget.

    Any price on evidence gives an upper bound, and the best price gives the maximum itself where
    the evidence is convex. So what error there is widens the interval.
    """

    def points_at(x: Floats) -> Floats:
        """Return distance, evidence and value, as ``(3, sums, terms, points)``."""
        evidence, value = np.reshape(path(x.reshape(terms.size, -1), terms.ravel()), (2, *x.shape))
        return np.stack([x, np.fmin(evidence, _HUGE), value - furthest[..., None]])

    # With many terms, each goes only a tiny share of the way that it could go alone.
    ahead = np.sinh(np.arcsinh(distance)[..., None] * _AHEAD)
    points = points_at(np.concatenate([np.tile(_BEHIND, (*terms.shape, 1)), ahead], axis=-1))
    unit = np.where(np.isfinite(points[2]), -points[2], 0).max(axis=(1, 2)).clip(1e-300)
    for zoom in range(_ZOOMS + 1):
        x, evidence, value = points
        value = np.fmax(value / unit[:, None, None], -_HUGE)
        price = _best_price(evidence, value, limit)
        heights = value - price[:, None, None] * evidence
        if zoom < _ZOOMS:
            beside = np.take_along_axis(x, _inner_top(heights)[..., None] + np.arange(-1, 2), -1)
            added = beside[..., :-1, None] + np.diff(beside)[..., None] * _CUTS
            points = np.concatenate([points, points_at(added.reshape(*terms.shape, -1))], axis=-1)
            points = np.take_along_axis(points, points[:1].argsort(), axis=-1)
    return (price * limit + _ceiling(x, heights).sum(axis=1)) * unit


def _best_price(evidence: Floats, value: Floats, limit: float) -> Floats:
    """Return the price of evidence at which the terms' best points just use up the limit."""
    low, high = (np.full(len(value), end) for end in _LOG_PRICES)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        best = (value - np.exp(middle)[:, None, None] * evidence).argmax(axis=-1, keepdims=True)
        is_cheap = np.take_along_axis(evidence, best, axis=-1).sum(axis=(1, 2)) > limit
        low, high = np.where(is_cheap, middle, low), np.where(is_cheap, high, middle)
    return np.exp(high)


def _inner_top(heights: Floats) -> Ints:
    """Return the highest peak short of the ends, or else the last place before the end."""
    inner = heights[..., 1:-1]
    is_peak = (inner >= heights[..., :-2]) & (inner > heights[..., 2:])
    top = np.where(is_peak, inner, -np.inf).argmax(axis=-1) + 1
    return np.where(is_peak.any(axis=-1), top, inner.shape[-1])


def _ceiling(x: Floats, heights: Floats) -> Floats:
    """Return a bound on a curve through these points, if it is concave about its peaks."""
    widths = np.diff(x).clip(1e-300)
    slopes, edge = np.diff(heights) / widths, np.full((*x.shape[:-1], 1), np.inf)
    before = np.concatenate([edge, slopes[..., :-1]], axis=-1).clip(0)
    after = np.concatenate([-slopes[..., 1:], edge], axis=-1).clip(0)
    cells = np.minimum(heights[..., :-1] + before * widths, heights[..., 1:] + after * widths)
    return np.maximum(cells.max(axis=-1), heights.max(axis=-1))
