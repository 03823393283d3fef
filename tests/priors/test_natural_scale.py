"""A prior that was written for the mean is refused on the natural scale."""

import pymc as pm
import pytensor.tensor as pt
import pytest

import bvm_pymc as bvm
from bvm_pymc.priors.forms import as_prior
from bvm_pymc.priors.support import require_within_range
from models import pooled_rates
from tests.helpers import bandit

CLICKS, COUNTS = bandit([200, 200], [30, 60]), bandit([20, 20], [60, 90], "poisson")


def pooled_counts(dims):
    return pm.Gamma("x", 2, pm.Exponential("rate", 1), dims=dims)


@pytest.mark.parametrize(
    ("log", "prior"),
    [
        (CLICKS, "Beta(1, 1)"),
        (CLICKS, "Beta(300, 2000)"),
        (CLICKS, "Uniform(0.01, 0.3)"),
        (CLICKS, "LogitNormal(-2, 1)"),
        (CLICKS, bvm.PerArm({0: "Normal(0, 1)", 1: "Beta(2, 8)"})),
        (CLICKS, pooled_rates.prior),
        (CLICKS, lambda dims: pt.sigmoid(pm.Normal("a") + pm.Normal("b", dims=dims))),
        (COUNTS, "Gamma(2, 1)"),
        (COUNTS, "LogNormal(1, 0.1)"),
        (COUNTS, "Uniform(0, 100)"),
        (COUNTS, pooled_counts),
    ],
)
def test_a_prior_for_means_is_refused(log, prior):
    with pytest.raises(bvm.PriorError, match=r"puts it on the log.*scale='mean'"):
        bvm.washout(log, prior, scale="natural")


@pytest.mark.parametrize(
    ("log", "prior"),
    [
        (CLICKS, "Uniform(-5, 5)"),
        (CLICKS, "Uniform(0, 5)"),
        (CLICKS, "Normal(0.5, 0.001)"),
        (CLICKS, lambda dims: pm.Normal("x", pm.Beta("m", 50, 50), 0.01, dims=dims)),
        (COUNTS, "Uniform(0, 5)"),
        (COUNTS, "Normal(5, 0.1)"),
        (COUNTS, "Flat()"),
    ],
)
def test_a_prior_for_the_natural_parameter_is_not(log, prior):
    assert require_within_range(as_prior(prior, log.design), "natural") is None


@pytest.mark.parametrize(
    "analyse",
    [
        lambda **given: bvm.intervals(CLICKS, "Normal(0, 1)", mixing="Beta(1, 1)", **given),
        lambda **given: bvm.fit(CLICKS, "Beta(1, 1)", **given),
        lambda **given: bvm.audit(CLICKS, "Uniform()", "Beta(1, 1)", **given),
        lambda **given: bvm.study(
            bvm.Bandit([0.1, 0.2], "bernoulli"),
            "ucb",
            "Normal(0, 1)",
            horizon=9,
            truth="Beta(1, 1)",
            **given,
        ),
    ],
    ids=["mixing", "fit", "audit", "truth"],
)
def test_wherever_a_prior_is_taken(analyse):
    with pytest.raises(bvm.PriorError, match="puts it on the log-odds"):
        analyse(scale="natural")
