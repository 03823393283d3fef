"""Other peaks of a hand-written likelihood, as when a mixture's labels switch."""

from contextlib import suppress

import numpy as np

from bvm_pymc.errors import InputError
from bvm_pymc.inference.own_likelihood import OwnLikelihood
from bvm_pymc.priors import variables
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.support.arrays import Floats

_MOST_FLIPPED, _MOST_CLIMBS, _HYPER_DRAWS = 12, 3, 256


def rival_masses(
    likelihood: OwnLikelihood,
    prior: Conditional | None,
    mle: Floats,
    root: Floats,
    ends: Floats,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Return the mass of other peaks, relative to the MLE's, under the prior and a flat one.

    Peaks that the prior rules out count in neither. They are sought on the way to `ends`.
    """
    spread, found, log_masses = np.linalg.norm(root, axis=1), [mle], [_log_volume(root)]
    for start in _beyond_valleys(likelihood, mle, ends):
        with suppress(InputError):
            peak, own = likelihood.maximum(start, spread, [""] * len(mle))
            # Only a difference in the compared parameters matters.
            if (np.abs(peak - found) > spread)[:, : likelihood.compared_size].any(axis=1).all():
                found.append(peak)
                log_masses.append(_log_volume(own))
    if len(found) == 1:
        return 0.0, 0.0
    flat, log_prior = likelihood(np.array(found)) + log_masses, np.zeros(len(found))
    if prior:
        hyper = prior.plausible_hyper(mle, spread, _HYPER_DRAWS, rng)
        log_prior += [prior.log_joint(np.c_[[x] * _HYPER_DRAWS, hyper]).max() for x in found]
    is_allowed = log_prior[1:] > -np.inf
    posterior, alone = (
        float(np.exp(np.minimum(x[1:][is_allowed] - x[0], 30)).sum())
        for x in (flat + log_prior, flat)
    )
    if posterior > 0.5:
        raise InputError(
            "The likelihood has several peaks that the prior allows, so there is no single MLE. "
            "If labels or signs can switch, as in a mixture, fix them with an ordered transform "
            "or a positive prior, and sample again."
        )
    return posterior, alone


def _beyond_valleys(likelihood: OwnLikelihood, mle: Floats, ends: Floats) -> Floats:
    """Return the highest points past a valley, towards `ends` or the MLE's mirror images."""
    edges = np.cumsum([variables.size_of(x) for x in likelihood.variables])[:-1]
    relabelled = np.concatenate([x[::-1] for x in np.split(mle, edges)])
    flipped = mle * (1 - 2 * np.eye(len(mle))[:_MOST_FLIPPED])
    ways = mle + np.linspace(0, 1, 6)[:, None, None] * (
        np.vstack([ends, relabelled, -mle, flipped]) - mle
    )
    heights = likelihood(ways.reshape(-1, len(mle))).reshape(len(ways), -1)
    has_risen = heights > np.minimum.accumulate(heights) + 1
    return ways[has_risen][np.argsort(-heights[has_risen])[:_MOST_CLIMBS]]


def _log_volume(root: Floats) -> float:
    return float(np.linalg.slogdet(root)[1])
