"""What intervals need from a log's rows, beyond its sufficient statistics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bvm_pymc.confidence import reweighted
from bvm_pymc.confidence.propensities import neglected_arms
from bvm_pymc.errors import LogError
from bvm_pymc.families import Gaussian, Scale
from bvm_pymc.misfit.finding import Misfit
from bvm_pymc.misfit.periods import count_batches
from bvm_pymc.statistics import Statistics
from bvm_pymc.support.arrays import Bools, Floats
from bvm_pymc.support.wording import counted, listed
from bvm_pymc.trajectory import Design, Trajectory

#: Batched least squares holds a block's statistics for each batch, and at most this many numbers.
_MOST_BATCH_NUMBERS = 10_000_000
#: A normal approximation needs the estimate this many standard errors inside its range.
_LEAST_ROOM = 3.0


def reweighted_intervals(
    log: Trajectory, named: list[str], weights: Floats, scale: Scale, misfit: Sequence[Misfit]
) -> tuple[dict[str, reweighted.Reweighted], list[str]]:
    """Return the batched and weighted intervals that the log allows, and why any are missing."""
    design, found, notes = log.design, {}, []
    kinds = {finding.kind for finding in misfit}
    by_residuals = "family" in kinds or not design.family.summable
    rewards = of_rewards(log)[None, None] if by_residuals else None
    units = reweighted.Units.of(design, log.statistics[None, None], scale, rewards)
    arguments = units, weights
    if log.has_batches:
        count = count_batches(log)
        if count * design.size * design.shape[1] <= _MOST_BATCH_NUMBERS:
            last = np.array([count])
            found["batched"] = reweighted.batched(
                design, lambda: [log.rows()], last, *arguments, drifts="drift" in kinds
            )
        else:
            notes.append(
                f"Batched OLS is left out, as {count:,} batches are too many to hold for "
                f"{counted(design.size, 'parameter')}. Check the batch column."
            )
    neglected = np.zeros(design.shape[0], bool)
    if log.has_propensities and len(design.arms) > 1:
        neglected = neglected_arms(log)
        found["weighted"] = reweighted.weighted(design, lambda: [log.rows()], *arguments)

    mean, (lower, upper) = log.statistics.estimate[:, 0], design.family.mean_range
    with np.errstate(all="ignore"):
        mean = design.family.estimate(mean)
        room = np.minimum(mean - lower, upper - mean)
        is_on_edge = (room == 0) & (log.statistics.count > 0)
        room = room * np.abs(units.slope[0, 0])
    labels = np.fromiter([*design.parameters, *named], dtype=object)
    for kind, all_cases in found.items():
        fitted = reweighted.Reweighted._make(x if x is None else x[0, 0] for x in all_cases)
        is_thin = is_on_edge | (room < _LEAST_ROOM * fitted.se[: design.size : design.shape[1]])
        reasons = {"too few events for a normal approximation": involving(is_thin, log, weights)}
        if kind == "weighted":
            reason = "next to no chance of being chosen for much of the log, or wrong propensities"
            reasons[reason] = involving(neglected, log, weights)
        unmeasured = "no single batch measures it" if kind == "batched" else "too few rows"
        if design.sigma_is_unknown or rewards is not None:
            unmeasured += ", or the noise cannot be estimated"
        reasons[unmeasured] = np.isnan(fitted.estimate)
        withheld = np.zeros(len(labels), bool)
        for reason, targets in reasons.items():
            if len(chosen := labels[targets & ~withheld]):
                notes.append(f"No {kind} interval for {listed(list(chosen))}: {reason}.")
            withheld |= targets
        found[kind] = fitted._replace(estimate=np.where(withheld, np.nan, fitted.estimate))
    return found, notes


def involving(blocks: Bools, log: Trajectory, weights: Floats) -> Bools:
    """Return which parameters and contrasts involve any of these blocks."""
    parameters = np.repeat(blocks, log.design.shape[1])
    return np.r_[parameters, weights[:, parameters].any(axis=1)]


def of_rewards(log: Trajectory) -> Statistics:
    """Return the mean and the residual squares of the rewards themselves, whatever the family."""
    if log.family.has_sigma:
        return log.statistics
    return replace(log, design=Design(Gaussian(), log.arms)).statistics


def require_within(log: Trajectory, lower: float, upper: float) -> None:
    for rows in log.rows():
        trials = rows.pulls
        slack = 1e-12 * max(abs(lower), abs(upper)) * trials
        outside = (rows.reward < lower * trials - slack) | (rows.reward > upper * trials + slack)
        if outside.any():
            reward = rows.reward[outside][0] / max(trials[outside][0], 1)
            raise LogError(
                f"The log has a reward of {reward:g}, outside the bounds ({lower:g}, {upper:g}). "
                "Give the least and the most that a reward could have been, known beforehand."
            )
