import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, optimize, stats

import bvm_pymc as bvm
from tests.helpers import bandit, linear, noisy_bandit, odisha, open_bandit

Z = stats.norm.ppf(0.975)


def ends(table, kind):
    return table[[f"{kind}_lower", f"{kind}_upper"]].to_numpy()


def test_credible_and_wald_ends_on_a_real_log():
    log = open_bandit()
    table = bvm.intervals(log, "Beta(0.5, 30)", ci_prob=0.9)
    pulls, rate = log.statistics.count, log.statistics.estimate[:, 0]
    exact = stats.beta(0.5 + pulls * rate, 30 + pulls * (1 - rate)).interval(0.9)
    np.testing.assert_allclose(ends(table, "credible").T, exact, rtol=1e-5)
    wald = stats.norm.interval(
        0.9, rate, np.sqrt(np.where(rate > 0, rate, np.nan) * (1 - rate) / pulls)
    )
    np.testing.assert_allclose(ends(table, "wald").T, wald)
    assert np.isfinite(ends(table, "valid")).all()


def test_the_credible_interval_of_a_contrast():
    first, second = stats.beta(4, 18), stats.beta(10, 7)

    def below(x):
        return integrate.quad(lambda p: first.pdf(p) * second.cdf(p + x), 0, 1)[0]

    exact = [optimize.brentq(lambda x, q=q: below(x) - q, -1, 1) for q in (0.025, 0.975)]
    table = bvm.intervals(bandit([20, 15], [3, 9]), "Beta(1, 1)", contrasts=[(1, 0)])
    np.testing.assert_allclose(ends(table, "credible")[2], exact, atol=1e-3)
    assert table.index.tolist() == [0, 1, "1 - 0"]


def test_credible_ends_in_a_linear_design():
    gram, mle = np.array([[20, 15], [15, 20.0]]), np.array([1, -2.0])
    covariance = np.linalg.inv(gram + np.eye(2))
    weights = np.array([[1, 0], [0, 1], [1, -1]])
    sd = np.sqrt(np.diag(weights @ covariance @ weights.T))
    table = bvm.intervals(linear(gram, mle), "Normal(0, 1)", contrasts=[("x0", "x1")])
    exact = stats.norm.interval(0.95, weights @ covariance @ gram @ mle, sd)
    np.testing.assert_allclose(ends(table, "credible").T, exact)


def test_a_hierarchical_prior_gives_an_unpulled_arm_an_interval():
    def prior(dims):
        return pm.Normal("theta", pm.Normal("mu", 0, 1), 1, dims=dims)

    covariance = np.linalg.inv(np.linalg.inv(np.eye(3) + 1) + np.diag([9, 4, 0]))
    exact = stats.norm.interval(0.95, covariance @ [18, 4, 0], np.sqrt(np.diag(covariance)))
    table = bvm.intervals(bandit([9, 4, 0], [18, 4, 0], "gaussian", sigma=1), prior)
    np.testing.assert_allclose(ends(table, "credible").T, exact, atol=0.04)


def test_pooled_rates_give_an_arm_without_clicks_an_interval():
    def prior(dims):
        rate = pm.Beta("rate", 2, 8)
        return pm.Beta("theta", 30 * rate, 30 * (1 - rate), dims=dims)

    pulls, clicks = np.array([40, 25, 60]), np.array([9, 0, 20])
    rate = np.linspace(0, 1, 2001)[1:-1, None]
    a, b = 30 * rate, 30 * (1 - rate)
    weight = stats.beta.pdf(rate[:, 0], 2, 8) * stats.betabinom.pmf(clicks, pulls, a, b).prod(1)
    found = ends(bvm.intervals(bandit(pulls, clicks), prior), "credible")
    for end, level in zip(found.T, [0.025, 0.975], strict=True):
        below = weight @ stats.beta.cdf(end, a + clicks, b + pulls - clicks) / weight.sum()
        np.testing.assert_allclose(below, level, atol=1.5e-3)


def test_sampled_credible_ends_lie_within_their_error():
    gram, mle, sds = np.array([[40.0, 12], [12, 40]]), np.array([0.25, 1.0]), np.array([1e-3, 1])

    def below(points, slab):
        total, mass = 0, 0
        for pattern in ([0, 0], [0, 1], [1, 0], [1, 1]):
            prior = np.diag(sds[pattern] ** 2)
            weight = stats.multivariate_normal.pdf(mle, cov=prior + np.linalg.inv(gram))
            weight *= np.where(pattern, slab, 1 - slab).prod()
            covariance = np.linalg.inv(gram + np.linalg.inv(prior))
            law = stats.norm(covariance @ gram @ mle, np.sqrt(np.diag(covariance)))
            total, mass = total + weight, mass + weight * law.cdf(points)
        return mass / total

    # The first coefficient's upper end is then at the spike's foot, where it is ill-conditioned.
    slab = optimize.brentq(lambda x: below(np.full(2, 0.006), x)[0] - 0.975, 1e-3, 0.5)
    log = linear(gram, mle)
    table = bvm.intervals(log, pm.NormalMixture.dist([1 - slab, slab], [0, 0], sds))
    error = table["credible_error"].to_numpy()
    for end, level in zip(ends(table, "credible").T, [0.025, 0.975], strict=True):
        assert np.all((below(end - error, slab) < level) & (level < below(end + error, slab)))
    assert "and for 'x0' may be off" in table.attrs["notes"][0]
    assert "credible_error" not in bvm.intervals(log, "Normal(0, 1)")


def test_an_arm_without_a_posterior_has_no_credible_interval():
    table = bvm.intervals(noisy_bandit([1, 8], [2, 3], [0, 14]), "Flat()", contrasts=[(1, 0)])
    assert np.isnan(ends(table, "credible")[[0, 2]]).all()
    np.testing.assert_allclose(ends(table, "credible")[1], stats.t.interval(0.95, 7, 3, 0.5))


def test_the_analysis_prior_never_enters_the_valid_interval():
    first, second = (bvm.intervals(odisha(), prior) for prior in ("Beta(1, 1)", "Beta(900, 2)"))
    assert (ends(first, "valid") == ends(second, "valid")).all()


def batches():
    rng = np.random.default_rng(0)
    arm = np.repeat([0, 1, 0, 1, 1], [30, 30, 5, 55, 60])
    frame = pd.DataFrame({"arm": arm, "batch": np.repeat([1, 2, 3], 60), "y": rng.normal(size=180)})
    return frame.assign(p=np.repeat([0.5, 0.5, 0.1, 0.9, 0.98], [30, 30, 5, 55, 60]))


def test_batched_ols_skips_and_counts_batches_that_lack_an_arm():
    frame = batches()
    log = bvm.read_log(frame, reward="y", arm="arm", batch="batch", sigma=1)
    table = bvm.intervals(log, "Flat()", contrasts=[(1, 0)])
    cells = frame[frame.batch < 3].groupby(["batch", "arm"]).y.agg(["mean", "size"]).unstack()
    se = np.sqrt((1 / cells["size"]).sum(axis=1))
    unbroken = bvm.read_log(frame[frame.batch < 3], reward="y", arm="arm", batch="batch", sigma=1)
    # The walk of two scores is whole in a log of two batches, and stopped early in one of three.
    for own, reach in [
        (bvm.intervals(unbroken, "Flat()", contrasts=[(1, 0)]), Z * np.sqrt(2)),
        (table, stats.norm.isf(0.0125) * np.sqrt(3)),
    ]:
        sums = [
            ((cells["mean"][1] - cells["mean"][0] - x) / se).sum() for x in ends(own, "batched")[2]
        ]
        assert sums == pytest.approx([reach, -reach])
    assert table.batches_skipped.tolist() == [1, 0, 1]
    assert "batches skipped" in repr(table)


def test_totals_with_an_unknown_sigma_get_students_quantile():
    totals = np.random.default_rng(0).normal(0, 100, 6)
    frame = pd.DataFrame({"arm": [0, 1] * 3, "batch": np.repeat([1, 2, 3], 2), "y": totals})
    settings = {"trials": "n", "family": "gaussian", "batch": "batch", "propensity": "p"}
    log = bvm.read_log(frame.assign(n=10_000, p=0.5), reward="y", arm="arm", **settings)
    table = bvm.intervals(log, "Flat()")
    exact = stats.ttest_1samp(totals.reshape(3, 2) / 10_000, 0).confidence_interval()
    np.testing.assert_allclose(ends(table, "batched").T, exact)
    np.testing.assert_allclose(ends(table, "weighted").T, exact)


def test_each_missing_interval_has_its_reason():
    frame = pd.DataFrame({"arm": list("abcc"), "batch": [1, 2, 1, 2], "y": [50, 60, 0, 0]})
    settings = {"trials": "n", "family": "bernoulli", "batch": "batch"}
    log = bvm.read_log(frame.assign(n=200), reward="y", arm="arm", **settings)
    wald, thin, apart = bvm.intervals(log, "Flat()", contrasts=[("b", "a")]).attrs["notes"]
    assert wald.startswith("No Wald interval for 'c'")
    assert thin.startswith("No batched interval for 'c': too few events")
    assert apart.startswith("No batched interval for 'b - a': no single batch")
    notes = bvm.intervals(noisy_bandit([1, 9], [0, 0], [0, 9]), "Flat()").attrs["notes"]
    assert notes[0].startswith("No credible interval for 0:")
    assert notes[2].startswith("The valid interval is unbounded for 0.")


def test_weights_are_one_over_the_root_of_the_propensity():
    rng = np.random.default_rng(1)
    chance = rng.uniform(0.1, 0.9, 400)
    arm, x = 1 * (rng.random(400) < chance), rng.normal(size=(400, 2))
    frame = pd.DataFrame({"arm": arm, "a": x[:, 0], "b": x[:, 1], "y": rng.normal(size=400)})
    frame = frame.assign(p=np.where(arm, chance, 1 - chance), one=1.0)
    own = frame[frame.arm == 1]
    for covariates in (None, ["a", "b"]):
        settings = {"arm": "arm", "covariates": covariates, "propensity": "p", "sigma": 1}
        table = bvm.intervals(bvm.read_log(frame, reward="y", **settings), "Normal(0, 1)")
        x = own[covariates or ["one"]].to_numpy()
        weighted = x.T / np.sqrt(own.p.to_numpy())
        solver = np.linalg.solve(weighted @ x, weighted)
        exact = stats.norm.interval(0.95, solver @ own.y, np.linalg.norm(solver, axis=1))
        np.testing.assert_allclose(ends(table, "weighted")[x.shape[1] :].T, exact)


def logged(arms, propensity):
    frame = pd.DataFrame({"arm": arms, "y": np.random.default_rng(0).normal(size=len(arms))})
    return bvm.read_log(frame.assign(p=propensity), reward="y", arm="arm", propensity="p")


def test_propensities_that_the_allocation_contradicts_are_refused():
    with pytest.raises(bvm.LogError, match="'0' has 190 of 200 pulls"):
        bvm.intervals(logged(np.repeat([0, 1], [190, 10]), 0.5), "Flat()")
    with pytest.raises(bvm.LogError, match="not one arm's throughout"):
        bvm.intervals(logged(np.arange(360) % 10 > 0, 0.9), "Flat()")
    rounded = bvm.intervals(logged(np.tile([0, 1, 2], 50_000), 0.33), "Flat()")
    assert rounded.weighted_lower.notna().all()
    certain = bvm.intervals(logged(np.tile([0, 1], 100), 1.0), "Flat()")
    assert certain.weighted_lower.isna().all()
    assert "no chance of being chosen" in certain.attrs["notes"][0]


@pytest.mark.parametrize("policy", ["Thompson()", "EpsilonGreedy(0.05)", "ExplorationSampling()"])
def test_true_propensities_are_never_refused(policy):
    environment = bvm.Bandit([0.3, 0.5, 0.5], "bernoulli")
    for log in bvm.simulate(environment, policy, horizon=150, replicates=20, random_seed=1):
        assert "weighted_lower" in bvm.intervals(log, "Beta(1, 1)")


def test_a_handful_of_events_gets_no_normal_approximation():
    frame = pd.DataFrame({"arm": [0, 1] * 2, "batch": [1, 1, 2, 2], "y": [1, 40, 1, 30], "n": 200})
    settings = {"trials": "n", "family": "bernoulli", "batch": "batch"}
    table = bvm.intervals(bvm.read_log(frame, reward="y", arm="arm", **settings), "Beta(1, 1)")
    assert table.batched_lower.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ci_prob": 95}, "between 0 and 1"),
        ({"mixing": "Flat()"}, "proper distribution"),
        ({"mixing": "Normal(0, 1)"}, "mixing is read as a prior"),
        ({"bounds": (1, 0)}, "least and the most"),
        ({"bounds": "01"}, "least and the most"),
        ({"bounds": (0.5, 1)}, "outside the bounds"),
        ({"bounds": (0, 1), "mixing": "Beta(1, 1)"}, "Leave mixing out"),
        ({"contrasts": ("a", "b")}, "list of pairs"),
    ],
)
def test_bad_arguments(settings, message):
    with pytest.raises(bvm.InputError, match=message):
        bvm.intervals(odisha(), "Beta(1, 1)", **settings)


def test_each_interval_says_what_it_assumes():
    settings = {"arm": "arm", "batch": "batch", "propensity": "p"}
    frame = batches().replace({"arm": {0: "<b>A&B</b>", 1: "=1+1"}})
    table = bvm.intervals(bvm.read_log(frame, reward="y", **settings), "Flat()")
    assumes = table.attrs["assumes"]
    assert [kind for kind, text in assumes.items() if "Asymptotic" in text] == [
        "wald",
        "batched",
        "weighted",
    ]
    assert assumes["valid"].startswith("Exact")
    assert max(map(len, repr(table).splitlines())) <= 100
    assert "&lt;b&gt;A&amp;B" in table._repr_html_()
    assert json.loads(json.dumps(table.as_dict(), allow_nan=False))["rows"][1]["label"] == "=1+1"


def test_batched_ols_measures_two_dummies_beside_an_intercept():
    frame = batches().query("batch < 3")
    frame = frame.assign(one=1, a=1 - frame.arm, b=frame.arm)
    settings = {"reward": "y", "batch": "batch", "sigma": 1}
    by_arm = bvm.intervals(bvm.read_log(frame, arm="arm", **settings), "Flat()", contrasts=[(1, 0)])
    log = bvm.read_log(frame, covariates=["one", "a", "b"], **settings)
    table = bvm.intervals(log, "Normal(0, 1)", contrasts=[("b", "a")])
    np.testing.assert_allclose(ends(table, "batched")[-1], ends(by_arm, "batched")[-1])
