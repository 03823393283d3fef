import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.normal import representative_normal
from bvm_pymc.posteriors.normal import replicates as gaussian
from bvm_pymc.statistics import Statistics
from bvm_pymc.studies.eigenvalues import eigenvalues_of

GAUSSIAN, CLICKS = bvm.Bandit([0, 0.3]), bvm.Bandit([0.3, 0.5], "bernoulli")
CONTEXTUAL = bvm.ContextualBandit([[1, 0], [0, 1]], sigma=[1, 2])
SPIKE = pm.NormalMixture.dist(w=[0.5, 0.5], mu=[0, 0], sigma=[0.003, 1])
CORRELATED = pm.MvNormal.dist(np.arange(4) / 4, cov=0.6 + 0.4 * np.eye(4))
ROBUST = "StudentT(nu=3, mu=0, sigma=0.5)"


def study(*design, **options):
    return bvm.study(*design, **{"random_seed": 1, "progressbar": False, **options})


def pooled(dims):
    return pm.Normal("theta", pm.Normal("mu", 0, 1), pm.HalfNormal("tau", 0.5), dims=dims)


def pooled_rates(dims):
    mean, size = pm.Beta("mean", 2, 2), pm.Gamma("size", 2, 0.1)
    return pm.Beta("theta", mean * size, (1 - mean) * size, dims=dims)


def horseshoe(dims):
    scale = pm.HalfCauchy("tau", 0.3) * pm.HalfCauchy("local", 1, dims=dims)
    return pm.Normal("theta", 0, scale, dims=dims)


@pytest.mark.parametrize(
    ("environment", "policy", "prior", "options"),
    [
        (GAUSSIAN, bvm.UCB(), "Normal(1, 0.5)", {}),
        (GAUSSIAN, bvm.UCB(), SPIKE, {}),
        (GAUSSIAN, bvm.UCB(), pooled, {}),
        (GAUSSIAN, bvm.UCB(), horseshoe, {}),
        (bvm.Bandit([0, 1], sigma=[1, 3], known_sigma=False), bvm.UCB(), "Laplace(0, 1)", {}),
        (CLICKS, bvm.UCB(), "Beta(0.5, 0.5)", {}),
        (CLICKS, bvm.UCB(), "Normal(0, 1)", {"scale": "natural"}),
        (CLICKS, bvm.UCB(), pooled_rates, {}),
        (bvm.Bandit([0.3, 0.5], "beta(alpha=2)"), bvm.Thompson(), "Beta(3, 1)", {}),
        (CONTEXTUAL, bvm.LinUCB(), "Normal(0, 1)", {}),
        (CONTEXTUAL, bvm.LinUCB(), CORRELATED, {}),
        (CONTEXTUAL, bvm.LinUCB(), ROBUST, {}),
        (CONTEXTUAL, bvm.LinUCB(), SPIKE, {}),
        (bvm.LinearModel([1], known_sigma=False), lambda h, rng: rng.random(), "Laplace(0, 1)", {}),
    ],
    ids=lambda x: getattr(x, "__name__", str(x))[:30],
)
def test_tv_agrees_with_washout_on_the_same_trajectories(environment, policy, prior, options):
    replicates = 3 if prior in (pooled, pooled_rates, ROBUST) or not environment.design.arms else 12
    replicates = 1 if prior is horseshoe else replicates
    run, pairs = {"horizon": 60, "replicates": replicates, "random_seed": 1}, 3600 // replicates
    checks = [bvm.washout(x, prior, **options) for x in bvm.simulate(environment, policy, **run)]
    found = study(environment, policy, prior, checkpoints=1, draws=2 * pairs, **run, **options)
    # Each term lies in [0, 1], so its variance is at most its mean.
    expected = np.mean([check.tv for check in checks])
    noise = 3 * np.sqrt(expected * (1 - expected) / 3600)
    errors = np.mean([check.tv_error for check in checks]) + found.tv_error.item()
    assert found.tv.item() == pytest.approx(expected, abs=noise + errors)
    assert errors < 0.01


def test_every_figure_matches_the_rows():
    environment, run = bvm.Bandit([0.1, 0.5], "bernoulli"), {"horizon": 40, "replicates": 400}
    logs = bvm.simulate(environment, bvm.UCB(), random_seed=1, **run)
    found = study(
        environment, bvm.UCB(), "Beta(2, 3)", checkpoints=[9, 40], contrasts=[(1, 0)], **run
    )
    found, truth = found.sel(step=40).isel(prior=0), environment.truth
    count = np.array([log.statistics.count for log in logs])
    mle = np.array([log.statistics.estimate[:, 0] for log in logs])
    se = np.where((mle > 0) & (mle < 1), np.sqrt(mle * (1 - mle) / count), np.nan)
    z, posterior = (mle - truth) / se, stats.beta(2 + mle * count, 3 + (1 - mle) * count)
    margin_z = (mle - truth) @ [-1, 1] / np.linalg.norm(se, axis=1)
    errors = posterior.rvs((4000, *mle.shape), random_state=0) - truth
    expected = {
        "coverage": np.mean(np.abs(posterior.cdf(truth) - 0.5) <= 0.475, axis=0),
        "wald_coverage": np.mean(np.abs(z) <= stats.norm.isf(0.025), axis=0),
        "contrast_wald_coverage": np.mean(np.abs(margin_z) <= stats.norm.isf(0.025)),
        "share_without_normal": np.isnan(se).any(axis=1).mean(),
        "bias": mle.mean(axis=0) - truth,
        "bias_se": stats.sem(mle),
        "z_mean": np.nanmean(z, axis=0),
        "z_sd": np.nanstd(z, axis=0, ddof=1),
        "contrast_z_mean": np.nanmean(margin_z),
        "pulls": count.mean(axis=0),
        "eigenvalue": np.sort(count / (truth * (1 - truth))).mean(axis=0),
        "instability": stats.variation(np.sqrt(count), ddof=1).max(),
    }
    assert 0.1 < expected["share_without_normal"] < 0.9
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, 1e-9, err_msg=name)
    covered = np.abs(np.mean(errors @ [-1, 1] < 0, axis=0) - 0.5) <= 0.475
    assert found.contrast_coverage.item() == pytest.approx(covered.mean(), abs=0.011)
    # Rounding may move a value that is exactly on an edge, which 0 is.
    counts = np.histogram(z[:, 1][z[:, 1] > 0.2], np.linspace(0.2, 5, 25))[0]
    expected = counts / np.isfinite(z[:, 1]).sum() / 0.2
    np.testing.assert_allclose(found.z_density[1, 26:], expected, atol=0.03)


def test_linear_figures_match_the_rows_while_the_design_is_singular():
    run = {"horizon": 6, "replicates": 200, "random_seed": 1}
    logs = bvm.simulate(CONTEXTUAL, bvm.Uniform(), **run)
    found = study(
        CONTEXTUAL,
        bvm.Uniform(),
        CORRELATED,
        checkpoints=1,
        contrasts=[("0:x0", "1:x1")],
        ci_prob=0.6,
        **run,
    )
    weights, noise = np.vstack([np.eye(4), [1, 0, 0, -1]]), np.array([1, 4])
    precision, covered = np.linalg.inv(0.6 + 0.4 * np.eye(4)), []
    for log in logs:
        rows = (np.eye(2)[log.block][:, :, None] * log.covariates[:, None]).reshape(6, 4)
        scaled = rows.T / noise[log.block]
        covariance = np.linalg.inv(precision + scaled @ rows)
        mean = covariance @ (precision @ np.arange(4) / 4 + scaled @ log.reward)
        sd = np.sqrt(np.diag(weights @ covariance @ weights.T))
        covered.append(np.abs(weights @ (mean - log.truth)) < stats.norm.ppf(0.8) * sd)
    own = np.r_[found.coverage.values.ravel(), found.contrast_coverage.item()]
    np.testing.assert_allclose(own, np.mean(covered, axis=0))
    exists = [representative_normal(x.design, x.statistics, "mean").exists.all() for x in logs]
    assert found.share_without_normal.item() == pytest.approx(1 - np.mean(exists))
    eigenvalues = [np.linalg.eigvalsh(x.statistics.gram) / noise[:, None] for x in logs]
    expected = np.sort(np.reshape(eigenvalues, (200, 4))).mean(axis=0)
    np.testing.assert_allclose(found.eigenvalue[0], expected, atol=1e-12)


def test_wide_and_narrow_closed_forms_agree(monkeypatch):
    def run():
        options = {"horizon": 6, "replicates": 50, "checkpoints": 2, "intervals": True}
        return study(CONTEXTUAL, bvm.LinUCB(), CORRELATED, **options)

    narrow = run()
    monkeypatch.setattr(gaussian, "WIDE", 0)
    xr.testing.assert_allclose(run(), narrow, 1e-9)


def test_the_table_agrees_with_the_closed_form():
    # A mixture of one normal with itself is that normal, but takes the route of any other prior.
    disguised = pm.NormalMixture.dist(w=[0.5, 0.5], mu=[1, 1], sigma=[0.7, 0.7])
    priors = {"closed": "Normal(1, 0.7)", "table": disguised}
    found = study(GAUSSIAN, bvm.UCB(), priors, horizon=3000, replicates=1000, checkpoints=20)
    assert len(set(found.method.values)) == 2
    np.testing.assert_allclose(*found.tv, rtol=1e-4)
    np.testing.assert_array_equal(*found.coverage)


@pytest.mark.parametrize(
    ("environment", "prior"),
    [
        (GAUSSIAN, ROBUST),
        (CONTEXTUAL, ROBUST),
        (GAUSSIAN, pooled),
        (CLICKS, pooled_rates),
        (GAUSSIAN, horseshoe),
    ],
    ids=["student", "student with covariates", "pooled", "pooled rates", "horseshoe"],
)
def test_a_correct_prior_covers_exactly_under_any_policy(environment, prior):
    options = {"horizon": 30, "replicates": 1000, "checkpoints": 1}
    options["contrasts"] = [environment.design.parameters[1::-1]]
    policy = bvm.UCB() if environment.design.is_bandit else bvm.LinUCB()
    found = study(environment, policy, prior, truth=prior, ci_prob=0.8, **options)
    for name in ("coverage", "contrast_coverage"):
        np.testing.assert_allclose(found[name], 0.8, atol=3.5 * np.sqrt(0.16 / 1000))


def test_a_misspecified_prior_covers_as_the_closed_form_says():
    options = {"horizon": 4, "replicates": 8000, "checkpoints": 1}
    found = study(bvm.Bandit([0]), bvm.UCB(), "Normal(0, 0.5)", truth="Normal(0, 2)", **options)
    # The posterior is N(MLE / 2, 1/8), and MLE / 2 − truth has variance (4 + 1/4) / 4.
    expected = 1 - 2 * stats.norm.sf(stats.norm.isf(0.025) * np.sqrt(1 / 8 / (17 / 16)))
    assert found.coverage.item() == pytest.approx(expected, abs=3 * found.coverage_se.item())


def test_cores_change_nothing_and_the_result_can_be_saved(tmp_path):
    options = {"horizon": 1000, "replicates": 700, "checkpoints": 8, "truth": "Beta(5, 5)"}
    one, three = (study(CLICKS, bvm.UCB(), "Beta(2, 1)", cores=x, **options) for x in (1, 3))
    xr.testing.assert_identical(one, three)
    one.to_netcdf(tmp_path / "runs.nc", engine="h5netcdf")
    xr.testing.assert_identical(one, xr.load_dataset(tmp_path / "runs.nc", engine="h5netcdf"))


def test_checkpoints_move_back_to_the_end_of_a_batch(capsys):
    design = bvm.BatchedBandit([0, 0], batch_size=10), bvm.Thompson(), "Normal(0, 1)"
    found = study(*design, horizon=35, replicates=5, checkpoints=[15, 29, 35], progressbar=True)
    assert list(found.step) == list(found.pulls.sum("arm").round()) == [10, 20, 35]
    assert not capsys.readouterr().out


def test_an_arm_without_a_posterior_is_a_miss():
    found = study(
        bvm.Bandit([0, 0], known_sigma=False), bvm.UCB(), "Normal(0, 1)", horizon=2, replicates=5
    )
    assert (found.tv == 1).all()
    assert (found.coverage.sel(step=2) == 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checkpoints": [5, 11]}, "from 1 to the horizon"),
        ({"checkpoints": "all"}, "count or a list"),
        ({"replicates": 0}, "replicates must be"),
        ({"ci_prob": 95}, "ci_prob must"),
        ({"cores": 0}, "cores must be"),
        ({"scale": "log"}, "scale must be"),
        ({"contrasts": (1, 0)}, "list of pairs"),
        ({"contrasts": [(1, 7)]}, "names 7"),
        ({"contrasts": {"none": {0: 0}}}, "not all 0"),
        ({"truth": "Flat()"}, "cannot be drawn"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(bvm.InputError, match=message):
        study(GAUSSIAN, bvm.UCB(), "Normal(0, 1)", horizon=10, **options)


@pytest.mark.parametrize("width", [1, 2, 5])
def test_small_blocks_get_lapacks_eigenvalues_and_inverses(width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 1, 9, width + 1)) * 10 ** rng.uniform(
        -2, 2, (200, 1, 1, width + 1)
    )
    rows[0], rows[1, :, 1:] = 0, 0
    statistics = Statistics.of_design(*np.ones((2, 200, 1)), np.linalg.qr(rows, "r"))
    np.testing.assert_allclose(eigenvalues_of(statistics), statistics.eigenvalues, 1e-9, 1e-20)
    exact = np.linalg.pinv(rows[2:, ..., :-1]) @ rows[2:, ..., -1:]
    np.testing.assert_allclose(statistics.estimate[2:], exact[..., 0], 1e-7)
