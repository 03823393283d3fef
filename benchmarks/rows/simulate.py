"""One trajectory under each policy, beside a loop in NumPy or MABWiser."""

from functools import partial

import numpy as np

import bvm_pymc as bvm
from benchmarks import by_hand
from benchmarks.harness import Job, Row
from benchmarks.inputs import true_effects, true_means

simulate = partial(bvm.simulate, random_seed=1)


def bandit(policy, arms, horizon, baseline=None, **options):
    rates = true_means(arms)
    run = partial(simulate, bvm.Bandit(rates, "bernoulli"), policy, horizon=horizon, **options)
    if isinstance(baseline, str):
        return Job(run, partial(by_hand.mabwiser, baseline, rates, horizon), "MABWiser")
    return Job(run, baseline and partial(by_hand.clicks, rates, baseline, horizon), "NumPy")


def batched(policy, arms, batches):
    rates, size = true_means(arms), 20 * arms
    environment = bvm.BatchedBandit(rates, "bernoulli", batch_size=size)
    run = partial(simulate, environment, policy, horizon=size * batches)
    return Job(run, partial(by_hand.batched_clicks, rates, size, batches), "NumPy")


def contextual(policy, arms, width, horizon, library=None):
    theta = true_effects(arms, width)
    run = partial(simulate, bvm.ContextualBandit(theta), policy, horizon=horizon)
    if library:
        return Job(run, partial(by_hand.mabwiser, library, theta, horizon), "MABWiser")
    return Job(run, partial(by_hand.linucb, theta, horizon), "NumPy")


def control(states, horizon):
    a, b = np.eye(states, k=1) * 0.7, np.eye(states)
    run = partial(simulate, bvm.LQR(a, b), "ncec", horizon=horizon)
    return Job(run, partial(by_hand.ncec, a, b, horizon), "SciPy")


def _row(name, prepare, *arguments, quick=False, **options):
    return Row(name, partial(prepare, *arguments, **options), quick)


ROWS = [
    _row("UCB, 2 arms, 1,000 steps", bandit, "ucb", 2, 1000, by_hand.ucb),
    _row("UCB, 2 arms, 1,000 steps, beside a library", bandit, "ucb", 2, 1000, "UCB1"),
    _row("UCB, 7 arms, 100,000 steps", bandit, "ucb", 7, 10**5, by_hand.ucb, quick=True),
    _row("UCB, 10,000 arms, 30,000 steps", bandit, "ucb", 10**4, 30_000, by_hand.ucb),
    _row("Thompson, 80 arms, 2,000 steps", bandit, "thompson", 80, 2000, "ThompsonSampling"),
    _row(
        "the same without propensities",
        bandit,
        "thompson",
        80,
        2000,
        by_hand.thompson,
        propensities=False,
    ),
    _row("ε-greedy, 30 arms, 2,000 steps", bandit, "epsilon_greedy", 30, 2000, "EpsilonGreedy"),
    _row("Thompson, 80 arms, 100 batches", batched, "thompson", 80, 100),
    _row("exploration sampling, 10,000 arms, 2 batches", batched, "exploration_sampling", 10**4, 2),
    _row("LinUCB, 3 arms, 2 covariates, 20,000 steps", contextual, "linucb", 3, 2, 20_000),
    _row("LinUCB, 5 arms, 100 covariates, 5,000 steps", contextual, "linucb", 5, 100, 5000),
    _row(
        "linear Thompson, 9 arms, 12 covariates, 2,000 steps",
        contextual,
        "linear_thompson",
        9,
        12,
        2000,
        "LinTS",
    ),
    _row("NCEC, 6 states, 1,000 steps", control, 6, 1000),
]
