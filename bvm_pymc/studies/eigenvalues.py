"""The eigenvalues of many small Gram matrices, from their factors."""

import numpy as np

from bvm_pymc.statistics import Statistics
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import kernel

_WIDEST, _MOST_SWEEPS = 5, 30


def eigenvalues_of(statistics: Statistics) -> Floats:
    """Return `Statistics.eigenvalues`, without a call to LAPACK for each narrow block.

    With those calls, the paper's LinUCB experiment takes 28% longer.
    """
    if (width := statistics.factor.shape[-1]) > _WIDEST:
        return statistics.eigenvalues
    rows = np.array(statistics.factor, order="C")
    _make_orthogonal(rows.reshape(-1, width, width))
    return -np.sort(-np.einsum("...i,...i->...", rows, rows))


@kernel
def _make_orthogonal(matrices: Floats) -> None:
    """Rotate pairs of each matrix's rows until they are orthogonal: one-sided Jacobi."""
    width = matrices.shape[1]
    for x in matrices:
        for _ in range(_MOST_SWEEPS):
            is_done = True
            for i in range(width):
                for j in range(i):
                    first = second = product = 0.0
                    for k in range(width):
                        first, second = first + x[i, k] ** 2, second + x[j, k] ** 2
                        product += x[i, k] * x[j, k]
                    if abs(product) <= 1e-10 * np.sqrt(first) * np.sqrt(second):
                        continue
                    is_done, gap = False, (second - first) / (2 * product)
                    tangent = np.copysign(1, gap) / (abs(gap) + np.sqrt(1 + gap**2))
                    cosine = 1 / np.sqrt(1 + tangent**2)
                    for k in range(width):
                        a, b = cosine * x[i, k], cosine * x[j, k]
                        x[i, k], x[j, k] = a - tangent * b, b + tangent * a
            if is_done:
                break
