"""Figures from the exact methods, against independent truth."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bvm_pymc as bvm
from bvm_pymc.tv import product
from tests import reference
from tests.cases import EXACT
from tests.helpers import assert_brackets, bandit, linear, noisy_bandit, odisha, open_bandit
from tests.reference import Mixture


@pytest.mark.parametrize("case", EXACT.values(), ids=EXACT)
def test_known_values(case):
    check = bvm.washout(case.log, case.prior, scale=case.scale)
    assert_brackets(check.tv, check.tv_error, case.tv, case.right_to)
    assert check.tv_error <= min(1e-4, 0.005 * case.tv)


def test_odisha_under_a_flat_prior():
    check = bvm.washout(odisha(), "Beta(1, 1)")
    assert_brackets(check.tv, check.tv_error, 0.06151, 5e-6)
    assert (check.verdict, check.bottleneck) == ("not yet normal", "no SMS 18:30")
    by_calls = check.summary().set_index("pulls")["tv"][[867, 3188, 1766, 334, 987, 1258]]
    expected = [0.01675, 0.00724, 0.01037, 0.02959, 0.01505, 0.01275]
    np.testing.assert_allclose(by_calls, expected, atol=6e-6)


def test_odisha_under_a_firm_prior():
    check = bvm.washout(odisha(), pm.Beta.dist(20, 20))
    assert_brackets(check.tv, check.tv_error, 0.84778, 5e-6)
    assert_brackets(check.prior_effect, check.prior_effect_error, 0.82288, 5e-6)
    assert check.verdict == "prior still matters"


def test_open_bandit():
    check = bvm.washout(open_bandit(), "Beta(1, 1)")
    assert (check.verdict, check.tv, len(check.no_normal)) == ("no normal", 1, 57)
    assert_brackets(check.tv_rest, check.tv_rest_error, 0.97621, 5e-6)


def test_prior_and_likelihood_shape_can_cancel():
    check = bvm.washout(bandit([1000], [20]), "Beta(1, 40)")
    assert (round(check.tv, 3), round(check.prior_effect, 3)) == (0.047, 0.070)
    assert check.verdict == "prior still matters"


def test_a_flat_prior_has_no_effect():
    check = bvm.washout(bandit([100], [1]), "Beta(1, 1)")
    assert_brackets(check.tv, check.tv_error, 0.24524, 5e-6)
    assert check.prior_effect < 1e-12
    assert check.likelihood_shape == pytest.approx(check.tv, abs=1e-9)


AWKWARD_PRIORS = {
    "pole at 0": (lambda: pm.Gamma.dist(0.3, 2), stats.gamma(0.3, scale=0.5)),
    "vague gamma": (lambda: pm.Gamma.dist(0.01, 0.01), stats.gamma(0.01, scale=100)),
    "two poles": (lambda: pm.Beta.dist(0.2, 0.1), stats.beta(0.2, 0.1)),
    "moved pole": (lambda: 0.3 + pm.Weibull.dist(0.5, 1), stats.weibull_min(0.5, loc=0.3)),
    "scaled poles": (lambda: 0.7 * pm.Beta.dist(0.5, 0.2) + 0.1, stats.beta(0.5, 0.2, 0.1, 0.7)),
    "very heavy": (lambda: pm.StudentT.dist(0.1, sigma=0.01), stats.t(0.1, scale=0.01)),
    "vague inverse gamma": (
        lambda: pm.InverseGamma.dist(0.02, 0.02),
        stats.invgamma(0.02, scale=0.02),
    ),
    "wide log-normal": (lambda: pm.LogNormal.dist(-3, 12), stats.lognorm(12, scale=np.exp(-3))),
    "triangle": (lambda: pm.Triangular.dist(-0.2, 0.9, 0.1), stats.triang(0.3 / 1.1, -0.2, 1.1)),
    "pareto": (lambda: pm.Pareto.dist(1.5, 0.25), stats.pareto(1.5, scale=0.25)),
    "half normal": (lambda: pm.HalfNormal.dist(0.5), stats.halfnorm(scale=0.5)),
    "truncated": (
        lambda: pm.Truncated.dist(pm.Normal.dist(1, 2), lower=0.15, upper=0.8),
        stats.truncnorm(-0.425, -0.1, 1, 2),
    ),
    "truncated exponential": (
        lambda: pm.Truncated.dist(pm.Exponential.dist(2), upper=0.8),
        stats.truncexpon(1.6, scale=0.5),
    ),
    "gumbel": (lambda: pm.Gumbel.dist(0.5, 0.2), stats.gumbel_r(0.5, 0.2)),
    "rare spike": (
        lambda: pm.NormalMixture.dist([1e-5, 1 - 1e-5], mu=[0.37, 0], sigma=[1e-9, 1e4]),
        Mixture([1e-5, 1 - 1e-5], [stats.norm(0.37, 1e-9), stats.norm(0, 1e4)]),
    ),
    "spike at no hyperparameter": (
        lambda: pm.Mixture.dist([0.01, 0.99], [pm.Gamma.dist(4e9, 9e9), pm.Gamma.dist(1, 0.01)]),
        Mixture([0.01, 0.99], [stats.gamma(4e9, scale=1 / 9e9), stats.gamma(1, scale=100)]),
    ),
    "far mode wins": (
        lambda: pm.NormalMixture.dist([0.5, 0.5], mu=[-1.2, 1.9], sigma=[0.1, 0.1]),
        Mixture([0.5, 0.5], [stats.norm(-1.2, 0.1), stats.norm(1.9, 0.1)]),
    ),
    "gap": (
        lambda: pm.Mixture.dist([0.3, 0.7], [pm.Uniform.dist(-1, 0.2), pm.Uniform.dist(0.5, 2)]),
        Mixture([0.3, 0.7], [stats.uniform(-1, 1.2), stats.uniform(0.5, 1.5)]),
    ),
    "interpolated": (
        lambda: pm.Interpolated.dist(np.array([-1.0, 0.4, 2.0]), np.array([0.0, 1.0, 0.0])),
        stats.triang(1.4 / 3, -1, 3),
    ),
}


@pytest.mark.parametrize("name", AWKWARD_PRIORS)
def test_awkward_priors(name):
    build, scipy_prior = AWKWARD_PRIORS[name]
    pulls, means = np.array([9, 40]), np.array([0.3, 0.65])
    cells = [
        reference.arm_cells(scipy_prior, stats.norm(mean, se).logpdf, mean, se)[1:]
        for mean, se in zip(means, pulls**-0.5, strict=True)
    ]
    check = bvm.washout(bandit(pulls, pulls * means, "gaussian", sigma=1), build())
    assert_brackets(check.tv, check.tv_error, reference.tv_of_two(*cells), 5e-6)
    assert check.tv_error < 1e-4
    marginals = [reference.tv_of_one(*arm) for arm in cells]
    np.testing.assert_allclose(check.summary()["tv"], marginals, atol=1e-5)


def log_likelihood_of(family, rewards):
    """The log likelihood of the mean, from SciPy's distributions."""
    values, counts = np.unique(rewards, return_counts=True)
    density = {
        "bernoulli": lambda m: stats.bernoulli.logpmf(values, m),
        "poisson": lambda m: stats.poisson.logpmf(values, m),
        "geometric": lambda m: stats.geom.logpmf(values, 1 / m),
        "exponential": lambda m: stats.expon.logpdf(values, scale=m),
        "gamma(shape=2.5)": lambda m: stats.gamma.logpdf(values, 2.5, scale=m / 2.5),
        "beta(beta=3)": lambda m: stats.beta.logpdf(values, 3 * m / (1 - m), 3),
        "beta(alpha=0.7)": lambda m: stats.beta.logpdf(values, 0.7, 0.7 * (1 - m) / m),
    }[family]
    return lambda mean: density(np.asarray(mean)[..., None]) @ counts


UNIT = (pm.Beta.dist(2, 3), stats.beta(2, 3), 0, 1)
POSITIVE = (pm.LogNormal.dist(0, 1), stats.lognorm(1), 0, np.inf)
REAL = (pm.Logistic.dist(0, 1), stats.logistic(), -np.inf, np.inf)
NEGATIVE = (-pm.Exponential.dist(1), stats.weibull_max(1), -np.inf, 0)
FROM_ONE = (pm.Pareto.dist(2, 1), stats.pareto(2), 1, np.inf)
#: Rewards, the mean as a function of the natural parameter, and a prior on each scale.
FAMILIES = {
    "bernoulli": ([0, 1, 1, 0, 0, 0, 1], special.expit, UNIT, REAL),
    "poisson": ([0, 3, 1, 2, 0], np.exp, POSITIVE, REAL),
    "geometric": ([1, 4, 2, 1, 7, 3], lambda x: 1 / (1 - np.exp(x)), FROM_ONE, NEGATIVE),
    "exponential": ([0.3, 2.2, 0.9, 1.4], lambda x: -1 / x, POSITIVE, NEGATIVE),
    "gamma(shape=2.5)": ([0.3, 2.2, 0.9, 1.4], lambda x: -2.5 / x, POSITIVE, NEGATIVE),
    "beta(beta=3)": ([0.2, 0.5, 0.35, 0.1, 0.6], lambda x: x / (x + 3), UNIT, POSITIVE),
    "beta(alpha=0.7)": ([0.2, 0.5, 0.35, 0.1, 0.6], lambda x: 0.7 / (x + 0.7), UNIT, POSITIVE),
}


@pytest.mark.parametrize("scale", ["mean", "natural"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_on_both_scales(family, scale):
    rewards, to_mean, *priors = FAMILIES[family]
    prior, scipy_prior, lower, upper = priors[scale == "natural"]
    of_mean = log_likelihood_of(family, rewards)
    log_likelihood = of_mean if scale == "mean" else lambda x: of_mean(to_mean(x))
    log = bvm.read_log(pd.DataFrame({"y": rewards, "a": 0}), reward="y", arm="a", family=family)
    check = bvm.washout(log, prior, scale=scale)

    mle, se = check.summary().loc[0, ["mle", "se"]]
    below, at, above = log_likelihood(mle + se * np.array([-1e-3, 0, 1e-3]))
    assert (above - below) / 2e-3 == pytest.approx(0, abs=1e-5)
    assert (above - 2 * at + below) / 1e-6 == pytest.approx(-1, abs=1e-4)
    _, *cells = reference.arm_cells(scipy_prior, log_likelihood, mle, se, lower, upper)
    assert_brackets(check.tv, check.tv_error, reference.tv_of_one(*cells), 2e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_click_logs(seed):
    rng = np.random.default_rng(seed)
    pulls = np.round(10 ** rng.uniform(0.7, 6, 2))
    clicks = np.clip(np.round(pulls * rng.beta(0.4, 0.8, 2)), 1, pulls - 1)
    alpha, beta = 10 ** rng.uniform(-1, 2, 2)
    cells = []
    for n, s in zip(pulls, clicks, strict=True):
        likelihood, se = stats.beta(s + 1, n - s + 1).logpdf, np.sqrt(s * (n - s) / n**3)
        cells.append(reference.arm_cells(stats.beta(alpha, beta), likelihood, s / n, se, 0, 1)[1:])
    check = bvm.washout(bandit(pulls, clicks), pm.Beta.dist(alpha, beta))
    assert_brackets(check.tv, check.tv_error, reference.tv_of_two(*cells), 2e-6)


@pytest.mark.parametrize("pulls", [1e8, 1e11, 1e14])
def test_enormous_counts_follow_the_edgeworth_term(pulls):
    # The flat-prior posterior is the normal times 1 + skew z³/6, and E|z³| = 4 / √(2π).
    skew = 2 * (1 - 2 * 0.1) / np.sqrt(pulls * 0.1 * 0.9)
    check = bvm.washout(bandit([pulls], [pulls / 10]), "Beta(1, 1)")
    assert check.tv == pytest.approx(skew / 3 / np.sqrt(2 * np.pi), rel=0.005)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-12), (-3e15, 1e14)])
def test_units_do_not_matter(origin, unit):
    def tv(origin, unit):
        log = noisy_bandit(
            [5, 4000], origin + unit * np.array([0.5, 1]), unit**2 * np.array([4, 4e3])
        )
        return bvm.washout(log, pm.Laplace.dist(origin, unit)).tv

    assert tv(origin, unit) == pytest.approx(tv(0.0, 1.0), abs=2e-5)


def test_two_rewards_give_a_cauchy_posterior():
    check = bvm.washout(noisy_bandit([2], [0.0], [2.0]), pm.Flat.dist())
    crossing = integrate.quad(lambda x: max(stats.norm.pdf(x) - stats.cauchy.pdf(x), 0), 0, 3)[0]
    assert_brackets(check.tv, check.tv_error, 2 * crossing, 1e-7)


@pytest.mark.parametrize("arms", [3, 300])
def test_many_equal_arms_follow_the_noncentral_chi_square(arms):
    # With posterior N(m, v) against N(0, 1) in every arm, the log ratio is affine in a chi-square.
    pulls, mean = 50.0, 0.4
    v, m = pulls / (pulls + 1), -mean * np.sqrt(pulls) / (pulls + 1)
    centre = m / (1 - v)
    radius = arms * (m**2 / (1 - v) - np.log(v)) * v / (1 - v)
    truth = stats.ncx2.cdf(radius / v, arms, arms * (centre - m) ** 2 / v)
    truth -= stats.ncx2.cdf(radius, arms, arms * centre**2)
    log = bandit([pulls] * arms, [pulls * mean] * arms, "gaussian", sigma=1)
    for prior in (pm.Normal.dist(0, 1), pm.MvNormal.dist(np.zeros(arms), np.eye(arms))):
        check = bvm.washout(log, prior)
        assert_brackets(check.tv, check.tv_error, truth, 1e-9)


def test_the_first_lattice_suffices_for_many_arms(monkeypatch):
    # If cut tails cost each arm a fixed amount, time grows with the square of the arms.
    lattices, law_of_rows = [], product.law_of_rows
    monkeypatch.setattr(product, "law_of_rows", lambda *x: lattices.append(x) or law_of_rows(*x))
    means = np.linspace(-1, 1, 2000)
    check = bvm.washout(bandit([200] * 2000, 200 * means, "gaussian", sigma=1), "Normal(0, 3)")
    assert check.tv_error < 5e-5
    assert len(lattices) <= 2


@pytest.mark.parametrize(("pulls", "arms"), [(2, 1), (3, 2), (4, 30), (500, 5)])
def test_the_shape_under_a_pooled_sigma_is_an_f_against_a_chi_square(pulls, arms):
    freedom = arms * (pulls - 1)
    student, normal = stats.f(arms, freedom, scale=arms), stats.chi2(arms)
    edges = np.r_[0, np.geomspace(1e-6, 1e4, 200_000), np.inf]
    truth = np.maximum(np.diff(student.cdf(edges) - normal.cdf(edges)), 0).sum()
    log = noisy_bandit([pulls] * arms, np.arange(arms), [2.0] * arms, sigma="pooled")
    check = bvm.washout(log, "Normal(0, 30)")
    assert_brackets(check.likelihood_shape, check.likelihood_shape_error, truth, 1e-8)
    assert check.likelihood_shape_error < 5e-5
    line = np.linspace(-60, 60, 200_001)
    gap = np.diff(stats.t.cdf(line, freedom) - stats.norm.cdf(line))
    np.testing.assert_allclose(check.summary()["likelihood_shape"], -gap[gap < 0].sum(), atol=1e-6)


def contextual_frame(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"arm": rng.choice(["a", "b"], rows), "one": 1.0, "x": rng.normal(1, 1, rows)}
    )
    return frame.assign(y=(frame["arm"] == "a") * frame["x"] + rng.normal(size=rows))


def padded(frame):
    return np.hstack([frame[["one", "x"]].mul(frame["arm"] == arm, axis=0) for arm in "ab"])


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_contextual_bandit_against_the_padded_design(correlation):
    frame = contextual_frame()
    sigma = frame["arm"].map({"a": 0.8, "b": 2.0}).to_numpy()
    design, y = padded(frame) / sigma[:, None], frame["y"] / sigma
    prior_cov = 0.5 * ((1 - correlation) * np.eye(4) + correlation)
    cov, gram = np.linalg.inv(design.T @ design + np.linalg.inv(prior_cov)), design.T @ design
    mean, mle = cov @ design.T @ y, np.linalg.solve(gram, design.T @ y)
    log = bvm.read_log(
        frame, reward="y", arm="arm", covariates=["one", "x"], sigma={"b": 2.0, "a": 0.8}
    )
    prior = pm.MvNormal.dist(np.zeros(4), prior_cov) if correlation else pm.Normal.dist(0, 0.5**0.5)
    check = bvm.washout(log, prior)
    assert list(check.summary().index) == ["a:one", "a:x", "b:one", "b:x"]
    np.testing.assert_allclose(check.summary()["mle"], mle)
    truth = reference.tv_of_normals(mean, cov, mle, np.linalg.inv(gram))
    assert check.tv == pytest.approx(truth, abs=2e-4)
    assert (check.prior_effect, check.likelihood_shape) == (check.tv, 0)

    w = np.array([[0, 1, 0, -1]])
    truth = reference.tv_of_normals(w @ mean, w @ cov @ w.T, w @ mle, w @ np.linalg.inv(gram) @ w.T)
    assert check.contrast("a:x", "b:x").value == pytest.approx(truth, abs=1e-5)
    truth = reference.tv_of_normals(mean[3:], cov[3:, 3:], mle[3:], np.linalg.inv(gram)[3:, 3:])
    assert check.summary().loc["b:x", "tv"] == pytest.approx(truth, abs=1e-5)


def test_dependent_columns_are_named_and_integrated_out():
    frame = contextual_frame()
    frame = frame.assign(a=1.0 * (frame["arm"] == "a"), b=1.0 * (frame["arm"] == "b"))
    names = ["one", "a", "x", "b"]
    check = bvm.washout(bvm.read_log(frame, reward="y", covariates=names, sigma=1), "Normal(0, 1)")
    assert (check.verdict, list(check.no_normal)) == ("no normal", ["one", "a", "b"])
    design = frame[names].to_numpy()
    cov, pseudo = np.linalg.inv(design.T @ design + np.eye(4)), np.linalg.pinv(design.T @ design)
    mean, mle = (x @ design.T @ frame["y"] for x in (cov, pseudo))
    truth = reference.tv_of_normals(mean[2:3], cov[2:3, 2:3], mle[2:3], pseudo[2:3, 2:3])
    assert check.tv_rest == pytest.approx(truth, abs=1e-5)


def test_an_ill_conditioned_design_keeps_its_weak_direction():
    check = bvm.washout(
        linear([[1e13 + 5, 1e13 - 5], [1e13 - 5, 1e13 + 5]], [1, -1]), "Normal(0, 1)"
    )
    alone = bvm.washout(linear([[10]], [2**0.5]), "Normal(0, 1)")
    assert check.tv == pytest.approx(alone.tv, abs=1e-4)


@pytest.mark.parametrize("pulls", [(20, 35), (4, 3_000_000)])
def test_contrast_of_normal_arms_is_the_closed_form(pulls):
    pulls, means, weights = np.array(pulls), np.array([0.7, 1.1]), np.array([[2, -0.5]])
    check = bvm.washout(bandit(pulls, pulls * means, "gaussian", sigma=1), "Normal(0, 1)")
    truth = reference.tv_of_normals(
        weights @ (means * pulls / (pulls + 1)),
        weights**2 @ (1 / (pulls + 1)),
        weights @ means,
        weights**2 @ (1 / pulls),
    )
    assert_brackets(*check.contrast({0: 2, 1: -0.5}), truth, 2e-6)


def test_contrast_of_rates_against_a_convolution_integral():
    first, second = stats.beta(3.5, 27.5), stats.beta(9.5, 31.5)
    normal = stats.norm(0.1 - 0.225, np.sqrt(0.09 / 30 + 0.225 * 0.775 / 40))
    grid, rates = np.linspace(-1, 1, 4001), np.linspace(0, 1, 2001)
    density = np.trapezoid(first.pdf(grid[:, None] + rates) * second.pdf(rates), rates)
    truth = np.trapezoid(np.maximum(density - normal.pdf(grid), 0), grid)
    check = bvm.washout(bandit([30, 40], [3, 9]), "Beta(0.5, 0.5)")
    assert_brackets(*check.contrast(0, 1), truth, 2e-6)


@pytest.mark.parametrize("pulls", [1e5, 1e6, 1e9])
@pytest.mark.parametrize(
    ("prior", "scale"), [("Cauchy(0, 2.5)", "natural"), ("Beta(2, 2)", "mean")]
)
def test_rare_failures_mirror_rare_successes(pulls, prior, scale):
    rare, common = (bvm.washout(bandit([pulls], [x]), prior, scale=scale) for x in (2, pulls - 2))
    assert [common.tv, common.prior_effect] == pytest.approx([rare.tv, rare.prior_effect], abs=1e-5)


def test_a_likelihood_too_close_to_a_pole_gets_a_wide_error():
    rare, common = (bvm.washout(bandit([1e12], [x]), "Beta(0.1, 0.1)") for x in (2, 1e12 - 2))
    assert abs(common.prior_effect - rare.prior_effect) <= common.prior_effect_error
    assert rare.prior_effect_error < 1e-4


def test_the_local_mle_of_theorem_3():
    log = bvm.simulate(bvm.Bandit([0.3], family="bernoulli"), bvm.UCB(), horizon=40, random_seed=0)
    centre, se = special.logit(0.3) + (log.reward.mean() - 0.3) / 0.21, (40 * 0.21) ** -0.5
    likelihood = log_likelihood_of("bernoulli", log.reward)
    _, *cells = reference.arm_cells(
        stats.norm(0, 2), lambda x: likelihood(special.expit(x)), centre, se
    )
    check = bvm.washout(log, "Normal(0, 2)", scale="natural", local=True)
    assert_brackets(check.tv, check.tv_error, reference.tv_of_one(*cells), 2e-6)
    with pytest.raises(bvm.InputError, match="simulated"):
        bvm.washout(odisha(), "Beta(1, 1)", local=True)
