"""A logistic contextual bandit, written by hand. Run it to sample and check simulated clicks."""

import numpy as np
import pymc as pm

import bvm_pymc as bvm


def build(arm, context, click):
    coords = {"arm": np.unique(arm), "covariate": ["intercept", "context"]}
    with pm.Model(coords=coords) as model:
        weights = pm.StudentT("weights", nu=3, mu=0, sigma=2.5, dims=("arm", "covariate"))
        pm.Bernoulli("click", logit_p=weights[arm, 0] + weights[arm, 1] * context, observed=click)
    return model


def main():
    rng = np.random.default_rng(0)
    context = rng.normal(size=400)
    # A policy that has learnt to prefer arm 1 when the context is positive.
    arm = rng.binomial(1, np.where(context > 0, 0.8, 0.2))
    click = rng.binomial(1, 1 / (1 + np.exp(1 - np.where(arm, 1, -0.5) * context)))
    model = build(arm, context, click)
    check = bvm.tv_distance(pm.sample(model=model, random_seed=0), model=model)
    print(check)
    return check


if __name__ == "__main__":
    main()
