"""Each figure as a row of panels, each panel one variable of one experiment."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from bvm_pymc.plots.curves import plot_study


class Panel(NamedTuple):
    experiment: str
    #: May use the Dataset's attributes, in braces.
    title: str
    label: str
    #: For `plot_study`.
    options: dict[str, Any]
    select: Callable[[xr.Dataset], xr.Dataset] = lambda runs: runs


def _tv(experiment: str, title: str) -> Panel:
    return Panel(experiment, title, "mean TV", {"yscale": "log"})


def _coverage(experiment: str, title: str, parameter: Any) -> Panel:
    return Panel(
        experiment,
        title,
        "coverage of the 95% credible interval",
        {"var_name": "coverage"},
        lambda runs: runs.sel(parameter=parameter),
    )


def _all_and_measured(curve: xr.Dataset) -> xr.Dataset:
    parts = [curve[["tv", "tv_error"]], curve[["tv_rest", "tv_rest_error"]]]
    parts[1] = parts[1].rename(tv_rest="tv", tv_rest_error="tv_error")
    return xr.concat(parts, pd.Index(["all", "those with a normal"], name="arms"))


def _by_smallest_eigenvalue(runs: xr.Dataset) -> xr.Dataset:
    smallest = runs.eigenvalue.isel(rank=0, drop=True)
    return runs.assign(smallest=smallest.assign_attrs(long_name="mean λmin"))


def _beside_normal(runs: xr.Dataset) -> xr.Dataset:
    density = runs.z_density.isel(step=-1, parameter=0).reset_coords(drop=True)
    lines = [*density.transpose("β", "z").values, stats.norm.pdf(density.z)]
    labels = [*(f"β = {beta:g}" for beta in runs["β"].values), "standard normal"]
    z = density.z.assign_attrs(long_name="(MLE − truth) / standard error")
    return xr.Dataset({"density": (("law", "z"), lines)}, {"law": labels, "z": z})


def _growth(runs: xr.Dataset) -> xr.Dataset:
    smallest, largest = (runs.eigenvalue.isel(rank=x, drop=True) for x in (0, -1))
    rate = np.sqrt(runs.step) * np.log(runs.step) ** runs["α"]
    return runs.assign(scaled=smallest / rate, condition=np.log(largest) / smallest)


_BY_MARGIN = {"x": "margin", "xscale": "linear"}
_BATCHED = "Batched Thompson sampling"

FIGURES: dict[str, list[Panel]] = {
    "figure1": [_tv("ucb_gaussian", "UCB, Gaussian arms"), _tv("linucb", "LinUCB")],
    "figure2": [
        _tv("ucb_bernoulli", "UCB, Bernoulli arms"),
        _tv("ucb_poisson", "UCB, Poisson arms"),
    ],
    "figure3": [
        Panel("batched", _BATCHED, "mean TV", _BY_MARGIN),
        Panel(
            "batched",
            _BATCHED,
            "coverage of the margin's 95% interval",
            {"var_name": "contrast_coverage", **_BY_MARGIN},
        ),
        _tv("ncec", "NCEC on LQR"),
    ],
    "figure4": [
        Panel("open_bandit", "{source}", "TV", {}, _all_and_measured),
    ],
    "figure5": [
        _coverage("linucb", "LinUCB, first coefficient", "0:x0"),
        _coverage("ncec", "NCEC, first entry of A", "0:x0"),
    ],
    "figure6": [
        _coverage(f"ucb_{family.lower()}", f"UCB, first {family} arm", 0)
        for family in ("Gaussian", "Bernoulli", "Poisson")
    ],
    "corollary1": [
        _tv("corollary1", "By step"),
        Panel(
            "corollary1",
            "By information",
            "mean TV",
            {"x": "smallest", "yscale": "log"},
            _by_smallest_eigenvalue,
        ),
    ],
    "proposition2": [
        _tv("proposition2", "Autoregression: washout"),
        Panel(
            "proposition2",
            "The MLE at step {horizon:,}",
            "density",
            {"var_name": "density", "x": "z", "xscale": "linear"},
            _beside_normal,
        ),
        Panel(
            "proposition2", "Lai and Wei's stability", "instability", {"var_name": "instability"}
        ),
    ],
    "proposition3": [
        Panel(
            "proposition3",
            "NCEC: the growth of λmin",
            "mean λmin / (√t lnᵅ t)",
            {"var_name": "scaled"},
            _growth,
        ),
        Panel(
            "proposition3",
            "Theorem 1's condition",
            "ln(mean λmax) / mean λmin",
            {"var_name": "condition", "yscale": "log"},
            _growth,
        ),
    ],
    "conditions": [_tv("broken_conditions", "Where conditions fail")],
}


def draw(panels: list[Panel], results: Mapping[str, xr.Dataset]) -> Figure:
    """Return the figure, apart from pyplot, so that it needs no display."""
    figure = Figure(figsize=(6.2 * len(panels), 4), layout="constrained")
    for part, panel in zip(
        figure.subfigures(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        runs, axes = results[panel.experiment], part.subplots()
        plot_study(panel.select(runs), target=axes, backend="matplotlib", **panel.options)
        axes.set_ylabel(panel.label)
        axes.set_title(panel.title.format(**runs.attrs), parse_math=False)
        axes.grid(alpha=0.25)
    return figure
