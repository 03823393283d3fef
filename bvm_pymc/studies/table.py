"""An arm's posterior as a smooth function of its pulls and its average.

Millions of cases share a small region of that plane. It is cut into cells, and a crowded cell
gets a Chebyshev interpolant from quadrature at its nodes. A cell answers only where its last
coefficients show that it can; other cases go to a finer cell, and in the end to quadrature.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev
from scipy import special

from bvm_pymc.arrays import Bools, Floats, Ints
from bvm_pymc.families.ranges import bounded, unbounded
from bvm_pymc.jit import kernel, vector_kernel
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.studies.cases import Question

_X_ORDER, _Y_ORDER = 8, 12
_NODES = [chebyshev.chebpts1(order) for order in (_X_ORDER, _Y_ORDER)]
_TO_X, _TO_Y = (np.linalg.inv(chebyshev.chebvander(x, len(x) - 1)) for x in _NODES)
_LEVELS = 6
#: Keys pack a prior's row and both indices of a cell into one integer.
_X_CELLS, _Y_CELLS = 2**14, 2**32


class _Cell(NamedTuple):
    #: ``(3, y order, x order)``: of the log normaliser and of the interval's two ends.
    coefficients: Floats
    #: How far either end may be off.
    margin: float


_UNUSABLE = _Cell(np.zeros((3, _Y_ORDER, _X_ORDER)), np.inf)


class Table:
    """`compute` gives the three figures for likelihoods under one row of the prior."""

    def __init__(
        self, question: Question, compute: Callable[[ArmLikelihoods, int], Floats], calls: int
    ) -> None:
        self._question, self._compute = question, compute
        sigma = question.design.sigma
        self._unit = float(sigma.min()) if isinstance(sigma, np.ndarray) else 1.0
        # Whether a cell is used depends on the call alone, never on what is already cached, so
        # the order in which threads arrive changes nothing.
        self._crowd = 2 * _X_ORDER * _Y_ORDER / calls
        self._cells: dict[tuple[int, int], _Cell] = {}
        self._lock = threading.Lock()

    def look_up(
        self, likelihoods: ArmLikelihoods, prior_row: Ints, truth: Floats
    ) -> tuple[Floats, Bools]:
        """Return log(normaliser / se), NaN if unknown, and whether the interval holds `truth`.

        The truth is given in standard errors from the MLE.
        """
        log_scaled, covered = np.full(len(truth), np.nan), np.zeros(len(truth), bool)
        if likelihoods.residuals is not None:
            return log_scaled, covered
        x = np.log(likelihoods.weight * self._unit**2)
        y = unbounded(likelihoods.average, likelihoods.family.average_range) / self._unit
        waiting = np.flatnonzero((np.abs(x) < 100) & (np.abs(y) < 1e6) & np.isfinite(truth))
        for level in range(_LEVELS):
            if not len(waiting):
                break
            keys, u, v = _place(x, y, prior_row, waiting, *_sides(level))
            cell, distinct = pd.factorize(keys)
            crowded = np.bincount(cell) >= self._crowd
            cells = [
                self._cell(level, int(key)) if is_crowded else _UNUSABLE
                for key, is_crowded in zip(distinct, crowded, strict=True)
            ]
            coefficients, margins = (np.array(column) for column in zip(*cells, strict=True))
            _evaluate(coefficients, margins, cell, u, v, waiting, truth, log_scaled, covered)
            waiting = waiting[np.isnan(log_scaled[waiting]) & crowded[cell]]
            if len(waiting) < self._crowd * 8:
                break
        return log_scaled, covered

    def _cell(self, level: int, key: int) -> _Cell:
        with self._lock:
            if (level, key) not in self._cells:
                self._cells[level, key] = self._fitted(level, key)
            return self._cells[level, key]

    def _fitted(self, level: int, key: int) -> _Cell:
        rest, row = divmod(key, _Y_CELLS)
        prior_row, column = divmod(rest, _X_CELLS)
        indices = column - _X_CELLS // 2, row - _Y_CELLS // 2
        x, y = np.meshgrid(
            *(
                (index + (nodes + 1) / 2) * side
                for index, nodes, side in zip(indices, _NODES, _sides(level), strict=True)
            )
        )
        family, pulls = self._question.design.family, np.exp(x.ravel())
        average = bounded(y.ravel() * self._unit, family.average_range)
        likelihoods = ArmLikelihoods(family, self._question.scale, pulls / self._unit**2, average)
        values = self._compute(likelihoods, prior_row).reshape(3, *x.shape)
        coefficients = _TO_Y @ values @ _TO_X.T
        sizes = np.abs(coefficients)
        errors = sizes[:, -2:].sum(axis=(1, 2)) + sizes[:, :-2, -2:].sum(axis=(1, 2))
        # An error in the log normaliser passes to TV, so it must be small beside TV. How far the
        # interval is from the normal's, and 1 / pulls, show how large TV is.
        score = special.ndtri(self._question.tail)
        departure = np.median(np.abs(values[1] - score) + np.abs(values[2] + score))
        allowed = np.clip(max(2e-4 * departure, 1e-3 / pulls.max()), 1e-9, 1e-4)
        margin = 4 * errors[1:].max() + 2.5e-4 * (values[2] - values[1]).max()
        return _Cell(coefficients, margin) if errors[0] < allowed and margin < np.inf else _UNUSABLE


def _sides(level: int) -> tuple[float, float]:
    """Return a cell's sides. A sharp prior gives features as narrow in y as a standard error."""
    return np.log(4) / 2 ** (level // 2), 1 / 4**level


@kernel
def _place(
    x: Floats, y: Floats, prior_row: Ints, chosen: Ints, x_side: float, y_side: float
) -> tuple[Ints, Floats, Floats]:
    """Return the key of each chosen point's cell, and its place there, from −1 to 1."""
    keys, u, v = np.empty(len(chosen), np.int64), np.empty(len(chosen)), np.empty(len(chosen))
    for i, point in enumerate(chosen):
        across, up = x[point] / x_side, y[point] / y_side
        column, row = np.floor(across), np.floor(up)
        u[i], v[i] = 2 * (across - column) - 1, 2 * (up - row) - 1
        rest = prior_row[point] * _X_CELLS + int(column) + _X_CELLS // 2
        keys[i] = rest * _Y_CELLS + int(row) + _Y_CELLS // 2
    return keys, u, v


@vector_kernel
def _evaluate(
    coefficients: Floats,
    margins: Floats,
    cell: Ints,
    u: Floats,
    v: Floats,
    chosen: Ints,
    truth: Floats,
    log_scaled: Floats,
    covered: Bools,
) -> None:
    along_x, along_y, basis = np.ones(_X_ORDER), np.ones(_Y_ORDER), np.empty(_X_ORDER * _Y_ORDER)
    flat = coefficients.reshape(len(coefficients), 3, -1)
    for i, point in enumerate(chosen):
        own, margin = cell[i], margins[cell[i]]
        if margin == np.inf:
            continue
        along_x[1], along_y[1] = u[i], v[i]
        for k in range(2, _X_ORDER):
            along_x[k] = 2 * u[i] * along_x[k - 1] - along_x[k - 2]
        for k in range(2, _Y_ORDER):
            along_y[k] = 2 * v[i] * along_y[k - 1] - along_y[k - 2]
        for j in range(_Y_ORDER):
            for k in range(_X_ORDER):
                basis[j * _X_ORDER + k] = along_y[j] * along_x[k]
        height = lower = upper = 0.0
        for k in range(_X_ORDER * _Y_ORDER):
            height += flat[own, 0, k] * basis[k]
            lower += flat[own, 1, k] * basis[k]
            upper += flat[own, 2, k] * basis[k]
        if min(abs(truth[point] - lower), abs(truth[point] - upper)) > margin:
            log_scaled[point], covered[point] = height, lower < truth[point] < upper
