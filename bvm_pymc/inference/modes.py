"""Other peaks of a hand-written likelihood, as when a mixture's labels switch."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bvm_pymc.errors import InputError
from bvm_pymc.inference.flat_prior import Ranges
from bvm_pymc.inference.own_likelihood import OwnLikelihood
from bvm_pymc.priors import variables
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.support.arrays import Floats

_MOST_AXES, _MOST_CLIMBS, _HYPER_DRAWS = 12, 3, 256
#: Shares of the way to an end. They go far past it, as a prior may be tight around a lesser peak.
_STOPS = np.r_[np.linspace(0, 1, 6), np.geomspace(1.4, 30, 10)]


class Peaks(NamedTuple):
    #: The highest peak that the prior allows, and a root of the inverse information there.
    mle: Floats
    root: Floats
    #: The posterior's mass at other peaks, relative to that at the draws' own.
    elsewhere: float
    #: The flat-prior posterior's mass at other peaks, relative to that at the highest.
    flat_elsewhere: float


def all_peaks(
    likelihood: OwnLikelihood,
    prior: Conditional | None,
    ranges: Ranges,
    nearest: Floats,
    root: Floats,
    ends: Floats,
    rng: np.random.Generator,
) -> Peaks:
    """Weigh the peak `nearest` the draws against others, which are sought towards `ends`.

    Peaks that the prior rules out do not count.
    """
    spread, found, roots = np.linalg.norm(root, axis=1), [nearest], [root]
    for start in _beyond_valleys(likelihood, nearest, spread, ends):
        with suppress(InputError):
            peak, its_root = likelihood.maximum(start, spread, [""] * len(start), preferred=ranges)
            # Only a difference in the compared parameters matters.
            differs = (np.abs(peak - found) > spread)[:, : likelihood.compared_size].any(axis=1)
            if differs.all() and ranges.contain(peak).all():
                found.append(peak)
                roots.append(its_root)
    if len(found) == 1:
        return Peaks(nearest, root, 0.0, 0.0)
    heights, log_prior = likelihood(np.array(found)), np.zeros(len(found))
    if prior:
        hyper = prior.plausible_hyper(nearest, spread, _HYPER_DRAWS, rng)
        log_prior += [prior.log_joint(np.c_[[x] * _HYPER_DRAWS, hyper]).max() for x in found]
    heights[1:][log_prior[1:] == -np.inf] = -np.inf
    # Of mirror images, the draws' own is the one to compare with.
    highest = int(np.argmax(heights >= heights.max() - 1e-6))
    flat = heights + np.linalg.slogdet(np.array(roots))[1]
    posterior = _mass_beside(0, flat + log_prior)
    if posterior > 0.5:
        raise InputError(
            "The likelihood has several peaks that the prior allows, so there is no single MLE. "
            "If labels or signs can switch, as in a mixture, fix them with an ordered transform "
            "or a positive prior, and sample again."
        )
    return Peaks(found[highest], roots[highest], posterior, _mass_beside(highest, flat))


def _mass_beside(peak: int, log_masses: Floats) -> float:
    others = np.delete(log_masses, peak)
    return float(np.exp(np.minimum(others[others > -np.inf] - log_masses[peak], 30)).sum())


def _beyond_valleys(likelihood: OwnLikelihood, mle: Floats, spread: Floats, ends: Floats) -> Floats:
    """Return the highest points past a valley, towards `ends` or mirror images, or along axes."""
    edges = np.cumsum([variables.size_of(x) for x in likelihood.variables])[:-1]
    relabelled = np.concatenate([x[::-1] for x in np.split(mle, edges)])
    axes = np.eye(len(mle))[:_MOST_AXES]
    mirrored, steps = [relabelled, -mle, mle * (1 - 2 * axes)], 10 * spread * axes
    ways = mle + _STOPS[:, None, None] * (
        np.vstack([ends, *mirrored, mle + steps, mle - steps]) - mle
    )
    heights = likelihood(ways.reshape(-1, len(mle))).reshape(len(ways), -1)
    has_risen = heights > np.minimum.accumulate(heights) + 1
    return ways[has_risen][np.argsort(-heights[has_risen])[:_MOST_CLIMBS]]
