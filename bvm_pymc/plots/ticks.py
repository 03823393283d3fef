"""Ticks for Matplotlib, whose own locator takes every label to be about four digits wide."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

#: In ems: a digit, the least gap between labels, and the unit of `Axis.get_tick_space`.
_DIGIT, _GAP, _TICK_SPACE = 0.64, 0.8, 3


class RoomyLocator(MaxNLocator):
    """Round values on an x axis, as many as there is room to write."""

    def __init__(self) -> None:
        super().__init__(steps=[1, 2, 5, 10])

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        ems_per_unit = _TICK_SPACE * (axis.get_tick_space() + 0.5) / abs(vmax - vmin)
        for bins in range(7, 0, -1):
            self.set_params(nbins=bins)
            ticks = super().tick_values(vmin, vmax)
            widest = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            if np.diff(ticks).min() * ems_per_unit >= _DIGIT * widest + _GAP:
                break
        return ticks
