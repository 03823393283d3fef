"""Truths keep to a prior's transforms, as its density does."""

import numpy as np
import pymc as pm
import pytest
from pymc.distributions.transforms import (
    Interval,
    Ordered,
    ZeroSumTransform,
    log,
    log_exp_m1,
    ordered,
    simplex,
)
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.priors.forms import as_prior
from bvm_pymc.studies.truths import truth_sampler
from tests.studies.test_study import study

COUNT = 4000


def normal(mu=0, **transform):
    return lambda dims: pm.Normal("theta", mu, 1, dims=dims, **transform)


def rising(rows):
    return rows[(np.diff(rows) > 0).all(axis=1)]


def cut_given_a_parent(dims):
    return pm.Normal("theta", pm.Normal("mu"), 1, dims=dims, transform=Interval(lower=0))


def positive_scale(dims):
    return pm.Normal("theta", 0, pm.Normal("scale", transform=log), dims=dims)


def around_ordered_means(dims):
    means = pm.Normal("means", pm.Normal("mu"), 1, dims=dims, transform=ordered)
    return pm.Normal("theta", means, 0.5, dims=dims)


def all_positive(rows):
    return rows[(rows > 0).all(axis=1)]


#: A prior, and the same in NumPy from standard normals z and w.
CASES = {
    "twelve ordered": (12, normal(transform=ordered), lambda z, w: np.sort(z)),
    "falling rates": (
        8,
        lambda dims: pm.Beta("theta", np.full(8, 2), 5, transform=Ordered(ascending=False)),
        lambda z, w: -np.sort(-stats.beta.ppf(stats.norm.cdf(z[:COUNT]), 2, 5)),
    ),
    "ordered against the means": (
        3,
        normal([1, 0, 0.5], transform=ordered),
        lambda z, w: rising(z + np.array([1, 0, 0.5])),
    ),
    "interval": (
        2,
        lambda dims: pm.Uniform("theta", -3, 3, dims=dims, default_transform=Interval(-0.2, 0.3)),
        lambda z, w: stats.norm.cdf(z) / 2 - 0.2,
    ),
    "twenty cut": (
        20,
        normal(transform=Interval(0, 1)),
        lambda z, w: stats.norm.ppf(stats.norm.cdf(z) * (stats.norm.cdf(1) - 0.5) + 0.5),
    ),
    "cut given a parent": (3, cut_given_a_parent, lambda z, w: all_positive(z + w[:, :1])),
    "positive scale": (2, positive_scale, lambda z, w: z * abs(w[:, :1])),
    "around ordered means": (
        3,
        around_ordered_means,
        lambda z, w: np.sort(z) + w[:, :1] + z[::-1] / 2,
    ),
    "another map of the same support": (
        2,
        lambda dims: pm.HalfNormal("theta", dims=dims, default_transform=log_exp_m1),
        lambda z, w: abs(z),
    ),
}


@pytest.mark.parametrize(("arms", "prior", "by_hand"), CASES.values(), ids=CASES)
def test_truths_follow_the_constrained_prior(arms, prior, by_hand):
    rng, design = np.random.default_rng(0), bvm.Bandit(np.zeros(arms)).design
    found = truth_sampler(as_prior(prior, design), "mean")(COUNT, rng)
    expected = by_hand(*rng.standard_normal((2, 10 * COUNT, arms)))
    found, expected = (np.c_[x, np.diff(x)] for x in (found, expected))
    assert stats.ks_2samp(found, expected).pvalue.min() > 1e-4


def test_a_bounded_hyperparameter_keeps_its_fast_method_and_covers():
    def prior(dims):
        return pm.Normal("theta", pm.Normal("mu", transform=Interval(lower=1)), 0.3, dims=dims)

    sizes = {"horizon": 2, "checkpoints": 1, "replicates": 1000}
    found = study(bvm.Bandit([0, 0]), "ucb", prior, truth=prior, ci_prob=0.5, **sizes)
    assert found.method.item() == "closed form on a grid of hyperparameters"
    np.testing.assert_allclose(found.coverage, 0.5, atol=3.5 * np.sqrt(0.25 / 1000))


def test_rates_that_only_a_transform_keeps_in_range_are_accepted():
    design = bvm.Bandit([0.5, 0.5], "bernoulli").design
    draw = truth_sampler(as_prior(normal(transform=Interval(0.1, 0.2)), design), "mean")
    np.testing.assert_allclose(draw(100, np.random.default_rng(0)), 0.15, atol=0.05)


@pytest.mark.parametrize(
    "truth",
    [
        normal([9, 0], transform=ordered),
        normal(transform=simplex),
        normal(transform=ZeroSumTransform([-1])),
    ],
    ids=["a rare order", "simplex", "zero sum"],
)
def test_truths_that_cannot_be_drawn_are_refused(truth):
    with pytest.raises(bvm.PriorError, match=r"transform allows under 0\.1% of its draws"):
        study(bvm.Bandit([0, 0]), "ucb", "Normal(0, 1)", truth=truth, horizon=10)
