"""Evidence for Gaussian rewards, block by block. Its sets are ellipsoids about the MLE."""

import numpy as np
from scipy import special

from bvm_pymc.confidence.profile import Path, Terms
from bvm_pymc.normal import is_estimable
from bvm_pymc.statistics import Statistics, decompose
from bvm_pymc.support.arrays import Floats, Ints

#: Against a given mixing distribution, an unknown σ is mixed log-uniformly from 1/this to this.
_SIGMA_REACH = 1e20
_LOG_SIGMA_DENSITY = -np.log(2 * np.log(_SIGMA_REACH))
#: The default for a coefficient mixes precisions that are powers of this, with polynomial weights.
_BASE, _SPREAD = 16.0, 4
#: The best of them is about this share of the data's precision.
_BEST_SHARE = 0.08
_MULTIPLES, _MULTIPLE_WEIGHTS = np.array([1, 16, 256.0]), np.array([0.8, 0.15, 0.05])


def centred_path(blocks: Statistics, sigma: Floats | None, terms: Terms, is_bandit: bool) -> Path:
    """Mix over N(θ, σ²Λ⁻¹), centred on the value θ under test. `sigma` is None if unknown."""
    directions = decompose(blocks.factor)
    precision, log_weight = np.ones_like(blocks.estimate), np.zeros_like(blocks.count)
    if not is_bandit:
        precision, log_weight = _best_precision(directions.root)
    _, singular, axes = np.linalg.svd(blocks.factor / np.sqrt(precision)[:, None, :])
    least = (log_weight - np.log1p(singular**2).sum(axis=1) / 2)[terms.block, None]
    rank = directions.measured.sum(axis=1, keepdims=True)
    singular = np.where(np.arange(singular.shape[1]) < rank, singular, np.inf)[terms.block]
    # Along each axis, the evidence sees this share of the squares that θ adds to the residuals.
    seen = 1 / (1 + singular**-2.0)
    scaled = terms.weights / np.sqrt(precision[terms.block])
    loading = (np.einsum("nij,nj->ni", axes[terms.block], scaled) / singular) ** 2
    estimate = _estimate(blocks, terms, directions.null)[:, None]
    if sigma is not None:
        reach = sigma[terms.block, None] * np.sqrt((loading / seen).sum(axis=1, keepdims=True))
        return lambda x, row: (least[row] + x**2 / 2, _moved(estimate[row], x, reach[row]))

    half, rss = blocks.rows[terms.block, None] / 2, blocks.rss[terms.block, None]
    most = seen.min(axis=1, keepdims=True)
    estimate = np.where(rss > 0, estimate, np.inf)
    of_share = _scale_free if uses_own_sequences(blocks, is_bandit) else _sigma_profiled

    def path(x: Floats, row: Ints) -> tuple[Floats, Floats]:
        # `share` is the part of all the squares at θ that the mixture explains.
        with np.errstate(all="ignore"):
            left = 1 / (1 + x**2 / np.maximum(2 * half[row], 1))
            share = most[row] / (1 + np.maximum(2 * half[row], 1) / x**2)
            room = (seen - most)[row, None] + (most[row] * left)[..., None]
            reach = np.sqrt(share * rss[row] * (loading[row, None] / room).sum(axis=-1))
            evidence = least[row] + of_share(share, half[row])
        return np.where(half[row] > 0, evidence, 0.0), _moved(estimate[row], np.sign(x), reach)

    return path


def uses_own_sequences(blocks: Statistics, is_bandit: bool) -> bool:
    """Whether, with σ unknown, each arm's evidence depends on its own rewards' ratios alone.

    That is the narrowest form, but a policy sees more than those ratios. It holds all the same for
    single pulls, as the nth reward of an arm does not depend on when the policy asks for it.
    """
    return is_bandit and not blocks.is_aggregated


def _scale_free(share: Floats, half: Floats) -> Floats:
    """Return the log ratio of Student likelihoods, with σ integrated out of both under 1/σ."""
    return -half * np.log1p(-share)


def _sigma_profiled(share: Floats, half: Floats) -> Floats:
    """Return a bound on the least evidence over σ, with 1/σ² mixed over multiples of χ²₁ / σ².

    Each multiple gets its own least. The large ones rule out a distant θ with a huge σ, which
    would otherwise leave the interval from a few rows unbounded.
    """
    shape = half[..., None] + 0.5
    log_rest = np.maximum(np.log1p(-share)[..., None], np.log(0.5 / shape / _MULTIPLES))
    logs = -shape * log_rest - (np.log(_MULTIPLES) + np.exp(-log_rest) / _MULTIPLES) / 2
    at_best = special.gammaln(shape) - shape * (np.log(shape) - 1) - np.log(2 * np.pi) / 2
    return np.logaddexp.reduce(at_best + logs + np.log(_MULTIPLE_WEIGHTS), axis=-1)


def _best_precision(root: Floats) -> tuple[Floats, Floats]:
    """Return the diagonal of Λ for one component of the mixture, and that component's log weight.

    One component is less than the whole mixture, so it may be chosen after seeing the data.
    """
    variance = (root**2).sum(axis=-1)
    power = np.round(np.log(_BEST_SHARE / np.where(variance > 0, variance, 1)) / np.log(_BASE))
    place = np.abs(power) + _SPREAD
    return _BASE**power, np.log(_SPREAD / 2 / place / (place + 1)).sum(axis=-1)


def fixed_path(blocks: Statistics, sigma: Floats | None, terms: Terms, log_mean: Floats) -> Path:
    """Mix over a given distribution, under which each block's likelihood averages exp(`log_mean`).

    The likelihood peaks at 1. An unknown σ is integrated out of it under 1/σ.
    """
    directions = decompose(blocks.factor)
    estimate = _estimate(blocks, terms, directions.null)[:, None]
    unit = np.linalg.norm(terms.weights[:, None] @ directions.root[terms.block], axis=2)
    least = log_mean[terms.block, None]
    if sigma is not None:
        reach = sigma[terms.block, None] * unit
        return lambda x, row: (least[row] + x**2 / 2, _moved(estimate[row], x, reach[row]))
    half, rss = blocks.rows[terms.block, None].clip(1) / 2, blocks.rss[terms.block, None]
    noise = np.sqrt(rss / half / 2)
    is_in_reach = (noise > 1e8 / _SIGMA_REACH) & (noise < _SIGMA_REACH / 1e8)
    estimate = np.where(is_in_reach, estimate, np.inf)
    least = least + special.gammaln(half) - half * (np.log(half) - 1) + _LOG_SIGMA_DENSITY
    least = np.where(is_in_reach, least - np.log(2), 0.0)
    return lambda x, row: (
        least[row] + half[row] * np.log1p(x**2 / half[row] / 2),
        _moved(estimate[row], x, (noise * unit)[row]),
    )


def normal_log_mean(blocks: Statistics, sigma: Floats | None, mean: Floats, root: Floats) -> Floats:
    """Return the `log_mean` of `fixed_path` for normal mixing, with a root of its covariance."""
    axes, singular, _ = np.linalg.svd(blocks.factor @ root)
    offset = (axes.mT @ blocks.factor @ (blocks.estimate - mean)[..., None])[..., 0]

    def given(variance: Floats) -> Floats:
        ratio = singular[:, None] ** 2 / variance[..., None]
        misfit = offset[:, None] ** 2 / variance[..., None] / (1 + ratio)
        return -(np.log1p(ratio) + misfit).sum(axis=-1) / 2

    if sigma is not None:
        return given(sigma[:, None] ** 2)[:, 0]
    # Values of σ off this grid are left out, which can only widen the interval.
    half = blocks.rows.clip(1)[:, None] / 2
    step = 0.25 / np.sqrt(half)
    logs = step * np.arange(-64, 33)
    density = half * (np.log(half) + logs - np.exp(logs)) - special.gammaln(half)
    variance = np.where(blocks.rss > 0, blocks.rss, 1)[:, None] / half / 2 * np.exp(-logs)
    return special.logsumexp(density + np.log(step) + given(variance), axis=1)


def _estimate(blocks: Statistics, terms: Terms, null: Floats) -> Floats:
    """Return each term at the MLE, or ∞ if the design does not measure it."""
    is_measured = is_estimable(terms.weights, null[terms.block])
    return np.where(is_measured, (terms.weights * blocks.estimate[terms.block]).sum(axis=1), np.inf)


def _moved(estimate: Floats, distance: Floats, unit: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        value = estimate + distance * unit
    return np.where(np.isnan(value), np.inf, value)
