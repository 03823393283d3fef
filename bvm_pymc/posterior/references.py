"""What a sampled posterior is compared with: the normal, and the flat-prior posterior."""

from abc import abstractmethod

import numpy as np
from scipy import linalg, special

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.integration.mixture import Mixture
from bvm_pymc.integration.points import uniforms
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.posterior.base import Data
from bvm_pymc.priors.marginals import Marginals
from bvm_pymc.tv.quadrature import Mesh
from bvm_pymc.tv.sampled import Density

SCORES = np.linspace(-6, 6, 1201)


class Reference(Density):
    @abstractmethod
    def cdf(self, coordinate: int, values: Floats) -> Floats:
        """Return one coordinate's marginal CDF."""


def on_levels(count: int, levels: int, width: int, rng: np.random.Generator) -> Floats:
    """Return uniform points that take one random value from each of `levels` strata."""
    # Strata are thinner in the tails, where a log ratio changes fastest.
    edges = special.ndtr(1.6 * special.ndtri(np.linspace(0, 1, levels + 1)))
    stratum = np.searchsorted(edges, uniforms(count, width, rng)) - 1
    values = edges[:-1, None] + np.diff(edges)[:, None] * rng.random((levels, width))
    return np.take_along_axis(values.clip(1e-15, 1 - 1e-15), stratum, axis=0)


def at_scores(table: Floats, grid: Floats, row: Ints, scores: Floats) -> Floats:
    """Interpolate rows of a table of quantiles, which holds them at the evenly spaced `grid`."""
    place = ((scores - grid[0]) / (grid[1] - grid[0])).clip(0, len(grid) - 1.000001)
    below = place.astype(int)
    return table[row, below] + (place - below) * (table[row, below + 1] - table[row, below])


class NormalReference(Reference):
    def __init__(self, mean: Floats, root: Floats) -> None:
        self.mixture = Mixture.normal(mean, root)
        self.mean, self.root = mean, self.mixture.roots[0]
        self._sd = np.linalg.norm(root, axis=1)

    @classmethod
    def of(cls, data: Data) -> "NormalReference":
        kept = data.measured
        return cls(data.normal.mean[kept], linalg.block_diag(*data.normal.root)[kept])

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        return self.mixture.log_components(points)

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self.mixture.draw(count, rng)

    def draw_on_levels(
        self, group: int, count: int, levels: int, rng: np.random.Generator
    ) -> Floats:
        # Asked only of a bandit's normal, whose coordinates are independent.
        return self.mean + self._sd * special.ndtri(on_levels(count, levels, len(self.mean), rng))

    def cdf(self, coordinate: int, values: Floats) -> Floats:
        return special.ndtr((values - self.mean[coordinate]) / self._sd[coordinate])

    def cdf_of_sum(self, weights: Floats, values: Floats) -> Floats:
        return special.ndtr((values - weights @ self.mean) / np.linalg.norm(weights @ self.root))


class StudentReference(Reference):
    """The flat-prior posterior when σ is unknown: a multivariate t for each σ."""

    def __init__(self, data: Data, normal: NormalReference) -> None:
        self._normal = normal
        freedom = data.statistics.rows - data.normal.directions.measured.sum(axis=-1)
        block = data.measured // data.design.shape[1]
        if data.design.sigma_is_pooled:
            freedom, block = freedom.sum(keepdims=True), np.zeros_like(block)
        present, self._group, self._sizes = np.unique(
            block, return_inverse=True, return_counts=True
        )
        self._freedom = freedom[present]

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        freedom, sizes = self._freedom, self._sizes
        standard = self._normal.mixture.whitened(0, points)
        squares = np.add.reduceat(standard**2, np.cumsum(sizes) - sizes, axis=1)
        heights = special.gammaln((freedom + sizes) / 2) - special.gammaln(freedom / 2)
        height = (heights - sizes / 2 * np.log(np.pi * freedom)).sum()
        height -= np.log(np.abs(np.diag(self._normal.root))).sum()
        return (height - np.log1p(squares / freedom) @ (freedom + sizes) / 2)[None]

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        scores = special.ndtri(uniforms(count, len(self._freedom) + len(self._group), rng))
        sigmas = len(self._freedom)
        table = np.log(special.chdtri(self._freedom[:, None], special.ndtr(SCORES)))
        squares = np.exp(at_scores(table, SCORES, np.arange(sigmas), scores[:, :sigmas]))
        stretch = np.sqrt(self._freedom / squares)[:, self._group]
        return self._normal.mean + (scores[:, sigmas:] * stretch) @ self._normal.root.T

    def cdf(self, coordinate: int, values: Floats) -> Floats:
        sd = np.linalg.norm(self._normal.root[coordinate])
        freedom = self._freedom[self._group[coordinate]]
        return special.stdtr(freedom, (values - self._normal.mean[coordinate]) / sd)


class ProductDensity(Reference):
    """Independent arms, each its likelihood times its prior, or times 1."""

    def __init__(
        self,
        mesh: Mesh,
        density: int,
        likelihoods: ArmLikelihoods,
        kept: Ints,
        marginals: Marginals | None = None,
    ) -> None:
        self._likelihoods, self._kept, self._marginals = likelihoods, kept, marginals
        self._table = mesh.quantiles(density, SCORES)[kept]
        self._log_total = mesh.log_total[density, kept].sum()

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        lower, upper = self._likelihoods.range
        logs = self._likelihoods.log_density(points.T, self._kept)
        if self._marginals:
            logs = logs + self._marginals.survey.log_density(
                points.T, self._marginals.row[self._kept]
            )
        logs = np.where((lower <= points.T) & (upper >= points.T) & (logs < np.inf), logs, -np.inf)
        return logs.sum(axis=0, keepdims=True) - self._log_total

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._quantiles(uniforms(count, len(self._kept), rng))

    def draw_on_levels(
        self, group: int, count: int, levels: int, rng: np.random.Generator
    ) -> Floats:
        return self._quantiles(on_levels(count, levels, len(self._kept), rng))

    def cdf(self, coordinate: int, values: Floats) -> Floats:
        return special.ndtr(np.interp(values, self._table[coordinate], SCORES))

    def _quantiles(self, levels: Floats) -> Floats:
        return at_scores(self._table, SCORES, np.arange(len(self._kept)), special.ndtri(levels))
