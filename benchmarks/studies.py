"""A UCB study beside plain NumPy; what other priors, policies and sizes cost; and Ctrl-C."""

import multiprocessing
import signal
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pymc as pm
from distributed import Client, LocalCluster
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


def horseshoe(dims):
    scale = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, dims=dims)
    return pm.Normal("theta", 0, scale, dims=dims)


study = partial(bvm.study, random_seed=1, progressbar=False)
full = partial(study, horizon=HORIZON, replicates=REPLICATES, checkpoints=CHECKPOINTS)
ucb = partial(full, bvm.Bandit(MEANS), "ucb", "Normal(0, 1)")


def seconds_and_megabytes(options):
    ucb(replicates=2)
    began = time.process_time()
    ucb(**options)
    seconds = time.process_time() - began
    # Unlike getrusage, this does not count the process that started this one.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, int(peak) / 1024


def sizes():
    print("CPU time and peak memory, each in a new process:")
    with tempfile.TemporaryDirectory() as folder:
        for name, options in {
            "the UCB study": {},
            "10 times the replicates": {"replicates": 10 * REPLICATES},
            "the same, with a store": {"replicates": 10 * REPLICATES, "store": f"{folder}/runs.nc"},
            "10 times the horizon": {"horizon": 10 * HORIZON},
            "a million short replicates": {"replicates": 10**6, "horizon": 100, "checkpoints": 10},
        }.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, megabytes = pool.apply(seconds_and_megabytes, (options,))
            print(f"  {name}: {seconds:.1f} s, {megabytes:.0f} MB")


def seconds_to_stop(run, after=10):
    began, main = time.perf_counter(), threading.get_ident()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(after, signal.pthread_kill, (main, signal.SIGINT)).start()
    try:
        run()
    except KeyboardInterrupt:
        return time.perf_counter() - began - after
    raise RuntimeError("The study ended before Ctrl-C.")


def interruptions():
    contextual = bvm.ContextualBandit(np.eye(2, 5))
    runs = {
        "a horizon of 1e9": partial(ucb, horizon=10**9),
        "a horseshoe": partial(study, contextual, "linucb", horseshoe, horizon=100),
    }
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": private}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        for name, run in runs.items():
            here, there = (seconds_to_stop(partial(run, client=x)) for x in (None, client))
            print(f"Ctrl-C with {name}: {here:.2f} s on threads, {there:.2f} s on a cluster")


def speed():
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
    # Compiling is nearly all that a tiny study costs.
    tiny = partial(full, bandit, own_ucb, normal, replicates=2, draws=2)
    (compiling, _), (again, _) = best_of(1, tiny), best_of(1, tiny)
    own, _ = best_of(2, lambda: full(bandit, own_ucb, normal))
    print(f"UCB as a plain function: {own / ours:.2f} times, after {compiling:.1f} s")
    print(f"  a later call starts in {again:.2f} s")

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
    speed()
    sizes()
    interruptions()
