"""Credible and Wald intervals, beside intervals that hold under adaptivity."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bvm_pymc.arrays import Floats
from bvm_pymc.confidence import reweighted
from bvm_pymc.confidence.misfit import misfit
from bvm_pymc.confidence.propensities import neglected_arms
from bvm_pymc.confidence.targets import Ends, estimates_of, require_level, values_of
from bvm_pymc.confidence.valid import ValidIntervals
from bvm_pymc.errors import LogError
from bvm_pymc.families import Gaussian, Scale
from bvm_pymc.labels import named_contrasts
from bvm_pymc.posterior.base import Comparison, Data
from bvm_pymc.posterior.choose import Seed, compare
from bvm_pymc.posterior.credible import credible_ends
from bvm_pymc.priors.forms import as_prior
from bvm_pymc.statistics import Statistics
from bvm_pymc.trajectory import Design, Trajectory, require_trajectory
from bvm_pymc.trust.interval_table import Intervals, assumptions
from bvm_pymc.wording import counted, listed

#: Batched least squares holds this many numbers for each batch and block, and at most this many.
_MOST_BATCH_NUMBERS = 10_000_000


def intervals(
    log: Trajectory,
    prior: Any,
    *,
    contrasts: Any = (),
    ci_prob: float = 0.95,
    scale: Scale = "mean",
    mixing: Any = None,
    bounds: tuple[float, float] | None = None,
    random_seed: Seed = 0,
) -> Intervals:
    """Return credible and Wald intervals, beside intervals that hold under adaptive designs.

    The *valid* interval holds the values whose likelihood exceeds 1 − `ci_prob` times the
    likelihood averaged over a mixing distribution. It covers the truth at least that often under
    any policy and stopping rule, if rewards follow the family, and is withheld if they clearly do
    not. A log with batches also gets batched OLS, and one with propensities a weighted estimate.

    Parameters
    ----------
    prior
        In any form that `washout` takes. Only the credible interval depends on it.
    contrasts
        Pairs of parameters, ``[("b", "a")]`` for b − a, or a dict from a name to a pair or to a
        dict of weights by parameter. Each adds a row.
    mixing
        A proper distribution on `scale`, written as a prior is, and chosen before seeing the
        data. The default is centred on each value under test, so it suits any units.
    bounds
        The least and the most that a single reward can be. The valid interval then needs no family.

    Returns
    -------
    pandas.DataFrame
        A row for each parameter and contrast: `estimate`, and `lower` and `upper` ends for
        `credible_`, `wald_` and `valid_`, and any `batched_` and `weighted_`. An interval that
        does not exist is NaN. ``attrs["assumes"]`` says what each assumes, and ``attrs["notes"]``
        why any is missing.

    Examples
    --------
    >>> import pandas as pd, bvm_pymc as bvm
    >>> totals = pd.DataFrame({"arm": ["a"], "total": [30], "pulls": [100]})
    >>> settings = dict(reward="total", arm="arm", trials="pulls", family="gaussian", sigma=1)
    >>> table = bvm.intervals(bvm.read_log(totals, **settings), "Flat()", mixing="Normal(0, 1)")
    >>> table.loc["a", ["valid_lower", "valid_upper"]].round(4).tolist()
    [-0.027, 0.627]
    """
    return intervals_with(None, log, prior, contrasts, ci_prob, scale, mixing, bounds, random_seed)


def intervals_with(
    comparison: Comparison | None,
    log: Trajectory,
    prior: Any,
    contrasts: Any,
    ci_prob: float,
    scale: Scale,
    mixing: Any,
    bounds: Any,
    random_seed: Seed = 0,
) -> Intervals:
    """Return `intervals`, without finding the posterior again if a washout check has."""
    require_trajectory(log)
    require_level(ci_prob)
    design, named = log.design, named_contrasts(contrasts, log.parameters)
    weights = np.reshape(list(named.values()), (-1, design.size))
    data, matched = Data(design, log.statistics, scale), as_prior(prior, design)
    valid, notes = ValidIntervals.of(design, scale, mixing, bounds), []
    labels = pd.Index([*design.parameters, *named], name="parameter")
    has_propensities = log.has_propensities and len(design.arms) > 1
    neglected = neglected_arms(log) if has_propensities else None

    comparison = comparison or compare(data, matched, random_seed)
    estimate, se = estimates_of(data.normal, weights)
    ends = {
        "credible": Ends(*credible_ends(data, matched, comparison, weights, ci_prob, random_seed)),
        "wald": Ends.around(estimate, se, ci_prob),
    }
    has_rows = has_propensities or log.has_batches
    contradiction = misfit(log) if has_rows or not valid.bounds else None
    if contradiction and not valid.bounds:
        ends["valid"] = Ends(*np.full((2, len(labels)), np.nan))
        notes.append(_withheld(log, contradiction))
    else:
        statistics = _within(log, *valid.bounds) if valid.bounds else log.statistics
        ends["valid"] = Ends(*(x[0] for x in valid.ends(statistics[None], weights, ci_prob)))

    more = {}
    if has_rows:
        by_residuals = contradiction or not design.family.summable
        rewards = _of_rewards(log)[None, None] if by_residuals else None
        units = reweighted.Units.of(design, log.statistics[None, None], scale, rewards)
        found = _reweighted(log, units, weights, ci_prob, notes)
        for kind, (own_estimate, own_ends, skipped) in found.items():
            missing = np.zeros(len(labels))
            if skipped is not None:
                more["batches_skipped"] = skipped[0, 0].astype(int)
            elif neglected is not None and neglected.any():
                by_parameter = np.repeat(np.where(neglected, np.nan, 0), design.shape[1])
                missing = values_of(by_parameter, weights)
                arms = listed([design.arms[arm] for arm in np.flatnonzero(neglected)])
                notes.append(
                    f"The weighted interval is withheld for {arms}, which by the propensities had "
                    "next to no chance of being chosen for much of the log."
                )
            more[f"{kind}_estimate"] = own_estimate[0, 0] + missing
            ends[kind] = Ends(*(x[0, 0] + missing for x in own_ends))

    columns = {
        f"{kind}_{end}": values
        for kind, own in ends.items()
        for end, values in own._asdict().items()
    }
    table = Intervals({"estimate": estimate, **columns, **more}, index=labels)
    table.attrs = {
        "ci_prob": float(ci_prob),
        "scale": scale,
        "contrasts": list(named),
        "assumes": assumptions(list(ends), valid, matched.description),
        "notes": notes,
    }
    return table


def _reweighted(
    log: Trajectory, units: reweighted.Units, weights: Floats, ci_prob: float, notes: list[str]
) -> dict[str, reweighted.Reweighted]:
    design, found = log.design, {}

    def segments() -> Any:
        return [log.rows()]

    if log.has_batches:
        count = 1 + max(int(rows.batch.max()) for rows in log.rows())  # type: ignore[union-attr]
        if count * design.size * design.shape[1] > _MOST_BATCH_NUMBERS:
            notes.append(
                f"Batched OLS is left out, as {count:,} batches of {counted(design.size, 'parameter')} "
                "are too many to hold. Check that the batch column is the right one."
            )
        else:
            last = np.array([count])
            found["batched"] = reweighted.batched(design, segments, last, units, weights, ci_prob)
    if log.has_propensities and len(design.arms) > 1:
        found["weighted"] = reweighted.weighted(design, segments, units, weights, ci_prob)
    return found


def _of_rewards(log: Trajectory) -> Statistics:
    """Return the mean and the residual squares of the rewards themselves, whatever the family."""
    if log.family.has_sigma:
        return log.statistics
    return replace(log, design=Design(Gaussian(), log.arms)).statistics


def _within(log: Trajectory, lower: float, upper: float) -> Statistics:
    """Return the statistics of the rewards, if they keep to these bounds."""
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
    return _of_rewards(log)


def _withheld(log: Trajectory, contradiction: str) -> str:
    remedy = "Choose a family that fits"
    if log.design.sigma_is_known:
        remedy += ", check sigma"
    if log.design.is_bandit:
        remedy += ", or give bounds on the rewards for an interval that needs no family"
    if not np.array_equal(log.statistics.rows, log.statistics.count):
        remedy += ". If an arm's mean drifts from row to row, no interval here holds"
    return (
        f"The valid interval is withheld, as the rewards are clearly not {log.family}: "
        f"{contradiction}. The credible and Wald intervals assume that family too. {remedy}."
    )
