"""Few effects matter: one global scale shrinks all, and a local scale lets each escape."""

import pymc as pm


def prior(dims):
    overall = pm.HalfCauchy("overall", 1)
    local = pm.HalfCauchy("local", 1, dims=dims)
    return overall * local * pm.Normal("standard", dims=dims)
