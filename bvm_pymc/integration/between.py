"""Draws from between a grid's nodes, by interpolation along one axis.

A mixture over the nodes integrates well. But where a parameter follows a hyperparameter closely,
as arms follow their centre in a funnel, that mixture is a comb and its marginals are too rough.
"""

from typing import Self

import numpy as np

from bvm_pymc.integration.grid import Grid
from bvm_pymc.support.arrays import Floats, Ints

_OFFSETS = np.arange(-2, 3)
_PARTS = 32
#: ``(reach, power, offset)``: Lagrange's polynomials through 0, 1 or 2 neighbours on each side.
_BASES = np.array(
    [
        np.pad(
            np.linalg.inv(np.vander(np.arange(-reach, reach + 1), increasing=True)),
            [(0, 4 - 2 * reach), (2 - reach, 2 - reach)],
        )
        for reach in range(3)
    ]
)


class Between:
    """Each node stands for the half step on either side of it."""

    def __init__(self, grid: Grid, neighbours: Ints) -> None:
        logs = np.concatenate(grid.log_masses) - grid.log_total - np.log(2)
        self._neighbours = neighbours
        is_there = neighbours != neighbours[:, [2]]
        # A quartic would overshoot beside a cliff.
        is_smooth = np.abs(logs[neighbours] @ [1, -4, 6, -4, 1]) < 2
        self._reach = is_there[:, [1, 3]].all(1) * (1 + (is_there[:, [0, 4]].all(1) & is_smooth))
        middles = (np.arange(_PARTS) + 0.5) / _PARTS - 0.5
        coefficients = np.einsum("npo,no->np", _BASES[self._reach], logs[neighbours])
        masses = np.exp(coefficients @ np.vander(middles, 5, increasing=True).T) / _PARTS
        self._below = np.r_[0, masses.cumsum()]
        #: The mass that interpolation gained or lost, and that which it could not reach.
        self.error = float(abs(self._below[-1] - 1) + masses[self._reach == 0].sum())

    @classmethod
    def if_needed(cls, grid: Grid, centres: Floats, spreads: Floats) -> Self | None:
        """Choose the axis that moves most, given ``(nodes, parameters)`` of the conditionals."""
        weights = np.exp(np.concatenate(grid.log_masses) - grid.log_total) / 2
        chosen, most = None, 0.25
        for axis in range(len(grid.step)):
            neighbours = _neighbours(grid, axis)
            shifts = np.abs(centres[neighbours[:, 3]] - centres[neighbours[:, 1]]) / 2
            # In spreads, and capped so that a few nodes deep in a funnel do not decide.
            moves = np.minimum(shifts, 4 * spreads) / np.maximum(spreads, 1e-300)
            if (moved := (weights @ moves**2).max()) > most:
                chosen, most = neighbours, moved
        return None if chosen is None else cls(grid, chosen)

    def at(self, levels: Floats) -> tuple[Ints, Floats]:
        """Return ``(draws, 5)``: nodes, and the shares in which to combine their quantiles."""
        place = np.interp(levels * self._below[-1], self._below, np.arange(len(self._below)))
        node = np.minimum(place // _PARTS, len(self._reach) - 1).astype(np.intp)
        powers = np.vander(place / _PARTS - node - 0.5, 5, increasing=True)
        return self._neighbours[node], np.einsum("np,npo->no", powers, _BASES[self._reach[node]])


def _neighbours(grid: Grid, axis: int) -> Ints:
    """Return ``(nodes, 5)``: the nodes up to two steps either way, or itself where none is."""
    nodes = np.vstack(grid.nodes)
    half_steps = np.rint(2 * (nodes - nodes[0]) / grid.step).astype(np.intp)
    index = {key: node for node, key in enumerate(map(tuple, half_steps.tolist()))}
    around = half_steps[:, None] + 2 * np.outer(_OFFSETS, np.eye(len(grid.step), dtype=int)[axis])
    return np.array(
        [[index.get(tuple(key), node) for key in keys] for node, keys in enumerate(around.tolist())]
    )
