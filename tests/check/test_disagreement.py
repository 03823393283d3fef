"""Two priors on the same curve, whose posteriors have no density over the arms."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bvm_pymc as bvm
from tests.helpers import assert_brackets, bandit

DOSES, PULLS = np.array([0.0, 1, 2]), np.array([30, 20, 25])
MEANS, CLICKS = np.array([0.1, 0.35, 0.8]), np.array([6, 7, 14])


def curve(link, slope_sd, doses=DOSES):
    return lambda dims: link(pm.Normal("a") + pm.Normal("b", 0, slope_sd) * doses)


@pytest.mark.parametrize("kind", ["line", "probit"])
def test_priors_on_one_surface_are_compared_on_it(kind):
    a, b = np.meshgrid(*[np.linspace(-2.5, 2.5, 801)] * 2)
    eta = a[..., None] + b[..., None] * DOSES
    if kind == "line":
        log, link = bandit(PULLS, PULLS * MEANS, "gaussian", sigma=1), lambda x: x
        logs = -((eta - MEANS) ** 2) @ PULLS / 2
    else:
        log, link = bandit(PULLS, CLICKS), pm.math.invprobit
        logs = special.log_ndtr(eta) @ CLICKS + special.log_ndtr(-eta) @ (PULLS - CLICKS)
    p, q = (special.softmax(logs - a**2 / 2 + stats.norm.logpdf(b, 0, sd)) for sd in (1, 0.5))
    found = bvm.disagreement(log, curve(link, 1), curve(link, 0.5))
    assert_brackets(*found, np.abs(p - q).sum() / 2, 1e-5, 1e-3)
    assert found.error < 3e-3


def test_priors_on_different_planes_disagree_entirely():
    log = bandit(PULLS, PULLS * MEANS, "gaussian", sigma=1)
    found = bvm.disagreement(log, curve(lambda x: x, 1), curve(lambda x: x, 1, DOSES**1.01))
    assert found.lower > 0.99
