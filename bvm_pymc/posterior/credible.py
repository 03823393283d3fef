"""Equal-tailed credible intervals, also for parameters that have no normal."""

import numpy as np

from bvm_pymc.integration.points import GROUPS
from bvm_pymc.posterior.base import Comparison, Data
from bvm_pymc.posterior.choose import Seed, posterior_density
from bvm_pymc.posterior.sampled import quantiles_of
from bvm_pymc.priors.forms import Prior
from bvm_pymc.support.arrays import Floats

_DRAWS = 2048


def credible_ends(
    data: Data,
    prior: Prior,
    comparison: Comparison,
    contrasts: Floats,
    ci_prob: float,
    random_seed: Seed,
) -> Floats:
    """Return ``(2, parameters + contrasts)``; NaN where there is no proper posterior."""
    levels = np.array([1 - ci_prob, 1 + ci_prob]) / 2
    ends, kept = comparison.quantiles(contrasts, levels), data.with_posterior
    if np.isnan(ends[0, kept]).any():
        draws = comparison.draw_of(kept, GROUPS * _DRAWS)
        if draws is None:
            rng = np.random.default_rng(random_seed)
            posterior = posterior_density(data.without_unbounded(), prior, kept, rng)
            draws = np.vstack([posterior.draw(group, _DRAWS, rng) for group in range(GROUPS)])
        ends = quantiles_of(draws, kept, contrasts, levels)
    return ends
