"""Newton's method on many small systems at once. Arrays have a column for each system."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bvm_pymc.integration.warps import Warps
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.jit import kernel

#: Mass within so many standard errors of a surface is taken to lie on it. The normal has about this
#: share of its own mass there, so TV moves by no more.
THIN = 1e-4
#: Inputs that differ by less, relative to 1 + their size, are one solution.
SAME = 1e-3
#: A step that leaves this share of the residual had a Jacobian that was right to as much.
_CONTRACTION = 1e-4
#: These only end the search. What it gives up on is measured, and counts as error.
_MOST_STEPS, _MOST_SETBACKS, _FREE_STEPS, _REACH = 24, 4, 2, 3.0

#: Maps unknowns ``(size, n)`` of some systems ``(n,)`` to residuals, in standard errors.
type Residual = Callable[[Floats, Ints], Floats]


class Systems(NamedTuple):
    """What is known of each system. A last axis of length 1 serves them all."""

    warps: Warps
    #: ``(size, size, n)``: a matrix after which each unknown moves only its own residual, if any.
    unmixing: Floats | None
    log_determinant: Floats
    #: Whether the unmixed system is linear in its warps.
    is_linear: Bools

    def of(self, kept: Ints | Bools) -> "Systems":
        if len(self.is_linear) == 1:
            return self
        warps = Warps._make(x[:, kept] for x in self.warps)
        unmixing = None if self.unmixing is None else self.unmixing[..., kept]
        return Systems(warps, unmixing, self.log_determinant[kept], self.is_linear[kept])


@np.errstate(all="ignore")
def solve(
    residual_at: Residual, x: Floats, shape: Systems, rounding: float
) -> tuple[Floats, Floats]:
    """Return the roots, and log |det Jacobian| there; −∞ where there is none, or a thin one."""
    roots, log_volume = x.copy(), np.full(x.shape[1], -np.inf)
    rows, share, setbacks = np.arange(x.shape[1]), np.ones(x.shape[1]), np.zeros(x.shape[1])
    residual = residual_at(x, rows)
    for number in range(_MOST_STEPS):
        # A difference loses its step to curvature, and rounding over its step.
        size = max(np.sqrt(rounding), 1e-7) * np.maximum(np.abs(x), 1)
        if not number:
            size = np.where(shape.is_linear, 0.5 / (1 + np.abs(shape.warps.rate)), size)
        inverse, widths, volume = _jacobian(residual_at, x, rows, residual, shape, size)
        step, before = inverse(residual), _largest(residual)
        reach = _REACH * np.maximum(_largest(x) / 4, 1) / _largest(step * shape.warps.is_plain)
        share = np.minimum(share, reach) if number else share
        trial, log_growth, is_cut = shape.warps.moved(x, -share * step)
        left, growth = residual_at(trial, rows), np.exp(log_growth)
        after, correction = _largest(left), inverse(left) / growth
        is_done = (after <= _CONTRACTION * before + 8 * rounding) & ~is_cut
        is_done &= _largest(correction) < SAME / 4
        is_wide = _largest(widths / growth) < 1 / THIN
        found = np.flatnonzero(is_done & is_wide)
        roots[:, rows[found]] = (trial - correction)[:, found]
        log_volume[rows[found]] = (volume + log_growth.sum(axis=0))[found]

        # Where no root exists, the unknowns meet a bound, or run off to where they move nothing.
        is_better = after < before
        setbacks = np.where(is_better & ~is_cut, 0, setbacks + 1)
        goes_on = ~is_done & np.isfinite(volume) & (setbacks < _MOST_SETBACKS)
        goes_on &= ~(is_cut & shape.is_linear) & (is_wide | ~is_better | (number < _FREE_STEPS))
        if not len(kept := np.flatnonzero(goes_on)):
            break
        x, residual = (
            np.where(is_better, *pair)[:, kept] for pair in [(trial, x), (left, residual)]
        )
        share = np.where(is_better, 1, share / 4)[kept]
        rows, setbacks, shape = rows[kept], setbacks[kept], shape.of(kept)
    return roots, log_volume


def _jacobian(
    residual_at: Residual, x: Floats, rows: Ints, residual: Floats, shape: Systems, size: Floats
) -> tuple[Callable[[Floats], Floats], Floats, Floats]:
    """Return its inverse as a function, the largest entry in each row of that, and log |det|."""
    moved, unmixing = shape.warps.moved(x, size)[0], shape.unmixing
    if unmixing is not None:
        slopes = _times(unmixing, residual_at(moved, rows) - residual) / size
        volume = np.log(np.abs(slopes)).sum(axis=0) - shape.log_determinant
        widths = np.abs(unmixing).max(axis=1) / np.abs(slopes)
        return lambda vectors: _times(unmixing, vectors) / slopes, widths, volume
    count = len(x)
    each = np.where(np.eye(count, dtype=bool)[..., None], moved[:, None], x[:, None])
    found = residual_at(each.reshape(count, -1), np.tile(rows, count)).reshape(each.shape)
    inverse, volume = _inverted(np.ascontiguousarray((found - residual[:, None]) / size))
    return lambda vectors: _times(inverse, vectors), np.abs(inverse).max(axis=1), volume


@kernel
def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """Return inverses and log |det|, by Gauss–Jordan. LAPACK takes longer to start on each."""
    size, _, count = matrices.shape
    inverses, logs, both = np.empty_like(matrices), np.zeros(count), np.empty((size, 2 * size))
    for n in range(count):
        for i in range(size):
            for j in range(size):
                both[i, j], both[i, size + j] = matrices[i, j, n], i == j
        for k in range(size):
            best = k
            for i in range(k + 1, size):
                best = i if abs(both[i, k]) > abs(both[best, k]) else best
            pivot = both[best, k]
            logs[n] += np.log(abs(pivot))
            for j in range(k, 2 * size):
                chosen = both[best, j] / pivot
                both[best, j], both[k, j] = both[k, j], chosen
            for i in range(size):
                factor = both[i, k] * (i != k)
                for j in range(k, 2 * size):
                    both[i, j] -= factor * both[k, j]
        for i in range(size):
            for j in range(size):
                inverses[i, j, n] = both[i, size + j]
    return inverses, logs


def _largest(columns: Floats) -> Floats:
    return np.abs(columns).max(axis=0)


def _times(matrices: Floats, columns: Floats) -> Floats:
    if matrices.shape[2] == 1:
        return matrices[..., 0] @ columns
    return np.einsum("ijn,jn->in", matrices, columns)
