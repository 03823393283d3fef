"""Arms whose rates are alike: a common rate, worth an unknown number of pulls."""

import pymc as pm


def prior(dims):
    rate = pm.Beta("rate", 1, 1)
    pulls = pm.LogNormal("pulls", 3, 1)
    return pm.Beta("theta", rate * pulls, (1 - rate) * pulls, dims=dims)
