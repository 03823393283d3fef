"""`plot_posterior` as light SVG, which is drawn in a fraction of Matplotlib's time."""

import base64
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from bvm_pymc.check.printout import with_error
from bvm_pymc.check.result import Washout
from bvm_pymc.display import rendered
from bvm_pymc.plots.canvas import named
from bvm_pymc.plots.densities import Curves, marginal_curves
from bvm_pymc.plots.posterior import quantity
from bvm_pymc.plots.selection import worst_first
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.wording import shown

MOST_PANELS = 12
_ACROSS = 4
#: In pixels: a panel with its labels, and the curves within it.
_CELL_WIDTH, _CELL_HEIGHT, _WIDTH, _HEIGHT = 200, 140, 170, 76


def picture(check: Washout) -> Markup:
    """Draw the parameters that hold washout back most, in the order of their labels."""
    labels, noun = check.subject.parameters.index, check.subject.noun
    wanted = labels[labels.isin(worst_first(check, MOST_PANELS))].tolist()
    found = marginal_curves(check, wanted)
    caption = f"Density against {quantity(check)}."
    if len(wanted) < len(labels):
        caption += f" Of {len(labels):,} {noun}s, these {len(wanted)} hold washout back most."
    if estimated := sorted({name for curves in found for name in curves.estimated}):
        caption += f" From draws: {' and '.join(estimated)}."
    return rendered(
        "posteriors.svg",
        panels=[_panel(curves, noun) for curves in found],
        caption=caption,
        across=_ACROSS,
        cell=(_CELL_WIDTH, _CELL_HEIGHT),
        size=(_WIDTH, _HEIGHT),
    )


def as_image(svg: str) -> str:
    """Return an address for ``<img>``, which viewers keep where they would strip ``<svg>``."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _panel(curves: Curves, noun: str) -> dict[str, Any]:
    x, top = curves.x, curves.top
    across = (x - x[0]) / (x[-1] - x[0]) * _WIDTH

    def points(density: Floats | None) -> list[str]:
        if density is None:
            return []
        down = _HEIGHT * (1 - np.minimum(density / top, 1))
        # Most points move the line by far less than a pixel. The last vertex only marks the end.
        kept = Path(np.column_stack([across, down])).cleaned(simplify=True).vertices
        return [f"{right:.1f},{below:.1f}" for right, below in np.asarray(kept)[:-1].tolist()]

    lines = {"prior": curves.prior_shape, "normal": curves.normal, "posterior": curves.posterior}
    paths = {name: points(density) for name, density in lines.items()}
    if curves.posterior is not None and curves.normal is not None:
        under = points(np.minimum(curves.posterior, curves.normal))
        paths["excess"] = paths["posterior"] + under[::-1]
    name = named(str(curves.label), noun)
    is_drawn = curves.posterior is not None or curves.normal is not None
    return {
        "label": shown(name, 24),
        "tooltip": f"{shown(name, 200)}: {curves.no_normal}".removesuffix(": "),
        "figure": "no normal" if curves.no_normal else f"marginal TV {with_error(curves.tv)}",
        "paths": {name: " ".join(path) for name, path in paths.items() if path and is_drawn},
        "ticks": _ticks(x[0], x[-1]) if is_drawn else [],
    }


def _ticks(lower: float, upper: float) -> list[tuple[float, str]]:
    """Return round values and their places, as many as there is room to write."""
    values = np.array(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(lower, upper))
    step, values = values[1] - values[0], values[(values >= lower) & (values <= upper)]
    digits = int(np.log10(max(abs(lower), abs(upper)) / step)) + 2
    texts = [f"{round(value / step) * step:z.{max(digits, 6)}g}" for value in values]
    places = (values - lower) / (upper - lower) * _WIDTH
    room = step / (upper - lower) * _WIDTH
    every = int(np.ceil((7 * max(map(len, texts), default=0) + 4) / room))
    return list(zip(places.round(1).tolist(), texts, strict=True))[::every]
