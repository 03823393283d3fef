"""The flat prior of a hand-written model: its range, and whether its posterior is proper."""

from typing import NamedTuple, Self

import numpy as np

from bvm_pymc.likelihood import LogLikelihood
from bvm_pymc.priors.structure import Structure
from bvm_pymc.priors.support import reach
from bvm_pymc.support.arrays import Bools, Floats

#: The ends of a scale, a probability and a correlation. Any other bound is a belief, as that of
#: Uniform(0.2, 0.3) on a rate is, and counts towards the prior's effect.
_ENDS = np.array([-1.0, 0.0, 1.0])
_TOUCHING = 1e-9
#: Standard errors from the MLE: past the peak, and short of where differences of log-gammas round.
_NEAR, _FAR = 1e3, 1e7
#: Powers of the distance that differ by less than this are not told apart.
_POWER_TOLERANCE = 0.25
#: A tail this far below the peak holds under 1e-6 of the mass even out to the largest float. So any
#: uniform prior that can be written gives the same posterior, and that counts as proper.
_NEGLIGIBLE = np.log(np.finfo(float).max) + np.log(1e6)


class Ranges(NamedTuple):
    """The values that each parameter can take, whatever is believed about it."""

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, prior: Structure) -> Self:
        least, most = reach(prior)
        tolerance = _TOUCHING * np.minimum(most - least, 1)

        def end(bound: Floats, otherwise: float) -> Floats:
            touches = np.abs(bound[:, None] - _ENDS) < tolerance[:, None]
            return np.where(touches.any(axis=1), _ENDS[touches.argmax(axis=1)], otherwise)

        return cls(end(least, -np.inf), end(most, np.inf))

    def contain(self, points: Floats) -> Bools:
        return (points >= self.lower) & (points <= self.upper)

    def cut(self, likelihood: LogLikelihood) -> LogLikelihood:
        """Return the likelihood times the flat prior."""
        return lambda x: np.where(self.contain(x).all(axis=1), likelihood(x), -np.inf)


def is_integrable(log_density: LogLikelihood, peak: Floats, root: Floats) -> bool:
    """Return whether the mass thins out along each axis, each column of `root`, and `peak` itself.

    The last scales all parameters at once, as takes a beta-binomial to a binomial.
    """
    se = np.linalg.norm(root, axis=1)
    scaling = [peak / np.abs(peak / se).max()] if peak.any() else []
    directions = np.vstack([np.diag(se), root.T, *scaling])
    rays, log_ratio = np.vstack([directions, -directions]), np.log(_FAR / _NEAR)
    [top], (near, far) = (
        log_density(peak[None]),
        (log_density(peak + x * rays) for x in (_NEAR, _FAR)),
    )
    # No volume grows faster than the distance to the power of the dimension.
    may_diverge = far >= near - (len(peak) + _POWER_TOLERANCE) * log_ratio
    for ray in rays[may_diverge & (far > top - _NEGLIGIBLE)]:
        inner, outer = (_log_mass(log_density, peak + x * ray, x, se) for x in (_NEAR, _FAR))
        if outer > inner - _POWER_TOLERANCE * log_ratio:
            return False
    return True


def _log_mass(log_density: LogLikelihood, point: Floats, distance: float, se: Floats) -> float:
    """Return the mass around a point of a ray, up to a constant: its height times a box's volume.

    The box matters where a mean is the less certain, the larger a scale is.
    """
    lengths = np.geomspace(1, distance, 2 * round(np.log10(distance)) + 1)
    [height], widths = log_density(point[None]), []
    for axis in np.diag(se):
        heights = log_density(point + np.r_[lengths, -lengths][:, None] * axis)
        widths.append(np.max(np.tile(lengths, 2), where=heights > height - 1, initial=1))
    # The ray itself is the longest side.
    return float(height + np.log(distance) + np.log(np.sort(widths)[:-1]).sum())
