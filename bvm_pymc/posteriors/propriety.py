"""Recognise improper posteriors, which a sampler would explore without complaint."""

from itertools import product

import numpy as np

from bvm_pymc.errors import LogError, PriorError
from bvm_pymc.integration.bridge import Integral
from bvm_pymc.integration.mixture import Mixture
from bvm_pymc.integration.particles import Target
from bvm_pymc.likelihood import LogLikelihood
from bvm_pymc.posteriors.data import Data
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.wording import listed

_MOST_SCALES = 12


def improper_posterior() -> PriorError:
    return PriorError(
        "The posterior is improper: the prior has infinite mass where the data do not bound a "
        "parameter, as for a flat prior on an arm that was never rewarded, or on the spread of "
        "very few arms. Use a proper prior."
    )


def require_posterior(data: Data) -> None:
    """Refuse a log whose posterior is improper under every prior."""
    if len(blocks := data.unbounded_blocks):
        labels = [data.design.arms[block] for block in blocks] if data.design.arms else ["the log"]
        raise LogError(
            f"The posterior is improper, because the rewards of {listed(labels)} do not vary. "
            "Give sigma, or sigma='pooled', if they are Gaussian; or leave those arms out."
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
    mean, is_scale = theta.mean(), conditional.is_log_scale
    unit = np.hypot(theta.std(), np.linalg.norm(guess.roots[0], axis=1).max())
    pattern, base = np.linspace(-1, 1.1, len(theta)), np.where(is_scale, np.log(unit), mean)
    # A narrow funnel can be probed only as far as θ's own precision allows.
    pairs = [(60.0, 80.0), (-8.0, -14.0)][: 1 + (unit > 1e-6 * abs(mean))]
    # Hyperparameter `scale` is taken for the log of a standard deviation, variance or precision.
    for scale, power, pair in product(np.flatnonzero(is_scale), (1, 2, -2), pairs):
        narrows = pair[0] < 0
        ends = np.tile(base, (2, 1))
        ends[:, scale] = np.sign(pair[0] * power) * np.array([100, 150])
        near, far = conditional.log_hyper(ends)
        if narrows and not conditional.prior.potentials and not far > near - 0.1:
            continue
        for centre in (None, *np.flatnonzero(~is_scale)):
            sd = unit * np.exp(pair)
            hyper, probes = np.tile(base, (2, 1)), np.tile(theta, (2, 1))
            hyper[:, scale] = power * np.log(sd)
            if narrows:
                probes = (0 if centre is None else mean) + np.outer(sd, pattern)
            elif centre is not None:
                hyper[:, centre] = 0.3 * sd
            volume = np.log(sd) * (len(theta) if narrows else centre is not None)
            prior = conditional.log_joint(np.hstack([probes, hyper])) + volume
            is_possible = np.isfinite(likelihood(probes)).all() and np.abs(prior[0]) < 1e5
            if is_possible and prior[1] > prior[0] - 0.1:
                raise improper_posterior()


def has_run_away(integral: Integral, target: Target) -> bool:
    """Return whether the draws have spread further than any proper posterior's would."""
    points = integral.draw(0, 256, np.random.default_rng(0))
    low, high = np.quantile(target.guess.whitened(0, points), [0.25, 0.75], axis=0)
    return bool((high - low).max() > 1e4)
