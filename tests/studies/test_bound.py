import numpy as np
import pytest
from scipy import stats

import bvm_pymc as bvm
from tests.helpers import bandit
from tests.studies.test_study import CONTEXTUAL, GAUSSIAN, SPIKE, pooled


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("Normal(0, 1)", stats.norm.pdf),
        (SPIKE, lambda x: stats.norm.pdf(x, 0, 0.003) + stats.norm.pdf(x)),
    ],
)
@pytest.mark.parametrize("truth", [0, 0.4])
def test_the_bound_is_its_integral(prior, density, truth):
    log = bvm.simulate(bvm.Bandit([truth]), bvm.UCB(), horizon=10, random_seed=1)
    points = np.linspace(-4, 4, 400_001)
    weights = stats.norm.pdf(points, log.reward.mean(), 10**-0.5)
    expected = np.trapezoid(np.abs(density(points) / density(truth) - 1) * weights, points)
    bound = bvm.tv_bound(log, prior)
    assert bound.value == pytest.approx(expected, abs=bound.error + 1e-6)
    assert bound.error < 0.01 * expected


@pytest.mark.parametrize(
    ("environment", "policy", "prior"),
    [
        (bvm.Bandit([0, 0]), bvm.UCB(), "Normal(0, 1)"),
        (GAUSSIAN, bvm.EpsilonGreedy(0), "Laplace(1, 0.5)"),
        (GAUSSIAN, bvm.UCB(), "Uniform(0.1, 1)"),
        (GAUSSIAN, bvm.UCB(), pooled),
        (CONTEXTUAL, bvm.LinUCB(), "Normal(0, 1)"),
    ],
)
def test_it_is_a_bound(environment, policy, prior):
    for log in bvm.simulate(environment, policy, horizon=50, replicates=3, random_seed=2):
        bound, check = bvm.tv_bound(log, prior), bvm.washout(log, prior)
        assert bound.value + bound.error >= check.tv - check.tv_error > 0


def test_it_needs_the_truth_and_a_normal_likelihood():
    with pytest.raises(bvm.InputError, match="true parameters"):
        bvm.tv_bound(bandit([5], [2]), "Beta(1, 1)")
    with pytest.raises(bvm.InputError, match="Gaussian rewards"):
        bvm.tv_bound(bvm.simulate(bvm.Bandit([1], "poisson"), bvm.UCB(), horizon=5), "Gamma(1, 1)")
