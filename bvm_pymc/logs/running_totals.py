"""Recognise a log of running totals, which would count each pull many times over.

Totals of separate periods may grow too, if traffic does. The rewards tell the two apart: a running
rate hardly moves from row to row, whereas the rates of separate periods scatter.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from bvm_pymc.errors import LogError
from bvm_pymc.logs.differences import previous_rows
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.spool import section
from bvm_pymc.support.wording import argument, listed
from bvm_pymc.trajectory import Design, Trajectory

_NAME = re.compile(
    r"(?<![a-z])(cum(ul\w*|sum|l)?|kum(ul\w*)?|ac+umul\w*|running (total|sum|count)|to date|so far"
    r"|[ymw]td)(?![a-z])"
)
#: The rows that are looked at. Running totals show from their start.
_ROWS = 2**15
#: Exports restate a figure now and then, and segments restart, so this share of steps may fall.
_MOST_FALLS = 0.1
#: Likelihood ratios. By Ville's inequality, the wrong reading reaches one with at most the inverse
#: as its chance. Sorting by trials picks an order that suits running totals, so it takes more.
_LIKELY, _SURE = np.log(20), np.log(1e4)
#: How far rates may vary between periods, as a multiple of the family's variance. Half of the
#: weight is on none, and each further doubling has 0.7 of the weight of the last.
_DISPERSIONS = 2.0 ** np.arange(16)
_WEIGHTS = np.r_[0.5, 0.15 * 0.7 ** np.arange(15)]
#: A running total has grown this much by the middle of its second period.
_GROWTH = 1.5
#: Three rows in each of three arms rise this many times once in 3!³ = 216 logs, and longer series
#: more seldom. Without times, rows may be sorted by reward, and it takes twice as many.
_RISES = 6
#: The variance of an AR(1) series is 1 / (2 − 2ρ) times that of its steps: this at ρ = 0.99. For a
#: running total the ratio grows with its length.
_WANDERING = 50


class _Evidence(IntEnum):
    NONE = 0
    #: Trials grow as running totals do, and the rewards cannot tell.
    SOME = 1
    ENOUGH = 2


class _Series(NamedTuple):
    """Rows in an order in which they may have happened."""

    block: Ints
    reward: Floats
    trials: Any

    def at(self, rows: Ints | slice) -> "_Series":
        return _Series._make(x if x is None else x[rows] for x in self)


def ask_if_running(log: Trajectory, columns: Sequence[Any]) -> list[str]:
    """Refuse a log that looks like running totals, and return a note if it only might be.

    `columns` are the names of the rewards and of any trials.
    """
    # A running total of single rewards soon passes any bound on them.
    if log.trials is None and log.family.mean_range[1] < np.inf:
        return []
    is_named = any(_NAME.search(_words(name)) for name in columns)
    judge = _of_single_rewards if log.trials is None else _of_aggregates
    evidence = max(judge(log, series, is_named) for series in _orders(log))
    if log.trials is not None and log.times is None:
        series = _span(log, 0)
        steps = _Steps.of(log.design, series.at(np.argsort(series.trials, kind="stable")))
        if steps and not steps.falls and steps.log_ratio > _SURE:
            evidence = _Evidence.ENOUGH
    if evidence == _Evidence.ENOUGH:
        raise LogError(
            f"Each arm's rows look like running totals of {listed(columns)}, which would count "
            f"early pulls many times. Set {argument('cumulative', True)} if each row includes the "
            f"earlier ones, or {argument('cumulative', False)} if it stands alone."
        )
    if evidence == _Evidence.SOME:
        return [
            "Rows were added up, though each arm's trials only grow. If they are running totals, "
            f"set {argument('cumulative', True)}."
        ]
    return []


def _words(name: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).lower()


def _span(log: Trajectory, start: int) -> _Series:
    columns = log.block, log.reward, log.trials
    return _Series._make(x if x is None else section(x, start, start + _ROWS) for x in columns)


def _orders(log: Trajectory) -> Iterator[_Series]:
    first = _span(log, 0)
    yield first
    if log.times is None:
        yield _span(log, max(len(log.reward) - _ROWS, 0)).at(slice(None, None, -1))
        if log.batch is None:
            return
        period = section(log.batch, 0, _ROWS)
        yield first.at(np.argsort(period, kind="stable"))
    else:
        assert log.period_ends is not None
        period = section(log.period_ends, 0, _ROWS).searchsorted(range(len(first.block)), "right")
    if first.trials is not None:
        # Running totals by segment add up to a running total for the arm.
        arms = log.design.shape[0]
        cells, cell = np.unique(period.astype(np.int64) * arms + first.block, return_inverse=True)
        yield _Series(cells % arms, *(np.bincount(cell, x) for x in first[1:]))


def _of_aggregates(log: Trajectory, series: _Series, is_named: bool) -> _Evidence:
    steps = _Steps.of(log.design, series)
    if steps is None:
        return _Evidence.NONE
    if is_named or steps.log_ratio > _LIKELY:
        return _Evidence.ENOUGH
    if steps.log_ratio < -_SURE or steps.rises < 2:
        return _Evidence.NONE
    # Few experiments add as much traffic every period as they began with, as running totals do.
    if steps.growth >= _GROWTH and steps.is_steady and steps.log_ratio > -_LIKELY:
        return _Evidence.ENOUGH
    return _Evidence.SOME if steps.growth >= _GROWTH or steps.log_ratio > 1 else _Evidence.NONE


class _Steps(NamedTuple):
    """What the changes from each arm's previous row show."""

    #: The number that running totals allow, and of those that they do not.
    rises: int
    falls: int
    #: The rewards' log likelihood as running totals, less that as separate totals.
    log_ratio: float
    #: The arms' last trials over their first.
    growth: float
    is_steady: bool

    @classmethod
    def of(cls, design: Design, series: _Series) -> "_Steps | None":
        """Return None unless nearly every change is one that running totals allow."""
        block, y, n = series = series.at(np.flatnonzero(series.trials > 0))
        previous = previous_rows(block)
        follows = previous >= 0
        dy, dn = (x - np.where(follows, x[previous], 0) for x in (y, n))
        grows = (dn > 0) & design.family.accepts(dy, np.maximum(dn, 1))
        rows = np.flatnonzero(follows & grows)
        falls = int(np.count_nonzero(follows & ~grows & ((dn != 0) | (dy != 0))))
        if not len(rows) or falls > _MOST_FALLS * (len(rows) + falls):
            return None
        variance, grain = _variances(design, series)

        def log_likelihoods(predicted: Floats, history: Floats) -> Floats:
            """Predict rewards given trials from those of a history, at each dispersion."""
            (reward, trials), (total, pulls) = predicted[:, rows], history
            # A rate that varies between periods adds variance as the square of the trials.
            inflation = 1 + np.outer(_DISPERSIONS - 1, trials / trials.mean())
            spread = inflation * variance[block[rows]] * trials * (1 + trials / pulls) + grain
            squares = (reward - trials * total / pulls) ** 2 / spread
            if design.sigma_is_unknown:
                squares = np.log(squares.mean(axis=1, keepdims=True) + 1e-200)
            return np.log(_WEIGHTS) - (np.log(spread) + squares).sum(axis=1) / 2

        # A constant rate is predicted from all earlier rows, and one that drifts from the last.
        whole, before = np.array([y, n]), previous[rows]
        added = np.where(grows, [dy, dn], whole)
        running = [log_likelihoods(added, x[:, before]) for x in (whole, added)]
        separate = [log_likelihoods(whole, np.array([_earlier(block, x)[rows] for x in whole]))]
        # A running rate also drifts, so drift speaks for separate totals only with the right noise.
        if not design.sigma_is_unknown:
            separate.append(log_likelihoods(whole, whole[:, before])[:1])
        log_ratio = np.subtract(*(np.logaddexp.reduce(np.hstack(x)) for x in (running, separate)))
        return cls(len(rows), falls, log_ratio, *_growth(block, n, dn, previous))


def _variances(design: Design, series: _Series) -> tuple[Floats, float]:
    """Return the variance of one reward of each arm, and what a count's grain adds to a total's."""
    family, arms = design.family, design.shape[0]
    if family.has_sigma:
        return np.asarray(design.sigma) ** 2 if design.sigma_is_known else np.ones(arms), 0.0
    total, pulls = (np.bincount(series.block, x, arms) for x in series[1:])
    # One further reward, from inside the range, keeps an arm with no successes off its end.
    are_counts = bool(np.all(series.reward == np.floor(series.reward)))
    inside = family.mean_range[0] + (0.5 if are_counts else series.reward.sum() / pulls.sum())
    variance = family.curvature(family.to_natural((total + inside) / (pulls + 1)))
    # With this variance a normal density is at most 1, as a count's probability is.
    return variance, are_counts / (2 * np.pi)


def _earlier(block: Ints, values: Floats) -> Floats:
    """Return the sum over the earlier rows of each row's arm."""
    order, sums = np.argsort(block, kind="stable"), np.empty(len(values))
    running = np.cumsum(values[order]) - values[order]
    sums[order] = running - running[block[order].searchsorted(block[order])]
    return sums


def _growth(block: Ints, trials: Floats, added: Floats, previous: Ints) -> tuple[float, bool]:
    """Return the arms' last trials over their first, and whether each row adds about as many."""
    is_first, is_last = previous < 0, _is_last(previous)
    first, last = trials[is_first].sum(), trials[is_last].sum()
    rows = np.bincount(block)[block[is_first]]
    # Steady traffic gives `even`. If it doubles, the last row adds half of all the trials, and
    # twice as many as the row before.
    even, ends = trials[is_first] @ rows, np.flatnonzero(is_last & ~is_first)
    latest, earlier = added[ends].sum(), added[previous[ends]].sum()
    # Two rows show nothing but their ratio, which is then held closer to 2.
    is_faster = latest > max(0.45 * last, 1.4 * earlier) if rows.max() > 2 else last > 1.25 * even
    return last / first, bool(last > 0.6 * even and not is_faster)


def _is_last(previous: Ints) -> Bools:
    return ~np.isin(np.arange(len(previous)), previous)


def _of_single_rewards(log: Trajectory, series: _Series, is_named: bool) -> _Evidence:
    block, y, _ = series
    previous, rows = previous_rows(block), np.bincount(block)
    follows, first, last = previous >= 0, y[previous < 0], y[_is_last(previous)]
    steps = (y - y[previous])[follows]
    # Equal steps are a row number or a made-up series.
    if len(steps) < 2 or np.ptp(steps) <= 1e-9 * np.abs(steps).max():
        return _Evidence.NONE
    means = np.bincount(block, y) / np.maximum(rows, 1)
    wandering = np.mean((y - means[block]) ** 2) / np.mean(steps**2)
    rises = np.count_nonzero(steps > 0)
    never_falls = y.min() >= 0 and np.count_nonzero(steps < 0) <= _MOST_FALLS / 2 * rises
    # A random walk's ratio is about a sixth of its length, and independent rewards give a half.
    if is_named and (never_falls or wandering > 2):
        return _Evidence.ENOUGH
    # Covariates can make rewards rise or wander.
    if not log.design.is_bandit:
        return _Evidence.NONE
    # Sorted rewards also rise. A running total starts one step from 0, and averages half its end.
    starts_at_zero = np.mean(first**2) < 9 * np.mean(steps[steps != 0] ** 2)
    is_straight = 0.3 * np.abs(last).sum() < np.abs(means).sum() < 0.7 * np.abs(last).sum()
    if never_falls:
        fewest = max(_RISES, 2 * len(first)) * (2 if log.times is None else 1)
        is_running = is_straight and rises >= fewest
    else:
        is_sorted = not (rises and (steps < 0).any())
        is_running = not is_sorted and wandering > _WANDERING
    return _Evidence.ENOUGH if is_running and starts_at_zero else _Evidence.NONE
