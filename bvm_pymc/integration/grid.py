"""The trapezoid rule in up to three dimensions, on a grid that grows to cover the density.

For a smooth density the rule converges faster than any power of the step. A second grid, offset
by half a step, has the leading errors with the opposite sign, so the two bracket the integral.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np

from bvm_pymc.integration.mixture import log_sum
from bvm_pymc.support.arrays import Floats

MAX_DIMENSIONS = 3
_FINER = 1.6
_MAX_CLIMBS, _MOST_MODES = 80, 6
_ALONG_RAYS = np.r_[1:8:0.75, 9:24:1.5]


class Unresolved(Exception):
    """The density needs more nodes than are allowed."""


@dataclass(frozen=True)
class Grid:
    """Two offset grids. Each has nodes ``(n, m)`` and the log of each node's mass."""

    step: Floats
    #: Nodes more than this far below the peak, in logs, end the grid.
    depth: float
    max_nodes: int
    nodes: tuple[Floats, Floats]
    log_masses: tuple[Floats, Floats]

    @property
    def log_total(self) -> float:
        return float(log_sum(np.concatenate(self.log_masses)) - np.log(2))

    @property
    def error(self) -> float:
        """Of `log_total`."""
        first, second = map(log_sum, self.log_masses)
        return float(abs(first - second) / 2 + 30 * np.exp(-self.depth))

    def refined(self, log_density: Callable[[Floats], Floats]) -> "Grid":
        """Return the grid with a shorter step, or raise `Unresolved`."""
        if len(self.nodes[0]) * _FINER ** len(self.step) > self.max_nodes:
            raise Unresolved
        nodes, logs = np.vstack(self.nodes), np.concatenate(self.log_masses)
        seeds = nodes[np.argsort(-logs)[: np.count_nonzero(logs > logs.max() - self.depth + 2)]]
        return _filled(log_density, seeds, self.step / _FINER, self.depth, self.max_nodes)


def cover(
    log_density: Callable[[Floats], Floats],
    starts: Floats,
    other_modes: Floats,
    tolerance: float,
    max_nodes: int,
) -> Grid:
    """Integrate to a relative tolerance, or as nearly as `max_nodes` allows.

    Peaks are sought from the best start and from each of `other_modes`. The grid grows from every
    peak and start that is not far below the highest.
    """
    depth = 6 - np.log(tolerance)
    heights = log_density(starts)
    if not np.isfinite(heights).any():
        raise Unresolved
    if starts.shape[1] == 0:
        return Grid(np.empty(0), np.inf, 0, (starts[:1],) * 2, (heights[:1],) * 2)
    spread = _spread(starts)
    climbs = [_climb(log_density, starts[heights.argmax()], spread / 2)]
    for mode in other_modes:
        with suppress(Unresolved):
            point, height, step = _climb(log_density, mode, np.minimum(climbs[0][2], spread))
            if all((np.abs(point - other) > 3 * near).any() for other, _, near in climbs):
                climbs.append((point, height, step))
    least = max(height for _, height, _ in climbs) - depth
    peaks, _, steps = zip(*(x for x in climbs if x[1] > least), strict=True)
    seeds = np.vstack([*peaks, starts[heights > least]])
    grid = _filled(log_density, seeds, np.min([*steps, spread], axis=0), depth, max_nodes)
    try:
        while grid.error > tolerance:
            grid = grid.refined(log_density)
    except Unresolved:
        if grid.error > 0.02:
            raise
    return grid


def local_maxima(log_density: Callable[[Floats], Floats], centre: Floats, axes: Floats) -> Floats:
    """Return the points that stand above their neighbours on rays from `centre` along `axes`.

    Where prior and data conflict, a log scale has a second peak beyond a deep valley: the noise
    or the prior's spread can grow to explain the conflict.
    """
    if not len(axes):
        return axes
    rays = centre + axes[:, None] * _ALONG_RAYS[:, None]
    heights = log_density(np.vstack(rays)).reshape(len(axes), -1)
    inner = heights[:, 1:-1]
    return rays[:, 1:-1][(inner > heights[:, :-2]) & (inner > heights[:, 2:])]


def axis_modes(log_density: Callable[[Floats], Floats], draws: Floats) -> Floats:
    """Return the highest local maxima along each axis through a peak, at the values of `draws`.

    Under heavy tails, a centre has a peak at each cluster of the arms.
    """
    found = [draws[:0]]
    for peak, axis in product(local_mode(log_density, draws), range(draws.shape[1])):
        line = np.where(np.arange(len(peak)) == axis, np.sort(draws, axis=0), peak)
        heights = log_density(line)
        inner = np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])) + 1
        if len(inner) > 1:
            found.append(line[inner[np.argsort(-heights[inner])[:_MOST_MODES]]])
    return np.vstack(found)


def local_mode(log_density: Callable[[Floats], Floats], starts: Floats) -> Floats:
    """Return, as a row, the peak above the best start; or no row if there is none."""
    with suppress(Unresolved):
        if starts.size:
            best = starts[log_density(starts).argmax()]
            return _climb(log_density, best, _spread(starts) / 2)[0][None]
    return starts[:0]


def _spread(starts: Floats) -> Floats:
    return np.subtract(*np.quantile(starts, [0.75, 0.25], axis=0))


def _climb(
    log_density: Callable[[Floats], Floats], point: Floats, step: Floats
) -> tuple[Floats, float, Floats]:
    """Return a peak, its height, and steps of about one conditional standard deviation."""
    moves = np.array([move for move in product((-1, 0, 1), repeat=len(point)) if any(move)])
    on_axis = np.abs(moves).sum(axis=1) == 1
    for _ in range(_MAX_CLIMBS):
        logs = log_density(np.vstack([point, point + moves * step]))
        height, around = max(float(logs[0]), -1e300), logs[1:]
        fall = np.minimum(height - around[on_axis], 1e4) @ np.abs(moves[on_axis])
        wanted = 1.2 * step / np.sqrt(np.clip(fall, 0.2, 100))
        if around.max() > height + 0.5:
            best = moves[around.argmax()]
            point = point + best * step
            step = np.where(best != 0, np.maximum(wanted, 1.5 * step), wanted)
        elif (fall < 6).all():
            return point, height, wanted
        else:
            step = np.minimum(wanted, step)
    raise Unresolved


def _filled(
    log_density: Callable[[Floats], Floats], seeds: Floats, step: Floats, depth: float, most: int
) -> Grid:
    """Flood outwards on both grids at once. Indices count half steps: all even, or all odd."""
    width = len(step)
    diagonal = np.array(list(product((-1, 1), repeat=width)))
    reach = np.vstack([diagonal, 2 * np.eye(width, dtype=int), -2 * np.eye(width, dtype=int)])
    if width == 1:
        reach = np.arange(-8, 9)[:, None]
    logs: dict[tuple[int, ...], float] = {}
    frontier = 2 * np.round((seeds - seeds[0]) / step).astype(np.int64)
    while len(frontier):
        around = np.vstack([frontier, (frontier[:, None] + reach).reshape(-1, width)])
        new = [key for key in map(tuple, np.unique(around, axis=0).tolist()) if key not in logs]
        if not new:
            break
        if len(logs) + len(new) > 2 * most:
            raise Unresolved
        found = log_density(seeds[0] + np.array(new) * step / 2)
        logs.update(zip(new, found, strict=True))
        frontier = np.array(new)[found > max(logs.values()) - depth]
    indices, masses = np.array(list(logs)), np.array(list(logs.values())) + np.log(step).sum()
    matters = masses > masses.max() - depth - 2
    even, odd = (matters & (indices[:, 0] % 2 == parity) for parity in (0, 1))
    if not (even.any() and odd.any()):
        raise Unresolved
    nodes = seeds[0] + indices * step / 2
    return Grid(step, depth, most, (nodes[even], nodes[odd]), (masses[even], masses[odd]))
