"""Logs and priors whose TV is known from two unrelated SciPy computations."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from tests.helpers import bandit, linear, noisy_bandit


class Case(NamedTuple):
    log: Any
    prior: Any
    tv: float
    right_to: float
    scale: str = "mean"


# fmt: off
EIGHTY_PULLS = [
    100302, 677523, 72050, 68191, 3357, 110315, 277978, 80848, 66577, 35935, 39328, 1009000,
    216465, 12560, 264964, 106582, 6357, 369733, 35526, 99458, 241226, 317481, 276457, 294656,
    8394, 385833, 86619, 2195, 212522, 39608, 158333, 89991, 71880, 3146, 537997, 438284, 32880,
    26979, 6394, 19425, 21591, 2147, 71456, 154873, 216877, 74279, 154307, 51798, 24427, 34933,
    35105, 195803, 59779, 173642, 131145, 217846, 79305, 11771, 39976, 45711, 874142, 281105,
    136128, 189942, 7900, 98222, 42135, 105449, 802073, 42179, 13697, 23057, 30457, 63213, 150563,
    103895, 64612, 25232, 246261, 159576,
]
EIGHTY_TOTALS = [
    542, 3344, 385, 227, 13, 468, 924, 466, 485, 199, 221, 3820, 2618, 69, 956, 430, 26, 1155, 181,
    430, 1727, 2143, 613, 1488, 24, 2706, 453, 19, 789, 344, 1463, 343, 436, 8, 2653, 1497, 291,
    90, 34, 106, 90, 10, 311, 773, 739, 355, 739, 245, 111, 141, 199, 934, 293, 738, 595, 742, 484,
    52, 170, 222, 5135, 1265, 396, 1054, 41, 336, 249, 415, 2857, 229, 61, 116, 94, 512, 597, 335,
    358, 125, 1357, 717,
]
# fmt: on


def pooled_means(dims):
    return pm.Normal("theta", pm.Normal("mu", 0, 1), pm.HalfNormal("tau", 1), dims=dims)


def pooled_means_non_centred(dims):
    return pm.Normal("mu", 0, 1) + pm.HalfNormal("tau", 1) * pm.Normal("z", dims=dims)


def pooled_rates(dims):
    rate, weight = pm.Beta("rate", 1, 1), pm.LogNormal("weight", 3, 1)
    return pm.Beta("theta", rate * weight, (1 - rate) * weight, dims=dims)


def local_horseshoe(dims):
    return pm.Normal("theta", 0, 0.3 * pm.HalfCauchy("local", 1, dims=dims), dims=dims)


EXACT = {
    "normal": Case(
        bandit([30, 970], [-6.0, 397.7], "gaussian", sigma=1.0),
        pm.Normal.dist(0, 1),
        0.01637017,
        2e-07,
    ),
    "student-t": Case(
        bandit([30, 970], [-6.0, 397.7], "gaussian", sigma=1.0),
        pm.StudentT.dist(nu=3, mu=0, sigma=1),
        0.02087182,
        2e-07,
    ),
    "laplace-kink": Case(
        bandit([50, 200], [2.5, 60.0], "gaussian", sigma=1.0),
        pm.Laplace.dist(0, 0.2),
        0.2097292,
        2e-06,
    ),
    "two-modes": Case(
        bandit([25, 400], [15.5, 360.0], "gaussian", sigma=1.0),
        pm.Cauchy.dist(0, 0.01),
        0.629183,
        6e-06,
    ),
    "narrow-spike": Case(
        bandit([40, 90], [14.0, 45.0], "gaussian", sigma=1.0),
        pm.NormalMixture.dist(w=[0.5, 0.5], mu=[0, 0], sigma=[1e-5, 1]),
        0.369792,
        4e-06,
    ),
    "support-cuts-normal": Case(
        bandit([20, 300], [2.0, 285.0], "gaussian", sigma=1.0),
        pm.Uniform.dist(0, 1),
        0.457363,
        5e-06,
    ),
    "prior-far-from-data": Case(
        bandit([10, 10], [0.0, 2.0], "gaussian", sigma=1.0), pm.Normal.dist(50, 0.1), 1.0, 1e-05
    ),
    "tiny-distance": Case(
        bandit([4000000, 9000000], [40000.0, 180000.0], "gaussian", sigma=1.0),
        pm.StudentT.dist(nu=3, mu=0, sigma=1),
        4.433105e-06,
        4e-11,
    ),
    "large-units": Case(
        bandit([30, 970], [144000000.0, 5247700000.0], "gaussian", sigma=1000000.0),
        pm.Normal.dist(5e6, 1e6),
        0.01637017,
        2e-07,
    ),
    "unequal-noise": Case(
        bandit([15, 80, 600], [15.0, -32.0, 420.0], "gaussian", sigma=[0.5, 3.0, 1.0]),
        pm.Logistic.dist(0, 0.5),
        0.1207603,
        1e-06,
    ),
    "unknown-noise": Case(
        noisy_bandit([4, 60], [0.8, 0.35], [6.5, 48.0]), pm.Normal.dist(0, 5), 0.08549469, 9e-07
    ),
    "bernoulli-uniform": Case(
        bandit([60, 940], [17, 480], "bernoulli"), pm.Beta.dist(1, 1), 0.0347737, 3e-07
    ),
    "bernoulli-one-success": Case(
        bandit([200, 5000], [1, 31], "bernoulli"), pm.Beta.dist(0.5, 0.5), 0.2080874, 2e-06
    ),
    "bernoulli-logit-normal": Case(
        bandit([60, 940], [17, 480], "bernoulli"), pm.LogitNormal.dist(0, 1.5), 0.03382543, 3e-07
    ),
    "bernoulli-natural": Case(
        bandit([60, 940], [17, 480], "bernoulli"),
        pm.Normal.dist(0, 1.5),
        0.03304642,
        3e-07,
        "natural",
    ),
    "poisson-gamma": Case(
        bandit([6, 994], [4, 2011], "poisson"), pm.Gamma.dist(alpha=1, beta=1), 0.1023165, 1e-06
    ),
    "poisson-natural": Case(
        bandit([25, 500], [22, 1003], "poisson"),
        pm.StudentT.dist(nu=3, mu=0, sigma=1),
        0.02962269,
        3e-07,
        "natural",
    ),
    "exponential": Case(
        bandit([18, 300], [31.5, 702.0], "exponential"), pm.LogNormal.dist(0, 1), 0.1027552, 1e-06
    ),
    "eighty-arms": Case(bandit(EIGHTY_PULLS, EIGHTY_TOTALS), pm.Beta.dist(1, 1), 0.3891641, 4e-06),
    "linear-normal": Case(
        linear(
            [
                [83.864, 28.584, 30.604, 40.57, 31.267, 35.823],
                [28.584, 76.029, 25.983, 36.293, 23.61, 40.288],
                [30.604, 25.983, 79.395, 15.762, 11.897, 28.663],
                [40.57, 36.293, 15.762, 100.973, 17.325, 31.914],
                [31.267, 23.61, 11.897, 17.325, 63.832, 23.457],
                [35.823, 40.288, 28.663, 31.914, 23.457, 82.624],
            ],
            [-0.098, 0.04, -0.142, 0.431, 0.217, -0.245],
        ),
        pm.Normal.dist(0, 1),
        0.03264767,
        3e-07,
    ),
    "correlated-normal-prior": Case(
        bandit([12, 40, 300], [6.0, -4.0, 240.0], "gaussian", sigma=1.0),
        pm.MvNormal.dist(np.zeros(3), cov=0.2 * np.eye(3) + 0.8),
        0.1676556,
        2e-06,
    ),
}

JOINT = {
    "linear-student-t": Case(
        linear([[40, 36], [36, 45]], [0.8, -0.5]),
        pm.StudentT.dist(nu=3, mu=0, sigma=1),
        0.1481035,
        1e-06,
    ),
    "linear-ill-conditioned": Case(
        linear([[1000000010.0, 999999990.0], [999999990.0, 1000000010.0]], [1.0, 0.2]),
        pm.Laplace.dist(0, 1),
        0.01249332,
        1e-07,
    ),
    "multivariate-t-prior": Case(
        bandit([10, 25], [11.0, -7.5], "gaussian", sigma=1.0),
        pm.MvStudentT.dist(nu=4, mu=np.zeros(2), scale=[[1, 0.7], [0.7, 1]]),
        0.2710242,
        3e-06,
    ),
}

HIERARCHICAL = {
    "pooled-normal": Case(
        bandit(
            [12, 30, 55, 20, 400, 9, 150, 70],
            [1.2, 16.5, -16.5, 18.0, 400.0, -5.4, 112.5, 28.0],
            "gaussian",
            sigma=1.0,
        ),
        pooled_means,
        0.3733886,
        0.0001,
    ),
    "pooled-normal-non-centred": Case(
        bandit(
            [12, 30, 55, 20, 400, 9, 150, 70],
            [1.2, 16.5, -16.5, 18.0, 400.0, -5.4, 112.5, 28.0],
            "gaussian",
            sigma=1.0,
        ),
        pooled_means_non_centred,
        0.3733886,
        0.0001,
    ),
    "pooled-beta": Case(
        bandit([120, 800, 60, 2500, 340, 90], [9, 96, 3, 410, 37, 14], "bernoulli"),
        pooled_rates,
        0.4837195,
        0.0001,
    ),
    "horseshoe": Case(
        bandit([40, 100, 25, 400], [2.0, 90.0, -7.5, 8.0], "gaussian", sigma=1.0),
        local_horseshoe,
        0.4370655,
        4e-06,
    ),
}
