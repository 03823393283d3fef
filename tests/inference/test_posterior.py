"""`posterior` against SciPy, and against the prior's draws weighted by the likelihood."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.posteriors import pool
from bvm_pymc.posteriors.base import Draws
from tests.check.test_own_inputs import MLE, SD, TWO, no_harm
from tests.helpers import bandit, linear, noisy_bandit

COLUMNS = ["mean", "sd", "credible_lower", "credible_upper"]


def flat(tree):
    return tree["posterior"]["theta"].values.reshape(-1, tree["posterior"].sizes["parameter"])


def assert_follows(post, truth):
    wanted = np.c_[truth.mean(), truth.std(), truth.ppf(0.05), truth.ppf(0.95)]
    np.testing.assert_allclose(post.summary(ci_prob=0.9)[COLUMNS], wanted, rtol=1e-5)
    levels = truth.cdf(flat(post.to_datatree(10_000)))
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
    return levels


def test_arms_with_and_without_a_normal():
    pulls, clicks = np.array([20, 0, 10, 10**6]), np.array([0, 0, 1, 31_000])
    post = bvm.posterior(bandit(pulls, clicks), "Beta(0.5, 0.5)")
    levels = assert_follows(post, stats.beta(0.5 + clicks, 0.5 + pulls - clicks))
    assert np.abs(np.corrcoef(levels.T) - np.eye(4)).max() < 0.02


def test_correlated_coefficients():
    gram, mle = np.array([[30.0, 20], [20, 25]]), np.array([0.3, 0.1])
    covariance = np.linalg.inv(gram + np.eye(2))
    post = bvm.posterior(linear(gram, mle), "Normal(0, 1)")
    assert_follows(post, stats.norm(covariance @ gram @ mle, np.sqrt(np.diag(covariance))))
    np.testing.assert_allclose(np.cov(flat(post.to_datatree(10_000)).T), covariance, rtol=0.04)


def test_moments_that_do_not_exist_are_missing():
    # These are t distributions with 1, 2 and 4 degrees of freedom.
    rows = bvm.posterior(noisy_bandit([2, 3, 5], [1, 2, 3], [1, 1, 10]), "Flat()").summary()
    wanted = [[np.nan, np.nan], [2, np.nan], [3, 1]]
    np.testing.assert_allclose(rows[["mean", "sd"]], wanted, rtol=1e-4)
    draws = np.random.default_rng(0).standard_t([1, 2, 4], (16, 8192, 3))
    assert np.isnan(pool.moments(Draws(draws, 0.0))[:2]).tolist() == np.isnan(wanted).T.tolist()


def test_an_atom_against_weighted_draws_of_the_prior(tmp_path):
    control, lift = np.random.default_rng(1).normal(0, [1, 0.5], (2 * 10**6, 2)).T
    theta = np.c_[control, control + np.maximum(lift, 0)]
    weights = np.exp(-0.5 * (((theta - MLE) / SD) ** 2).sum(axis=1))
    mean = np.average(theta, axis=0, weights=weights)
    sd = np.sqrt(np.average((theta - mean) ** 2, axis=0, weights=weights))
    ends = np.quantile(theta, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf")

    post = bvm.posterior(TWO, no_harm)
    rows = post.summary()
    errors = rows[["mean_error", "sd_error", "credible_error", "credible_error"]].to_numpy()
    assert (np.abs(rows[COLUMNS].to_numpy() - np.c_[mean, sd, ends.T]) <= errors + 1e-3).all()
    assert errors.max() < 0.02

    tree = post.to_datatree()
    draws = flat(tree)
    tied = np.average(lift <= 0, weights=weights)
    assert np.mean(draws[:, 0] == draws[:, 1]) == pytest.approx(tied, abs=0.03)
    repeats = np.unique(draws[:, 0], return_counts=True)[1]
    assert tree.attrs["effective_draws"] == pytest.approx(4000**2 / (repeats @ repeats), rel=0.05)
    # Draws left in their order would be correlated.
    assert az.summary(tree, round_to="none")["ess_bulk"].between(3300, 4700).all()
    with pytest.raises(bvm.InputError, match="largely repeats"):
        post.to_datatree(10**5)

    tree.to_netcdf(tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc") as opened:
        check = bvm.tv_distance(opened)
        bvm.plot_posterior(opened, backend="none")
    assert check.tv - check.tv_error > tied - 0.01
    assert abs(check.contrast({0: 1}).value - check.summary().loc[0, "tv"]) < 0.06


def test_point_masses_are_not_taken_for_repeats():
    rng = np.random.default_rng(0)
    assert pool.effective_size(Draws(rng.poisson(1, (16, 512, 1)) * 1.0, 0.0)) == pytest.approx(
        8192, rel=0.01
    )
    assert pool.effective_size(Draws(rng.random((16, 128, 2)).repeat(4, axis=1), 0.0)) == 2048


def test_a_misfit_travels_with_the_draws(caplog):
    log = noisy_bandit([200, 200], [0, 1], [20_000, 20_000], sigma=1)
    post = bvm.posterior(log, "Normal(0, 1)")
    tree = post.to_datatree(10)
    assert str(post).startswith("Misfit")
    assert str(post.misfit[0]) in tree.attrs["misfit"]
    assert post.misfit[0].evidence in caplog.text
    assert bvm.tv_distance(tree).misfit == post.misfit
