"""Equal-tailed credible intervals, also for parameters that have no normal."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.integration.points import GROUPS, sampling_error
from bvm_pymc.posteriors.base import Comparison, Draws, ExactComparison
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.one_log import Seed, exact_comparison, posterior_draws
from bvm_pymc.priors.forms import Prior
from bvm_pymc.support.arrays import Bools, Floats

#: A count of draws is uncertain by its square root, so a tail of fewer than 3.6² draws is within
#: its own error of being empty.
_LEAST_IN_TAIL = 13
#: Sobol points can give every group the same count. Each is still rounded, by 1/√12 in sd, and
#: 3.6 standard errors of 16 such counts come to this many draws.
_LEAST_NOISE = 4
#: Doubt about this share of a 2.5% tail moves a normal's end by 1e-4 of the interval's width, which
#: is below the digits shown. Less mass than `_ROUNDING` is the quadrature's own tolerance.
_UNSEEN_SHARE, _ROUNDING = 1e-3, 1e-7


class Credible(NamedTuple):
    #: ``(2, parameters + contrasts)``; NaN without a proper posterior, or if `is_beyond_draws`.
    ends: Floats
    #: Where the ends come from draws, or mass is in doubt: how far either may be off.
    error: Floats | None = None

    @property
    def is_beyond_draws(self) -> Bools:
        """Whether too few draws fall in each target's tails to place its ends."""
        return np.isnan(self.ends[0]) & (self.error is not None and np.isinf(self.error))


def credible_source(
    data: Data, prior: Prior, comparison: Comparison | None, random_seed: Seed
) -> ExactComparison | Draws:
    """Return the exact posterior, or else draws of the parameters `with_posterior`.

    Any `comparison` that is at hand saves finding the posterior again.
    """
    comparison = comparison or exact_comparison(data, prior)
    if isinstance(comparison, ExactComparison):
        return comparison
    if not len(data.with_posterior):
        return Draws(np.empty((GROUPS, 0, 0)), 0.0)
    draws = comparison and comparison.draws_of(data.with_posterior)
    return draws or posterior_draws(data, prior, random_seed)


def credible_ends(
    data: Data, source: ExactComparison | Draws, contrasts: Floats, ci_prob: float
) -> Credible:
    levels, kept = np.array([1 - ci_prob, 1 + ci_prob]) / 2, data.with_posterior
    if isinstance(source, ExactComparison):
        return _exact_ends(source, contrasts, levels)
    answered = np.flatnonzero(~np.delete(contrasts, kept, axis=1).any(axis=1))
    sums = source.values @ contrasts[answered][:, kept].T
    found = np.full((3, sum(contrasts.shape)), np.nan)
    for columns, values in ((kept, source.values), (data.design.size + answered, sums)):
        for column, groups in zip(columns, np.moveaxis(values, 2, 0), strict=True):
            found[:, column] = _ends_and_error(groups, levels, source.error)
    return Credible(found[:2], found[2])


def _exact_ends(exact: ExactComparison, contrasts: Floats, levels: Floats) -> Credible:
    ends = exact.quantiles(contrasts, levels)
    by_parameter = np.broadcast_to(exact.misplaced_mass(), contrasts.shape[1])
    slack = np.r_[by_parameter, (contrasts != 0) @ by_parameter]
    if not (in_doubt := slack > max(_UNSEEN_SHARE * levels[0], _ROUNDING)).any():
        return Credible(ends)
    error = np.where(in_doubt, np.inf, 0 * ends[0])
    if (is_bounded := in_doubt & (slack < levels[0] - _ROUNDING)).any():
        most = slack[is_bounded].max()
        # Both pairs of levels leave equal tails, as `quantiles` needs.
        around = [exact.quantiles(contrasts, levels + np.array([x, -x])) for x in (most, -most)]
        error[is_bounded] = np.abs(around - ends).max(axis=(0, 1))[is_bounded]
    return Credible(ends, error)


def _ends_and_error(groups: Floats, levels: Floats, draw_error: float) -> Floats:
    """Beside a spike, a small error in a tail's probability moves its end a long way."""
    if levels[0] * groups.size < _LEAST_IN_TAIL:
        return np.array([np.nan, np.nan, np.inf])
    ordered = np.sort(groups, axis=None)
    shares = np.linspace(0, 1, groups.size)
    ends = np.interp(levels, shares, ordered)
    noise = sampling_error((groups[..., None] <= ends).mean(axis=1))
    slack = np.maximum(noise, _LEAST_NOISE / groups.size) + draw_error
    # Where the whole tail is in doubt, the furthest draw is no bound on the end.
    around = np.interp([levels - slack, levels + slack], shares, ordered, -np.inf, np.inf)
    return np.r_[ends, np.abs(around - ends).max()]
