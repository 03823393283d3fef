"""Refuse a spike that a `Potential` adds: no input leads to it, so no proposal finds it."""

import numpy as np

from bvm_pymc.errors import PriorError
from bvm_pymc.priors.inputs import Inputs
from bvm_pymc.support.arrays import Floats

#: The trial draws, some 10⁵ with their moves, meet a ridge that takes this share of the posterior.
_NARROWEST = 1e-4
#: A smooth density changes by about `_NARROWEST` over such a step, and a spike by more than this.
_RISE = 1.0
_MOST_KINKS, _HALVINGS = 512, 52


def require_no_ridge(prior: Inputs, draws: Floats) -> None:
    """Look where each squared or absolute term of a `Potential` is 0, between posterior draws."""
    if not prior.has_kinks:
        return
    # Twice as wide, they reach as far as the likelihood leaves a spike any mass.
    draws = 2 * draws - draws.mean(axis=0)
    values = np.nan_to_num(prior.kinks(draws))
    crossing = np.flatnonzero((values.min(axis=0) < 0) & (values.max(axis=0) > 0))[:_MOST_KINKS]
    if not len(crossing):
        return
    low, high = (draws[pick(values[:, crossing], axis=0)] for pick in (np.argmin, np.argmax))
    # The extremes lie about 16 standard deviations apart.
    step = _NARROWEST * (high - low) / 16
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_below = (prior.kinks(middle)[np.arange(len(middle)), crossing] < 0)[:, None]
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    at, *beside = (prior.evaluate(low + side * step)[1] for side in (0, -1, 1))
    if (at > np.maximum(*beside) + _RISE).any():
        raise PriorError(
            "A Potential adds a spike that is too narrow to integrate. Give the quantity that has "
            "the spike a variable of its own, such as lift = pm.NormalMixture(...), and build the "
            "parameters from it."
        )
