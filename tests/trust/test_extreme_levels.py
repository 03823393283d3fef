"""Intervals at levels far above 95%."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import bvm_pymc as bvm
from tests.helpers import bandit, noisy_bandit

LEVELS = [0.95, 0.9999984, 0.999999999]
CREDIBLE = ["credible_lower", "credible_upper"]
CLICKS = bandit([5000, 5000], [500, 555])


def assert_ends(table, label, exact, share=2e-4):
    found = table.loc[label, CREDIBLE].to_numpy(float)
    np.testing.assert_allclose(found, exact, atol=share * np.ptp(exact))


@pytest.mark.parametrize("level", LEVELS)
def test_two_rates_and_their_difference(level):
    first, second = stats.beta(501, 4501), stats.beta(556, 4446)
    points = np.linspace(0.05, 0.16, 2001)
    density = first.pdf(points)

    def excess(value, probability):
        return integrate.simpson(density * second.cdf(points + value), x=points) - probability

    exact = [optimize.brentq(excess, -1, 1, (x,)) for x in ((1 - level) / 2, (1 + level) / 2)]
    contrasts = {"lift": (1, 0), "scaled": {0: -2}}
    table = bvm.intervals(CLICKS, "Beta(1, 1)", contrasts=contrasts, ci_prob=level)
    assert_ends(table, "lift", exact)
    assert_ends(table, 0, first.interval(level), 1e-6)
    assert_ends(table, "scaled", -2 * np.flip(first.interval(level)), 1e-6)
    se = np.sqrt((0.1 * 0.9 + 0.111 * 0.889) / 5000)
    lift = table.loc["lift"]
    assert lift["wald_upper"] == pytest.approx(stats.norm.isf((1 - level) / 2, 0.011, se))
    assert lift["valid_lower"] < lift["wald_lower"] < lift["wald_upper"] < lift["valid_upper"] < 1


@pytest.mark.parametrize("level", LEVELS)
def test_sums_of_many_terms_and_of_heavy_tails(level):
    counts = bandit([20] * 7, [3] * 7, "poisson")
    total = {"total": dict.fromkeys(range(7), 1)}
    table = bvm.intervals(counts, "Gamma(2, 1)", contrasts=total, ci_prob=level)
    assert_ends(table, "total", stats.gamma.interval(level, 35, scale=1 / 21), 5e-4)
    # Two rows leave each mean a Cauchy posterior, and the scales of Cauchy terms add up.
    thin = noisy_bandit([2, 2], [0, 1], [2, 8])
    table = bvm.intervals(thin, "Flat()", contrasts=[(1, 0)], ci_prob=level)
    assert_ends(table, "1 - 0", stats.cauchy.interval(level, 1, 3), 5e-3)


@pytest.mark.parametrize("level", LEVELS)
def test_the_valid_interval(level):
    log = bandit([100], [30], "gaussian", sigma=1)
    table = bvm.intervals(log, "Flat()", mixing="Normal(0, 1)", ci_prob=level)
    reach = np.sqrt((np.log(101) + 9 / 101 - 2 * np.log(1 - level)) / 100)
    assert table.loc[0, "valid_upper"] == pytest.approx(0.3 + reach, rel=1e-6)


def test_ends_from_draws_lie_within_their_error_or_are_withheld():
    log = noisy_bandit([3, 9], [0, 1], [2, 8], sigma="pooled")
    exact = stats.t(10, [0, 1, 1], np.sqrt([1 / 3, 1 / 9, 4 / 9]))
    table = bvm.intervals(log, "Flat()", contrasts=[(1, 0)], ci_prob=0.9997)
    misses = np.abs(table[CREDIBLE].to_numpy().T - exact.interval(0.9997))
    assert (misses <= table["credible_error"].to_numpy()).all()
    table = bvm.intervals(log, "Flat()", contrasts=[(1, 0)], ci_prob=0.9999984)
    assert table[CREDIBLE].isna().all(axis=None)
    assert table["wald_lower"].notna().all()
    assert [x for x in table.attrs["notes"] if "credible" in x] == [
        "No credible interval for 0, 1, '1 - 0': its ends come from draws, and too few lie so far "
        "out. Use a lower ci_prob."
    ]


def test_a_studys_widths_are_right_or_refused():
    design = bvm.Bandit([0.0, 1.0]), bvm.ExploreThenCommit(share=1), "Flat()"
    settings = {"horizon": 8, "replicates": 4, "checkpoints": 1, "progressbar": False}
    runs = bvm.study(*design, ci_prob=0.9999984, intervals=True, **settings)
    np.testing.assert_allclose(runs["width"], stats.norm.isf(8e-7), rtol=1e-3)
    with pytest.raises(bvm.InputError, match=r"Lower ci_prob to 0\.999 or less"):
        bvm.study(*design, ci_prob=0.9999984, intervals=True, contrasts=[(1, 0)], **settings)


def test_a_level_beyond_rounding_is_refused_for_that_reason():
    with pytest.raises(bvm.InputError, match=r"too thin to compute. Use at most 0\.999999999"):
        bvm.intervals(CLICKS, "Beta(1, 1)", ci_prob=1 - 1e-12)
