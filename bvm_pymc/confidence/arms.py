"""Evidence about an arm's mean, for rewards of any family or of none."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from bvm_pymc.confidence.profile import Path, Terms
from bvm_pymc.families import Bernoulli, Family, Scale
from bvm_pymc.families.ranges import bounded, unbounded
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.normal import family_estimate
from bvm_pymc.statistics import Statistics
from bvm_pymc.support.arrays import Floats, Ints

#: Maps means ``(n, any)`` and their arms ``(n,)`` to the evidence against them.
type Evidence = Callable[[Floats, Ints], Floats]

_STEP = 0.25
_NODES, _WEIGHTS = (1.5 * f(np.arange(-5, 5.1, _STEP)) for f in (np.sinh, np.cosh))
#: Stakes on the mean being higher, or lower, than the value under test.
_STAKES = 0.9 / 2 ** np.arange(0, 14, 0.5)
_POINTS_AT_ONCE = 4096


def arm_path(arms: ArmLikelihoods, evidence: Evidence, terms: Terms, scale: Scale) -> Path:
    """Return the path of each term. The likelihoods and the evidence are on the mean scale."""
    family, (lower, upper) = arms.family, arms.range
    centre, width = (x[terms.block, None] for x in arms.bulk)
    mle = family_estimate(family, arms.average, "mean")[0][terms.block, None]
    # A likelihood without a peak, as of waits that were all recorded as 0, measures nothing.
    is_measured = ((arms.weight > 0) & arms.is_bounded)[terms.block, None]
    mle, direction = np.where(is_measured, mle, centre), np.sign(terms.weights)
    if scale == "natural":
        direction = direction * np.sign(family.signed_mean_slope(family.to_natural(centre)))
    inside = np.nextafter(lower, upper) + 1e-150, np.nextafter(upper, lower)

    def path(x: Floats, row: Ints) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            step = direction[row] * width[row] * x
            end = np.where(step > 0, upper, lower)
            gap = end - mle[row]
            # Steps shorten as they near a finite end of the range, and reach it in the limit.
            nearing = np.where(gap == 0, end, end - gap * np.exp(-step / gap))
            mean = np.where(np.isinf(end) | (step == 0), mle[row] + step, nearing)
            against = evidence(mean.clip(*inside), terms.block[row])
            value = terms.weights[row] * (mean if scale == "mean" else family.to_natural(mean))
        return np.where(is_measured[row], against, 0.0), value

    return path


def fixed_evidence(arms: ArmLikelihoods, log_mean: Floats) -> Evidence:
    """Mix over a given distribution, under which each likelihood averages exp(`log_mean`)."""
    return lambda means, row: log_mean[row, None] - arms.log_density(means, row)


def centred_evidence(arms: ArmLikelihoods) -> Evidence:
    """Mix over Jeffreys' posterior after one imagined pull that equals the mean under test."""
    family = arms.family

    def evidence(means: Floats, row: Ints) -> Floats:
        imagined = family.expected_statistic(family.to_natural(means))
        pulls = np.broadcast_to(arms.weight[row, None], means.shape)
        average = arms.average[row, None] + (imagined - arms.average[row, None]) / (pulls + 1)
        both = ArmLikelihoods(family, "mean", pulls.ravel() + 1, average.ravel())
        height = both.log_density(means.reshape(-1, 1), np.arange(means.size))[:, 0]
        with_data = _log_volume(family, both.weight, both.average)
        without = _log_volume(family, np.ones(means.size), imagined.ravel())
        return (with_data - without - height).reshape(means.shape)

    return evidence


def _log_volume(family: Family, pulls: Floats, average: Floats) -> Floats:
    closed_form = family.log_volume(pulls, average)
    return integrated_volume(family, pulls, average) if closed_form is None else closed_form


def integrated_volume(family: Family, pulls: Floats, average: Floats) -> Floats:
    """Return `Family.log_volume` by quadrature."""
    if len(pulls) > _POINTS_AT_ONCE:
        parts = (np.array_split(x, len(pulls) // _POINTS_AT_ONCE + 1) for x in (pulls, average))
        return np.concatenate(list(map(partial(integrated_volume, family), *parts)))
    likelihoods, rows = ArmLikelihoods(family, "natural", pulls, average), np.arange(len(pulls))
    within = family.natural_range

    def log_parts(line: Floats) -> tuple[Floats, Floats]:
        """Return the log likelihood, and the log of Jeffreys' density on the whole line."""
        natural = bounded(line, within)
        stretch = sum(np.log(np.abs(natural - end)) for end in within if np.isfinite(end))
        jeffreys = np.log(family.curvature(natural)) / 2 + stretch
        is_held = np.isfinite(jeffreys)
        return likelihoods.log_density(natural, rows), np.where(is_held, jeffreys, -np.inf)

    # With under half an event, the integrand peaks at half an event and not at the MLE.
    mle, (lower, upper) = family_estimate(family, average, "mean")[0], family.mean_range
    means = np.column_stack([mle, mle.clip(lower + 0.5 / pulls, upper - 0.5 / pulls)])
    centres = unbounded(family.to_natural(means), within)
    height, jeffreys = log_parts(centres)
    best = rows, (height + jeffreys).argmax(axis=1)
    width = np.minimum(np.exp(-jeffreys[best]) / np.sqrt(pulls), 1.5)
    logs = np.add(*log_parts(centres[best][:, None] + width[:, None] * _NODES))
    return (
        np.log(np.exp(logs - jeffreys[best][:, None]) @ _WEIGHTS * _STEP * width) + jeffreys[best]
    )


def bounded_evidence(shares: Statistics) -> tuple[ArmLikelihoods, Evidence]:
    """Return evidence that holds for any rewards between 0 and 1.

    Half of the mixture is the Bernoulli one, as no reward in that range varies more. The rest are
    bets that gain where rewards vary less, by log(1 + λx) ≥ λx + (λ + log(1 − λ))x² for x ≥ −1.
    """
    arms = ArmLikelihoods(Bernoulli(), "mean", shares.count, shares.estimate[:, 0].clip(0, 1))
    as_bernoulli = centred_evidence(arms)
    # The squares of an aggregated row do not show how its single rewards varied.
    if shares.is_aggregated:
        return arms, as_bernoulli

    def evidence(means: Floats, row: Ints) -> Floats:
        pulls, gap = arms.weight[row, None], np.abs(means - arms.average[row, None])
        squares = (shares.rss[row, None] + pulls * gap**2)[..., None]
        gains = (pulls * gap)[..., None] * _STAKES + squares * (_STAKES + np.log1p(-_STAKES))
        bets = special.logsumexp(gains, axis=-1) - np.log(2 * len(_STAKES))
        return np.logaddexp(as_bernoulli(means, row), bets) - np.log(2)

    return arms, evidence
