"""Whether the residuals clearly contradict the family that a valid interval would rely on.

A sign counts only if it is both far beyond chance and large enough to matter, so that rounded
rewards pass however many there are.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.normal import family_estimate, representative_normal
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.wording import shown
from bvm_pymc.trajectory import Rows, Trajectory

#: The sizes that matter: the variance over the family's, skewness, and excess kurtosis.
_DISPERSION, _SKEWNESS, _KURTOSIS = 1.2, 0.5, 1.0
#: Far rows' log likelihoods, summed, pass this in about one log of 100,000 that fits.
_SURPRISE = 18.0


class _Sums(NamedTuple):
    """Over each block's rows, of residuals in units of the family's standard deviation."""

    squares: Floats
    cubes: Floats
    fourths: Floats
    #: How far each row's log likelihood lies below what the worst of so many rows should reach.
    surprise: Floats
    zeros: Floats
    positives: Floats


def misfit(log: Trajectory) -> str | None:
    """Return what contradicts the log's family, in a clause; None if nothing clearly does."""
    design, statistics = log.design, log.statistics
    if design.family.fits_any_single_reward and not statistics.is_aggregated:
        return None
    sums, rows, width = _sums(log), statistics.rows, design.shape[1]
    freedom = np.where(sums.squares > 0, np.maximum(rows - width, 0), 0)
    # The last entry is the whole log. Single arms are many, so each must be further from chance.
    caution = np.r_[np.full(len(rows), 1 + np.log(len(rows)) / 8), 1]

    def each_and_all(values: Floats) -> Floats:
        return np.r_[values, values.sum()]

    signs = []
    with np.errstate(all="ignore"):
        if design.family.has_sigma:
            count, zeros, above = map(each_and_all, (rows, sums.zeros, sums.positives))
            is_one_sided = (above == 0) | (above + zeros == count)
            is_spiked = is_one_sided & (zeros >= 10) & (zeros > count / 3) & (zeros < count)
            signs.append((is_spiked, zeros / count, "{:.0%} of the rewards{} are exactly 0"))

            used = np.where(freedom >= 7 * width, rows, 0)
            variance, count = np.where(used, sums.squares / rows, np.inf), each_and_all(used)
            skewness = each_and_all(sums.cubes / variance**1.5) / count
            expected = 3 * used * freedom / (freedom + 2)
            kurtosis = each_and_all(sums.fourths / variance**2 - expected) / count
            least = np.maximum(7 * caution * np.sqrt(6 / count), _SKEWNESS)
            signs.append((np.abs(skewness) > least, skewness, "skewness is {:.1f}{}, not 0"))
            # Light tails are let pass, as they make extreme averages rarer and not commoner.
            least = np.maximum(12 * caution * np.sqrt(24 / count), _KURTOSIS)
            signs.append((kurtosis > least, kurtosis, "excess kurtosis is {:.1f}{}, not 0"))
        if not design.sigma_is_unknown:
            squares, fourths, count = map(each_and_all, (sums.squares, sums.fourths, freedom))
            # A few squares can all be near 1 by chance, so they vary at least as a χ²'s would.
            varying = np.maximum(fourths - 2 * squares + each_and_all(rows), 2 * count)
            score = (squares - count) / np.sqrt(varying)
            if design.family.has_sigma:
                score = -special.ndtri(special.chdtrc(count, squares))
            is_wide = (squares > _DISPERSION * count) & (score > 4.5 * caution) & (count > 0)
            allowed = "sigma allows" if design.family.has_sigma else "the family allows"
            phrase = "the variance is {:.3g} times what " + allowed + "{}"
            signs.append((is_wide, squares / count, phrase))
            is_far = each_and_all(sums.surprise) > _SURPRISE
            phrase = "some rows lie much further out than " + allowed + "{1}"
            signs.append((is_far, squares / count, phrase))
    for is_clear, size, phrase in signs:
        if is_clear.any():
            index = np.flatnonzero(is_clear)[-1]
            arm = f" on '{shown(design.arms[index])}'" if index < len(design.arms) else ""
            return phrase.format(size[index], arm)
    return None


def _sums(log: Trajectory) -> _Sums:
    design, statistics, family = log.design, log.statistics, log.family
    spread = representative_normal(design, statistics, "mean").sigma
    if not family.has_sigma:
        natural, se = family_estimate(family, statistics.estimate[:, 0], "natural")
        spread = np.divide(1, se, out=np.zeros_like(se), where=se > 0)
    inverse = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
    # By Chernoff's bound, about one row in the log falls further than this below its peak.
    worst = np.log(2 * statistics.rows.sum())

    def of(rows: Rows) -> list[Floats]:
        block, trials = rows.block, 1.0 if rows.trials is None else np.maximum(rows.trials, 1)
        average = family.statistic(rows.reward) / trials
        fitted = statistics.estimate[block]
        fit = fitted[:, 0] if rows.covariates is None else np.vecdot(fitted, rows.covariates)
        is_row = rows.pulls > 0
        residual = (average - fit) * inverse[block] * np.sqrt(trials) * is_row
        squares = residual**2
        far = np.flatnonzero(squares > 9)
        fall = squares[far] / 2
        if not family.has_sigma:
            weight = np.broadcast_to(trials, block.shape)[far]
            own = ArmLikelihoods(family, "natural", weight, average[far])
            fall = -own.log_density(natural[block[far], None], np.arange(len(far)))[:, 0]
        surprise = np.zeros(len(block))
        # A wait recorded as 0 is infinitely unlikely, and only rounded.
        surprise[far] = np.where(fall < np.inf, np.maximum(fall - worst, 0), 0)
        signs = (rows.reward == 0) & is_row, rows.reward > 0
        columns = squares, squares * residual, squares**2, surprise, *signs
        return [np.bincount(block, column, len(spread)) for column in columns]

    return _Sums(*sum(np.array(of(rows)) for rows in log.rows()))  # type: ignore[misc]
