"""A UCB study beside plain NumPy doing the same work, and what other priors and policies cost."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special
from timing import best_of

import bvm_pymc as bvm

MEANS, HORIZON, REPLICATES, CHECKPOINTS = np.array([0, 0.2]), 10_000, 10_000, 100


def pull_any(index, count, total, rng):
    arm, replicate = index.argmax(axis=0), np.arange(REPLICATES)
    count[arm, replicate] += 1
    total[arm, replicate] += rng.normal(MEANS[arm])


def pull_one_of_two(index, count, total, rng):
    """Tuned for two arms: no argmax and no indexing."""
    second = index[1] > index[0]
    reward = np.where(second, MEANS[1], MEANS[0]) + rng.standard_normal(REPLICATES)
    for arm, pulled in enumerate([~second, second]):
        count[arm] += pulled
        total[arm] += pulled * reward


def in_numpy(pull):
    """Vectorised over replicates. At each checkpoint: TV from one posterior draw, and coverage."""
    rng, count = np.random.default_rng(1), np.ones((2, REPLICATES))
    total, found = MEANS[:, None] + rng.standard_normal(count.shape), []
    for step in range(3, HORIZON + 1):
        pull(total / count + np.sqrt(2 * np.log(step) / count), count, total, rng)
        if step % (HORIZON // CHECKPOINTS) == 0:
            scores, precision = rng.standard_normal(count.shape), count + 1
            theta = total / precision + scores / np.sqrt(precision)
            logs = np.log(count / precision) + scores**2 - count * (theta - total / count) ** 2
            tv = -np.expm1(np.minimum(logs.sum(axis=0) / 2, 0))
            below = special.ndtr((MEANS[:, None] - total / precision) * np.sqrt(precision))
            coverage = np.mean(np.abs(below - 0.5) < 0.475, axis=1)
            found.append([tv.mean(), tv.std() / np.sqrt(REPLICATES), *coverage])
    return np.transpose(found)


def own_ucb(history, rng):
    best, highest = 0, -np.inf
    for arm in range(len(history.count)):
        if history.count[arm] == 0:
            return arm
        index = history.mean[arm] + np.sqrt(2 * np.log(history.step + 1) / history.count[arm])
        if index > highest:
            best, highest = arm, index
    return best


def pooled(dims):
    return pm.Normal("theta", pm.Normal("mu", 0, 1), pm.HalfNormal("tau", 0.5), dims=dims)


def pooled_rates(dims):
    mean, size = pm.Beta("mean", 2, 2), pm.Gamma("size", 2, 0.1)
    return pm.Beta("theta", mean * size, (1 - mean) * size, dims=dims)


def main():
    study = partial(bvm.study, random_seed=1, progressbar=False)
    full = partial(study, horizon=HORIZON, replicates=REPLICATES, checkpoints=CHECKPOINTS)
    bandit, normal = bvm.Bandit(MEANS), "Normal(0, 1)"
    plain, (tv, tv_se, *_) = best_of(1, partial(in_numpy, pull_any))
    tuned, _ = best_of(1, partial(in_numpy, pull_one_of_two))
    # The first run of each compiles, so the better of several leaves that out.
    ours, runs = best_of(3, lambda: full(bandit, bvm.UCB(), normal))
    print(f"UCB study: {ours:.2f} s; plain NumPy {plain:.2f} s, {plain / ours:.1f} times as long")
    print(f"  NumPy tuned for two arms: {tuned:.2f} s, {tuned / ours:.1f} times as long")
    print(f"  TV over NumPy's: {np.median(runs.tv / tv):.2f}", end="")
    print(f"; standard error over NumPy's: {np.median(runs.tv_se / tv_se):.2f}")
    student, _ = best_of(2, lambda: full(bandit, bvm.UCB(), "StudentT(nu=3, mu=0, sigma=1)"))
    print(f"Student-t prior: {student / ours:.2f} times the conjugate study")
    own, _ = best_of(1, lambda: full(bandit, own_ucb, normal))
    # A function is compiled for each study, which is nearly all that a tiny study costs.
    compiling, _ = best_of(1, lambda: full(bandit, own_ucb, normal, replicates=2, draws=2))
    print(f"UCB as a plain function: {(own - compiling) / ours:.2f} times, after {compiling:.1f} s")

    small = partial(study, horizon=1000, replicates=1000, checkpoints=[100, 300, 1000])
    spike = pm.NormalMixture.dist(w=[0.5, 0.5], mu=[0, 0], sigma=[0.01, 1])
    print("1,000 replicates of 1,000 steps, at 3 checkpoints:")
    for name, environment, prior in [
        ("normal", bandit, normal),
        ("spike and slab", bandit, spike),
        ("pooled normal", bandit, pooled),
        ("pooled beta", bvm.Bandit([0.3, 0.5], "bernoulli"), pooled_rates),
    ]:
        seconds, _ = best_of(2, partial(small, environment, bvm.UCB(), prior))
        print(f"  {name}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
