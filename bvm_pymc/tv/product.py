"""Total variation between two products of one-dimensional densities."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.lattice import Lattice, bounds, law_of_panels, law_of_sum
from bvm_pymc.tv.quadrature import WEIGHTS, Mesh, integration, interpolation, roughness

#: The error aimed for is the smaller of these two.
ABSOLUTE_ERROR = 5e-5
RELATIVE_ERROR = 1e-3

_ROUNDING = 2e-14
_MAX_REFINEMENTS = 4
_EDGES = np.linspace(0, 1, 257)
_CELL_MASSES = np.diff(integration(_EDGES), axis=0).T
_EDGE_VALUES = interpolation(_EDGES).T


@dataclass(frozen=True)
class Pair:
    """Densities p and q on one mesh. q may have further mass outside it, where p has none."""

    mesh: Mesh
    p: Floats
    q: Floats
    #: Per row: the share of either density's mass that the mesh may have missed.
    unseen: Floats | float = 0.0

    def marginal(self) -> tuple[Floats, Floats]:
        """Return each row's own TV and its error."""
        tv, crossing_error = self._row_distances
        return tv, np.minimum(crossing_error + self._mesh_error(tv), 1.0)

    def joint(self, rows: Ints) -> Distance:
        """Return the TV between the products over these rows."""
        tv, crossing_error = (x[rows] for x in self._row_distances)
        lower = float((tv - crossing_error).max())
        with np.errstate(divide="ignore"):
            upper = float(-np.expm1(np.log1p(-np.minimum(tv + crossing_error, 1)).sum()))
        if upper > 0.999:
            affinity = self.mesh.per_row(np.sqrt(self.p * self.q) @ WEIGHTS)[rows]
            # The square root is not resolved as p and q are, so its integral gets a margin.
            lower = max(lower, 1 - 2 * float(np.prod(np.minimum(affinity + 1e-6, 1))))
        # For a normal log ratio, TV is 0.4 standard deviations.
        scale = 2.5 * float(np.linalg.norm(tv))
        for refinement in range(_MAX_REFINEMENTS):
            expected = lower if refinement else max(lower, scale / 4)
            target = max(min(ABSOLUTE_ERROR, RELATIVE_ERROR * expected), _ROUNDING * len(rows))
            if upper - lower <= target * (1.5 if refinement else 0.1):
                break
            finer = 3**refinement
            share = np.sqrt(target / max(scale, target)) * (3.5 if len(rows) > 8 else 1.2)
            lattice = Lattice(
                step=scale * share / np.sqrt(len(rows)) / finer,
                reach=min(25 * scale * finer, 20.0),
                tail=target / (20 * len(rows) * finer),
            )
            new_lower, new_upper = self._convolved(rows, lattice)
            lower, upper = max(lower, new_lower), min(upper, new_upper)
        # Spreading overshoots by twice what rounding loses.
        value, error = (2 * lower + upper) / 3, 2 * abs(upper - lower) / 3
        return Distance(value, error).widened(self._mesh_error(upper)[rows].sum())

    def _convolved(self, rows: Ints, lattice: Lattice) -> tuple[float, float]:
        starts = self.mesh.starts
        queue = []
        for order, row in enumerate(rows):
            panels = slice(starts[row], starts[row + 1])
            law = law_of_panels(self.p[panels], self.q[panels], lattice)
            queue.append((law.masses.size, order, law))
        heapq.heapify(queue)
        # Shortest first keeps the total work linear in the rows, however unequal they are.
        while len(queue) > 1:
            (_, order, a), (_, _, b) = heapq.heappop(queue), heapq.heappop(queue)
            law = law_of_sum(a, b, lattice)
            heapq.heappush(queue, (law.masses.size, order, law))
        return bounds(queue[0][2], lattice)

    @cached_property
    def _row_distances(self) -> tuple[Floats, Floats]:
        gap = self.p - self.q
        excess, error = np.maximum(gap @ WEIGHTS, 0), np.zeros(len(gap))
        least, most = gap.min(axis=1), gap.max(axis=1)
        may_cross = np.flatnonzero((least < 0.1 * most) & (most > 0.1 * least))
        for chunk in np.array_split(may_cross, len(may_cross) // 256 + 1):
            excess[chunk] = np.maximum(gap[chunk] @ _CELL_MASSES, 0).sum(axis=1)
            edges = gap[chunk] @ _EDGE_VALUES
            panel, cell = np.nonzero((edges[:, 1:] > 0) != (edges[:, :-1] > 0))
            # A cell in which the densities cross cancels a small triangle.
            left, right = np.abs(edges[panel, cell]), np.abs(edges[panel, cell + 1])
            triangle = np.minimum(left, right) ** 2 / (left + right) * _EDGES[1] / 2
            error[chunk] = np.bincount(panel, triangle, len(chunk))
        return np.minimum(self.mesh.per_row(excess + error), 1.0), self.mesh.per_row(error)

    @cached_property
    def _roughness(self) -> tuple[Floats, Floats]:
        return self.mesh.per_row(roughness(self.p - self.q)), self.mesh.per_row(roughness(self.q))

    def _mesh_error(self, tv: Floats | float) -> Floats:
        # An error common to both densities cancels, but for a share no larger than TV.
        in_difference, in_common = self._roughness
        return in_difference + tv * in_common + self.unseen + _ROUNDING
