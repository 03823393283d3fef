import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bvm_pymc as bvm
from tests.helpers import open_bandit


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    columns = {"arm": rng.choice(["a", "b", "c"], 600), "x": rng.normal(size=600)}
    return pd.DataFrame(columns).assign(y=rng.poisson(1.5, 600), day=np.arange(600) // 100)


@pytest.mark.parametrize(
    ("settings", "prior"),
    [
        ({"family": "poisson"}, "Gamma(2, 1)"),
        ({}, "Cauchy(0, 1)"),
        ({"covariates": "x", "sigma": 1.2}, "Normal(0, 1)"),
    ],
)
def test_each_point_is_the_check_of_the_rows_so_far(frame, settings, prior):
    log = bvm.read_log(frame, reward="y", arm="arm", **settings)
    curve = bvm.washout_curve(log, {"mine": prior}, checkpoints=[1, 45, 600]).sel(prior="mine")
    assert (curve["tv"][0], curve["verdict"][0]) == (1, "no normal")
    for step in (45, 600):
        check = bvm.washout(bvm.read_log(frame[:step], reward="y", arm="arm", **settings), prior)
        point = curve.sel(step=step)
        assert [point["tv"], point["prior_effect"]] == pytest.approx([check.tv, check.prior_effect])
        assert point["verdict"] == check.verdict
        np.testing.assert_allclose(point["marginal_tv"], check.summary()["tv"])


def test_rows_of_one_day_stay_together_in_any_order(frame):
    daily = frame.groupby(["day", "arm"])["y"].agg(["sum", "size"]).reset_index()
    settings = {"arm": "arm", "time": "day", "family": "poisson"}
    expected = bvm.washout_curve(bvm.read_log(frame, reward="y", **settings), "Gamma(2, 1)")
    assert list(expected["step"]) == [100, 200, 300, 400, 500, 600]
    for log in (
        bvm.read_log(frame[::-1], reward="y", **settings),
        bvm.read_log(frame.sample(frac=1, random_state=0), reward="y", **settings),
        bvm.read_log(daily, reward="sum", trials="size", **settings),
    ):
        xr.testing.assert_identical(bvm.washout_curve(log, "Gamma(2, 1)"), expected)


def test_a_curve_survives_netcdf(tmp_path):
    curve = bvm.washout_curve(open_bandit(), {"flat": "Beta(1, 1)", "low": "Beta(1, 200)"})
    assert curve["tv"].dims == ("prior", "step")
    assert curve["tv_rest"].sel(prior="flat")[-1] == pytest.approx(0.97621, abs=5e-5)
    curve.to_netcdf(tmp_path / "curve.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "curve.nc"), curve)


@pytest.mark.parametrize("checkpoints", [0, [], [1.5], [601], "ten", [[1]]])
def test_bad_checkpoints(frame, checkpoints):
    with pytest.raises(bvm.InputError, match="heckpoint"):
        bvm.washout_curve(
            bvm.read_log(frame, reward="y", arm="arm"), "Flat", checkpoints=checkpoints
        )


def test_priors_named_like_the_arms_are_ambiguous(frame):
    with pytest.raises(bvm.PriorError, match="PerArm"):
        bvm.washout_curve(bvm.read_log(frame, reward="y", arm="arm"), dict.fromkeys("abc", "Flat"))
