import re

import numpy as np
import pandas as pd
import pytest

import bvm_pymc as bvm
from tests.helpers import open_bandit
from tests.misfit.broken_logs import misfit
from tests.trust.test_valid import revenue


def rewards(values, **settings):
    frame = pd.DataFrame({"arm": np.arange(len(values)) % 2, "y": values})
    return bvm.read_log(frame, reward="y", arm="arm", **settings)


@pytest.mark.parametrize(
    ("draw", "settings", "reason"),
    [
        (lambda rng: revenue(rng, 60), {}, "exactly 0"),
        (lambda rng: revenue(rng, 5000), {"family": "exponential"}, "variance"),
        (lambda rng: rng.lognormal(size=600), {}, "skewness"),
        (lambda rng: rng.standard_t(3, 4000), {}, "kurtosis|skewness"),
        (lambda rng: rng.normal(0, 3, 40), {"sigma": 1}, "sigma allows"),
        (lambda rng: np.tile([2.3, 2.3, -2.3, -2.3], 4), {"sigma": 1}, "times what sigma"),
        (lambda rng: rng.negative_binomial(1, 0.3, 600), {"family": "poisson"}, "variance"),
        (lambda rng: 20 * (rng.random(200) < 0.03), {"family": "poisson"}, "further out"),
    ],
)
def test_the_valid_interval_is_withheld_where_the_family_is_wrong(draw, settings, reason):
    table = bvm.intervals(rewards(draw(np.random.default_rng(4)), **settings), "HalfFlat()")
    assert np.isnan(table.valid_lower).all()
    [finding] = table.misfit
    assert finding.kind == "family"
    assert re.search(reason, finding.evidence, re.IGNORECASE)
    assert ("Leave sigma out" if "sigma" in settings else "give bounds") in finding.remedy


@pytest.mark.parametrize(
    ("family", "mean"),
    [
        ("gaussian", 0),
        ("poisson", 0.02),
        ("gamma(shape=0.1)", 1),
        ("geometric", 1.1),
        ("beta(beta=1)", 0.2),
    ],
)
def test_the_right_family_is_not_contradicted(family, mean):
    for horizon, replicates in [(4, 40), (12, 60), (100, 40), (3000, 3)]:
        environment = bvm.Bandit([mean] * 2, family, known_sigma=horizon != 100)
        logs = bvm.simulate(
            environment, "Uniform()", horizon=horizon, replicates=replicates, random_seed=2
        )
        assert not any(map(misfit, logs))


@pytest.mark.parametrize(
    "settings", [{"sigma": 2}, {"family": "poisson"}, {"family": "exponential"}]
)
def test_arms_of_a_few_pulls_are_no_contradiction(settings):
    arm = np.repeat(range(600), [2, 3, 4] * 200)
    frame = pd.DataFrame({"arm": arm, "y": np.random.default_rng(0).poisson(4, len(arm)) + 0.0})
    frame.loc[:1, "y"] = [2, 6] if "sigma" in settings else [0, 2]
    assert misfit(bvm.read_log(frame, reward="y", arm="arm", **settings)) == ()


def test_rounding_and_rare_clicks_are_no_contradiction():
    assert misfit(rewards(np.random.default_rng(0).normal(0, 3, 10**6).round(), sigma=3)) == ()
    assert misfit(open_bandit()) == ()
