"""Priors with atoms, ridges, funnels and transforms, which are sampled on their own inputs."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bvm_pymc as bvm
from tests import composed_priors
from tests.helpers import assert_brackets, bandit

TWO = bandit([30, 20], [3.0, 7.0], "gaussian", sigma=1)
MLE, SD = np.array([0.1, 0.35]), np.sqrt([1 / 30, 1 / 20])


def no_harm(dims):
    control = pm.Normal("control", 0, 1)
    return pt.stack([control, control + pt.maximum(pm.Normal("lift", 0, 0.5), 0)])


def test_an_atom_on_the_lift_against_a_grid():
    step = 0.002
    control, lift = np.arange(-1.2, 1.4, step)[:, None], np.arange(step / 2, 2, step)

    def normal(lift):
        return stats.norm.pdf(control, MLE[0], SD[0]) * stats.norm.pdf(
            control + lift, MLE[1], SD[1]
        )

    slab = stats.norm.pdf(control) * stats.norm.pdf(lift, 0, 0.5) * normal(lift) * step**2
    atom = (stats.norm.pdf(control) * normal(0)).sum() * step / 2
    total = atom + slab.sum()
    truth = 1 - np.minimum(slab / total, normal(lift) * step**2).sum()
    upper = np.interp(0.975, (atom + slab.sum(axis=0).cumsum()) / total, lift + step / 2)

    check = bvm.washout(TWO, no_harm)
    assert_brackets(check.tv, check.tv_error, truth, 1e-5, 5e-3)
    row = bvm.intervals(TWO, no_harm, contrasts=[(1, 0)]).iloc[-1]
    assert row["credible_lower"] == 0
    assert abs(row["credible_upper"] - upper) <= row["credible_error"] < 0.02


def test_lifts_on_the_odds_of_a_baseline():
    def prior(dims):
        base = pm.Normal("base", -1.4, 1)
        return pt.sigmoid(pt.stack([base, base + pm.Normal("lift", 0, 0.5)]))

    pulls, clicks = np.array([120, 90]), np.array([24, 23])
    rates = np.stack(np.meshgrid(*[np.linspace(0.005, 0.6, 1200)] * 2), axis=-1)
    odds, mle = special.logit(rates), clicks / pulls
    p = stats.norm.pdf(odds[..., 0], -1.4, 1) * stats.norm.pdf(odds[..., 1], odds[..., 0], 0.5)
    p *= (stats.binom.pmf(clicks, pulls, rates) / (rates * (1 - rates))).prod(axis=-1)
    q = stats.norm.pdf(rates, mle, np.sqrt(mle * (1 - mle) / pulls)).prod(axis=-1)
    check = bvm.washout(bandit(pulls, clicks), prior)
    assert_brackets(
        check.tv, check.tv_error, np.abs(p / p.sum() - q / q.sum()).sum() / 2, 1e-5, 2e-3
    )


def test_a_spread_with_a_vague_gamma():
    def prior(dims):
        mean, spread = pm.Normal("mean", 0, 2), pm.Gamma("spread", 0.01, 0.01)
        return pm.Normal("theta", mean, spread, dims=dims)

    # Given the spread all is normal. Most of its mass lies far below any scale of the data.
    edges = np.r_[0, np.geomspace(1e-4, 1e3, 200)]
    weights = np.diff(stats.gamma.cdf(edges, 0.01, scale=100))
    covariances = [4 + x**2 * np.eye(2) for x in np.r_[1e-5, np.sqrt(edges[1:-1] * edges[2:])]]
    total = weights @ [
        stats.multivariate_normal.pdf(MLE, cov=x + np.diag(SD**2)) for x in covariances
    ]
    points = stats.qmc.MultivariateNormalQMC(MLE, np.diag(SD**2), rng=0).random(2**15)
    pairs = zip(weights[1:], covariances[1:], strict=True)
    density = sum(weight * stats.multivariate_normal.pdf(points, cov=x) for weight, x in pairs)
    check = bvm.washout(TWO, prior)
    assert_brackets(check.tv, check.tv_error, np.maximum(1 - density / total, 0).mean(), 5e-4, 5e-3)


def test_a_rounded_normal_shares_no_mass_with_the_normal():
    check = bvm.washout(TWO, lambda dims: pt.round(pm.Normal("z", 0, 2, dims=dims)))
    assert_brackets(check.tv, check.tv_error, 1.0, allowed=1e-9)


def test_an_interval_transform_cuts_the_prior():
    cut = pm.distributions.transforms.Interval(-0.2, 0.3)
    check = bvm.washout(TWO, lambda dims: pm.Uniform("u", -3, 3, default_transform=cut, dims=dims))
    inside = (stats.norm.cdf(0.3, MLE, SD) - stats.norm.cdf(-0.2, MLE, SD)).prod()
    assert_brackets(check.tv, check.tv_error, 1 - inside, allowed=1e-3)


def test_a_long_sort_is_only_bounded_from_below():
    log = bandit([50] * 9, 10.0 * np.arange(9), "gaussian", sigma=1)
    check = bvm.washout(log, lambda dims: pt.sort(pm.Normal("z", 0, 100, dims=dims)))
    draws = np.random.default_rng(0).normal(np.arange(9) / 5, 50**-0.5, (10**5, 9))
    truth = (np.diff(draws) < 0).any(axis=1).mean()
    assert 0.5 < check.tv - check.tv_error < truth + 5e-3 < check.tv + check.tv_error
    assert "only bounded from below" in check.notes[0]


@pytest.mark.parametrize("seed", [0])
def test_a_composed_prior_against_its_oracle(seed):
    record = composed_priors.judge(composed_priors.problem(seed))
    assert record.holds, record
