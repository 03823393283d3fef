"""Total variation between normals."""

import numpy as np

from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.product import Pair
from bvm_pymc.tv.quadrature import integrate

#: Breaks, in standard deviations, on which a normal density is resolved at once.
NORMAL_BREAKS = np.array([-8.5, -7, -5.5, -4, -2.7, -1.4, 0, 1.4, 2.7, 4, 5.5, 7, 8.5])


def against_standard(mean: Floats, sd: Floats) -> Pair:
    """Pair independent normals with standard normals, row by row."""
    # Past these limits TV is within 1e-10 of 1, and the line runs out of precision.
    mean, sd = np.clip(mean, -1e3, 1e3), np.maximum(sd, 1e-12)

    def log_densities(points: Floats, row: Ints) -> Floats:
        standard = points + mean[row, None]
        return -0.5 * np.stack([points / sd[row, None], standard]) ** 2

    alike = (np.abs(mean) < 0.5) & (np.abs(sd - 1) < 0.05)
    breaks = np.where(alike[:, None], np.nan, sd[:, None] * NORMAL_BREAKS)
    mesh = integrate(log_densities, np.hstack([breaks, NORMAL_BREAKS - mean[:, None]]))
    return Pair(mesh, *mesh.values)
