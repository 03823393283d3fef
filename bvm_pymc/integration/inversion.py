"""Invert a function from many inputs to fewer outputs, on which the outputs' density rests.

Once its branches are fixed and the other inputs given, as many *carriers* as there are outputs
map onto those one to one. Newton's method finds them, and differences give the Jacobian.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from bvm_pymc.support.arrays import Bools, Floats, Ints

#: Maps inputs and the settings of the branches (0, 1, or −1 for unforced) to outputs, in units of
#: about a standard error, and to gaps that are positive where a branch would go to 1 by itself.
type Function = Callable[[Floats, Floats], tuple[Floats, Floats]]

#: Mass within so many standard errors of a surface is taken to lie on it. The normal has about this
#: share of its own mass there, so TV moves by no more.
THIN = 1e-4
#: A Newton step that leaves this share of the residual had a Jacobian that was right to as much.
_CONTRACTION = 1e-4
#: Inputs that differ by less, relative to 1 + their size, are one solution.
SAME = 1e-3
_MOST_STEPS, _MOST_HALVINGS, _FREE_STEPS, _REACH = 24, 4, 2, 3.0
#: A carrier must add a direction at least this far, as a sine, from those chosen before it.
_INDEPENDENT = 1e-4


class Chart(NamedTuple):
    carriers: tuple[int, ...]
    #: Whether each carrier moves only the output at its own position.
    is_diagonal: bool


class Solution(NamedTuple):
    inputs: Floats
    #: log |det ∂outputs/∂carriers|; −∞ where there is no solution, or only a thin one.
    log_volume: Floats
    #: Each row's position in `Inversion.charts`; −1 if the function is singular there.
    chart: Ints


class Inversion:
    """Learns from typical inputs which ones carry the outputs."""

    def __init__(self, function: Function, typical: Floats, branches: int, rounding: float) -> None:
        """`rounding` is that of an output."""
        self._function, self._branches, self._rounding = function, branches, rounding
        width, rng = typical.shape[1], np.random.default_rng(0)
        # A forward difference loses the step to curvature, and rounding over the step.
        self._step = max(np.sqrt(rounding), 1e-7)
        # Not quite 0, where a product or a square has no slope.
        self._start = np.asarray(1e-3 * (1 + rng.random(width)))
        self._references = np.vstack(
            [rng.uniform(0.1, 0.5, width), typical[rng.choice(len(typical), 3)]]
        )
        self._digits = rng.integers(2**63, size=branches, dtype=np.uint64)
        #: The rows that Newton's method has evaluated so far.
        self.evaluations = 0
        self.charts: list[Chart] = []
        self._chart_of: dict[int, int] = {}
        self._eligible, self._required = np.ones(width, bool), set[int]()
        self._moved = np.zeros((width, branches), bool)
        self._charts_at(self.outcomes(typical))
        sets = [set(chart.carriers) for chart in self.charts]
        self._eligible = np.isin(range(width), list(set().union(*sets)))
        self._required = set.intersection(*sets) if sets else set()
        #: The inputs that are not always carriers, and the branches that carriers can turn.
        self.others = np.setdiff1d(range(width), list(self._required))
        self.live = self._moved[self._eligible].any(axis=0)

    def outcomes(self, inputs: Floats, live: Bools | None = None) -> Bools:
        """Return the way that each branch goes, with the live ones forced if they are given."""
        if not self._branches:
            return np.empty((len(inputs), 0), bool)
        settings = np.full((len(inputs), self._branches), -1.0)
        if live is not None:
            settings[:, self.live] = live
        return np.where(settings < 0, self._function(inputs, settings)[1] > 0, settings > 0)

    def solve(self, outputs: Floats, inputs: Floats, outcomes: Bools) -> Solution:
        """Replace each row's carriers by those that give its outputs, with these outcomes."""
        inputs, chart = inputs.copy(), self._charts_at(outcomes)
        log_volume = np.full(len(inputs), -np.inf)
        for own, rows in self.by_chart(chart):
            found = self._newton(own, outputs[rows], inputs[rows], outcomes[rows].astype(float))
            inputs[rows], log_volume[rows] = found
        if self.live.any() and len(rows := np.flatnonzero(log_volume > -np.inf)):
            log_volume[rows[(self.outcomes(inputs[rows]) != outcomes[rows]).any(axis=1)]] = -np.inf
        return Solution(inputs, log_volume, chart)

    def by_chart(self, chart: Ints) -> Iterator[tuple[Chart, Ints]]:
        for index in np.flatnonzero(np.bincount(chart + 1)[1:]):
            yield self.charts[index], np.flatnonzero(chart == index)

    def has_density(self, inputs: Floats) -> Bools:
        """Return where the inputs together move the outputs every way, and not thinly."""
        slopes = self._slopes(inputs, self.outcomes(inputs).astype(float))[0]
        if slopes.shape[1] > slopes.shape[2]:
            return np.zeros(len(inputs), bool)
        # Differences are right to about their step, times the largest slope.
        singular = np.linalg.svd(np.nan_to_num(slopes, posinf=0, neginf=0), compute_uv=False)
        return singular[:, -1] > np.maximum(10 * THIN, 10 * self._step * singular[:, 0])

    def _charts_at(self, outcomes: Bools) -> Ints:
        keys, first, back = np.unique(outcomes @ self._digits, True, True)
        if new := [k for k, key in enumerate(keys.tolist()) if key not in self._chart_of]:
            for key, chart in zip(
                keys[new].tolist(), self._choose(outcomes[first[new]]), strict=True
            ):
                if chart and chart not in self.charts:
                    self.charts.append(chart)
                self._chart_of[key] = self.charts.index(chart) if chart else -1
        return np.array([self._chart_of[key] for key in keys.tolist()])[back]

    def _choose(self, outcomes: Bools) -> Iterator[Chart | None]:
        """Yield carriers for each set of outcomes, from the first reference point that has them."""
        count = len(self._references)
        inputs, settings = (
            np.tile(self._references, (len(outcomes), 1)),
            outcomes.repeat(count, 0).astype(float),
        )
        slopes, of_gaps = self._slopes(inputs, settings)
        self._moved |= (np.abs(of_gaps) > 0).any(axis=0).T
        with np.errstate(all="ignore"):
            chords = self._slopes(inputs, settings, 0.5)[0]
            is_curved = ~(np.abs(chords - slopes).sum(axis=1) <= 1e-3 * np.abs(slopes).sum(axis=1))
        for first in range(0, len(inputs), count):
            own = range(first, first + count)
            found = (self._carriers(slopes[k], is_curved[k]) for k in own)
            carriers = next((x for x in found if x and self._required <= set(x)), None)
            moves = (np.abs(slopes[own]) > 0).any(axis=0)
            yield _chart(carriers, moves, self.charts) if carriers else None

    def _carriers(self, slopes: Floats, is_curved: Bools) -> list[int] | None:
        """Prefer inputs that move few outputs, then those that move them linearly, then widely."""
        if not np.isfinite(slopes).all():
            return None
        lengths = np.linalg.norm(slopes, axis=0)
        rest, chosen = slopes / np.where(lengths > 0, lengths, 1), list[int]()
        for column in np.lexsort((-lengths, is_curved, np.count_nonzero(slopes, axis=0))):
            size = np.linalg.norm(rest[:, column])
            if self._eligible[column] and size > _INDEPENDENT and len(chosen) < len(slopes):
                direction = rest[:, column] / size
                rest = rest - np.outer(direction, direction @ rest)
                chosen.append(int(column))
        return chosen if len(chosen) == len(slopes) else None

    def _slopes(self, inputs: Floats, settings: Floats, step: float = 0.0) -> list[Floats]:
        """Return ``(rows, any, inputs)``: the derivatives of the outputs and the gaps' sizes."""
        rows, width = inputs.shape
        steps = (step or self._step) * np.vstack([np.zeros(width), np.eye(width)])
        found = self._function(
            (inputs[:, None] + steps).reshape(-1, width), settings.repeat(width + 1, 0)
        )
        with np.errstate(all="ignore"):
            values = (x.reshape(rows, width + 1, x.shape[1]) for x in (found[0], np.abs(found[1])))
            return [(x[:, 1:] - x[:, :1]).mT / (step or self._step) for x in values]

    @np.errstate(all="ignore")
    def _newton(
        self, chart: Chart, outputs: Floats, inputs: Floats, settings: Floats
    ) -> tuple[Floats, Floats]:
        carriers = list(chart.carriers)
        inputs[:, carriers] = self._start[carriers]
        log_volume, rows = np.full(len(inputs), -np.inf), np.arange(len(inputs))
        x = inputs.copy()

        def residual_at(x: Floats, own: Ints | slice = slice(None)) -> Floats:
            self.evaluations += len(x)
            return self._function(x, settings[rows[own]])[0] - outputs[rows[own]]

        residual = residual_at(x)
        for number in range(_MOST_STEPS):
            inverse, volume = self._inverse(chart, x, residual, residual_at)
            step, before = _times(inverse, residual), _size(residual)
            is_wide = _size(inverse) < 1 / THIN
            # A function that is not linear is trusted for a step of only so far.
            reach = np.minimum(_REACH * np.maximum(_size(x[:, carriers]) / 4, 1) / _size(step), 1)
            share, trial, left = reach if number else np.ones(len(x)), x.copy(), residual.copy()
            # Where no solution exists, the carriers run off to where they hardly move the outputs.
            pending = np.flatnonzero(np.isfinite(volume) & (is_wide | (number < _FREE_STEPS)))
            for _ in range(_MOST_HALVINGS if len(pending) else 0):
                trial[np.ix_(pending, carriers)] = (
                    x[np.ix_(pending, carriers)] - (share[:, None] * step)[pending]
                )
                left[pending] = residual_at(trial[pending], pending)
                pending = pending[~(_size(left[pending]) < before[pending] + 8 * self._rounding)]
                share[pending] = np.minimum(share / 4, reach)[pending]
                if not len(pending):
                    break
            after, correction = _size(left), _times(inverse, left)
            is_done = (after <= _CONTRACTION * before + 8 * self._rounding) & (
                _size(correction) < SAME / 4
            )
            inputs[rows[is_done]] = trial[is_done]
            inputs[np.ix_(rows[is_done], carriers)] -= correction[is_done]
            log_volume[rows[is_done & is_wide]] = volume[is_done & is_wide]
            if not (goes_on := ~is_done & (after < before)).any():
                break
            rows, x, residual = rows[goes_on], trial[goes_on], left[goes_on]
        return inputs, log_volume

    def _inverse(
        self, chart: Chart, x: Floats, residual: Floats, residual_at: Callable[..., Floats]
    ) -> tuple[Floats, Floats]:
        """Return the Jacobian's inverse, as a diagonal if it is one, and log |det|."""

        def slope(columns: list[int]) -> Floats:
            moved = x.copy()
            moved[:, columns] += (step := self._step * np.maximum(np.abs(x[:, columns]), 1))
            return (residual_at(moved) - residual) / step

        if chart.is_diagonal:
            diagonal = slope(list(chart.carriers))
            return 1 / diagonal, np.log(np.abs(diagonal)).sum(axis=1)
        jacobian = np.stack([slope([column]) for column in chart.carriers], axis=2)
        volume = np.linalg.slogdet(jacobian)[1]
        jacobian[~np.isfinite(volume)] = np.eye(len(chart.carriers))
        return np.linalg.inv(jacobian), volume


def _chart(carriers: list[int], moves: Bools, known: list[Chart]) -> Chart:
    """`moves` says which outputs each input moves."""
    own = moves[:, carriers]
    diagonal = Chart(tuple(carriers[k] for k in own.argmax(axis=1)), True)
    # A sort would otherwise have a chart for each order.
    is_new = all(set(chart.carriers) != set(carriers) for chart in known)
    if own.sum() == len(carriers) and (is_new or diagonal in known):
        return diagonal
    return Chart(tuple(sorted(carriers)), False)


def _size(values: Floats) -> Floats:
    """Return the largest magnitude in each row."""
    return reduce(np.maximum, np.abs(values.reshape(len(values), -1)).T)


def _times(inverse: Floats, vectors: Floats) -> Floats:
    return inverse * vectors if inverse.ndim == 2 else np.einsum("nij,nj->ni", inverse, vectors)
