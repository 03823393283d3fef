"""Priors with transforms, ridges, atoms and funnels, whose TV is known from SciPy computations."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ordered

from tests.cases import Case
from tests.helpers import bandit

JOINT, HIERARCHICAL = 1e-3, 5e-3
DOSES, PAIR = bandit([120, 90, 110], [24, 23, 36]), bandit([400, 900], [40, 117])
CLUSTERS = bandit([10_000] * 6, [500, 510, 495, 2000, 2030, 1980])


def means(*totals, pulls=(30, 20)):
    return bandit(pulls, totals, "gaussian", sigma=1)


def odds_lifts(dims):
    baseline, lifts = pm.Normal("baseline", -1.4, 1), pm.Normal("lifts", 0, 0.5, shape=2)
    return pt.sigmoid(pt.concatenate([baseline[None], baseline + lifts]))


def zero_sum(dims):
    return pt.sigmoid(pm.Normal("mean", -1, 1) + pm.ZeroSumNormal("effects", 0.5, dims=dims))


def half_difference(dims):
    difference = pm.StudentT("difference", 3, sigma=0.3)
    return pt.sigmoid(pm.Normal("mean", -2, 1) + difference * np.array([-0.5, 0.5]))


def ordered_doses(dims):
    return pt.sigmoid(pm.Normal("logits", 0, 1.5, dims=dims, transform=ordered))


def dirichlet_steps(dims):
    return pt.cumsum(pm.Dirichlet("steps", [2.0, 1, 1, 4]))[:-1]


def gamma_odds(dims):
    odds = pm.Gamma("odds", 2, 10, dims=dims)
    return odds / (odds + 1)


def spiked_lift(dims):
    control, lift = pm.Beta("control", 1, 1), pm.NormalMixture("lift", [0.5] * 2, 0, [1e-6, 0.05])
    return pt.stack([control, control * pt.exp(lift)])


def with_lift(lift):
    def prior(dims):
        control = pm.Normal("control")
        return pt.stack([control, control + lift()])

    return prior


def masked_control(dims):
    control = pm.Normal("control")
    others = pm.StudentT("others", 3, mu=control, sigma=0.3, dims=dims)
    return pt.where([True, False], control, others)


def vague_spread(dims):
    return pm.Normal("theta", pm.Normal("mean", 0, 2), pm.Gamma("sd", 0.01, 0.01), dims=dims)


def heavy_tails(dims):
    return pm.StudentT("theta", 4, mu=pm.Normal("mean", 0, 10), sigma=0.05, dims=dims)


def spiked_spread(dims):
    log_sd = pm.NormalMixture("log_sd", [0.05, 0.95], [-4, 0], [0.02, 0.5])
    return pm.Normal("theta", pm.Normal("mean", -1, 1), pt.exp(log_sd), dims=dims)


def beta_binomial(dims):
    mean, weight = pm.Beta("mean", 1, 1), pm.Pareto("weight", 0.5, 1)
    return pm.Beta("theta", weight * mean, weight * (1 - mean), dims=dims)


def funnel_with_a_potential(dims):
    theta = pm.Normal("theta", pm.Normal("mean"), pm.HalfNormal("sd"), dims=dims)
    pm.Potential("zero", 0 * theta.sum())
    return theta


_JOINT = {
    "odds lifts": Case(DOSES, odds_lifts, 0.31446, 0.0001),
    "zero sum": Case(DOSES, zero_sum, 0.16234, 0.00025),
    "half difference": Case(PAIR, half_difference, 0.19424, 0.00015),
    "ordered doses": Case(DOSES, ordered_doses, 0.31292, 0.0001),
    "Dirichlet steps": Case(DOSES, dirichlet_steps, 0.32913, 0.0001),
    "Gamma odds": Case(PAIR, gamma_odds, 0.05022, 0.00018),
}
_HIERARCHICAL = {
    "spiked lift": Case(bandit([10**6] * 2, [50_000, 50_500]), spiked_lift, 0.6937, 0.0002),
    "no harm": Case(
        means(3.0, 7.0), with_lift(lambda: pt.maximum(pm.Normal("lift", 0, 0.5), 0)), 0.4905, 0.0012
    ),
    "masked control": Case(means(3.0, 7.0), masked_control, 0.221, 0.0002),
    "vague lift": Case(
        means(3.0, 16.0), with_lift(lambda: pm.Gamma("lift", 1e-3, 1e-3)), 0.9722, 0.0002
    ),
    "vague spread": Case(bandit([100] * 3, [20, 30, 42]), vague_spread, 0.7541, 0.0005, "natural"),
    "two clusters": Case(CLUSTERS, heavy_tails, 0.1483, 0.0002, "natural"),
    "spiked spread": Case(
        bandit([100] * 3, [25, 27, 24]), spiked_spread, 0.4012, 0.0002, "natural"
    ),
    "beta-binomial": Case(bandit([10_000] * 3, [200, 216, 191]), beta_binomial, 0.2779, 0.002),
    "funnel": Case(means(0.0, 11, -7, 2, 5, pulls=[100] * 5), funnel_with_a_potential, 0.6, 0.001),
}
#: Each case, with the error that it is allowed.
CASES = {name: (case, JOINT) for name, case in _JOINT.items()}
CASES |= {name: (case, HIERARCHICAL) for name, case in _HIERARCHICAL.items()}
