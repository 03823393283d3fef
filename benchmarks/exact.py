"""`washout` on independent arms, beside the paper's Monte Carlo estimator in NumPy and SciPy."""

import itertools
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from timing import best_of

import bvm_pymc as bvm

DRAWS = 10_000


def click_log(arms, rng):
    # More pulls with more arms keep the joint TV away from 1, where a shortcut applies.
    pulls = np.round(rng.lognormal(np.log(1500 * arms), 1, arms)) + 2000
    clicks = rng.binomial(pulls.astype(int), rng.uniform(0.003, 0.01, arms))
    frame = pd.DataFrame({"arm": range(arms), "pulls": pulls, "clicks": clicks})
    log = bvm.read_log(frame, reward="clicks", arm="arm", trials="pulls", family="bernoulli")
    return log, pulls, clicks


def monte_carlo(pulls, clicks, rng):
    """E_p (1 − q/p)₊ under a Beta(2, 50) prior, with three standard errors."""
    posterior = stats.beta(2 + clicks, 50 + pulls - clicks)
    rate = clicks / pulls
    normal = stats.norm(rate, np.sqrt(rate * (1 - rate) / pulls))
    draws = posterior.rvs((DRAWS, len(pulls)), random_state=rng)
    terms = -np.expm1(np.minimum((normal.logpdf(draws) - posterior.logpdf(draws)).sum(axis=1), 0))
    return terms.mean(), 3 * terms.std() / np.sqrt(DRAWS)


def main():
    rng = np.random.default_rng(1)
    print("arms      ms   ms/arm  tv       error    Monte Carlo: ms  tv ± error    at equal error")
    for arms in (2, 10, 80, 1000, 10_000):
        log, pulls, clicks = click_log(arms, rng)
        seconds, check = best_of(5 if arms < 1000 else 2, partial(bvm.washout, log, "Beta(2, 50)"))
        line = f"{arms:<6}{1e3 * seconds:6.0f}{1e3 * seconds / arms:8.2f}   "
        line += f"{check.tv:.5f}  {check.tv_error:.0e}"
        if arms <= 1000:
            slow, (tv, error) = best_of(2, partial(monte_carlo, pulls, clicks, rng))
            # Monte Carlo time grows with the inverse square of its error.
            ratio = slow * (error / check.tv_error) ** 2 / seconds
            line += f"{1e3 * slow:19.0f}  {tv:.3f} ± {error:.3f} {ratio:12,.0f}x"
        print(line)

    log, _, _ = click_log(2, rng)
    alphas = itertools.count(2.5)
    seconds, _ = best_of(9, lambda: bvm.washout(log, pm.Beta.dist(next(alphas), 50)))
    print(f"2 arms, new hyperparameters on every call: {1e3 * seconds:.0f} ms")

    command = [sys.executable, "-m", "bvm_pymc", "check", "--prior", "Beta(1, 1)"]
    command += [Path(__file__).parents[1] / "data/open_bandit_daily.csv", "--arm", "item"]
    command += ["--reward", "clicks", "--trials", "impressions", "--family", "bernoulli"]
    seconds, _ = best_of(2, partial(subprocess.run, command, check=True, capture_output=True))
    print(f"bvm check on 80 arms, second run: {seconds:.1f} s")


if __name__ == "__main__":
    main()
