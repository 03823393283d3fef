"""Linear algebra on many small matrices, where NumPy's own spends its time starting on each."""

import numpy as np

from bvm_pymc.support.arrays import Floats

#: Past this width, one call to LAPACK for each matrix is quicker.
WIDE = 10


def lengths_of(vectors: Floats) -> Floats:
    """Return the Euclidean lengths along the last axis."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def solve_upper(triangle: Floats, right: Floats) -> Floats:
    """Solve upper triangular systems, whose matrix axes come first."""
    solved = np.empty((len(right), *np.broadcast_shapes(right.shape[1:], triangle.shape[2:])))
    for row in reversed(range(len(triangle))):
        known = np.einsum("j...,j...->...", triangle[row, row + 1 :], solved[row + 1 :])
        solved[row] = (right[row] - known) / triangle[row, row]
    return solved


def invert_upper(triangles: Floats) -> Floats:
    """Invert upper triangular matrices along the last two axes."""
    if (width := triangles.shape[-1]) > WIDE:
        return np.linalg.inv(triangles)
    axes_first = triangles.reshape(-1, width, width).transpose(1, 2, 0).copy()
    inverses = solve_upper(axes_first, np.eye(width)[..., None])
    return inverses.transpose(2, 0, 1).reshape(triangles.shape)


def values_of(theta: Floats, contrasts: Floats) -> Floats:
    """Return ``(..., targets)``. A contrast is spoilt only by a NaN that it involves."""
    with np.errstate(invalid="ignore"):
        sums = [theta[..., weights != 0] @ weights[weights != 0] for weights in contrasts]
    return np.concatenate([theta, *(x[..., None] for x in sums)], axis=-1)
