"""What intervals need from a log's rows, beyond its sufficient statistics."""

from dataclasses import replace

import numpy as np

from bvm_pymc.arrays import Floats
from bvm_pymc.confidence import reweighted
from bvm_pymc.confidence.propensities import neglected_arms
from bvm_pymc.confidence.targets import values_of
from bvm_pymc.errors import LogError
from bvm_pymc.families import Gaussian, Scale
from bvm_pymc.statistics import Statistics
from bvm_pymc.trajectory import Design, Trajectory
from bvm_pymc.wording import counted, listed

#: Batched least squares holds a block's statistics for each batch, and at most this many numbers.
_MOST_BATCH_NUMBERS = 10_000_000
#: A normal approximation needs the estimate this many standard errors inside its range.
_LEAST_ROOM = 3.0


def reweighted_intervals(
    log: Trajectory, weights: Floats, scale: Scale, is_misfit: bool
) -> tuple[dict[str, reweighted.Reweighted], list[str]]:
    """Return the batched and weighted intervals that the log allows, and why any are missing."""
    design, found, notes = log.design, {}, []
    rewards = of_rewards(log)[None, None] if is_misfit or not design.family.summable else None
    units = reweighted.Units.of(design, log.statistics[None, None], scale, rewards)
    arguments = units, weights
    if log.has_batches:
        count = 1 + max(int(rows.batch.max()) for rows in log.rows())  # type: ignore[union-attr]
        if count * design.size * design.shape[1] <= _MOST_BATCH_NUMBERS:
            last = np.array([count])
            found["batched"] = reweighted.batched(design, lambda: [log.rows()], last, *arguments)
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
        room = np.minimum(mean - lower, upper - mean) * np.abs(units.slope[0, 0])
    for kind, own in found.items():
        se = own.se[0, 0, : design.size : design.shape[1]]
        reasons = {"too few events for its normal approximation": room < _LEAST_ROOM * se}
        if kind == "weighted":
            reasons["next to no chance of being chosen for much of the log"] = neglected
        for reason, arms in reasons.items():
            if arms.any():
                labels = listed([design.arms[arm] for arm in np.flatnonzero(arms)])
                notes.append(f"The {kind} interval is withheld for {labels}: {reason}.")
        withheld = np.repeat(np.any(list(reasons.values()), axis=0), design.shape[1])
        missing = values_of(np.where(withheld, np.nan, 0), weights)
        skipped = None if own.skipped is None else own.skipped[0, 0].astype(int)
        found[kind] = reweighted.Reweighted(own.estimate[0, 0] + missing, own.se[0, 0], skipped)
    return found, notes


def of_rewards(log: Trajectory) -> Statistics:
    """Return the mean and the residual squares of the rewards themselves, whatever the family."""
    if log.family.has_sigma:
        return log.statistics
    return replace(log, design=Design(Gaussian(), log.arms)).statistics


def require_within(log: Trajectory, lower: float, upper: float) -> None:
    for rows in log.rows():
        trials = np.ones(len(rows.reward)) if rows.trials is None else rows.trials
        slack = 1e-12 * max(abs(lower), abs(upper)) * trials
        outside = (rows.reward < lower * trials - slack) | (rows.reward > upper * trials + slack)
        if outside.any():
            reward = rows.reward[outside][0] / max(trials[outside][0], 1)
            raise LogError(
                f"The log has a reward of {reward:g}, outside the bounds ({lower:g}, {upper:g}). "
                "Give the least and the most that a reward could have been, known beforehand."
            )
