"""`washout` and `fit` for each kind of prior, beside `pm.sample` on the rows.

Every figure is from a second call, once compiled.
"""

import logging
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bvm_pymc as bvm

ROWS = 10_000
MODELS = Path(__file__).parents[1] / "models"


def second_call(function):
    function()
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def bandit(arms, family, rng):
    arm = rng.choice(arms, ROWS, p=rng.dirichlet(np.full(arms, 20)))
    if family == "bernoulli":
        reward = rng.binomial(1, rng.beta(3, 6, arms)[arm])
    else:
        reward = rng.normal(rng.normal(0, 0.5, arms)[arm])
    frame, sigma = pd.DataFrame({"arm": arm, "y": reward}), 1 if family == "gaussian" else None
    return bvm.read_log(frame, reward="y", arm="arm", family=family, sigma=sigma)


def linear(width, rng, rows=ROWS):
    x = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1))
    effects = rng.normal(size=width) * (np.arange(width) % 3 > 0)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ effects + rng.normal(size=rows))
    return bvm.read_log(frame, reward="y", covariates=list(frame)[:-1], sigma=1)


def sample_rows(log, prior):
    with pm.Model(coords={"parameter": log.parameters}):
        theta = prior(("parameter",))
        mean = theta[log.block] if log.covariates is None else log.covariates @ theta
        if log.family.has_sigma:
            pm.Normal("y", mean, 1, observed=log.reward)
        else:
            pm.Bernoulli("y", mean, observed=log.reward)
        return pm.sample(chains=4, progressbar=False, quiet=True, random_seed=0)


def each(distribution, *args):
    return lambda dims: distribution("theta", *args, dims=dims)


def main():
    logging.disable(logging.ERROR)
    rng = np.random.default_rng(7)

    def model(name):
        return runpy.run_path(str(MODELS / f"{name}.py"))["prior"]

    spike = each(pm.NormalMixture, [0.5, 0.5], [0, 0], [0.001, 1])
    cases = {
        "Beta, 10 arms": (bandit(10, "bernoulli", rng), each(pm.Beta, 2, 3)),
        "Student-t, 10 arms": (bandit(10, "gaussian", rng), each(pm.StudentT, 3)),
        "normal, 20 coefficients": (linear(20, rng), each(pm.Normal, 0, 1)),
        "Student-t, 20 coefficients": (linear(20, rng), each(pm.StudentT, 3)),
        "spike and slab, 10 coefficients": (linear(10, rng), spike),
        "pooled means, 80 arms": (bandit(80, "gaussian", rng), model("pooled_means")),
        "pooled rates, 80 arms": (bandit(80, "bernoulli", rng), model("pooled_rates")),
        # On 10,000 rows pm.sample needs minutes for this one.
        "horseshoe, 10 coefficients": (linear(10, rng, rows=500), model("horseshoe")),
    }
    ratios = []
    print(f"{'prior':33}washout s  tv_error  pm.sample s   ratio")
    for name, (log, prior) in cases.items():
        own, check = second_call(partial(bvm.washout, log, prior))
        theirs, _ = second_call(partial(sample_rows, log, prior))
        ratios.append(theirs / own)
        print(
            f"{name:33}{own:9.2f}{check.tv_error:10.0e}{theirs:13.1f}{ratios[-1]:8.1f}", flush=True
        )
        if len(ratios) == 1:
            fitted, _ = second_call(partial(bvm.fit, log, prior, progressbar=False))
            print(f"{'  the same with fit':33}{fitted:9.2f}{theirs:23.1f}{theirs / fitted:8.1f}")
    print(f"median ratio: {np.median(ratios):.0f}")


if __name__ == "__main__":
    main()
