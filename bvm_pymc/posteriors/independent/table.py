"""An arm's posterior as a smooth function of its pulls and its average.

Millions of cases share a small region of that plane. It is cut into cells, and a crowded cell
gets a Chebyshev interpolant from quadrature at its nodes. A cell answers only where its last
coefficients show that it can; other cases go to a finer cell, and in the end to quadrature.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from numpy.polynomial import chebyshev
from scipy import special

from bvm_pymc.families.ranges import bounded, unbounded
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.posteriors.cases import Question
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.jit import kernel, vector_kernel

_X_ORDER, _Y_ORDER = 8, 12
_NODES = [chebyshev.chebpts1(order) for order in (_X_ORDER, _Y_ORDER)]
_TO_X, _TO_Y = (np.linalg.inv(chebyshev.chebvander(x, len(x) - 1)) for x in _NODES)
_LEVELS = 6
#: Keys pack a prior's row and both indices of a cell into one integer.
_X_CELLS, _Y_CELLS = 2**14, 2**32


#: Normal scores at which quantiles are given, and the fewer ones from which those are interpolated.
SCORES = np.linspace(-5, 5, 201)
_Z_NODES = chebyshev.chebpts1(14)
_TO_Z = np.linalg.inv(chebyshev.chebvander(_Z_NODES, len(_Z_NODES) - 1))
_TO_SCORES = chebyshev.chebvander(SCORES / SCORES[-1], len(_Z_NODES) - 1).T


class Entries(NamedTuple):
    """Posteriors in standard errors from the MLE, with NaN for what the table does not know."""

    #: log(normaliser / se)
    log_scaled: Floats
    lower: Floats
    upper: Floats
    #: How far either end may be off.
    margin: Floats
    #: ``(rows, any)``: Chebyshev coefficients of the quantile as a function of the normal score.
    curve: Floats

    def quantiles(self, rows: Ints) -> Floats:
        """Return these rows' quantiles at `SCORES`."""
        return self.curve[rows] @ _TO_SCORES


class PosteriorTable:
    """`compute` gives the log normaliser and the quantiles at some scores, as in `Entries`."""

    def __init__(
        self,
        question: Question,
        compute: Callable[[ArmLikelihoods, int, Floats], Floats],
        prior: object,
        calls: int,
    ) -> None:
        self._question, self._compute = question, compute
        self._scores = special.ndtri(question.levels)
        if question.measures_misses or len(question.contrasts):
            self._scores = np.r_[self._scores, SCORES[-1] * _Z_NODES]
        self._unusable = np.full((2 + len(self._scores), _Y_ORDER * _X_ORDER), np.nan)
        sigma = question.design.sigma
        self._unit = float(sigma.min()) if isinstance(sigma, np.ndarray) else 1.0
        # Whether a cell is used depends on the call alone, never on what is already cached, so
        # the order in which threads arrive changes nothing.
        self._crowd = 2 * _X_ORDER * _Y_ORDER / calls
        family = question.design.family
        settings = type(family), str(family), question.scale, self._unit, tuple(self._scores)
        _, self._cells, self._lock = _cells_of(prior, settings)

    def look_up(self, likelihoods: ArmLikelihoods, prior_row: Ints) -> Entries:
        found = np.full((len(self._unusable), len(prior_row)), np.nan)
        entries = Entries(found[0], found[1], found[2], found[3], found[4:].T)
        if likelihoods.residuals is not None:
            return entries
        x = np.log(likelihoods.weight * self._unit**2)
        y = unbounded(likelihoods.average, likelihoods.family.average_range) / self._unit
        waiting = np.flatnonzero((np.abs(x) < 100) & (np.abs(y) < 1e6))
        for level in range(_LEVELS):
            if not len(waiting):
                break
            keys, u, v = _place(x, y, prior_row, waiting, *_sides(level))
            cell, distinct = pd.factorize(keys)
            crowded = np.bincount(cell) >= self._crowd
            cells = [
                self._cell(level, int(key)) if is_crowded else self._unusable
                for key, is_crowded in zip(distinct, crowded, strict=True)
            ]
            _evaluate(np.array(cells), cell, u, v, waiting, found)
            waiting = waiting[np.isnan(entries.log_scaled[waiting]) & crowded[cell]]
            if len(waiting) < self._crowd * 8:
                break
        return entries

    def _cell(self, level: int, key: int) -> Floats:
        with self._lock:
            if (level, key) not in self._cells:
                self._cells[level, key] = self._fitted(level, key)
            return self._cells[level, key]

    def _fitted(self, level: int, key: int) -> Floats:
        """Return the coefficients of each of `Entries`' figures in one cell."""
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
        values = self._compute(likelihoods, prior_row, self._scores).reshape(-1, *x.shape)
        coefficients = _TO_Y @ values @ _TO_X.T
        sizes = np.abs(coefficients)
        errors = sizes[:, -2:].sum(axis=(1, 2)) + sizes[:, :-2, -2:].sum(axis=(1, 2))
        # An error in the log normaliser passes to TV, so it must be small beside TV. How far the
        # interval is from the normal's, and 1 / pulls, show how large TV is.
        score = special.ndtri(self._question.tail)
        departure = np.median(np.abs(values[1] - score) + np.abs(values[2] + score))
        allowed = np.clip(max(2e-4 * departure, 1e-3 / pulls.max()), 1e-9, 1e-4)
        width = values[2] - values[1]
        margin = 4 * errors[1:3].max() + 2.5e-4 * width.max()
        if not (errors[0] < allowed and margin < np.inf):
            return self._unusable
        flat = coefficients.reshape(len(values), -1)
        if len(curve := flat[3:]):
            # A spike of the prior puts a kink in the quantiles, which no polynomial follows.
            kink = np.abs(np.tensordot(_TO_Z[-3:], values[3:], 1)).sum(axis=0).max()
            sd = (width / np.ptp(self._scores[:2])).min()
            curve = _TO_Z @ curve * (1.0 if kink + errors[3:].max() < 5e-3 * sd else np.nan)
        return np.vstack([flat[:3], margin * np.eye(1, flat.shape[1]), curve])


@cached(LRUCache(8), key=lambda prior, settings: (id(prior), settings), lock=threading.Lock())
def _cells_of(prior: object, settings: tuple) -> tuple[object, dict[tuple[int, int], Floats], Any]:
    """Return what studies of one prior share. It holds the prior, so that no other takes its id."""
    return prior, {}, threading.Lock()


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
    coefficients: Floats, cell: Ints, u: Floats, v: Floats, chosen: Ints, found: Floats
) -> None:
    basis = np.ones(_X_ORDER * _Y_ORDER)
    for i, point in enumerate(chosen):
        series = coefficients[cell[i]]
        if np.isnan(series[0, 0]):
            continue
        # Chebyshev's recurrence, along x and then a whole row at a time along y.
        across, up = u[i], v[i]
        basis[1] = across
        for k in range(2, _X_ORDER):
            basis[k] = 2 * across * basis[k - 1] - basis[k - 2]
        for k in range(_X_ORDER):
            basis[_X_ORDER + k] = up * basis[k]
        for k in range(2 * _X_ORDER, _X_ORDER * _Y_ORDER):
            basis[k] = 2 * up * basis[k - _X_ORDER] - basis[k - 2 * _X_ORDER]
        height = lower = upper = 0.0
        for k in range(_X_ORDER * _Y_ORDER):
            height += series[0, k] * basis[k]
            lower += series[1, k] * basis[k]
            upper += series[2, k] * basis[k]
        found[0, point], found[1, point], found[2, point] = height, lower, upper
        found[3, point] = series[3, 0]
        for figure in range(4, len(series)):
            total = 0.0
            for k in range(_X_ORDER * _Y_ORDER):
                total += series[figure, k] * basis[k]
            found[figure, point] = total
