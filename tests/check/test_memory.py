import gc
import runpy
import weakref

import pytest

import bvm_pymc as bvm
from bvm_pymc.check import curve
from tests.helpers import ROOT, bandit


@pytest.mark.parametrize(
    ("model", "settings"),
    [("pooled_rates", {}), ("pooled_means", {"family": "gaussian", "sigma": 1})],
)
def test_a_curve_frees_each_posterior_before_the_next(model, settings, monkeypatch):
    compare, posteriors = curve.compare, []

    def recorded(*arguments):
        assert not any(posterior() for posterior in posteriors)
        comparison = compare(*arguments)
        posteriors.append(weakref.ref(comparison._posterior))
        return comparison

    monkeypatch.setattr(curve, "compare", recorded)
    prior = runpy.run_path(ROOT / f"models/{model}.py")["prior"]
    log = bandit([50, 50], [10, 20], **settings)
    # Large arrays are too few to set off a collection.
    gc.disable()
    try:
        bvm.washout_curve(log, prior, checkpoints=[50, 100])
    finally:
        gc.enable()
    assert len(posteriors) == 2
