"""Independent priors as plain arrays, which a saved result draws in place of PyMC's density."""

from dataclasses import dataclass, replace

import numpy as np

from bvm_pymc.priors.marginals import Marginals
from bvm_pymc.priors.prior_mesh import PriorMesh
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.quadrature import NODES, interpolation, roughness

#: Of a log density, and so the relative error of a drawn curve.
_TOLERANCE = 1e-7
#: Halvings towards a singular end, which leave 1e-9 of its panel unresolved.
_ROUNDS = 30
#: For each row and round. It bounds the work on a density that is rough with rounding.
_MOST_PANELS = 500
#: The table ends here, as a heavy tail takes a panel or two for each decade.
_FAR = 1e30


def tabulated(marginals: Marginals) -> Marginals:
    mesh = marginals.prior_mesh
    if isinstance(mesh.raw, _LogDensities):
        return marginals
    return replace(marginals, prior_mesh=replace(mesh, raw=_LogDensities.of(mesh)))


@dataclass(frozen=True)
class _LogDensities:
    """A polynomial on each panel. Logs stay smooth far into a tail, where a posterior may lie."""

    row: Ints
    lower: Floats
    upper: Floats
    #: ``(panels, nodes)``
    logs: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, mesh: PriorMesh) -> "_LogDensities":
        breaks = mesh.breaks.clip(-_FAR, _FAR)
        row, column = np.nonzero(breaks[:, 1:] > breaks[:, :-1])
        lower, upper, finished = breaks[row, column], breaks[row, column + 1], []
        for rounds_left in reversed(range(_ROUNDS)):
            # A break may be a jump, so its own value can be the other side's.
            inside = np.nextafter(lower, upper)[:, None], np.nextafter(upper, lower)[:, None]
            points = lower[:, None] + np.outer(upper - lower, NODES.clip(1e-13, 1 - 1e-13))
            logs = mesh.log_density(points.clip(*inside), row)
            split = np.isfinite(logs).any(axis=1) & (rounds_left > 0)
            split &= ~(roughness(logs) < _TOLERANCE * (1 + np.abs(logs).min(axis=1) / 1e3))
            split &= np.bincount(row)[row] < _MOST_PANELS
            finished.append([x[~split] for x in (row, lower, upper, logs)])
            if not split.any():
                break
            row, lower, upper = row[split], lower[split], upper[split]
            geometric = np.sign(lower) * np.sqrt(np.abs(lower)) * np.sqrt(np.abs(upper))
            middle = np.where(np.sign(lower) == np.sign(upper), geometric, (lower + upper) / 2)
            row, lower, upper = np.tile(row, 2), np.r_[lower, middle], np.r_[middle, upper]
        columns = [np.concatenate(x) for x in zip(*finished, strict=True)]
        order = np.lexsort((columns[2], columns[1], columns[0]))
        return cls(*(x[order] for x in columns))

    @np.errstate(all="ignore")
    def __call__(self, points: Floats, row: Ints) -> Floats:
        found = np.empty(points.shape)
        for index, x in enumerate(points):
            first, last = np.searchsorted(self.row, [row[index], row[index] + 1])
            panel = first + np.searchsorted(self.lower[first + 1 : last], x, side="right")
            lower, upper, logs = self.lower[panel], self.upper[panel], self.logs[panel]
            shares = ((x - lower) / (upper - lower)).clip(0, 1)
            # On a panel that stayed rough, a polynomial could overshoot by any amount.
            smooth = np.minimum((interpolation(shares) * logs).sum(axis=1), logs.max(axis=1) + 1)
            nearest = logs[np.arange(len(x)), np.abs(shares[:, None] - NODES).argmin(axis=1)]
            found[index] = np.where(np.isfinite(logs).all(axis=1), smooth, nearest)
        return found
