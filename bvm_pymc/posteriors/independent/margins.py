"""Moments and draws of each arm's posterior, from its mesh."""

import numpy as np

from bvm_pymc.support.arrays import Floats
from bvm_pymc.tv.quadrature import NODES, WEIGHTS, Mesh, integration

#: The density is level within each of these cells. On a normal's panel of 1.4 sd, that moves the
#: CDF by at most (1.4 / 64)² · max |φ′| / 8, which is 1.5e-5.
_EDGES = np.linspace(0, 1, 65)
_UP_TO_EDGES = integration(_EDGES).T
#: The mesh ends near a tail mass of 1e-15. A moment is given if the tails beyond `_TAIL` hold at
#: most `_MOST_IN_TAIL` of it, as for the variance of a t with 3 degrees of freedom but not with 2.
_TAIL, _MOST_IN_TAIL = 1e-12, 1e-3


def moments(mesh: Mesh, density: int) -> Floats:
    """Return each row's mean and sd; NaN where heavy tails leave it infinite or out of reach."""
    points, masses = mesh.points(NODES), mesh.values[density] * WEIGHTS
    is_tail = np.zeros(masses.shape, bool)
    for first, last in zip(mesh.starts, mesh.starts[1:], strict=False):
        flat = masses[first:last].ravel()
        beyond = np.minimum(flat.cumsum(), flat[::-1].cumsum()[::-1])
        is_tail[first:last] = beyond.reshape(-1, len(NODES)) < _TAIL

    def total(terms: Floats) -> Floats:
        return mesh.per_row(terms.sum(axis=1))

    mean = total(masses * points)
    gaps = np.abs(points - mean[mesh.row, None])
    has_mean, has_sd = (
        total(x * is_tail) <= _MOST_IN_TAIL * total(x) for x in (masses * gaps, masses * gaps**2)
    )
    return np.where([has_mean, has_mean & has_sd], [mean, np.sqrt(total(masses * gaps**2))], np.nan)


def draws(mesh: Mesh, density: int, count: int, rng: np.random.Generator) -> Floats:
    """Return ``(count, rows)`` independent draws, by inverting each row's CDF."""
    points, found = mesh.points(_EDGES), rng.random((len(mesh.starts) - 1, count))
    for levels, first, last in zip(found, mesh.starts, mesh.starts[1:], strict=False):
        within = np.maximum(mesh.values[density, first:last], 0) @ _UP_TO_EDGES
        before = np.cumsum(within[:, -1]) - within[:, -1]
        below = np.maximum.accumulate((before[:, None] + within).ravel())
        levels[:] = np.interp(levels * below[-1], below, points[first:last].ravel())
    return found.T
