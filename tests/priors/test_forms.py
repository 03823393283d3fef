"""Every way of writing a prior gives the same figure, and bad priors are refused."""

import warnings

import numpy as np
import preliz as pz
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import bvm_pymc as bvm
from tests.helpers import bandit

with warnings.catch_warnings(action="ignore"):
    from pymc_extras.prior import Prior

LOG = bandit([60, 940], [17, 480], labels=["new", "control"])


def stacked(dims):
    return pt.stack([pm.Beta("first", 2, 5), pm.Beta("second", 2, 5)])


SAME = {
    "text": "Beta(alpha=2, beta=5.0)",
    "vector text": "Beta([2, 2], 5)",
    "vector": pm.Beta.dist(np.array([2.0, 2.0]), 5),
    "sized": pm.Beta.dist(2, 5, shape=2),
    "transformed": 1 - pm.Beta.dist(5, 2),
    "by arm": bvm.PerArm({"new": "Beta(2, 5)", "control": pm.Beta.dist(2, 5)}),
    "by arm, mixed": bvm.PerArm({"new": 1 - pm.Beta.dist(5, 2), "control": pz.Beta(2, 5)}),
    "nested text": "Mixture([0.5, 0.5], [Beta(2, 5), Beta(2, 5)])",
    "function": lambda dims: pm.Beta("rate", 2, 5, dims=dims),
    "deterministic": lambda dims: pm.Deterministic("x", 1 - pm.Beta("theta", 5, 2, dims=dims)),
    "stacked": stacked,
    "preliz": pz.Beta(2, 5),
    "pymc-extras": Prior("Beta", alpha=2, beta=5),
    "unnormalised": pm.CustomDist.dist(
        logp=lambda x: pt.switch((x > 0) & (x < 1), pt.log(x) + 4 * pt.log1p(-x), -np.inf)
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_forms_agree(name):
    expected = bvm.washout(LOG, pm.Beta.dist(2, 5)).tv
    with pm.Model() as open_model:
        check = bvm.washout(LOG, SAME[name])
    assert check.tv == pytest.approx(expected, abs=2e-6)
    assert check.tv_error < 1e-4
    assert not open_model.named_vars


def test_a_vector_follows_the_sorted_labels_and_says_so():
    by_vector = bvm.washout(LOG, pm.Beta.dist([50, 2], [40, 5]))
    by_label = bvm.washout(LOG, bvm.PerArm({"new": "Beta(2, 5)", "control": "Beta(50, 40)"}))
    assert by_vector.tv == pytest.approx(by_label.tv, abs=1e-9)
    assert by_vector.summary()["prior"].to_dict() == {
        "control": "Beta(alpha=50, beta=40)",
        "new": "Beta(alpha=2, beta=5)",
    }


def test_a_little_mass_outside_the_range_is_cut_off():
    truncated = bvm.washout(LOG, "TruncatedNormal(mu=0.4, sigma=0.15, lower=0, upper=1)")
    assert bvm.washout(LOG, "Normal(0.4, 0.15)").tv == pytest.approx(truncated.tv, abs=1e-6)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: pm.Beta.dist(x, 3),
        lambda x: pm.TruncatedNormal.dist(0, x, lower=0, upper=1),
        lambda x: pm.Mixture.dist([0.5, 0.5], [pm.Beta.dist(x, 2), pm.Beta.dist(3, x)]),
    ],
)
def test_new_hyperparameters_and_data_do_not_recompile(build, monkeypatch):
    first = bvm.washout(LOG, build(2))
    monkeypatch.setattr(pytensor, "function", None)
    figures = {bvm.washout(bandit([9, 7, 30], [2, 3, 4]), build(x)).tv for x in (2.5, 1.1, 300)}
    assert len(figures - {first.tv}) == 3


def test_changed_data_in_a_prior_is_seen():
    strength = pytensor.shared(2.0)
    prior = pm.Beta.dist(strength, 5)
    bvm.washout(LOG, prior)
    strength.set_value(40.0)
    assert bvm.washout(LOG, prior).tv == pytest.approx(bvm.washout(LOG, "Beta(40, 5)").tv)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (pm.Poisson.dist(3), "discrete"),
        ("Bernoulli(0.5)", "discrete"),
        (pm.Mixture.dist([0.5, 0.5], [pm.Poisson.dist(1), pm.Poisson.dist(2)]), "discrete"),
        (pm.Censored.dist(pm.Normal.dist(), 0, 1), "single point"),
        (pm.Beta.dist([1, 2, 3], 1), "length 3.* 2 parameters"),
        (pm.Beta.dist([1], 1), "length 1"),
        ("Normal(0, 1)", "65.9% of its mass outside.*natural"),
        (bvm.PerArm({"new": "Beta(1, 1)", "control": "Exponential(1)"}), "'control'.*outside"),
        ("Beta(-1, 1)", "alpha > 0"),
        (pm.Beta.dist([1, 0], 1), "alpha > 0"),
        (pm.Beta.dist(pm.Gamma.dist(2, 1), 1), "function prior"),
        (bvm.PerArm({"new": "Beta(Gamma(2, 1), 1)", "control": "Flat"}), "'new'.*function prior"),
        (bvm.PerArm({"new": "Beta(1, 1)"}), "no entry for 'control'"),
        (bvm.PerArm({"new": "Flat", "control": "Flat", "old": "Flat"}), "names 'old'"),
        ({"new": "Beta(1, 1)"}, "PerArm"),
        (0.5, "not a prior"),
        (None, "not a prior"),
        (pm.Beta, "no hyperparameters"),
        (lambda: pm.Beta("x", 1, 1), "one argument"),
        (lambda dims: pm.Beta("x", 1, 1), "dims=dims"),
        (lambda dims: None, "must return"),
        (pz.Beta(), "no parameters"),
        ("beta(1, 1)", "Did you mean Beta"),
        ("Beta(1)", "alpha, beta"),
        ("Beta(a=1, b=1)", "no argument 'a'"),
        ("Beta(1, 1, shape=9999999999)", "no argument 'shape'"),
        ("Beta(1, 1", "Cannot read"),
        ("Beta(1/2, 1)", "not a number"),
        ("Beta(*[1, 1])", "not a number"),
        ("Beta('1', 1)", "not a number"),
        ("Beta(1, 1).eval()", "not a number"),
        ("__import__('os').getcwd()", "not a number"),
        ("print(1)", "not a PyMC distribution"),
        ("", "Cannot read"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(bvm.PriorError, match=message):
        bvm.washout(LOG, prior)


def test_an_improper_posterior_is_refused():
    with pytest.raises(bvm.PriorError, match="improper"):
        bvm.washout(bandit([30, 40], [0, 4]), "Flat", scale="natural")


def test_mass_that_cannot_be_found_widens_the_error():
    hidden = pm.CustomDist.dist(
        logp=lambda x: pm.logp(pm.Beta.dist(1, 1), x) + np.log(0.9),
        random=lambda rng, size: rng.random(size),
    )
    check = bvm.washout(LOG, hidden)
    assert check.tv_error > 0.5
    assert check.verdict == "undecided"
