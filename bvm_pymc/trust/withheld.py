"""Which intervals a log's findings leave standing."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bvm_pymc.confidence.valid import ValidIntervals
from bvm_pymc.misfit.changes import DISPERSION
from bvm_pymc.misfit.check import model_check
from bvm_pymc.misfit.finding import Misfit
from bvm_pymc.misfit.remedies import ROWS_AS_UNITS, as_units
from bvm_pymc.support.arrays import Bools, Floats
from bvm_pymc.trajectory import Trajectory
from bvm_pymc.trust.from_rows import involving

_CHANCE = 1e-5


def findings_for(log: Trajectory, valid: ValidIntervals) -> tuple[Misfit, ...]:
    """Return the log's findings, and one more if its totals vary more than `bounds` allow."""
    found, statistics = model_check(log).findings, log.statistics
    if not (valid.bounds and statistics.is_aggregated and log.design.sigma_is_unknown):
        return found
    # No reward between two bounds varies more than one that always takes either of them.
    mean, (lower, upper) = statistics.estimate[:, 0], valid.bounds
    most = (mean - lower) * (upper - mean)
    squares = (statistics.rss[most > 0] / most[most > 0]).sum()
    freedom = np.maximum(statistics.rows[most > 0] - 1, 0).sum()
    if not (squares > DISPERSION * freedom and special.chdtrc(freedom, squares) < _CHANCE):
        return found
    evidence = (
        f"Their variance is {squares / freedom:.3g} times the most that independent rewards within "
        "the bounds can give."
    )
    summary, remedy = "totals vary more than the bounds allow", ROWS_AS_UNITS + as_units("total")
    return *found, Misfit("dependence", summary, evidence, remedy, ("bounded",))


def withheld(
    kind: str, findings: Sequence[Misfit], log: Trajectory, valid: ValidIntervals, weights: Floats
) -> Bools:
    """Return the parameters and contrasts for which this kind of interval is invalid."""
    design = log.design
    kinds = np.full(design.size + len(weights), kind, dtype=object)
    if kind == "valid" and valid.bounds:
        kinds[:] = "bounded"
    elif kind == "batched" and (valid.scale == "mean" or design.family.has_sigma):
        # A shift that all arms share cancels only where the weights add up to 0.
        cancels = np.abs(weights.sum(axis=1)) <= 1e-9 * np.abs(weights).sum(axis=1)
        kinds[design.size :][cancels] = "batched contrast"
    blocks = np.isin(range(design.shape[0]), [arm for x in findings for arm in x.arms])
    invalid = np.isin(kinds, [name for x in findings for name in x.invalidates])
    return invalid | (involving(blocks, log, weights) & (kinds != "bounded"))
