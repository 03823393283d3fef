"""Plots with a row for each parameter: its TV, or its intervals."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import PlotCollection

from bvm_pymc.check.result import Washout
from bvm_pymc.errors import InputError
from bvm_pymc.misfit.finding import as_lines, from_records, misfit_headline
from bvm_pymc.plots.canvas import FAINT, INK, SOLID, Canvas, Options, Selection, Visuals, named
from bvm_pymc.plots.posterior import headline
from bvm_pymc.plots.selection import (
    Coords,
    VarNames,
    as_washout,
    chosen_names,
    chosen_rows,
    truncation,
    worst_first,
)
from bvm_pymc.posteriors.base import Gap
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.wording import percent, shown
from bvm_pymc.trust.interval_table import leading_rows
from bvm_pymc.tv.distance import WIDEST_ERROR

#: Each kind of interval, by the prefix of its columns.
INTERVALS = {
    "credible": "credible",
    "wald": "Wald",
    "valid": "valid",
    "batched": "batched",
    "weighted": "weighted",
}
_ROWS_IN_COLUMN, _MOST_ROWS, _LABEL_WIDTH = 30, 90, 32


def plot_arms(
    check: Washout | xr.DataTree,
    *,
    coords: Coords = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Visuals | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot each parameter's marginal TV beside its prior effect and its likelihood shape.

    The two can cancel, so they need not add up to TV. A figure that could only be bounded has a bar
    and no marker. The visuals are "tv", "prior_effect" and "likelihood_shape", each with its
    "_error", and "threshold" and "guide". Other arguments are as in `plot_posterior`.
    """
    check = as_washout(check)
    table, noun = check.summary(), check.subject.noun
    rows = _limited(chosen_rows(coords, table.index.tolist()))
    most = len(table) if len(table) <= _MOST_ROWS else _ROWS_IN_COLUMN
    part = table.iloc[rows] if rows else table.loc[worst_first(check, most)]
    names = [gap.value for gap in Gap]
    columns = [*names, *(f"{name}_error" for name in names)]
    data = _in_columns({name: part[name].to_numpy(float) for name in columns})
    canvas = Canvas(
        data,
        [*columns, "threshold", "guide"],
        panels=["column"],
        size=_size(part.index, data, 0.3),
        options=Options(plot_collection, backend, labeller, visuals, pc_kwargs),
    )
    uppers = [(data[name] + data[f"{name}_error"]).clip(max=1) for name in names]
    right = max(check.threshold, *(float(x.fillna(0).max()) for x in uppers))
    limits = -0.03 * right, 1.05 * right
    guides = _segments(0 * data.tv + limits[0], 0 * data.tv + limits[1], data.y)
    canvas.line("guide", *guides, color=FAINT, alpha=0.35, width=0.6)
    marks = [
        ("marginal TV", "circle", 7, 0.0, INK),
        ("prior effect", "square", 5, 0.17, canvas.colors[0]),
        ("likelihood shape", "diamond", 5, -0.17, canvas.colors[1]),
    ]
    for name, upper, (label, shape, size, offset, color) in zip(names, uppers, marks, strict=True):
        error, y = data[f"{name}_error"], data.y + offset
        is_bracket = error > WIDEST_ERROR
        bar = _segments((data[name] - error).clip(min=0), upper, y)
        named_bar: dict[str, Any] = {"label": f"{label}: only a range"} if is_bracket.any() else {}
        canvas.line(f"{name}_error", *bar, color=color, width=1.2, **named_bar)
        canvas.points(name, data[name].where(~is_bracket), y, shape, size, color=color, label=label)
    canvas.level("threshold", check.threshold, "v", label=f"threshold {check.threshold:g}")
    labels = canvas.labels("parameter", part.index.tolist(), _LABEL_WIDTH)
    labels = [x + " (no normal)" * bool(why) for x, why in zip(labels, part.no_normal, strict=True)]
    _label_rows(canvas, labels, limits, "marginal TV (at most the joint TV)", noun)
    cut = "" if rows else truncation(len(part), len(table), noun, "worst first")
    return canvas.finish(headline(check), cut)


def plot_intervals(
    table: pd.DataFrame,
    *,
    var_names: VarNames = None,
    coords: Coords = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Visuals | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot the table from `intervals` as a forest. An arrow marks an end beyond the axis.

    `var_names` chooses among "credible", "wald", "valid", "batched" and "weighted". The visuals
    are "interval", "left_arrow", "right_arrow" and "estimate". Other arguments are as in
    `plot_posterior`.
    """
    kinds = _kinds(table, var_names)
    rows = _limited(chosen_rows(coords, table.index.tolist()))
    if rows or len(table) <= _MOST_ROWS:
        part = table.iloc[rows or slice(None)]
    else:
        room = _ROWS_IN_COLUMN - len(table.attrs.get("contrasts", ()))
        part = leading_rows(table, max(room, 0)).head(_ROWS_IN_COLUMN)
    lower, upper = (
        part[[f"{kind}_{end}" for kind in kinds]].to_numpy(float, na_value=np.nan)
        for end in ("lower", "upper")
    )
    estimate = part["estimate"].to_numpy(float, na_value=np.nan)
    data = _in_columns({"estimate": estimate, "lower": lower, "upper": upper})
    data = data.assign_coords(interval=[INTERVALS[kind] for kind in kinds])
    canvas = Canvas(
        data,
        ["interval", "left_arrow", "right_arrow", "estimate"],
        panels=["column"],
        series="interval",
        size=_size(part.index, data, 0.14 + 0.08 * len(kinds)),
        options=Options(plot_collection, backend, labeller, visuals, pc_kwargs),
    )
    left, right = _view(estimate, lower, upper)
    step = 0.7 / len(kinds)
    y = data.y - xr.DataArray(
        step * (np.arange(len(kinds)) - (len(kinds) - 1) / 2), dims="interval"
    )
    x, heights = _segments(data.lower.clip(left, right), data.upper.clip(left, right), y)
    # A dash could hide where an interval ends. Their order tells the kinds apart without colour.
    canvas.line("interval", x, heights, is_series=True, width=2.2, linestyle=SOLID)
    exists = data.lower.notnull() & data.upper.notnull()
    for side, edge, beyond in (
        ("left", left, data.lower < left),
        ("right", right, data.upper > right),
    ):
        x = xr.where(beyond & exists, edge, np.nan)
        canvas.points(f"{side}_arrow", x, y, side, 5.5, color=canvas.colors[0])
    x = data.estimate.where(np.isfinite(data.estimate))
    tick = _segments(data.y - 0.38, data.y + 0.38, x)[::-1]
    canvas.line("estimate", *tick, color=INK, width=1.2, label="estimate")
    margin, scale = 0.03 * (right - left), table.attrs.get("scale")
    labels = canvas.labels("parameter", part.index.tolist(), _LABEL_WIDTH + 16)
    xlabel = f"value on the {scale} scale" if scale else "value"
    _label_rows(canvas, labels, (left - margin, right + margin), xlabel, "parameter")
    level = f"{percent(table.attrs['ci_prob'])} intervals" if "ci_prob" in table.attrs else ""
    gaps = "a missing one does not exist or is withheld" * bool(
        np.isnan(lower + 0 * np.sign(upper)).any()
    )
    cut = "" if rows else truncation(len(part), len(table), "row", "the highest, and any contrasts")
    misfit = misfit_headline(as_lines(from_records(table.attrs.get("misfit", ()))))
    return canvas.finish(misfit, "; ".join(filter(None, [level or "Intervals", gaps])), cut)


def _kinds(table: Any, var_names: VarNames) -> list[str]:
    columns = set(table.columns) if isinstance(table, pd.DataFrame) and len(table) else set()
    kinds = [x for x in INTERVALS if {f"{x}_lower", f"{x}_upper"} <= columns]
    if not kinds or "estimate" not in columns:
        raise InputError("Expected the table from bvm.intervals, with at least one row.")
    wanted = chosen_names(var_names, kinds) or kinds
    return [kind for kind in kinds if kind in wanted]


def _view(estimate: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return a range that holds the estimates, and every end that would not dwarf the rest."""
    ends = np.r_[lower.ravel(), upper.ravel()]
    ends, centres = ends[np.isfinite(ends)], estimate[np.isfinite(estimate)]
    centres = centres if len(centres) else ends if len(ends) else np.zeros(1)
    bounded = np.isfinite(lower) & np.isfinite(upper)
    widths = np.subtract(upper, lower, out=np.full(lower.shape, np.inf), where=bounded)
    narrowest = np.where(widths > 0, widths, np.inf).min(axis=1)
    typical = np.median(narrowest[narrowest < np.inf]) if (narrowest < np.inf).any() else 0.0
    reach = 1.5 * np.ptp(centres) + 3 * typical or np.ptp(np.r_[centres, ends])
    near = ends[(ends > centres.min() - reach) & (ends < centres.max() + reach)]
    left, right = np.min(np.r_[centres, near]), np.max(np.r_[centres, near])
    # An arrow needs a little room beyond the last end.
    room = 0.06 * (right - left) or 1.0
    return left - room * (lower < left).any(), right + room * (
        (upper > right).any() or left == right
    )


def _limited(rows: list[int] | None) -> list[int] | None:
    if len(rows or ()) > 4 * _MOST_ROWS:
        raise InputError(f"At most {4 * _MOST_ROWS} rows fit. Choose fewer with coords.")
    return rows


def _in_columns(arrays: dict[str, Floats]) -> xr.Dataset:
    """Wrap rows into columns of equal length. A further axis runs over intervals."""
    count = len(next(iter(arrays.values())))
    columns = -(-count // _ROWS_IN_COLUMN)
    rows = -(-count // columns)
    variables: dict[str, Any] = {"y": ("row", -np.arange(float(rows)))}
    for name, values in arrays.items():
        padding = np.full((columns * rows - count, *values.shape[1:]), np.nan)
        table = np.concatenate([values, padding]).reshape(columns, rows, *values.shape[1:])
        variables[name] = ("column", "row", "interval")[: table.ndim], table
    return xr.Dataset(variables, {"column": np.arange(columns)})


def _size(labels: Sequence[Hashable], data: xr.Dataset, row_height: float) -> tuple[float, float]:
    longest = max(len(shown(label, _LABEL_WIDTH + 16)) for label in labels)
    frame = 5.2 if data.sizes["column"] == 1 else 3.8
    return frame + 0.08 * longest, 0.6 + row_height * max(data.sizes["row"], 3)


def _segments(start: xr.DataArray, end: xr.DataArray, at: xr.DataArray) -> list[xr.DataArray]:
    """Return one path through a segment for each row, with gaps between them."""
    start, end, at = xr.broadcast(start, end, at)
    is_whole = start.notnull() & end.notnull() & at.notnull()
    paths = []
    for first, second in (start, end), (at, at):
        ends = xr.concat([first, second, np.nan * first], "end").where(is_whole)
        paths.append(ends.stack(point=("row", "end"), create_index=False))
    return paths


def _label_rows(
    canvas: Canvas, labels: list[str], limits: tuple[float, float], xlabel: str, noun: str
) -> None:
    rows = canvas.data.sizes["row"]
    # Labels that are words need no more said, and bare numbers do.
    ylabel = noun * any(named(x.split(" (")[0], noun).startswith(f"{noun} ") for x in labels)

    def annotate(target: Any, sel: Selection) -> None:
        in_panel = labels[rows * sel.get("column", 0) :][:rows]
        texts = [canvas.backend.literal(label) for label in in_panel]
        canvas.backend.axis(target, "x", limits)
        canvas.backend.axis(target, "y", (0.4 - rows, 0.6))
        canvas.backend.draw.yticks([-row for row in range(len(in_panel))], texts, target)
        canvas.write("xlabel", xlabel, target)
        canvas.write("ylabel", "" if sel.get("column") else ylabel, target)
        canvas.write("title", "", target)

    canvas.each_panel(annotate)
