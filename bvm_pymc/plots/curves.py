"""Curves with error bands, from a study or a washout curve."""

from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection, visuals

from bvm_pymc.errors import InputError
from bvm_pymc.wording import listed

#: Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes do so in print.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]


def plot_study(
    runs: xr.Dataset,
    var_name: str = "tv",
    *,
    x: str = "step",
    color: str | None = None,
    reference: float | None = None,
    xscale: str = "log",
    yscale: str = "linear",
    target: Any = None,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot one variable of a `study` or a `washout_curve`, with a band for its error.

    The band is two standard errors, or the variable's ``*_error`` where it has no ``*_se``.

    Parameters
    ----------
    x
        A dimension, or a variable that varies along ``step``.
    color
        The dimension that gets a line for each value; by default the first other one. Any further
        dimensions get a panel each.
    reference
        Where to draw a horizontal line. For coverage it is the nominal level by default.
    target
        Existing axes of the backend to draw on, if there is one panel.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection`.
    """
    if unknown := [name for name in (var_name, x, color) if name and name not in runs.variables]:
        raise InputError(f"The Dataset has no {listed(unknown)}. It has {listed(list(runs), 30)}.")
    along = x if x in runs.dims else "step"
    runs = runs.squeeze(
        [d for d, size in runs.sizes.items() if size == 1 and d != along], drop=True
    )
    values = runs[var_name].reset_coords(drop=True)
    others = [str(dim) for dim in values.dims if dim != along]
    color = color if color in others else next(iter(others), None)
    panels = [dim for dim in others if dim != color]
    backend = backend or rcParams["plot.backend"]
    style = {"aes": {"color": [color], "linestyle": [color]}, "color": COLORS} if color else {}
    pc = _collection(values.to_dataset(), panels, target, backend, style | pc_kwargs)

    own = {} if color else {"color": COLORS[0]}
    place = runs[x].broadcast_like(values)
    error = (
        2 * runs[f"{var_name}_se"] if f"{var_name}_se" in runs else runs.get(f"{var_name}_error")
    )
    if error is not None:
        # On a log scale a band that reaches 0 would stretch the axis without end.
        lower = np.maximum(values - error, values / 10) if yscale == "log" else values - error
        upper = np.minimum(values + error, 1 if var_name.endswith(("tv", "coverage")) else np.inf)
        band = {"x": place, "y_bottom": lower, "y_top": upper, "alpha": 0.2}
        pc.map(visuals.fill_between_y, "band", ignore_aes={"linestyle"}, **band, **own)
    pc.map(visuals.line_xy, "curve", x=place, **own)
    if reference is None and var_name.endswith("coverage"):
        reference = runs.attrs.get("ci_prob")
    draw = import_module(f"arviz_plots.backend.{backend}")

    def finish(_: xr.DataArray, target: Any, sel: dict[str, Any], **ignored: Any) -> None:
        draw.xscale(target, xscale)
        draw.yscale(target, yscale)
        draw.xlabel(runs[x].attrs.get("long_name", x), target)
        draw.ylabel(values.attrs.get("long_name", var_name), target)
        if reference is not None:
            draw.hline(
                reference,
                target,
                color="#555555",
                linestyle=draw.get_default_aes("linestyle", 3, {})[2],
                width=1,
            )
        if panels:
            draw.title(", ".join(f"{dim} {sel[dim]}" for dim in panels), target)

    pc.map(finish, ignore_aes="all", subset_info=True, store_artist=False)
    if color:
        pc.add_legend(color)
    return pc


def _collection(
    data: xr.Dataset, panels: list[str], target: Any, backend: str, style: dict[str, Any]
) -> PlotCollection:
    if target is None:
        return PlotCollection.wrap(data, cols=panels, backend=backend, **style)
    if panels:
        raise InputError(f"One target cannot hold a panel for each {panels[0]}. Select one.")
    drawn = {"figure": getattr(target, "figure", target), "plot": target}
    viz = xr.Dataset({name: np.array(x, dtype=object) for name, x in drawn.items()})
    return PlotCollection(data, xr.DataTree(viz), backend=backend, **style)
