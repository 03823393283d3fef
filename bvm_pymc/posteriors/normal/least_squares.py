"""A normal prior θ = mean + root · ε meets a Gaussian likelihood: least squares in ε."""

import math
from typing import NamedTuple

import numpy as np

from bvm_pymc.support.arrays import Bools, Floats
from bvm_pymc.support.jit import vector_kernel

#: Up to this many columns, a call to LAPACK costs more than the work.
_MOST_ROTATED = 40


class Update(NamedTuple):
    """The update of many priors at once. QR never squares a condition number."""

    triangle: Floats

    @classmethod
    def of(cls, fitted: Floats, is_standard: Bools | bool = True) -> "Update":
        """`fitted` is the whitened design times ``[root, MLE − mean]``, for each prior.

        Entries of ε that are not standard normal are flat.
        """
        count, _, columns = fitted.shape
        triangle, diagonal = np.zeros((count, columns, columns)), np.arange(columns - 1)
        triangle[:, diagonal, diagonal] = is_standard
        if columns > _MOST_ROTATED:
            return cls(np.linalg.qr(np.concatenate([fitted, triangle[:, :-1]], axis=1), "r"))
        _rotate_into(triangle, np.ascontiguousarray(fitted))
        return cls(triangle)

    @property
    def log_evidence(self) -> Floats:
        """The log of the prior's mean likelihood, relative to the likelihood at the MLE."""
        diagonal = np.abs(np.diagonal(self.triangle, axis1=1, axis2=2))
        return -np.log(diagonal[:, :-1]).sum(axis=1) - diagonal[:, -1] ** 2 / 2

    def posterior(self, mean: Floats | float, root: Floats) -> tuple[Floats, Floats]:
        """Return the posterior mean and root of the parameters with this prior mean and root."""
        root = root @ np.linalg.inv(self.triangle[:, :-1, :-1])
        return mean + (root @ self.triangle[:, :-1, -1:])[..., 0], root


@vector_kernel
def _rotate_into(triangles: Floats, rows: Floats) -> None:
    """Add rows to each triangular factor by Givens rotations, which suit rows of any sizes."""
    for problem in range(len(triangles)):
        triangle, remaining = triangles[problem], rows[problem].copy()
        for pivot in range(len(triangle)):
            for row in range(len(remaining)):
                a, b = triangle[pivot, pivot], remaining[row, pivot]
                if b == 0:
                    continue
                length = math.sqrt(a * a + b * b)
                if not 1e-150 < length < 1e150:
                    length = math.hypot(a, b)
                cos, sin = a / length, b / length
                for column in range(pivot, len(triangle)):
                    a, b = triangle[pivot, column], remaining[row, column]
                    triangle[pivot, column], remaining[row, column] = (
                        cos * a + sin * b,
                        cos * b - sin * a,
                    )
