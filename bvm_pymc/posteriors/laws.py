"""The distribution of one or two parameters, in a form that can be drawn. No TV comes from here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from bvm_pymc.families import Range
from bvm_pymc.integration.mixture import Mixture, log_sum
from bvm_pymc.posteriors.tabulated import tabulated
from bvm_pymc.priors.marginals import Marginals
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.distance import Distance

#: Normal scores at whose quantiles a smooth density is drawn.
SCORES = np.linspace(-4, 4, 81)
_PANEL_SHARES = np.arange(1, 12) / 12
#: The most components of a mixture that place points.
_MOST_RESOLVED = 12


class Law(ABC):
    #: For an estimate from draws: how many there were.
    draws: int | None = None

    @abstractmethod
    def take(self, kept: Ints) -> "Law | None":
        """Return the distribution of the parameters at these positions, if it can be drawn."""

    @abstractmethod
    def density(self, *axes: Floats) -> Floats:
        """Return the density on the grid that has these points along each parameter."""

    @abstractmethod
    def landmarks(self, axis: int) -> Floats:
        """Return sorted points between which one parameter's density is nearly a straight line."""

    def quantiles(self, axis: int, levels: Floats) -> Floats:
        """Return rough quantiles of one parameter, to place an axis."""
        points = self.landmarks(axis)
        heights = self.marginal(axis, points)
        below = np.r_[0, np.cumsum(np.diff(points) * (heights[1:] + heights[:-1]))]
        return np.interp(levels * below[-1], below, points)

    @abstractmethod
    def marginal(self, axis: int, points: Floats) -> Floats:
        """Return one parameter's density."""


class Laws(NamedTuple):
    """What is known of some parameters' distributions. The normal needs all of them measured."""

    posterior: Law | None = None
    prior: Law | None = None
    normal: Law | None = None
    #: The TV of these parameters together, where it can be computed.
    tv: Callable[[], Distance] | None = None


class Normals(Law):
    """A mixture of normals: weights ``(c,)``, means ``(c, k)`` and roots ``(c, k, any)``."""

    def __init__(self, weights: Floats, means: Floats, roots: Floats) -> None:
        self._weights, self.means = weights, means
        self.roots = np.linalg.qr(roots.mT, "r").mT
        self._sds = np.linalg.norm(roots, axis=-1)

    @classmethod
    def of_blocks(cls, mean: Floats, roots: Floats, kept: Ints) -> Self:
        """Return some coordinates of one normal, given a root for each independent block."""
        block, place = np.divmod(kept, roots.shape[1])
        slots = block[:, None] == np.unique(block)
        root = (slots[..., None] * roots[block, place][:, None]).reshape(len(kept), -1)
        return cls(np.ones(1), mean.ravel()[kept][None], root[None])

    @classmethod
    def of_mixture(cls, mixture: Mixture, kept: Ints) -> Self:
        """Return some coordinates of a mixture, less its lightest components."""
        order = np.argsort(mixture.weights)
        heavy = order[np.cumsum(mixture.weights[order]) > 1e-3]
        return cls(
            mixture.weights[heavy], mixture.means[heavy][:, kept], mixture.roots[heavy][:, kept]
        )

    def take(self, kept: Ints) -> Self:
        return type(self)(self._weights, self.means[:, kept], self.roots[:, kept])

    def density(self, *axes: Floats) -> Floats:
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        total = np.zeros(points.shape[:-1])
        heights = self._weights / np.abs(np.linalg.det(self.roots * np.sqrt(2 * np.pi)))
        for height, mean, inverse in zip(
            heights, self.means, np.linalg.inv(self.roots), strict=True
        ):
            total += height * np.exp(-0.5 * (((points - mean) @ inverse.T) ** 2).sum(axis=-1))
        return total

    def marginal(self, axis: int, points: Floats) -> Floats:
        mean, sd = self.means[:, axis], self._sds[:, axis]
        heights = np.exp(-0.5 * ((points[:, None] - mean) / sd) ** 2)
        return heights @ (self._weights / sd) / np.sqrt(2 * np.pi)

    def landmarks(self, axis: int) -> Floats:
        order = np.argsort(-self._weights)
        mean, sd = self.means[order, axis], self._sds[order, axis]
        # Of components alike in width and place, the heaviest stands for all.
        octave = np.log2(sd).round()
        kinds = np.c_[octave, (mean / 2 ** (octave + 2)).round()]
        chosen = np.sort(np.unique(kinds, axis=0, return_index=True)[1])[:_MOST_RESOLVED]
        across = np.linspace((mean - 4 * sd).min(), (mean + 4 * sd).max(), len(SCORES))
        around = mean[chosen, None] + sd[chosen, None] * SCORES
        return np.union1d(around, across) if len(mean) > 1 else around[0]


class Factor(NamedTuple):
    """One parameter's log density, which is smooth between the breaks."""

    log_density: Callable[[Floats], Floats]
    breaks: Floats
    within: Range


class Product(Law):
    """Independent parameters."""

    def __init__(self, factor: Callable[[int], Factor], parameters: Ints) -> None:
        self._factor, self._parameters = factor, parameters

    @cached_property
    def _factors(self) -> list[Factor]:
        return list(map(self._factor, self._parameters.tolist()))

    def take(self, kept: Ints) -> Self:
        return type(self)(self._factor, self._parameters[kept])

    def density(self, *axes: Floats) -> Floats:
        return reduce(np.multiply.outer, (self.marginal(*x) for x in enumerate(axes)))

    def marginal(self, axis: int, points: Floats) -> Floats:
        log_density, _, (lower, upper) = self._factors[axis]
        inside, logs = (points > lower) & (points < upper), np.full(len(points), -np.inf)
        with np.errstate(all="ignore"):
            logs[inside] = log_density(points[inside])
        return np.exp(np.where(logs < np.inf, logs.clip(None, 300), -np.inf))

    def landmarks(self, axis: int) -> Floats:
        breaks = self._factors[axis].breaks
        lower, upper = breaks[:-1, None], breaks[1:, None]
        even = lower + (upper - lower) * _PANEL_SHARES
        # A panel that spans many scales holds a power law, which even steps would not follow.
        wide = np.sign(lower) * upper > 4 * np.abs(lower), np.sign(upper) * lower > 4 * abs(upper)
        spans = (wide[0] | wide[1])[:, 0]
        even[spans] = lower[spans] * (upper[spans] / lower[spans]) ** _PANEL_SHARES
        # A point on each side of a break draws a jump upright.
        return np.unique(np.c_[even, np.nextafter(lower, upper), np.nextafter(upper, lower)])


def independent_prior(marginals: Marginals, kept: Ints, within: Range) -> Product:
    """Return some parameters' priors within their range. An improper one has any height."""
    return Product(_PriorFactors(marginals, within), kept)


@dataclass(frozen=True)
class _PriorFactors:
    marginals: Marginals
    within: Range

    def __call__(self, parameter: int) -> Factor:
        mesh, row, within = self.marginals.prior_mesh, self.marginals.row[parameter], self.within
        breaks = mesh.breaks[row, np.isfinite(mesh.breaks[row])]
        inside = (breaks[:-1] >= within[0]) & (breaks[1:] <= within[1])
        log_total = log_sum(mesh.log_mass[row, : len(inside)][inside])
        shift = log_total if mesh.is_proper[row] else 0.0
        return Factor(
            lambda x: mesh.log_density(x[None], np.array([row]))[0] - shift, breaks, within
        )

    def __reduce__(self) -> tuple:
        return type(self), (tabulated(self.marginals), self.within)
