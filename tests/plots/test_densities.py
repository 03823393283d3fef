"""The curves against closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.plots.densities import cell_sizes, marginal_curves, pair_surfaces
from bvm_pymc.posteriors.estimated import FromDraws
from tests.helpers import bandit, linear, noisy_bandit

GRAM, MLE = np.array([[30, 20, 0], [20, 25, 3], [0, 3, 9.0]]), np.array([0.3, 0.1, 0.5])


def gap(x, drawn, density):
    """The TV between a drawn curve and a true density, over the drawn range."""
    fine = np.union1d(x, np.linspace(x[0], x[-1], 20_001))
    return np.trapezoid(np.abs(np.interp(fine, x, drawn) - density(fine)), fine) / 2


def area(curves):
    return np.trapezoid(np.maximum(curves.posterior - curves.normal, 0), curves.x)


def test_beta_posteriors_with_and_without_a_normal():
    check = bvm.washout(bandit([20, 0, 10], [0, 0, 1]), "Beta(0.5, 0.5)")
    edge, unpulled, thin = marginal_curves(check, [0, 1, 2])
    for curves, shape in (edge, (0.5, 20.5)), (unpulled, (0.5, 0.5)), (thin, (1.5, 9.5)):
        x = curves.x[away := (np.abs(curves.x) > 1e-9) & (np.abs(curves.x - 1) > 1e-9)]
        np.testing.assert_allclose(curves.posterior[away], stats.beta.pdf(x, *shape), rtol=1e-6)
        np.testing.assert_allclose(curves.prior[away], stats.beta.pdf(x, 0.5, 0.5), rtol=1e-6)
        assert np.trapezoid(curves.posterior, curves.x) == pytest.approx(1, abs=0.03)
    assert (edge.normal, unpulled.no_normal, edge.tv.value) == (None, "never pulled", 1)
    # The pole must not set the height of the panel.
    assert 1 < unpulled.top < 10
    np.testing.assert_allclose(thin.normal, stats.norm.pdf(thin.x, 0.1, np.sqrt(0.009)))
    assert thin.x[0] < -0.2
    assert area(thin) == pytest.approx(thin.tv.value, abs=2e-3)


@pytest.mark.parametrize("log", [noisy_bandit([30], [0.3], [29], sigma=1), linear([[30]], [0.3])])
def test_a_spike_holds_its_mass(log):
    sds, se = np.array([1e-5, 1]), 30**-0.5
    check = bvm.washout(log, pm.NormalMixture.dist(w=[0.5, 0.5], mu=[0, 0], sigma=sds))
    [curves] = marginal_curves(check, log.parameters)
    weights = stats.norm.pdf(0.3, 0, np.hypot(sds, se))
    spreads = (sds**-2 + se**-2) ** -0.5

    def density(x):
        return (
            stats.norm.pdf(x[:, None], 0.3 * (spreads / se) ** 2, spreads) @ weights / sum(weights)
        )

    assert gap(curves.x, curves.posterior, density) < 2e-3
    assert not curves.estimated
    assert curves.top < 10 < curves.posterior.max()


def test_a_bounded_prior_cuts_the_posterior_upright():
    check = bvm.washout(noisy_bandit([4], [0.3], [3], sigma=1), "Uniform(0.2, 3)")
    [curves] = marginal_curves(check, [0])
    assert gap(curves.x, curves.posterior, stats.truncnorm(-0.2, 5.4, 0.3, 0.5).pdf) < 1e-4
    assert set(curves.prior.round(9)) == {0, round(1 / 2.8, 9)}


def test_correlated_normals():
    check = bvm.washout(linear(GRAM, MLE), "Normal(1, 0.3)")
    covariance = np.linalg.inv(GRAM + np.eye(3) / 0.09)
    mean = covariance @ (GRAM @ MLE + 1 / 0.09)
    [curves] = marginal_curves(check, ["x1"])
    np.testing.assert_allclose(
        curves.posterior, stats.norm.pdf(curves.x, mean[1], covariance[1, 1] ** 0.5)
    )
    np.testing.assert_allclose(curves.prior, stats.norm.pdf(curves.x, 1, 0.3))
    pair, own = pair_surfaces(check, "x1", "x0"), np.ix_([1, 0], [1, 0])
    grid = np.stack(np.meshgrid(pair.x, pair.y, indexing="ij"), axis=-1)
    posterior = stats.multivariate_normal(mean[[1, 0]], covariance[own]).pdf(grid)
    normal = stats.multivariate_normal(MLE[[1, 0]], np.linalg.inv(GRAM)[own]).pdf(grid)
    np.testing.assert_allclose([pair.posterior, pair.normal], [posterior, normal], atol=1e-12)
    excess = (np.maximum(posterior - normal, 0) * cell_sizes(pair.x, pair.y)).sum()
    assert pair.tv.value == pytest.approx(excess, abs=2e-3)


def test_the_pair_tv_of_independent_arms_is_that_of_a_log_with_only_them():
    pair = pair_surfaces(bvm.washout(bandit([20, 30, 40], [5, 9, 7]), "Beta(4, 2)"), 2, 0)
    alone = bvm.washout(bandit([20, 40], [5, 7]), "Beta(4, 2)")
    assert pair.tv.value == pytest.approx(alone.tv, abs=1e-4)
    expected = np.outer(stats.beta.pdf(pair.x, 11, 35), stats.beta.pdf(pair.y, 9, 17))
    np.testing.assert_allclose(pair.posterior, expected, atol=1e-6)


def test_a_hierarchical_posterior_is_estimated_from_draws():
    def prior(dims):
        return pm.Normal("theta", pm.Normal("centre", 0, 0.4), 0.2, dims=dims)

    check = bvm.washout(linear(GRAM, MLE), prior)
    covariance = np.linalg.inv(GRAM + np.linalg.inv(0.16 + 0.04 * np.eye(3)))
    mean = covariance @ GRAM @ MLE
    [curves] = marginal_curves(check, ["x2"])
    assert curves.estimated == {"posterior", "prior"}
    assert gap(curves.x, curves.posterior, stats.norm(mean[2], covariance[2, 2] ** 0.5).pdf) < 0.01
    assert gap(curves.x, curves.prior, stats.norm(0, 0.2**0.5).pdf) < 0.01
    assert curves.tv.value == check.summary().tv["x2"]
    pair = pair_surfaces(check, "x0", "x1")
    grid = np.stack(np.meshgrid(pair.x, pair.y, indexing="ij"), axis=-1)
    truth = stats.multivariate_normal(mean[:2], covariance[:2, :2]).pdf(grid)
    cells = cell_sizes(pair.x, pair.y)
    assert (np.abs(pair.posterior - truth) * cells).sum() / 2 < 0.02
    assert pair.tv.lower < (np.maximum(truth - pair.normal, 0) * cells).sum() < pair.tv.upper


@pytest.mark.parametrize(
    "parts",
    [
        [stats.norm(1e9, 1)],
        [stats.expon()],
        [stats.uniform()],
        [stats.t(3)],
        [stats.norm(0, 0.002), stats.norm(0.5, 1)],
        [stats.norm(-30, 1), stats.norm(30, 0.3)],
    ],
    ids=["far", "bound", "flat", "heavy", "spike", "gap"],
)
def test_estimates_from_draws_keep_bounds_spikes_and_gaps(parts):
    draws = np.concatenate([part.rvs(20_000 // len(parts), random_state=1) for part in parts])
    law = FromDraws(draws[:, None])
    x = law.landmarks(0)
    assert gap(x, law.marginal(0, x), lambda x: np.mean([p.pdf(x) for p in parts], axis=0)) < 0.025
