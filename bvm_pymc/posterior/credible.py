"""Equal-tailed credible intervals, also for parameters that have no normal."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.integration.points import sampling_error
from bvm_pymc.posterior.base import Comparison, Data
from bvm_pymc.posterior.choose import Seed, posterior_draws
from bvm_pymc.priors.forms import Prior
from bvm_pymc.support.arrays import Floats


class Credible(NamedTuple):
    #: ``(2, parameters + contrasts)``; NaN where there is no proper posterior.
    ends: Floats
    #: Where the ends come from draws: how far either may be off.
    error: Floats | None = None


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
    ordered = np.sort(groups, axis=None)
    shares = np.linspace(0, 1, groups.size)
    ends = np.interp(levels, shares, ordered)
    slack = sampling_error((groups[..., None] <= ends).mean(axis=1)) + draw_error
    around = np.interp([levels - slack, levels + slack], shares, ordered)
    return np.r_[ends, np.abs(around - ends).max()]
