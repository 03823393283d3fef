"""Equal-tailed credible intervals, also for parameters that have no normal."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.integration.points import sampling_error
from bvm_pymc.posteriors.base import Comparison
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.one_log import Seed, posterior_draws
from bvm_pymc.priors.forms import Prior
from bvm_pymc.support.arrays import Bools, Floats

#: A count of draws is uncertain by its square root, so a tail of fewer than 3.6² draws is within
#: its own error of being empty.
_LEAST_IN_TAIL = 13
#: Sobol points can give every group the same count. Each is still rounded, by 1/√12 in sd, and
#: 3.6 standard errors of 16 such counts come to this many draws.
_LEAST_NOISE = 4


class Credible(NamedTuple):
    #: ``(2, parameters + contrasts)``; NaN without a proper posterior, or if `is_beyond_draws`.
    ends: Floats
    #: Where the ends come from draws: how far either may be off, which can be any distance.
    error: Floats | None = None

    @property
    def is_beyond_draws(self) -> Bools:
        """Whether too few draws fall in each target's tails to place its ends."""
        return np.isnan(self.ends[0]) & (self.error is not None and np.isinf(self.error))


def credible_ends(
    data: Data,
    prior: Prior,
    comparison: Comparison,
    contrasts: Floats,
    ci_prob: float,
    random_seed: Seed,
) -> Credible:
    levels = np.array([1 - ci_prob, 1 + ci_prob]) / 2
    ends, kept = comparison.quantiles(contrasts, levels), data.with_posterior
    if not np.isnan(ends[0, kept]).any():
        return Credible(ends)
    draws = comparison.draws_of(kept) or posterior_draws(data, prior, random_seed)
    answered = np.flatnonzero(~np.delete(contrasts, kept, axis=1).any(axis=1))
    sums = draws.values @ contrasts[answered][:, kept].T
    found = np.full((3, ends.shape[1]), np.nan)
    for columns, values in ((kept, draws.values), (data.design.size + answered, sums)):
        for column, own in zip(columns, np.moveaxis(values, 2, 0), strict=True):
            found[:, column] = _ends_and_error(own, levels, draws.error)
    return Credible(found[:2], found[2])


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
