"""Independent arms, beside the paper's Monte Carlo estimator where SciPy has the posterior."""

import itertools
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

import bvm_pymc as bvm
from benchmarks import baselines
from benchmarks.harness import Job, Row
from benchmarks.inputs import bandit, clicks, error_of

MONTE_CARLO = "Monte Carlo"


def _totals(log):
    return log.statistics.count, log.statistics.estimate[:, 0]


def rates(arms, prior=lambda: "Beta(2, 50)"):
    log = clicks(arms)
    baseline = partial(baselines.beta_against_normal, *_totals(log), 2, 50)
    return Job(lambda: bvm.washout(log, prior()), baseline, MONTE_CARLO, error_of)


def new_hyperparameters():
    alphas = itertools.count(2.01, 0.01)
    return rates(2, lambda: pm.Beta.dist(next(alphas), 50))


def counts(arms):
    log = bandit(arms, "poisson")
    pulls, mean = _totals(log)

    def baseline():
        posterior = stats.gamma(3 + pulls * mean, scale=1 / (1 + pulls))
        return baselines.monte_carlo(posterior, stats.norm(mean, np.sqrt(mean / pulls)), arms)

    return Job(partial(bvm.washout, log, "Gamma(3, 1)"), baseline, MONTE_CARLO, error_of)


def means(arms):
    log = bandit(arms)
    pulls, mean = _totals(log)

    def baseline():
        posterior = stats.norm(pulls * mean / (pulls + 0.1), (pulls + 0.1) ** -0.5)
        return baselines.monte_carlo(posterior, stats.norm(mean, pulls**-0.5), arms)

    return Job(partial(bvm.washout, log, "Normal(0, tau=0.1)"), baseline, MONTE_CARLO, error_of)


def curve(arms):
    log = bandit(arms, "bernoulli", rows=5000 * arms)

    def baseline():
        for step in np.linspace(0, len(log.reward), 51)[1:].astype(int):
            pulls = np.bincount(log.block[:step])
            rate = np.bincount(log.block[:step], log.reward[:step]) / pulls
            baselines.beta_against_normal(pulls, rate, 2, 5)

    return Job(partial(bvm.washout_curve, log, "Beta(2, 5)"), baseline, MONTE_CARLO)


def two_priors(arms):
    log = clicks(arms)

    def baseline():
        posteriors = [baselines.beta_posterior(*_totals(log), *x) for x in ((2, 50), (1, 1))]
        return baselines.monte_carlo(*posteriors, arms)

    return Job(partial(bvm.disagreement, log, "Beta(2, 50)", "Beta(1, 1)"), baseline, MONTE_CARLO)


def _sized(name, job, *sizes):
    return [Row(f"{name}, {arms:,} arms", partial(job, arms), arms == 80) for arms in sizes]


ROWS = [
    *_sized("`washout`, Bernoulli", rates, 2, 80, 1000, 10_000),
    Row("`washout`, Bernoulli, 2 arms, new hyperparameters each call", new_hyperparameters, True),
    *_sized("`washout`, Poisson", counts, 2, 1000),
    *_sized("`washout`, Gaussian", means, 2, 1000, 10_000),
    *_sized("`washout_curve`, 50 points", curve, 2, 80),
    *_sized("`disagreement`", two_priors, 2, 1000),
]
