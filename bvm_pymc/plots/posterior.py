"""The posterior over the representative normal and the prior."""

import textwrap
from collections.abc import Hashable, Sequence
from typing import Any

import contourpy
import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from bvm_pymc.arrays import Floats
from bvm_pymc.check.printout import with_error
from bvm_pymc.check.result import Washout
from bvm_pymc.errors import InputError
from bvm_pymc.labels import storable
from bvm_pymc.plots.canvas import DASHED, DOTTED, GREY, Canvas, Selection, Visuals
from bvm_pymc.plots.densities import cell_sizes, marginal_curves, pair_surfaces
from bvm_pymc.plots.selection import Coords, chosen_rows, require_washout, truncation, worst_first
from bvm_pymc.tv.distance import Distance
from bvm_pymc.wording import counted, shown

_USUAL_PANELS, _MOST_PANELS = 6, 40
_VISUALS = ("posterior", "normal", "prior", "tv_area")
#: The mass inside each contour.
_MASSES = (0.5, 0.9)


def plot_posterior(
    check: Washout,
    *,
    coords: Coords = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Visuals | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot marginal posteriors over the representative normal and the prior.

    The shaded area, where the posterior lies above the normal, is the marginal TV. The prior is
    stretched to the panel: its slope, not its height, is what moves the posterior.

    Parameters
    ----------
    check
        From `washout` or `tv_distance`.
    coords
        ``{"parameter": [...]}``. By default, the six that hold washout back most.
    plot_collection, backend, labeller, **pc_kwargs
        As in ArviZ's plots, here and in every other plot.
    visuals
        For "posterior", "normal", "prior" and "tv_area", and in every plot for "title", "heading",
        "xlabel", "ylabel" and "legend": the backend's arguments, or False to leave it out.
    """
    require_washout(check)
    labels, noun = check.subject.parameters.index.tolist(), check.subject.noun
    rows = chosen_rows(coords, labels)
    if len(rows or ()) > _MOST_PANELS:
        raise InputError(f"At most {_MOST_PANELS} panels fit. Choose fewer, or use plot_arms.")
    wanted = [labels[row] for row in rows] if rows else worst_first(check, _USUAL_PANELS)
    found = marginal_curves(check, wanted)
    columns = {name: [getattr(x, name) for x in found] for name in ("x", "posterior", "normal")}
    columns["prior"] = [x.prior_shape for x in found]
    data = xr.Dataset(
        {name: (("parameter", "point"), _padded(x, found)) for name, x in columns.items()},
        {"parameter": storable(wanted)},
    )
    canvas = Canvas(
        data,
        _VISUALS,
        panels=["parameter"],
        size=(3.4, 2.5 if len(found) > 1 else 3.2),
        plot_collection=plot_collection,
        backend=backend,
        labeller=labeller,
        visuals=visuals,
        **pc_kwargs,
    )
    # Far above the panel a pole would only strain the renderer.
    ceiling = xr.DataArray([20 * x.top for x in found], dims="parameter")
    posterior, normal, prior = (data[name].clip(max=ceiling) for name in _VISUALS[:3])
    _draw_laws(canvas, check, {name: data.x for name in _VISUALS}, posterior, normal, prior, found)
    excess = {"color": canvas.colors[0], "alpha": 0.3, "label": "area = marginal TV"}
    canvas.area("tv_area", data.x, np.minimum(posterior, normal), posterior, **excess)
    by_label = dict(zip(data.parameter.values.tolist(), found, strict=True))

    def annotate(target: Any, sel: Selection) -> None:
        label = sel.get("parameter", next(iter(by_label)))
        curves, name = by_label[label], canvas.label("parameter", label, 34)
        figure = f"marginal TV {with_error(curves.tv)}"
        if curves.no_normal:
            figure = textwrap.fill(f"no normal: {curves.no_normal}", 38)
        elif curves.posterior is not None and curves.posterior.max() > curves.top:
            figure += "; peak cut off"
        canvas.write("title", f"{_named(name, label, noun)}\n{figure}", target)
        canvas.write("xlabel", quantity(check), target)
        canvas.write("ylabel", "density", target)
        canvas.backend.axis(target, "x", False, curves.x[[0, -1]])
        canvas.backend.axis(target, "y", False, (0, curves.top))
        if curves.posterior is None and curves.normal is None:
            canvas.backend.draw.text([0.5], [0.5], ["no posterior to draw"], target, color=GREY)
            canvas.backend.draw.remove_axis(target, "both")

    canvas.each_panel(annotate)
    cut = "" if rows else truncation(len(found), len(labels), noun, "worst first")
    return canvas.finish(headline(check), cut)


def plot_pair(
    check: Washout,
    first: Hashable,
    second: Hashable,
    *,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Visuals | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot two parameters' posterior over their normal and their prior.

    Contours hold 50% and 90% of the mass; for the prior, of its mass in view. The shaded region is
    where the posterior exceeds the normal, and the excess there is the pair's marginal TV. Other
    arguments are as in `plot_posterior`.
    """
    require_washout(check)
    found = pair_surfaces(check, first, second)
    table = check.subject.parameters
    rows = table.iloc[chosen_rows({"parameter": [first, second]}, table.index.tolist())]
    reason = next(filter(None, rows["no_normal"]), "")
    if found.posterior is None:
        raise InputError(f"This pair has no posterior to draw ({reason}). Choose another pair.")
    surfaces = {name: getattr(found, name) for name in _VISUALS[:3]}
    data = xr.Dataset(
        {name: (("x", "y"), z) for name, z in surfaces.items() if z is not None},
        {"x": found.x, "y": found.y},
    )
    canvas = Canvas(
        data,
        _VISUALS,
        size=(6.4, 4.8),
        plot_collection=plot_collection,
        backend=backend,
        labeller=labeller,
        visuals=visuals,
        **pc_kwargs,
    )
    paths = {name: _contours(found.x, found.y, z) for name, z in surfaces.items()}
    xs, ys = ({name: path[axis] for name, path in paths.items()} for axis in range(2))
    _draw_laws(canvas, check, xs, *ys.values(), [found])
    if found.normal is not None:
        floor = _levels(found.x, found.y, found.posterior, [0.995])
        # Equal densities differ by rounding, which is no excess.
        excess = found.posterior - np.maximum(found.normal * (1 + 1e-9), floor)
        x, y = _region(found.x, found.y, excess)
        style = {"color": canvas.colors[0], "label": "posterior exceeds normal"}
        canvas.area("tv_area", x, 0 * y + found.y[0], y, **style)

    def annotate(target: Any, _: Selection) -> None:
        figure = f"marginal TV of the pair {with_error(found.tv)}"
        masses = " and ".join(f"{mass:.0%}" for mass in _MASSES)
        text = f"no normal: {reason}" if reason else figure
        canvas.write("title", f"{text}\ncontours hold {masses}", target)
        names = canvas.labels("parameter", rows.index.tolist())
        for axis, name, label in zip("xy", names, rows.index, strict=True):
            name = _named(name, label, check.subject.noun)
            canvas.write(f"{axis}label", f"{name}: {quantity(check)}", target)
            canvas.backend.axis(target, axis, False, data[axis].values[[0, -1]])

    canvas.each_panel(annotate)
    return canvas.finish(headline(check))


def headline(check: Washout) -> str:
    """Return the verdict and the joint TV, of which every marginal one is a lower bound."""
    noun, total = check.subject.noun, len(check.subject.parameters)
    if check.no_normal:
        return f"No normal for {len(check.no_normal):,} of {counted(total, noun)}: joint TV 1"
    tv = with_error(Distance(check.tv, check.tv_error))
    return f"{check.verdict.capitalize()}: joint TV {tv}"


def quantity(check: Washout) -> str:
    """Return what the parameters measure."""
    if check.subject.quantity:
        return check.subject.quantity.strip(" ()").removeprefix("the ")
    return "mean reward" if check.subject.noun == "arm" else "value"


def _named(text: str, label: Hashable, noun: str) -> str:
    """Return a label that does not look like a bare number."""
    return f"{noun} {text}" if text == str(label) and not isinstance(label, str) else text


def _draw_laws(
    canvas: Canvas,
    check: Washout,
    x: dict[str, xr.DataArray],
    posterior: xr.DataArray,
    normal: xr.DataArray,
    prior: xr.DataArray,
    found: Sequence[Any],
) -> None:
    own = "posterior" + ", estimated from draws" * any(x.is_estimate for x in found)
    canvas.line("posterior", x["posterior"], posterior, color=canvas.colors[0], label=own)
    fixed = {"follows_aes": False, "color": canvas.colors[1], "linestyle": DASHED}
    canvas.line("normal", x["normal"], normal, label="representative normal", **fixed)
    fixed |= {"color": GREY, "linestyle": DOTTED}
    canvas.line(
        "prior",
        x["prior"],
        prior,
        label=f"shape of prior {shown(check.subject.prior, 28)}",
        **fixed,
    )


def _padded(curves: Sequence[Floats | None], found: Sequence[Any]) -> Floats:
    table = np.full((len(curves), max(len(x.x) for x in found)), np.nan)
    for row, curve in zip(table, curves, strict=True):
        if curve is not None:
            row[: len(curve)] = curve
    return table


def _levels(x: Floats, y: Floats, density: Floats, masses: Sequence[float]) -> Floats:
    """Return the heights above which these shares of the mass in view lie."""
    order = np.argsort(-density, axis=None)
    above = np.cumsum((density * cell_sizes(x, y)).ravel()[order])
    return density.ravel()[order][np.searchsorted(above, above[-1] * np.array(masses))]


def _contours(x: Floats, y: Floats, density: Floats | None) -> list[xr.DataArray]:
    """Return the contours as one path, with a NaN after each piece."""
    pieces: list[Any] = []
    # A flat density has no contours but those of rounding.
    if (
        density is not None
        and density.any()
        and np.ptp(density[density > 0]) > 1e-9 * density.max()
    ):
        tracer = contourpy.contour_generator(x, y, density.T, line_type="Separate")
        pieces = [x for level in _levels(x, y, density, _MASSES) for x in tracer.lines(level)]
    gap = np.full((1, 2), np.nan)
    return _path([gap, *(part for piece in pieces for part in (piece, gap))])


def _region(x: Floats, y: Floats, excess: Floats) -> list[xr.DataArray]:
    """Return where a surface is positive, as one closed path.

    It goes back to its start after each ring, along a seam that encloses nothing. Holes wind the
    other way, so every backend leaves them empty.
    """
    tracer = contourpy.contour_generator(x, y, excess.T, fill_type="ChunkCombinedOffset")
    filled: Any = tracer.filled(0, np.inf)
    [points], [offsets] = filled
    if points is None:
        return _path([np.full((1, 2), np.nan)])
    return _path([part for ring in np.split(points, offsets[1:-1]) for part in (ring, points[:1])])


def _path(parts: list[Floats]) -> list[xr.DataArray]:
    return [xr.DataArray(along, dims="point") for along in np.vstack(parts).T]
