"""Invert a function from many inputs to fewer outputs, on which the outputs' density rests.

Once its branches are fixed and the other inputs given, as many *carriers* as there are outputs
map onto those one to one. Newton's method finds them, and differences give the Jacobian.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bvm_pymc.integration import newton
from bvm_pymc.integration.newton import THIN, Systems
from bvm_pymc.integration.warps import EXACT, Warps
from bvm_pymc.support.arrays import Bools, Floats, Ints

#: Maps inputs and the settings of the branches (0, 1, or −1 for unforced) to outputs, in units of
#: about a standard error, and to gaps that are positive where a branch would go to 1 by itself.
type Function = Callable[[Floats, Floats], tuple[Floats, Floats]]

#: A carrier must add a direction at least this far, as a sine, from those chosen before it.
_INDEPENDENT = 1e-4
#: Each set of outcomes takes a millisecond to chart. Further ones share a chart.
_MOST_CHARTS = 256
_NUMBERS_AT_ONCE = 2**21
_FAR_OUT = 4


class _Chart(NamedTuple):
    """How to solve with one set of outcomes. Its shape is that of a single system."""

    carriers: tuple[int, ...]
    shape: Systems


class Solution(NamedTuple):
    inputs: Floats
    #: log |det ∂outputs/∂carriers|; −∞ where there is no solution, or only a thin one.
    log_volume: Floats
    #: Each row's position in `Inversion.carriers`; −1 if the function is singular there.
    carried_by: Ints


class Inversion:
    """Learns from typical inputs which ones carry the outputs."""

    def __init__(self, function: Function, typical: Floats, branches: int, rounding: float) -> None:
        """`rounding` is that of an output."""
        self._function, self._branches, self._rounding = function, branches, rounding
        width, rng = typical.shape[1], np.random.default_rng(0)
        self._step = max(np.sqrt(rounding), 1e-7)
        # Not quite 0, where a product or a square has no slope.
        self._start = np.asarray(1e-3 * (1 + rng.random(width)))
        self._warm_start = self._start
        self._references = np.vstack(
            [rng.uniform(0.1, 0.5, (2, width)), typical[rng.choice(len(typical), 2)]]
        )
        self._digits = rng.integers(2**63, size=branches, dtype=np.uint64)
        #: The rows that Newton's method has evaluated so far.
        self.evaluations = 0
        #: The sets of inputs that serve as carriers.
        self.carriers: list[tuple[int, ...]] = []
        self._charts: list[_Chart] = []
        self._chart_of: dict[int, int] = {}
        self._borrowed = -1
        self._eligible, self._required = np.ones(width, bool), set[int]()
        self._moved = np.zeros((width, branches), bool)
        self._charts_at(np.vstack([self.outcomes(typical), np.ones((1, branches), bool)]))
        sets = [set(carriers) for carriers in self.carriers]
        self._eligible = np.isin(range(width), list(set().union(*sets)))
        self._required = set.intersection(*sets) if sets else set()
        #: The inputs that are not always carriers, and the branches that carriers can turn.
        self.others = np.setdiff1d(range(width), list(self._required))
        self.live = self._moved[self._eligible].any(axis=0)

    def start_from(self, inputs: Floats) -> None:
        """Start each later search from these typical inputs, unless it takes one step anyway."""
        self._warm_start = inputs

    def outcomes(self, inputs: Floats, live: Bools | None = None) -> Bools:
        """Return the way that each branch goes, with the live ones forced if they are given."""
        if not self._branches:
            return np.empty((len(inputs), 0), bool)
        settings = np.full((len(inputs), self._branches), -1.0, order="F")
        if live is not None:
            settings[:, self.live] = live
        return np.where(settings < 0, self._function(inputs, settings)[1] > 0, settings > 0)

    def solve(self, outputs: Floats, inputs: Floats, outcomes: Bools) -> Solution:
        """Replace each row's carriers by those that give its outputs, with these outcomes."""
        inputs, chart = np.array(inputs, order="F"), self._charts_at(outcomes)
        carried_by = np.array([*(self.carriers.index(x.carriers) for x in self._charts), -1])[chart]
        is_mixed = np.array([*(x.shape.unmixing is None for x in self._charts), False])[chart]
        log_volume = np.full(len(inputs), -np.inf)
        for kind, alike in grouped(2 * carried_by + is_mixed):
            carriers = list(self.carriers[kind // 2])
            numbers = len(alike) * inputs.shape[1] * (len(carriers) if kind % 2 else 1)
            for rows in np.array_split(alike, min(numbers // _NUMBERS_AT_ONCE + 1, len(alike))):
                given = outputs.T[:, rows], inputs.T[:, rows], outcomes.T[:, rows]
                roots, log_volume[rows] = self._roots(carriers, self._shape(chart[rows]), *given)
                inputs.T[np.ix_(carriers, rows)] = roots
        if self.live.any() and len(rows := np.flatnonzero(log_volume > -np.inf)):
            log_volume[rows[(self.outcomes(inputs[rows]) != outcomes[rows]).any(axis=1)]] = -np.inf
        return Solution(inputs, log_volume, carried_by)

    def has_density(self, inputs: Floats) -> Bools:
        """Return where the inputs together move the outputs every way, and not thinly."""
        outcomes = self.outcomes(inputs)
        slopes, *chords = (
            self._rises(inputs, outcomes, inputs + x)[0] for x in (self._step, 1, -1)
        )
        with np.errstate(all="ignore"):
            # A steep input that soon meets a bound spreads its mass only as far as that.
            lengths = np.linalg.norm([slopes / self._step, *chords], axis=3, keepdims=True)
            shares = np.fmin(np.fmin(*lengths[1:]) / lengths[0], 1)
            slopes = np.nan_to_num(slopes / self._step, posinf=0, neginf=0)
        if slopes.shape[2] > slopes.shape[1]:
            return np.zeros(len(inputs), bool)
        # Differences are right to about their step, times the largest slope.
        singular = np.linalg.svd(slopes * shares, compute_uv=False)
        return singular[:, -1] > np.maximum(10 * THIN, 10 * self._step * singular[:, 0])

    def _roots(
        self, carriers: list[int], shape: Systems, outputs: Floats, inputs: Floats, outcomes: Bools
    ) -> tuple[Floats, Floats]:
        settings = outcomes.astype(float)

        def residual_at(x: Floats, rows: Ints) -> Floats:
            self.evaluations += len(rows)
            whole = inputs.take(rows, axis=1)
            whole[carriers] = x
            found = self._function(whole.T, settings.take(rows, axis=1).T)[0]
            return np.ascontiguousarray(found.T) - outputs.take(rows, axis=1)

        starts = (x[carriers, None] for x in (self._start, self._warm_start))
        start = np.where(shape.is_linear, *starts) + np.zeros(inputs.shape[1])
        return newton.solve(residual_at, start, shape, self._rounding)

    def _shape(self, chart: Ints) -> Systems:
        used, back = np.unique(chart, return_inverse=True)
        shapes = [self._charts[index].shape for index in used]
        if len(shapes) == 1:
            return shapes[0]
        warps, unmixing, *others = zip(*shapes, strict=True)
        return Systems(
            Warps._make(map(np.hstack, zip(*warps, strict=True))),
            None if unmixing[0] is None else np.dstack(unmixing),
            *map(np.concatenate, others),
        ).of(back)

    def _charts_at(self, outcomes: Bools) -> Ints:
        keys, first, back, counts = np.unique(outcomes @ self._digits, True, True, True)
        new = [k for k in np.argsort(-counts).tolist() if int(keys[k]) not in self._chart_of]
        if new := new[: _MOST_CHARTS - len(self._chart_of)]:
            for key, chart in zip(
                keys[new].tolist(), self._charted(outcomes[first[new]]), strict=True
            ):
                self._chart_of[key] = len(self._charts) if chart else -1
                self._charts += [chart] if chart else []
                if chart and chart.carriers not in self.carriers:
                    self.carriers.append(chart.carriers)
            if len(self._chart_of) == _MOST_CHARTS and self._charts:
                self._borrowed = len(self._charts)
                self._charts.append(_for_any_outcomes(self._charts))
        return np.array([self._chart_of.get(key, self._borrowed) for key in keys.tolist()])[back]

    @np.errstate(all="ignore")
    def _charted(self, outcomes: Bools) -> list[_Chart | None]:
        """Return a chart for each set of outcomes, from the first reference point that has one."""
        references, sets = self._references, len(outcomes)
        probes = Warps.probes(references[0])
        # Far out, a scale that is below rounding at the references shows what it carries.
        tried = np.vstack([references, references[0] + _FAR_OUT, references[0] - _FAR_OUT])
        starts = np.vstack([tried, references, np.tile(references[0], (probes[..., 0].size, 1))])
        ends = np.vstack([tried + self._step, references + 0.5, *probes])
        rises, of_gaps = self._rises(
            np.tile(starts, (sets, 1)), outcomes.repeat(len(starts), 0), np.tile(ends, (sets, 1))
        )
        self._moved |= (np.abs(of_gaps) > 0).any(axis=0)
        charts: list[_Chart | None] = []
        for found in rises.reshape(sets, len(starts), *rises.shape[1:]):
            slopes, chords, probed = np.split(found, [len(tried), len(tried) + len(references)])
            steps = np.diff(probed.reshape(*probes.shape, -1), axis=1, prepend=0)
            warps, is_exact = Warps.fitted(steps, self._rounding)
            options = (self._carriers(x, is_exact, warps.is_plain) for x in slopes)
            carriers = next((x for x in options if x and self._required <= set(x)), None)
            charts.append(
                self._chart(sorted(carriers), chords, warps, is_exact) if carriers else None
            )
        return charts

    def _chart(self, carriers: list[int], chords: Floats, warps: Warps, is_exact: Bools) -> _Chart:
        """If no carrier's direction ever changes, one matrix unmixes them all."""
        lengths = np.linalg.norm(chords[:, carriers], axis=2, keepdims=True)
        directions: Floats = chords[:, carriers] / lengths
        signs = np.sign((directions * directions[0]).sum(axis=2, keepdims=True))
        allowed = EXACT + 100 * self._rounding * (1 / lengths + 1 / lengths[0])
        has_turned = np.abs(signs * directions - directions[0]) > allowed
        log_determinant = -np.linalg.slogdet(directions[:1])[1]
        is_unmixed = np.isfinite(directions[:2]).all() and np.isfinite(log_determinant[0])
        is_unmixed = is_unmixed and not has_turned.any()
        shape = Systems(
            Warps._make(x[carriers, None] for x in warps),
            np.asarray(np.linalg.inv(directions[0].T), float)[..., None] if is_unmixed else None,
            log_determinant,
            np.array([is_unmixed and is_exact[carriers].all()]),
        )
        return _Chart(tuple(carriers), shape)

    def _carriers(self, slopes: Floats, is_exact: Bools, is_plain: Bools) -> list[int] | None:
        """Prefer inputs that a warp makes linear, then those that move few outputs, and widely."""
        if not np.isfinite(slopes).all():
            return None
        lengths = np.linalg.norm(slopes, axis=1)
        rest, chosen = slopes / np.where(lengths > 0, lengths, 1)[:, None], list[int]()
        order = np.lexsort((-lengths, ~is_plain, np.count_nonzero(slopes, axis=1), ~is_exact))
        for candidate in order[(self._eligible & (lengths > 0))[order]].tolist():
            if (size := np.linalg.norm(rest[candidate])) > _INDEPENDENT:
                direction = rest[candidate] / size
                rest = rest - np.outer(rest @ direction, direction)
                chosen.append(candidate)
            if len(chosen) == slopes.shape[1]:
                return chosen
        return None

    def _rises(self, starts: Floats, outcomes: Bools, ends: Floats) -> tuple[Floats, Floats]:
        """Return ``(rows, inputs, any)``: how outputs and gaps rise as each input moves alone."""
        rows, width = starts.shape
        each = np.where(np.eye(width + 1, width, -1, bool), ends[:, None], starts[:, None])
        outputs, gaps = self._function(
            each.reshape(-1, width), outcomes.repeat(width + 1, 0).astype(float)
        )
        with np.errstate(all="ignore"):
            first, second = (
                x.reshape(rows, width + 1, x.shape[1]) for x in (outputs, np.abs(gaps))
            )
            return first[:, 1:] - first[:, :1], second[:, 1:] - second[:, :1]


def _for_any_outcomes(charts: list[_Chart]) -> _Chart:
    """Return the first chart, without its unmixing unless the others have the same."""
    first, *others = (chart.shape.unmixing for chart in charts)
    if first is not None and all(
        x is not None and np.allclose(x, first, atol=1e-3) for x in others
    ):
        return charts[0]
    shape = charts[0].shape._replace(unmixing=None, is_linear=np.zeros(1, bool))
    return charts[0]._replace(shape=shape)


def grouped(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each label that is not negative, and its rows."""
    for label in np.flatnonzero(np.bincount(labels[labels >= 0])).tolist():
        yield label, np.flatnonzero(labels == label)
