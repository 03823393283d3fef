"""Adaptive allocation raises no alarm. `benchmarks.misfit` covers every family and policy."""

import numpy as np
import pytest
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.misfit.cells import tally
from bvm_pymc.misfit.changes import separate_changes, shared_changes
from bvm_pymc.misfit.periods import Periods
from bvm_pymc.trajectory import Design, Trajectory
from tests.misfit import broken_logs as logs
from tests.misfit.broken_logs import misfit, read
from tests.misfit.remedies import DAILY


def played(policy, family, arms, pulls, runs):
    """Equal arms under index policies, in NumPy, with all runs side by side."""
    rng, lanes = np.random.default_rng(0), np.arange(runs)
    count, total = np.zeros((2, runs, arms))
    block, reward = np.empty((runs, pulls), np.int32), np.empty((runs, pulls))
    for step in range(pulls):
        bonus = {"greedy": 0, "ucb": np.sqrt(2 * np.log(step + 1))}.get(policy)
        bonus = rng.normal(size=count.shape) if bonus is None else bonus
        index = (total + bonus * np.sqrt(count)) / np.maximum(count, 1) + 1e9 * (count == 0)
        block[:, step] = arm = (index + 1e-5 * rng.random(count.shape)).argmax(axis=1)
        reward[:, step] = rng.normal(size=runs) if family.has_sigma else rng.random(runs) < 0.3
        count[lanes, arm] += 1
        total[lanes, arm] += reward[:, step]
    design = Design(family, tuple(range(arms)))
    return [Trajectory(design, *own) for own in zip(block, reward, strict=True)]


def test_many_equal_arms_fool_the_textbook_test_and_not_these():
    found = []
    for policy in "greedy", "ucb", "thompson":
        for family in bvm.families.Gaussian(), bvm.families.Bernoulli():
            found += played(policy, family, 80, 400, 25)

    def textbook(log):
        counts = np.bincount(log.block)
        time, reward = (
            x - (np.bincount(log.block, x) / counts)[log.block]
            for x in (np.arange(400), log.reward)
        )
        return stats.linregress(time, reward).pvalue < 0.01

    assert np.mean(list(map(textbook, found))) > 0.3
    assert sum(bool(misfit(log)) for log in found) <= 1


@pytest.mark.parametrize(
    ("environment", "policy"),
    [
        (bvm.ContextualBandit([[1, 0], [0, 1], [1, 0]]), "LinUCB()"),
        (bvm.Autoregression(1.0), None),
        (bvm.LQR(np.eye(2), [[1], [0]]), "NCEC()"),
    ],
    ids=["contextual", "unit root", "control"],
)
def test_designs_with_covariates(environment, policy):
    found = bvm.simulate(environment, policy, horizon=150, replicates=8, random_seed=1)
    assert not any(map(misfit, found))


def test_the_scores_are_the_textbook_ones_for_two_arms_of_a_fixed_design():
    rng = np.random.default_rng(0)
    frame = logs.daily(rng, rng.integers(500, 5000, (6, 2)), 0.5)
    frame["y"] = rng.normal(size=12) * np.sqrt(frame.n)
    log = read(frame, **DAILY | {"family": "gaussian", "sigma": 1})
    cells = tally(Periods.of(log, 6))
    day, arm = np.divmod(np.arange(12), 2)

    def squares(*columns):
        root = np.sqrt(frame.n.to_numpy())
        return np.linalg.lstsq(np.column_stack(columns) * root[:, None], frame.y / root)[1][0]

    arms, days = [arm, 1 - arm], [day == x for x in range(1, 6)]
    trend = shared_changes(cells)[0]
    assert trend.statistic == pytest.approx(squares(*arms) - squares(*arms, day), rel=0.01)
    scatter, trend, _ = separate_changes(cells, is_linked=False)
    assert scatter.statistic == pytest.approx(squares(*arms, *days), rel=0.01)
    gain = squares(*arms, *days) - squares(*arms, *days, arm * day)
    assert trend.statistic == pytest.approx(gain, rel=0.01)
