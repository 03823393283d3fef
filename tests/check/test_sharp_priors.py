"""Priors worth up to 10¹² pulls, against closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bvm_pymc as bvm
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.one_log import compare
from bvm_pymc.priors.forms import as_prior
from tests.helpers import assert_brackets, bandit

CLICKS = bandit([1000] * 6, [200, 210, 190, 500, 220, 180])
COUNTS = bandit([100] * 6, [300, 310, 290, 250, 330, 305], "poisson")


def between_normals(narrow, wide):
    """TV between normals with one centre and these standard deviations."""
    crossing = np.sqrt(2 * np.log(wide / narrow) / (narrow**-2 - wide**-2))
    return 2 * (special.ndtr(crossing / narrow) - special.ndtr(crossing / wide))


def panels(log, prior):
    comparison = compare(Data(log.design, log.statistics, "mean"), as_prior(prior, log.design))
    return len(comparison.mesh.row)


@pytest.mark.parametrize(
    ("log", "prior"),
    [
        (CLICKS, "Beta(mu=0.2, sigma=1e-6)"),
        (CLICKS, "Beta(1e12, 1e12)"),
        (CLICKS, "Beta(1e7, 1e7)"),
        (CLICKS, pm.Truncated.dist(pm.Beta.dist(1e7, 1e7), 0.1, 0.9)),
        (COUNTS, "Gamma(mu=3, sigma=1e-5)"),
        (COUNTS, "InverseGamma(mu=3, sigma=1e-5)"),
    ],
)
def test_six_arms_are_at_a_distance_of_one_on_few_panels(log, prior):
    check = bvm.washout(log, prior)
    assert_brackets(check.tv, check.tv_error, 1.0, allowed=1e-9)
    assert check.tv_error < 1e-7
    assert check.verdict == "prior still matters"
    assert panels(log, prior) < 1000


@pytest.mark.parametrize("worth", [1e5, 1e7, 1e12])
@pytest.mark.parametrize("share", [1e-4, 1.0])
def test_a_prior_on_the_estimate_leaves_the_overlap_of_the_exact_posterior(worth, share):
    pulls = share * worth * 10
    log, prior = bandit([pulls], [pulls / 2]), f"Beta({worth / 2}, {worth / 2})"
    # Symmetric, the Beta posterior is within 1 / (its worth) of a normal.
    truth = between_normals(0.5 / np.sqrt(worth + pulls + 1), 0.5 / np.sqrt(pulls))
    check = bvm.washout(log, prior)
    assert_brackets(check.tv, check.tv_error, truth, 1 / worth, allowed=1e-6)
    assert bvm.washout_curve(log, prior, checkpoints=1).tv.item() == check.tv


@pytest.mark.parametrize("worth", [1e5, 1e12])
def test_intervals_and_disagreement_follow_the_conjugate_posterior(worth):
    log, shift = bandit([100], [250], "poisson"), np.sqrt(worth)
    priors = [f"Gamma({3 * worth + x}, {worth})" for x in (0, shift)]
    p, q = (stats.gamma(3 * worth + x + 250, scale=1 / (worth + 100)) for x in (0, shift))
    ends = bvm.intervals(log, priors[0])[["credible_lower", "credible_upper"]].to_numpy()
    np.testing.assert_allclose(p.cdf(ends[0]), [0.025, 0.975], atol=1e-7)
    # Log Γ rises at the rate of digamma, so the densities cross at this point, or very near.
    crossing = np.exp(special.digamma(3 * worth + 250 + shift / 2)) / (worth + 100)
    found = bvm.disagreement(log, *priors)
    assert_brackets(*found, p.cdf(crossing) - q.cdf(crossing), 1e-7, allowed=1e-6)


def test_a_sharp_component_keeps_its_weight():
    prior = pm.Mixture.dist([0.5, 0.5], [pm.Beta.dist(1e12, 4e12), pm.Beta.dist(1, 1)])
    spike, slab = stats.binom.pmf(30, 100, 0.2), 1 / 101
    found = bvm.disagreement(bandit([100], [30]), prior, "Beta(1, 1)")
    assert_brackets(*found, spike / (spike + slab), 1e-5, allowed=1e-5)


def test_a_density_that_is_rough_with_rounding_takes_few_panels_and_admits_its_error():
    prior = pm.CustomDist.dist(logp=lambda x: 1e11 * (3 * pm.math.log(x) - x - 3 * np.log(3) + 3))
    assert panels(COUNTS, prior) < 2000
    assert bvm.washout(COUNTS, prior).tv == pytest.approx(1)

    prior = pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(0.2, 1e-20), pm.Normal.dist(0, 1)])
    spike, slab = stats.norm.pdf(0.2), stats.norm.pdf(0, 0, np.sqrt(2))
    found = bvm.disagreement(bandit([1], [0], "gaussian", sigma=1), prior, "Normal(0, 1)")
    assert found.lower <= spike / (spike + slab) <= found.upper
