"""A density estimated from draws, for pictures of posteriors that have no quicker form."""

from functools import reduce

import numpy as np
from scipy import interpolate, ndimage, special, stats

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.families import Range
from bvm_pymc.posterior.laws import SCORES, Law
from bvm_pymc.priors import variables
from bvm_pymc.priors.latent import LatentPrior

#: A stretch is split where its draws depart from the fit by this, as in a Kolmogorov test.
_DEPARTURE = 1.8
_MOST_ROUNDS = 20
_BINS, _REACH = 200, 6.0


class FromDraws(Law):
    """Fits each parameter's normal score, Φ⁻¹(F(x)), with a monotone spline.

    A normal needs few knots, and a spike or a bound gathers as many as its draws support. A kernel
    of one width would smear both. Dependence is estimated on the scores, where neither remains.
    """

    def __init__(self, draws: Floats) -> None:
        self._values, self.draws = draws, len(draws)
        self._scores = [_fitted_score(column) for column in draws.T]

    @classmethod
    def of(cls, draws: Floats | None) -> "FromDraws | None":
        """Return the estimate, or None if too few of the draws ``(n, k)`` differ."""
        if draws is None:
            return None
        draws = draws[(np.abs(draws) < 1e100).all(axis=1)]
        return cls(draws) if min(len(np.unique(x)) for x in draws.T) >= 20 else None

    def marginal(self, axis: int, points: Floats) -> Floats:
        score = self._scores[axis]
        return np.nan_to_num(stats.norm.pdf(score(points)) * score(points, 1))

    def landmarks(self, axis: int) -> Floats:
        knots = self._scores[axis].x
        between = np.interp(np.arange(0, len(knots) - 1, 1 / 8), np.arange(len(knots)), knots)
        ends = np.nextafter(knots[[0, -1]], [-np.inf, np.inf])
        return np.unique(np.r_[between, ends, self.quantiles(axis, special.ndtr(SCORES))])

    def quantiles(self, axis: int, levels: Floats) -> Floats:
        return np.quantile(self._values[:, axis], levels)

    def density(self, *axes: Floats) -> Floats:
        product = reduce(np.multiply.outer, (self.marginal(*x) for x in enumerate(axes)))
        return product if len(axes) == 1 else product * self._dependence(axes)

    def _dependence(self, axes: tuple[Floats, ...]) -> Floats:
        """Return the joint density of the scores, over that of independent ones."""
        own = np.column_stack([f(x) for f, x in zip(self._scores, self._values.T, strict=True)])
        along = [np.nan_to_num(f(x)) for f, x in zip(self._scores, axes, strict=True)]
        grid = np.stack(np.meshgrid(*along, indexing="ij"), axis=-1)
        whiten = np.linalg.inv(np.linalg.cholesky(np.cov(own.T) + 1e-9 * np.eye(len(axes))))
        width, cell = 1.5 * len(own) ** (-1 / 6), 2 * _REACH / _BINS
        # Shrinking first leaves the variance as it was, once the kernel has added its own.
        shrunk = own @ whiten.T * np.sqrt(max(1 - width**2, 0))
        counts, _ = np.histogramdd(shrunk, _BINS, [(-_REACH, _REACH)] * len(axes))
        smooth = ndimage.gaussian_filter(counts / (len(own) * cell ** len(axes)), width / cell)
        place = np.moveaxis((grid @ whiten.T + _REACH) / cell - 0.5, -1, 0)
        joint = ndimage.map_coordinates(smooth, place, order=1) * np.linalg.det(whiten)
        return joint / stats.norm.pdf(grid).prod(axis=-1)


def drawn_prior(prior: LatentPrior, within: Range, kept: Ints) -> FromDraws | None:
    """Return the prior of some parameters, unless its draws would ignore part of it."""
    if prior.potentials or any(variables.has_custom_transform(prior.model, x) for x in prior.rvs):
        return None
    count = int(np.clip(2**23 // prior.size, 2**12, 2**16))
    if (draws := prior.draw_theta(count, np.random.default_rng(0))) is None:
        return None
    draws = draws[:, kept]
    return FromDraws.of(draws[((draws >= within[0]) & (draws <= within[1])).all(axis=1)])


def _fitted_score(draws: Floats) -> interpolate.PchipInterpolator:
    values, counts = np.unique(draws, return_counts=True)
    below = (np.cumsum(counts) - counts / 2) / len(draws)
    knots = np.searchsorted(below, special.ndtr([-2.0, 0.0, 2.0])).clip(0, len(values) - 1)
    knots = np.unique(np.r_[0, knots, len(values) - 1])
    for _ in range(_MOST_ROUNDS):
        score = interpolate.PchipInterpolator(
            values[knots], special.ndtri(below[knots]), extrapolate=False
        )
        gaps = np.abs(special.ndtr(score(values)) - below)
        worst = np.array([x + gaps[x:y].argmax() for x, y in zip(knots, knots[1:], strict=False)])
        # Repeated draws, from resampling or a stuck chain, add no information.
        noise = np.sqrt(np.diff(below[knots]) / len(values))
        if not (split := gaps[worst] > _DEPARTURE * noise).any():
            break
        knots = np.union1d(knots, worst[split])
    return score
