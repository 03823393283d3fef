"""Check the model against a log, once, for every analysis of it."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from bvm_pymc.misfit.cells import tally
from bvm_pymc.misfit.changes import drifting_means
from bvm_pymc.misfit.covariates import covariate_findings
from bvm_pymc.misfit.family import family_findings
from bvm_pymc.misfit.finding import Misfit
from bvm_pymc.misfit.neighbours import dependence, is_sorted_by_reward
from bvm_pymc.misfit.over_time import changes_in, dependence_finding
from bvm_pymc.misfit.periods import Clock, Periods
from bvm_pymc.misfit.sample import Sample
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.progress import waiting
from bvm_pymc.support.threads import one_blas_thread
from bvm_pymc.support.wording import argument
from bvm_pymc.trajectory import Trajectory

#: Periods are joined until there are at most so many, and at most so many times arms.
_MOST_PERIODS, _MOST_CELLS = 128, 2**14


@dataclass(frozen=True)
class ModelCheck:
    findings: tuple[Misfit, ...] = ()
    #: What the log cannot show, in sentences.
    unchecked: tuple[str, ...] = ()
    #: Where the order is known, for each arm: the pulls of all arms by the time that it stopped.
    last_step: Floats | None = None


_checked: WeakKeyDictionary[Trajectory, ModelCheck] = WeakKeyDictionary()


def model_check(log: Trajectory) -> ModelCheck:
    """Return the log's findings, which are kept for as long as the log is."""
    if log not in _checked:
        with waiting("Checking the model against the log"), one_blas_thread():
            _checked[log] = _check(log)
    return _checked[log]


def _check(log: Trajectory) -> ModelCheck:
    most = int(np.clip(_MOST_CELLS // log.design.shape[0], 16, _MOST_PERIODS))
    periods, sample = Periods.of(log, most), Sample.of(log)
    cells = tally(periods)
    is_timed = periods.clock is not Clock.ROWS
    # Most files are in order of time. Totals and sorted rewards plainly need not be.
    is_in_order = is_timed or not (log.statistics.is_aggregated or is_sorted_by_reward(sample))

    # Each fault would also trip the later checks, so those wait until it is mended.
    found: list[Misfit] = []
    if not log.design.is_bandit:
        found += list(covariate_findings(log.design, sample, is_in_order))[:1]
    has_neighbours = is_in_order and periods.clock in (Clock.FINE_TIMES, Clock.ROWS)
    if not found and has_neighbours and (close := dependence(sample)):
        found.append(dependence_finding(periods, close))
    if not found and is_in_order:
        found += changes_in(periods, cells)
    if not found:
        found += family_findings(periods, cells.steady, sample)
    # Large totals would show any drift that is left within a period, and pass for overdispersed.
    elif found[0].kind == "drift" and (periods.are_whole or not log.statistics.is_aggregated):
        found += family_findings(periods, drifting_means(cells), sample)
    unchecked = _unchecked(periods, is_in_order, found)
    return ModelCheck(tuple(found), unchecked, cells.last_step if is_timed else None)


def _unchecked(periods: Periods, is_in_order: bool, found: list[Misfit]) -> tuple[str, ...]:
    log = periods.log
    if log.truth is not None:
        return ()
    users = "Repeated users cannot be seen: every pull is taken to be independent."
    if periods.clock is not Clock.ROWS:
        return (users,)
    drift = "Drift was not checked, as the log has no times"
    if is_in_order:
        drift = "Drift was checked only along the rows, as the log has no times"
    return f"{drift}; give {argument('time')} or {argument('batch')}.", users
