"""Total variation between two products of one-dimensional densities."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.jit import kernel, vector_kernel
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.lattice import Lattice, bounds, law_of_rows
from bvm_pymc.tv.quadrature import WEIGHTS, Mesh, integration, interpolation, roughness


class _Effort(NamedTuple):
    #: The error aimed for is the smaller of these two.
    absolute: float
    relative: float
    #: The lattice's reach, in standard deviations of the log ratio.
    reach: float
    #: The share of the error that trimmed tails may take.
    tails: float


_FINE, _ROUGH = _Effort(5e-5, 1e-3, 25, 0.15), _Effort(1e-3, 2e-2, 3.5, 0.3)
#: A row's mass is a sum over some hundreds of nodes, which rounds by about 100 machine epsilons.
_ROUNDING = 2e-14
_MAX_REFINEMENTS = 4
_EDGES = np.linspace(0, 1, 257)
_UP_TO_EDGES = integration(_EDGES)
_AT_EDGES = np.ascontiguousarray(interpolation(_EDGES).T)


@dataclass(frozen=True)
class Pair:
    """Densities p and q on one mesh. q may have further mass outside it, where p has none."""

    mesh: Mesh
    p: Floats
    q: Floats
    #: Per row: the share of either density's mass that the mesh may have missed.
    unseen: Floats | float = 0.0
    #: Whether to settle for a joint error twenty times as wide, in a fraction of the time.
    rough: bool = False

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
            # TV ≥ 1 − ∫√(pq). The mesh resolves p and q, not that root: the mass that it omits,
            # under 1e-12, can add its square root, and the rest is trusted to a factor of 2.
            lower = max(lower, 1 - 2 * float(np.prod(np.minimum(affinity + 1e-6, 1))))
        # The constants from here on only choose the lattice: its bounds hold for any choice.
        # For a normal log ratio, TV is 0.4 standard deviations.
        scale = 2.5 * float(np.linalg.norm(tv))
        absolute, relative, reach, tails = _ROUGH if self.rough else _FINE
        finer = 1.0
        for refinement in range(_MAX_REFINEMENTS):
            expected = lower if refinement else max(lower, scale / 4)
            target = max(min(absolute, relative * expected), _ROUNDING * len(rows))
            if upper - lower <= target * (1.5 if refinement else 0.1):
                break
            if refinement:
                finer *= min(1.5 * np.sqrt((upper - lower) / target), 3.0)
            share = np.sqrt(target / max(scale, target)) * (5 if len(rows) > 8 else 2.5)
            lattice = Lattice(
                step=scale * share / np.sqrt(len(rows)) / finer,
                reach=min(reach * scale * finer, 20.0),
                tail=target * tails / (len(rows) * finer),
            )
            law = law_of_rows(self.p, self.q, self.mesh.starts, rows, lattice)
            new_lower, new_upper = bounds(law, lattice)
            lower, upper = max(lower, new_lower), min(upper, new_upper)
        # Spreading adds step² / 6 to the log ratio's variance, and rounding loses step² / 12. So
        # the truth is about a third of the way up, and the error reaches the farther bound.
        value, error = (2 * lower + upper) / 3, 2 * abs(upper - lower) / 3
        return Distance(value, error).widened(self._mesh_error(upper)[rows].sum())

    @cached_property
    def _row_distances(self) -> tuple[Floats, Floats]:
        excess, error = _excess(np.ascontiguousarray(self.p - self.q), _AT_EDGES, _UP_TO_EDGES)
        return np.minimum(self.mesh.per_row(excess + error), 1.0), self.mesh.per_row(error)

    @cached_property
    def _roughness(self) -> tuple[Floats, Floats]:
        return self.mesh.per_row(roughness(self.p - self.q)), self.mesh.per_row(roughness(self.q))

    def _mesh_error(self, tv: Floats | float) -> Floats:
        # An error common to both densities cancels, but for a share no larger than TV.
        in_difference, in_common = self._roughness
        return in_difference + tv * in_common + self.unseen + _ROUNDING


@vector_kernel
def _excess(gap: Floats, at: Floats, up_to: Floats) -> tuple[Floats, Floats]:
    """Return each panel's integral of the gap where it is positive, and what that may miss."""
    excess, error, edges = np.zeros(len(gap)), np.zeros(len(gap)), np.empty(at.shape[1])
    cells = len(edges) - 1
    for panel in range(len(gap)):
        values, before = gap[panel], 0.0
        least = most = values[0]
        for value in values:
            least, most = min(least, value), max(most, value)
        # Between nodes, a resolved gap does not stray by a tenth of its largest value.
        if least < 0.1 * most and most > 0.1 * least:
            edges[:] = 0
            for node in range(len(values)):
                value, shape = values[node], at[node]
                for edge in range(len(edges)):
                    edges[edge] += value * shape[edge]
            for cell in range(cells):
                if (edges[cell] > 0) == (edges[cell + 1] > 0):
                    continue
                below, above = _dot(up_to[cell], values), _dot(up_to[cell + 1], values)
                excess[panel] += max(below - before, 0) + max(above - below, 0)
                before = above
                # A cell in which the densities cross cancels a small triangle.
                left, right = abs(edges[cell]), abs(edges[cell + 1])
                error[panel] += min(left, right) ** 2 / (left + right) / cells / 2
        excess[panel] += max(_dot(up_to[-1], values) - before, 0)
    return excess, error


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total
