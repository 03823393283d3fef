"""A prior that ties its parameters to fewer variables, as a dose-response curve does."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from bvm_pymc.families import Range
from bvm_pymc.families.ranges import unbounded
from bvm_pymc.priors.latent import LatentPrior
from bvm_pymc.support.arrays import Bools, Floats, Ints

#: In the posterior's standard deviations. Nearer than this, a point lies on the surface.
_ON = 1e-4
#: Central differences of this step are right to about its square, far below `_ON`.
_STEP = 1e-5
_NEWTON_STEPS, _STARTS = 40, 1024


class Surface(NamedTuple):
    """The other parameters as a function of the free ones, found by solving for the variables."""

    #: Takes latent vectors to parameters, and parameters to the same standard units.
    of_latents: Callable[[Floats], Floats]
    standardised: Callable[[Floats], Floats]
    #: The latent vector from which every solution starts.
    start: Floats
    free: Ints

    @classmethod
    @np.errstate(all="ignore")
    def through(
        cls, prior: LatentPrior, draws: Floats, within: Range, rng: np.random.Generator
    ) -> Self | None:
        """Return the surface at a central draw of θ, or None if the prior has every dimension."""
        low, centre, high = np.quantile(unbounded(draws, within), [0.16, 0.5, 0.84], axis=0)
        latents = prior.draw(_STARTS, rng)
        if latents is None or not (high > low).any():
            return None
        unit = np.where(high > low, high - low, (high - low).max()) / 2
        steps = np.subtract(*np.quantile(latents, [0.75, 0.25], axis=0))

        def standardised(theta: Floats) -> Floats:
            return (unbounded(theta, within) - centre) / unit

        def of_latents(points: Floats) -> Floats:
            return standardised(prior.theta(points * steps))

        targets = standardised(draws)
        target = targets[_squares(targets).argmin()]
        nearest = latents[_squares(of_latents(latents / steps) - target).argmin()] / steps
        start = _solved(of_latents, nearest, target[None])
        [slopes] = _slopes(of_latents, start)
        triangle, order = linalg.qr((slopes / _lengths(slopes)).T, mode="r", pivoting=True)
        rank = np.sum(np.abs(np.diag(triangle)) > _ON)
        if not 0 < rank < prior.size:
            return None
        return cls(of_latents, standardised, start[0], np.sort(order[:rank]))

    @np.errstate(all="ignore")
    def holds(self, theta: Floats) -> Bools:
        """Return whether each point is the one that its free parameters give."""
        points = self.standardised(theta)
        solved = _solved(
            lambda x: self.of_latents(x)[:, self.free], self.start, points[:, self.free]
        )
        return _squares(self.of_latents(solved) - points) < _ON**2


def _solved(function: Callable[[Floats], Floats], start: Floats, targets: Floats) -> Floats:
    """Return where the function comes nearest to each target, by damped Gauss–Newton steps."""
    points, damping = np.tile(start, (len(targets), 1)), np.ones((len(targets), 1))
    gaps = targets - function(points)
    for _ in range(_NEWTON_STEPS):
        if not len(rows := np.flatnonzero(_squares(gaps) > _ON**4)):
            break
        slopes = _slopes(function, points[rows])
        lengths = _lengths(slopes)
        step = (np.linalg.pinv(slopes / lengths, _ON**2) / lengths.mT @ gaps[rows, :, None])[..., 0]
        trial = points[rows] + damping[rows] * step
        left = targets[rows] - function(trial)
        is_better = _squares(left) < _squares(gaps[rows])
        points[rows[is_better]], gaps[rows[is_better]] = trial[is_better], left[is_better]
        damping[rows, 0] = np.minimum(damping[rows, 0] * np.where(is_better, 2, 1 / 4), 1)
    return points


def _slopes(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """Return ``(points, outputs, inputs)``."""
    changes = [function(points + x) - function(points - x) for x in _STEP * np.eye(points.shape[1])]
    return np.nan_to_num(np.stack(changes, axis=-1) / (2 * _STEP), posinf=0, neginf=0)


def _lengths(slopes: Floats) -> Floats:
    return np.linalg.norm(slopes, axis=-2, keepdims=True) + np.finfo(float).tiny


def _squares(gaps: Floats) -> Floats:
    return np.nan_to_num((gaps**2).sum(axis=-1), nan=np.inf, posinf=np.inf)
