"""The paper's experiments, against a separate simulation and against the published curves."""

import numpy as np
import pytest

import bvm_pymc as bvm
from bvm_pymc.paper.experiments import CONTEXTUAL, NORMAL, SYSTEMS, UCB
from tests.helpers import bandit
from tests.studies.test_study import study


@pytest.mark.parametrize(
    ("family", "means", "tv", "tv_se", "without_normal", "coverage"),
    [
        ("gaussian", [0, 0], [0.0356, 0.003728], [5.0e-4, 1.5e-4], [0, 0], [0.9236, 0.9224]),
        (
            "bernoulli",
            [0.3, 0.5],
            [0.07061, 0.02406],
            [6.1e-4, 8.8e-5],
            [0.0068, 0],
            [0.9587, 0.9503],
        ),
        ("poisson", [1, 5], [0.5535, 0.5311], [2.4e-3, 2.5e-3], [0.3667] * 2, [0.9956, 0.9928]),
    ],
)
def test_ucb_by_the_definitions(family, means, tv, tv_se, without_normal, coverage):
    design = bvm.Bandit(means, family), bvm.UCB(), UCB[family][0]
    runs = study(*design, horizon=1000, replicates=20_000, checkpoints=[100, 1000]).isel(prior=0)
    assert (np.abs(runs.tv - tv) < 3.5 * np.hypot(runs.tv_se.values, tv_se)).all()
    for found, share in [
        (runs.share_without_normal, without_normal),
        (runs.coverage[:, 0], coverage),
    ]:
        share = np.array(share)
        assert (
            np.abs(found - share) <= 3.5 * np.sqrt(2 * (share * (1 - share) + 1e-4) / 20_000)
        ).all()


@pytest.mark.parametrize(
    ("family", "means", "published"),
    [("gaussian", [0, 0.2], [0.02909, 0.007572]), ("bernoulli", [0.3, 0.5], [0.07059, 0.02485])],
)
def test_ucb_from_a_zero_reward_pull_matches_the_published_curves(family, means, published):
    start = bandit([1, 1], [0, 0], family, **({"sigma": 1} if family == "gaussian" else {}))
    design = bvm.Bandit(means, family), bvm.UCB(), UCB[family][0]
    # The invented pulls are not among the published steps.
    runs = study(*design, start=start, horizon=1002, replicates=20_000, checkpoints=[102, 1002])
    np.testing.assert_allclose(runs.tv[0], published, rtol=0.1)


@pytest.mark.parametrize(
    ("environment", "policy", "published", "within"),
    [
        (bvm.ContextualBandit(CONTEXTUAL["undominated"]), bvm.LinUCB(), [0.129, 0.06513], 0.1),
        (bvm.ContextualBandit(CONTEXTUAL["duplicate"]), bvm.LinUCB(), [0.179, 0.1175], 0.1),
        (bvm.LQR(*SYSTEMS["stabilizable"]), bvm.NCEC(), [0.1037, 0.08326], 0.1),
        (bvm.LQR(*SYSTEMS["unstabilizable"]), bvm.NCEC(), [0.02107, 0.006769], 0.25),
    ],
)
def test_linear_designs_match_the_published_curves(environment, policy, published, within):
    runs = study(environment, policy, NORMAL, horizon=300, replicates=2000, checkpoints=[100, 300])
    np.testing.assert_allclose(runs.tv[0], published, rtol=within)


@pytest.mark.parametrize(
    ("margin", "tv", "coverage"), [(0, 7.432e-5, 0.9439), (-0.3, 0.001692, 0.9503)]
)
def test_batched_coverage_dips_at_zero_margin(margin, tv, coverage):
    design = bvm.BatchedBandit([0, margin], batch_size=10_000), bvm.Thompson(), NORMAL
    runs = study(*design, horizon=20_000, replicates=200_000, checkpoints=1, contrasts=[(1, 0)])
    assert runs.tv.item() == pytest.approx(tv, rel=0.1)
    assert runs.contrast_coverage.item() == pytest.approx(coverage, abs=0.003)


def test_a_unit_root_washes_out_without_a_normal_mle():
    runs = study(bvm.Autoregression(), None, NORMAL, horizon=500, replicates=5000, checkpoints=1)
    assert runs.tv.item() < 0.005
    # The mean of the Dickey–Fuller t statistic.
    assert runs.z_mean.item() == pytest.approx(-0.423, abs=3.5 * runs.z_mean_se.item())
    assert runs.instability.item() > 0.4
