import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bvm_pymc as bvm
from bvm_pymc.cli import main
from bvm_pymc.paper import experiments
from bvm_pymc.paper.figures import FIGURES, draw


def test_one_quick_figure_is_saved_with_its_datasets(tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path), "--figure", "3", "--quick"]) == 0
    names = ["batched.nc", "figure3.png", "ncec.nc"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert capsys.readouterr().out.count(str(tmp_path)) == 3
    runs = xr.load_dataset(tmp_path / "batched.nc")
    assert (runs.replicates, runs.format_version) == (10_000, 1)
    assert runs.tv.sel(margin=0.3).item() == pytest.approx(0.0009805, rel=0.1)
    assert xr.load_dataset(tmp_path / "ncec.nc").sizes["step"] >= 100


def test_every_figure_draws_each_of_its_designs(monkeypatch):
    def tiny(*design, full=bvm.study, **options):
        small = {"horizon": 20, "checkpoints": [10, 20]} if options["horizon"] < 20_000 else {}
        return full(*design, **options | small | {"replicates": 3})

    monkeypatch.setattr(bvm, "study", tiny)
    monkeypatch.setattr(experiments.RunSettings, "sized", lambda self, full: full // 1000)
    monkeypatch.setattr(
        bvm,
        "washout_curve",
        lambda log, prior, curve=bvm.washout_curve, **_: curve(log, prior, checkpoints=2),
    )
    results = {
        name: run(experiments.RunSettings()) for name, run in experiments.EXPERIMENTS.items()
    }
    figures = {name: draw(panels, results) for name, panels in FIGURES.items()}
    assert all(axes.lines for figure in figures.values() for axes in figure.axes)
    assert figures["figure4"].axes[0].get_title() == "Simulated click log"
    assert figures["figure1"].axes[1].get_title() == "LinUCB\n3 replicates"
    # Its legends differ in height.
    figures["figure2"].draw_without_rendering()
    left, right = (axes.get_position() for axes in figures["figure2"].axes)
    assert (left.y0, left.y1) == pytest.approx((right.y0, right.y1))
    curves = [line.get_ydata() for line in figures["figure2"].axes[1].lines[:5]]
    np.testing.assert_array_equal(curves, results["ucb_poisson"].tv)


def test_paper_runs_each_experiment_once(monkeypatch):
    calls = []
    monkeypatch.setitem(experiments.EXPERIMENTS, "batched", lambda x: calls.append(x) or "runs")
    paper = bvm.Paper(quick=True, random_seed=3)
    assert [paper.dataset("batched"), paper.dataset("batched")] == ["runs", "runs"]
    assert calls == [experiments.RunSettings(quick=True, random_seed=3)]
    with pytest.raises(bvm.InputError, match="no 'batch'"):
        paper.dataset("batch")


def test_figure_4_reads_the_users_log(tmp_path):
    rng = np.random.default_rng(0)
    times = pd.date_range("2019-11-24", periods=400, freq="s", tz="UTC")
    frame = pd.DataFrame({"timestamp": times, "item_id": rng.integers(3, size=400)})
    frame.assign(click=rng.integers(2, size=400)).to_csv(path := tmp_path / "all.csv")
    arguments = ["--out", str(tmp_path), "--figure", "4", "--quick", "--open-bandit", str(path)]
    assert main(["reproduce", *arguments]) == 0
    curve = xr.load_dataset(tmp_path / "open_bandit.nc")
    check = bvm.washout(bvm.read_log(path, reward="click", arm="item_id"), "Beta(1, 1)")
    assert (curve.source, curve.tv[-1]) == ("Open Bandit log (all.csv)", pytest.approx(check.tv))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--figure", "7"], "There is no 'figure7'"), (["--open-bandit", "none.csv"], "no file at")],
)
def test_bad_arguments_are_explained(arguments, message, tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path), *arguments]) == 2
    assert message in capsys.readouterr().err
