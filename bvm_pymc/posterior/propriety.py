"""Recognise improper posteriors, which a sampler would explore without complaint."""

from itertools import product

import numpy as np

from bvm_pymc.arrays import Floats
from bvm_pymc.errors import PriorError
from bvm_pymc.integration.bridge import Integral
from bvm_pymc.integration.mixture import Mixture
from bvm_pymc.integration.particles import Target
from bvm_pymc.likelihood import LogLikelihood
from bvm_pymc.priors.conditional import Conditional

_MOST_SCALES = 12


def improper_posterior() -> PriorError:
    return PriorError(
        "The posterior is improper: the prior has infinite mass where the data do not bound a "
        "parameter, as for a flat prior on an arm that was never rewarded, or on the spread of "
        "very few arms. Use a proper prior."
    )


def require_integrable(log_density: LogLikelihood, centre: Floats, directions: Floats) -> None:
    """Refuse a density that falls no faster than 1/distance along some row of `directions`."""
    rays, at_centre = np.vstack([directions, -directions]), log_density(centre[None])
    for near, far in ((30, 60), (1e6, 1e12)):
        at_near, at_far = (log_density(centre + distance * rays) for distance in (near, far))
        is_slow = at_far > np.maximum(at_near - np.log(far / near), at_centre - 3 * np.log(far))
        if (is_slow & np.isfinite(at_near)).any():
            raise improper_posterior()


def require_proper_scales(
    conditional: Conditional, likelihood: LogLikelihood, guess: Mixture
) -> None:
    """Refuse a hierarchical posterior whose mass does not thin out as a scale tends to 0 or ∞.

    Such mass lies in a widening or narrowing funnel, so each probe also counts its volume.
    """
    theta, size = guess.means[0], conditional.hyper.size
    if not 0 < size <= _MOST_SCALES:
        return
    spread = np.linalg.norm(guess.roots[0], axis=1) * np.linspace(-1, 1.1, len(theta))
    probes, volumes = [], []
    # Hyperparameter `scale` is taken for the log of a standard deviation, variance or precision.
    for scale, centre, power in product(range(size), range(-1, size), (1, 2, -2)):
        has_centre = centre not in (-1, scale)
        for log_sd in (60, 80, -20, -28):
            hyper, own = np.zeros(size), theta
            if log_sd < 0:
                own = theta.mean() * has_centre + spread * np.exp(log_sd)
            if has_centre:
                hyper[centre] = theta.mean() if log_sd < 0 else 0.3 * np.exp(log_sd)
            hyper[scale] = power * log_sd
            probes.append(np.r_[own, hyper])
            volumes.append(log_sd * (len(theta) if log_sd < 0 else has_centre))
    points = np.array(probes)
    logs = conditional.log_joint(points) + likelihood(points[:, : len(theta)]) + volumes
    near, far = logs.reshape(-1, 2).T
    if ((np.abs(near) < 1e9) & (far > near - 0.1)).any():
        raise improper_posterior()


def has_run_away(integral: Integral, target: Target) -> bool:
    """Return whether the draws have spread further than any proper posterior's would."""
    points = integral.draw(0, 256, np.random.default_rng(0))
    low, high = np.quantile(target.guess.whitened(0, points), [0.25, 0.75], axis=0)
    return bool((high - low).max() > 1e4)
