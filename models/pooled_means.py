"""Arms whose means are alike, by an amount that the data decide."""

import pymc as pm


def prior(dims):
    centre = pm.Normal("centre", 0, 1)
    spread = pm.HalfNormal("spread", 1)
    # Non-centred, which NUTS samples more easily. The check is the same either way.
    return centre + spread * pm.Normal("offset", dims=dims)
