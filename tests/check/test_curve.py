import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bvm_pymc as bvm
from bvm_pymc.cli import main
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


@pytest.fixture
def many_arms():
    rng = np.random.default_rng(0)
    views = rng.integers(2, 12, (5, 30)) * 4 ** np.arange(3, 8)[:, None]
    day, arm = np.indices(views.shape).reshape(2, -1)
    clicks = rng.binomial(views, 0.02).ravel()
    return pd.DataFrame({"day": day, "arm": arm, "n": views.ravel(), "y": clicks})


DAILY = {"reward": "y", "arm": "arm", "trials": "n", "time": "day", "family": "bernoulli"}


@pytest.mark.parametrize("prior", ["Beta(0.5, 0.5)", "Beta(30, 2000)", "Uniform(0.015, 0.03)"])
def test_errors_hold_on_many_arms(many_arms, prior):
    steps = many_arms.groupby("day")["n"].sum().cumsum().tolist()
    curve = bvm.washout_curve(bvm.read_log(many_arms, **DAILY), prior, checkpoints=steps).squeeze()
    for day, step in enumerate(steps):
        check = bvm.washout(bvm.read_log(many_arms[many_arms["day"] <= day], **DAILY), prior)
        point = curve.sel(step=step)
        assert point["verdict"] == check.verdict
        assert abs(point["tv"] - check.tv) <= point["tv_error"] < 1e-3
        np.testing.assert_allclose(point["marginal_tv"], check.summary()["tv"], atol=1e-5)
    assert point["tv_error"] == pytest.approx(check.tv_error)


def test_a_point_beside_the_threshold_keeps_its_verdict(many_arms):
    early = bvm.read_log(many_arms[many_arms["day"] <= 2], **DAILY)
    log, check = bvm.read_log(many_arms, **DAILY), bvm.washout(early, "Flat")
    for side, verdict in ((-2, "not yet normal"), (2, "washed out")):
        threshold = check.tv + side * check.tv_error
        steps = [early.steps, log.steps]
        curve = bvm.washout_curve(log, "Flat", checkpoints=steps, threshold=threshold)
        assert curve["verdict"][0, 0] == verdict


def test_the_command_adds_a_curve(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "log.csv")
    command = ["check", str(tmp_path / "log.csv"), "--reward", "y", "--arm", "arm", "--sigma", "1"]
    command += ["--prior", "Normal(0, 1)", "--threshold", "0.13", "--curve"]
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    curve = result["curve"]
    assert curve["step"] == list(range(6, 601, 6))
    assert curve["tv"][-1] == pytest.approx(result["tv"])
    start = curve["step"].index(curve["since"])
    assert set(curve["verdict"][start:]) == {"washed out"} != {curve["verdict"][start - 1]}

    assert main([*command, "4"]) == 0
    assert '"washed out" since 300 pulls, at 3 of 4 checkpoints' in capsys.readouterr().out
    assert main([*command, "10001"]) == 2
