"""Print what some priors give once the private names of PyMC and PyTensor have changed."""

import json
import pkgutil
from unittest import mock

import pymc as pm
import pytensor.tensor as pt

import bvm_pymc as bvm
from tests.helpers import bandit


def rounded(dims):
    return pt.round(pm.Normal("x", 0.5, 1, dims=dims))


def answers():
    rates, means = bandit([60, 90], [17, 48]), bandit([2, 2], [0.3, 0.1], "gaussian", sigma=1)
    calls = {
        "beta": (rates, "Beta(1, 1)"),
        "sharp": (rates, "Beta(1e7, 1e7)"),
        "mixture": (means, "NormalMixture([0.5, 0.5], [0, 1], [1, 2])"),
        "hurdle": (means, pm.HurdleGamma.dist(0.5, 2, 2)),
        "censored": (means, pm.Censored.dist(pm.Normal.dist(), 0, 1)),
        "rounded": (means, rounded),
    }
    found = {}
    for name, call in calls.items():
        try:
            found[name] = round(bvm.washout(*call).tv, 4)
        except (bvm.PriorError, ImportError) as error:
            found[name] = type(error).__name__
    return found


if __name__ == "__main__":
    # Without its cache, numba would compile every kernel again.
    import bvm_pymc.internals.numba

    # The libraries use the old names themselves, so these are hidden from the lookup alone.
    with mock.patch.object(pkgutil, "resolve_name", side_effect=AttributeError):
        import bvm_pymc.internals.pymc
        import bvm_pymc.internals.pytensor
    for number, kind in enumerate(bvm_pymc.internals.lookup.NAMES):
        kind.__name__ = f"Renamed{number}"
    print(json.dumps(answers()))
