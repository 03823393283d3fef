"""The likelihood's shape when σ is unknown: multivariate t distributions against their normal."""

from functools import cached_property

import numpy as np
from scipy import special

from bvm_pymc.posteriors.base import Distances, Gap
from bvm_pymc.posteriors.references import StudentReference
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.normals import NORMAL_BREAKS
from bvm_pymc.tv.product import Pair
from bvm_pymc.tv.quadrature import integrate

#: A Cauchy distribution has about 1e-14 of its mass beyond the last.
_TAIL_BREAKS = np.geomspace(10, 1e14, 14)


class StudentShape:
    """Both densities depend on the distance from the MLE alone, so each σ is one integral."""

    def __init__(self, flat: StudentReference, measured: Ints, size: int) -> None:
        self._flat, self._measured, self._size = flat, measured, size

    def joint(self, gap: Gap) -> Distance:
        return self._joint

    def marginal(self, gap: Gap) -> Distances:
        freedom, figures = self._flat.freedom, np.full((2, self._size), np.nan)
        by_sigma = np.array(_radii(freedom, np.ones(len(freedom), int)).marginal())
        figures[:, self._measured] = by_sigma[:, self._flat.group]
        return Distances(*figures)

    @cached_property
    def _joint(self) -> Distance:
        return _radii(self._flat.freedom, self._flat.sizes).joint(np.arange(len(self._flat.sizes)))


def _radii(freedom: Floats, sizes: Ints) -> Pair:
    """Return the laws of the radius, under a t and a standard normal in so many dimensions."""

    def log_densities(radius: Floats, row: Ints) -> Floats:
        nu, size = freedom[row, None], sizes[row, None]
        student = -(nu + size) / 2 * np.log1p(radius**2 / nu)
        return special.xlogy(size - 1, radius) + np.stack([student, -(radius**2) / 2])

    peak = np.sqrt(sizes)[:, None]
    breaks = np.hstack([0 * peak, np.maximum(peak + NORMAL_BREAKS, 0), peak * _TAIL_BREAKS])
    mesh = integrate(log_densities, breaks)
    student, normal = mesh.values
    return Pair(mesh, student, normal)
