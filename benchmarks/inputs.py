"""Seeded logs and priors for the rows."""

import runpy

import numpy as np
import pandas as pd

import bvm_pymc as bvm
from benchmarks.harness import ROOT

#: Each family's range of means, and a draw of rewards with those means.
REWARDS = {
    "gaussian": ((-1, 1), lambda rng, mean: rng.normal(mean)),
    "bernoulli": ((0.1, 0.5), lambda rng, mean: rng.binomial(1, mean)),
    "poisson": ((1, 5), lambda rng, mean: rng.poisson(mean)),
    "geometric": ((2, 6), lambda rng, mean: rng.geometric(1 / mean)),
    "exponential": ((1, 5), lambda rng, mean: rng.exponential(mean)),
    "gamma(shape=2)": ((1, 5), lambda rng, mean: rng.gamma(2, mean / 2)),
    "beta(beta=2)": ((0.3, 0.7), lambda rng, mean: rng.beta(2 * mean / (1 - mean), 2)),
}


def bandit(arms, family="gaussian", sigma=1, rows=None):
    """Return a log with unequal shares, and 5,000 rows or 200 an arm if that is more."""
    rng = np.random.default_rng([11, arms])
    means, draw = REWARDS[family]
    arm = rng.choice(arms, rows or max(5000, 200 * arms), p=rng.dirichlet(np.full(arms, 20)))
    frame = pd.DataFrame({"arm": arm, "y": draw(rng, rng.uniform(*means, arms)[arm])})
    sigma = sigma if family == "gaussian" else None
    return bvm.read_log(frame, reward="y", arm="arm", family=family, sigma=sigma)


def clicks(arms):
    """Return totals of rare clicks. More pulls with more arms keep the joint TV away from 1."""
    rng = np.random.default_rng([12, arms])
    pulls = np.round(rng.lognormal(np.log(1500 * arms), 1, arms)).astype(int) + 2000
    totals = rng.binomial(pulls, rng.uniform(0.003, 0.01, arms))
    frame = pd.DataFrame({"arm": range(arms), "pulls": pulls, "clicks": totals})
    return bvm.read_log(frame, reward="clicks", arm="arm", trials="pulls", family="bernoulli")


def linear(width, sigma=1, rows=5000, arms=None):
    """Return a log with correlated covariates, a third of which have no effect."""
    rng = np.random.default_rng([13, width])
    x = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1))
    effects = rng.normal(size=(arms or 1, width)) * (np.arange(width) % 3 > 0)
    arm = rng.integers(arms or 1, size=rows)
    frame = pd.DataFrame(x).add_prefix("x")
    names = list(frame)
    frame = frame.assign(arm=arm, y=rng.normal((x * effects[arm]).sum(axis=1)))
    return bvm.read_log(frame, reward="y", arm=arms and "arm", covariates=names, sigma=sigma)


def example(file, name="prior"):
    """Return what a file in `models/` defines."""
    return runpy.run_path(str(ROOT / "models" / f"{file}.py"))[name]


def error_of(check):
    return f"TV {check.tv_rest:.3f} ± {check.tv_rest_error:.0e}".replace("e-0", "e-")


def printed(result):
    """Return a result after making its text, as some figures are computed only for that."""
    str(result)
    return result


def true_means(arms, family="bernoulli"):
    return np.random.default_rng([14, arms]).uniform(*REWARDS[family][0], arms)


def true_effects(arms, width):
    return np.random.default_rng([15, arms, width]).normal(size=(arms, width))
