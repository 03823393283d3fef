"""Where `fit` starts its chains, and how it stops."""

import signal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.inference import starts
from tests.helpers import bandit

QUIET = {"progressbar": False, "random_seed": 0}
LOG = bandit([30] * 3, [78, 78, 54], "gaussian", sigma=1)


def bounded_below(dims):
    theta = pm.Normal("theta", 0, 3, dims=dims)
    pm.Potential("bound", pt.switch(theta < 1.5, -np.inf, 0))
    return theta


# One test, so that one process compiles the model.
def test_a_prior_with_no_density_at_its_centre_is_sampled_whole_or_not_at_all(monkeypatch):
    theta = bvm.fit(LOG, bounded_below, **QUIET)["posterior"]["theta"].values.reshape(-1, 3)
    precision = 30 + 1 / 9
    mean, sd = np.array([78, 78, 54]) / precision, precision**-0.5
    levels = stats.truncnorm((1.5 - mean) / sd, np.inf, mean, sd).cdf(theta)
    assert all(stats.kstest(column, "uniform").statistic < 0.05 for column in levels.T)

    pressed = []

    def press_ctrl_c(chains):
        if not pressed and any(chain.finished_draws for chain in chains):
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        bvm.fit(LOG, bounded_below, tune=10**5, progress_callback=press_ctrl_c, **QUIET)

    monkeypatch.setattr(starts, "_TRIED", 4)
    monkeypatch.setattr(starts, "can_start", lambda *_: False)
    with pytest.raises(bvm.PriorError, match="no point to start from"):
        bvm.fit(LOG, bounded_below, target_accept=0.9, **QUIET)
