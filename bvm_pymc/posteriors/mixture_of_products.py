"""Arms that are independent given a few shared unknowns: hyperparameters, or one σ.

The shared unknowns go on a grid. At each node every arm is a one-dimensional integral, so the
posterior's normaliser comes from quadrature alone, spikes and funnels included.
"""

from abc import abstractmethod

import numpy as np
from scipy import special

from bvm_pymc.integration.between import Between
from bvm_pymc.integration.grid import Grid, cover
from bvm_pymc.integration.points import resample, uniforms
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.independent import quadrature
from bvm_pymc.posteriors.references import at_scores
from bvm_pymc.priors.prior_mesh import PriorMesh
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.threads import mapped
from bvm_pymc.tv.quadrature import integrate
from bvm_pymc.tv.sampled import Density

SCORES = np.linspace(-4.5, 4.5, 73)
_CORE = np.array([-7.5, -3.5, 0, 3.5, 7.5])
_ROWS_AT_ONCE = 3000
TOLERANCE = 1e-5
# Deep in a funnel a conditional density is mostly rounding, and not worth resolving.
ROOM = 100


class MixtureOfProducts(Density):
    grid: Grid
    _between: Between | None = None

    def __init__(self, data: Data, kept: Ints) -> None:
        self._data, self._kept = data, kept
        self._others = np.setdiff1d(np.arange(data.design.size), kept)
        #: By node: the log integral of the arms that are not kept, every arm's quantiles, and
        #: the error.
        self._at_node: dict[bytes, tuple[float, Floats, float]] = {}

    @abstractmethod
    def _rows(self, nodes: Floats) -> tuple[Floats, ArmLikelihoods, PriorMesh, Ints]:
        """Return each node's log weight, and a likelihood and a prior for each node and arm."""

    def _cover(self, starts: Floats, other_modes: Floats, tolerance: float) -> None:
        most = int(np.clip(250_000 / self._data.design.size, 400, 20_000))
        self._adopt(cover(self._log_evidence, starts, other_modes, tolerance, most))

    def _adopt(self, grid: Grid) -> None:
        self.grid = grid
        self._nodes = np.vstack(grid.nodes)
        self._weights = np.exp(np.concatenate(grid.log_masses) - grid.log_total) / 2
        rest, tables, errors = zip(*(self._at_node[x.tobytes()] for x in self._nodes), strict=True)
        self._log_rest = np.array(rest) + np.log(grid.step).sum() - grid.log_total
        self._tables = np.vstack(tables)
        self.error = grid.error + float(self._weights @ errors)

    def _log_evidence(self, nodes: Floats) -> Floats:
        chunks = min(len(nodes) * self._data.design.size // _ROWS_AT_ONCE + 1, len(nodes))
        return np.concatenate(list(mapped(self._integrated, np.array_split(nodes, chunks))))

    def _integrated(self, nodes: Floats) -> Floats:
        log_weight, likelihoods, priors, prior_row = self._rows(nodes)
        mesh = integrate(
            lambda x, row: (
                likelihoods.log_density(x, row) + priors.log_density(x, prior_row[row])
            )[None],
            quadrature.breaks(likelihoods, priors, prior_row, _CORE, -18.0),
            TOLERANCE,
            ROOM,
        )
        quadrature.require_proper(mesh, 0, priors, prior_row)
        by_arm = mesh.log_total.reshape(len(nodes), -1)
        tables = mesh.quantiles(0, SCORES).reshape(*by_arm.shape, -1)
        # The roughness of a panel overstates the error of its integral by orders of magnitude.
        errors = mesh.error[0] / 10 + quadrature.unseen_mass(
            mesh, 0, likelihoods, priors, prior_row
        )
        rest = log_weight + by_arm[:, self._others].sum(axis=1)
        figures = zip(rest, tables, errors.reshape(by_arm.shape).sum(axis=1), strict=True)
        self._at_node.update(zip((node.tobytes() for node in nodes), figures, strict=True))
        return log_weight + by_arm.sum(axis=1)

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._drawn(self._kept, count, None, rng)

    def draw_for_marginals(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self.draw_of(self._kept, group, count, rng)

    def draw_of(self, parameters: Ints, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._drawn(parameters, count, self._between, rng)

    def _drawn(
        self, parameters: Ints, count: int, between: Between | None, rng: np.random.Generator
    ) -> Floats:
        levels = uniforms(count, len(parameters) + 1, rng)
        scores = special.ndtri(levels[:, 1:])

        def at(node: Ints) -> Floats:
            row = node[:, None] * self._data.design.size + parameters
            return at_scores(self._tables, SCORES, row, scores)

        if between:
            nodes, shares = between.at(levels[:, 0])
            around = np.stack([at(node) for node in nodes.T])
            # Unclipped, a draw could pass a bound of the prior.
            return np.einsum("dn,ndp->dp", shares, around).clip(around.min(0), around.max(0))
        node = np.empty(count, dtype=np.intp)
        node[np.argsort(levels[:, 0])] = resample(self._weights, count, rng)
        return at(node)
