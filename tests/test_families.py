"""The contract that every family keeps."""

import inspect
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.families import BY_NAME, Poisson
from bvm_pymc.priors.mode import MODE
from tests.helpers import bandit

#: Every family, with each of its shapes known in turn.
FAMILIES = [
    family(**shapes)
    for family in BY_NAME.values()
    for shapes in [{name: 1.7} for name in inspect.signature(family).parameters] or [{}]
]


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_formulas_agree_with_pymc(family):
    mean = max(family.mean_range[0], 0) + np.array([0.3, 0.6])
    natural, step = family.to_natural(mean), 1e-4
    np.testing.assert_allclose(family.to_mean(natural), mean)
    below, at, above = (family.log_partition(natural + x) for x in (-step, 0, step))
    np.testing.assert_allclose(family.curvature(natural), (above - 2 * at + below) / step**2, 1e-4)
    np.testing.assert_allclose(family.estimate((above - below) / (2 * step)), mean, 1e-6)
    slope = (family.to_mean(natural + step) - family.to_mean(natural - step)) / (2 * step)
    np.testing.assert_allclose(family.mean_slope(natural), np.abs(slope), 1e-6)

    draws = family.distribution(np.full(20_000, mean[0]), 1)
    rewards = pm.draw(draws, random_seed=0, mode=MODE).astype(float)
    assert family.accepts(rewards, np.ones(1)).all()
    assert abs(rewards.mean() - mean[0]) < 4 * rewards.std() / np.sqrt(len(rewards))
    logs = pm.logp(family.distribution(mean, 1), np.full(2, rewards[0])).eval(mode=MODE)
    exponent = natural * family.statistic(rewards[0]) - at
    assert logs[1] - logs[0] == pytest.approx(exponent[1] - exponent[0])


@dataclass(frozen=True)
class OutOfTen(bvm.Family):
    name = "out of ten"
    rewards = "whole numbers from 0 to 10"
    mean_range = (0.0, 10.0)

    def accepts(self, total, trials):
        return (total >= 0) & (total <= 10 * trials) & (total % 1 == 0)

    def to_natural(self, mean):
        return np.log(mean / (10 - mean))

    def to_mean(self, natural):
        return 10 / (1 + np.exp(-natural))

    def log_partition(self, natural):
        return 10 * np.logaddexp(0, natural)

    def curvature(self, natural):
        return 2.5 / np.cosh(natural / 2) ** 2

    def distribution(self, mean, trials):
        return pm.Binomial.dist(10 * trials, mean / 10)


def test_a_users_family_matches_its_built_in_equivalent():
    own = bvm.washout(bandit([6, 94], [17, 480], OutOfTen()), "Uniform(0, 10)")
    assert own.tv == pytest.approx(0.0347737, abs=2e-5)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_simulated_rewards_follow_the_pymc_distribution(family):
    mean, rng = max(family.mean_range[0], 0) + np.array(0.6), np.random.default_rng(0)
    constants = family.constants(mean, np.array(1.0))
    for trials in (1, 7) if family.summable else (1,):
        own = [family.draw(rng, constants, trials) for _ in range(5000)]
        draws = pm.draw(family.distribution(np.full(5000, mean), trials), random_seed=0, mode=MODE)
        assert stats.ks_2samp(own, draws, method="asymp").pvalue > 1e-3
    natural, step = family.to_natural(mean), 1e-5
    slope = (family.log_partition(natural + step) - family.log_partition(natural - step)) / (
        2 * step
    )
    assert family.expected_statistic(natural) == pytest.approx(slope)


@pytest.mark.parametrize("mean", [0.2, 11.0, 40.0])
def test_poisson_draws_are_right_beyond_the_table(mean):
    family, rng = Poisson(), np.random.default_rng(1)
    constants = family.constants(np.array(mean), np.array(1.0))
    draws = np.array([family.draw(rng, constants, 1) for _ in range(20_000)])
    counts = np.arange(80)
    gap = (draws[:, None] <= counts).mean(axis=0) - stats.poisson.cdf(counts, mean)
    assert np.abs(gap).max() < stats.kstwo.isf(1e-3, len(draws))
