"""A quick copy of a costly log likelihood near its peak.

On many rows, each order of its Taylor series is smaller than the last by about √rows. So a
polynomial of low degree matches it closely, at a cost that does not depend on the rows.
"""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

import numpy as np

from bvm_pymc.integration.mixture import Mixture
from bvm_pymc.integration.points import normals
from bvm_pymc.support.arrays import Floats

_TOLERANCE = 1e-4
_MOST_TERMS, _HELD_OUT = 1400, 256


class Copy(NamedTuple):
    function: Callable[[Floats], Floats]
    #: The largest gap that was found between it and the original.
    error: float


def polynomial_copy(
    function: Callable[[Floats], Floats], peak: Mixture, cost: int, rng: np.random.Generator
) -> Copy:
    """Return a copy that calls the original only far from the peak, or else the original.

    `cost` is the number of rows that one evaluation works through.
    """
    width = peak.means.shape[1]
    radius, most = np.sqrt(width) + 4, min(_MOST_TERMS, 2 * cost)
    degrees = [x for x in (4, 5, 6, 8, 10) if comb(width + x, x) <= most]
    ball = rng.permutation(normals(_HELD_OUT + 2 * most + 64, width, rng))
    ball *= rng.random((len(ball), 1)) ** 0.25 / np.linalg.norm(ball, axis=1, keepdims=True)
    values = np.empty(0)
    for degree in degrees:
        count = _HELD_OUT + 2 * comb(width + degree, degree) + 64
        new = peak.means[0] + radius * ball[len(values) : count] @ peak.roots[0].T
        values = np.r_[values, function(new)]
        if not np.isfinite(values).all():
            break
        terms = _monomials(ball[:count], degree).T
        coefficients = np.linalg.lstsq(terms[_HELD_OUT:], values[_HELD_OUT:])[0]
        if (error := np.abs(terms @ coefficients - values).max()) < _TOLERANCE:
            return Copy(_pieced(function, peak, radius, degree, coefficients), float(error))
        # The remaining degrees could not close a gap like this.
        if error > _TOLERANCE * 30.0 ** (degrees[-1] - degree):
            break
    return Copy(function, 0.0)


def _pieced(
    function: Callable[[Floats], Floats],
    peak: Mixture,
    radius: float,
    degree: int,
    coefficients: Floats,
) -> Callable[[Floats], Floats]:
    def copy(points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            z = peak.whitened(0, points) / radius
            is_near = np.linalg.norm(z, axis=1) <= 1
        found, parts = np.empty(len(z)), np.array_split(z[is_near], len(z) // 256 + 1)
        found[is_near] = np.concatenate([coefficients @ _monomials(x, degree) for x in parts])
        if not is_near.all():
            found[~is_near] = function(points[~is_near])
        return found

    return copy


def _monomials(z: Floats, degree: int) -> Floats:
    """Return ``(terms, points)``: every product of up to `degree` coordinates."""
    orders, width = [np.ones((1, len(z)))], z.shape[1]
    for below in range(degree):
        # Each order is sorted by its last coordinate, so those that end by `axis` come first.
        products = [orders[-1][: comb(axis + below, below)] * z[:, axis] for axis in range(width)]
        orders.append(np.vstack(products))
    return np.vstack(orders)
