"""Comparisons for posteriors that are not products, by sampling."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bvm_pymc.integration.points import GROUPS
from bvm_pymc.posteriors.base import Comparison, Distances, Draws, Gap
from bvm_pymc.posteriors.estimated import FromDraws
from bvm_pymc.posteriors.laws import Law, Laws, Normals
from bvm_pymc.posteriors.normal.enumerated import EnumeratedMixture
from bvm_pymc.posteriors.references import NormalReference, Reference
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.threads import one_blas_thread
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.sampled import Density, marginal_distance, sampled_distance, witnessed_distance

NO_DENSITY = (
    "PyMC can derive no density for these parameters, and they are too many to solve for one, "
    "so TV is only bounded from below. For an exact figure, give each parameter a continuous "
    "variable that it depends on one-to-one."
)
WIDE = "The figures are wide because this posterior is hard to integrate; the truth lies within."
SLOW = (
    "Draws may have missed part of this posterior, so marginal TVs have wide errors and credible "
    "intervals are approximate."
)


class ExactShape(Protocol):
    """Gives the likelihood's shape by quadrature."""

    def joint(self, gap: Gap) -> Distance | None: ...

    def marginal(self, gap: Gap) -> Distances: ...


class DrawsOnly(Density):
    """A posterior that can be drawn from but not evaluated."""

    method = "a lower bound from posterior draws"

    def __init__(self, draw: Callable[[int, int, np.random.Generator], Floats]) -> None:
        self._draw = draw

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._draw(group, count, rng)

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        raise NotImplementedError


@one_blas_thread()
def distance_between(p: Density, q: Density, rng: np.random.Generator) -> Distance:
    if isinstance(q, DrawsOnly):
        p, q = q, p
    if isinstance(q, DrawsOnly):
        return Distance.between(0, 1)
    if isinstance(p, DrawsOnly):
        draws = np.stack([rng.permutation(p.draw(group, 1024, rng)) for group in range(GROUPS)])
        return witnessed_distance(draws, q, rng)
    return sampled_distance(p, q, rng)


def _once[T](method: Callable[..., T]) -> Callable[..., T]:
    """Keep results on the instance. Library caches tie it into a cycle, which frees it late."""

    def remembered(self: Any, *densities: Density | None) -> T:
        if (key := (method, *densities)) not in self._found:
            self._found[key] = method(self, *densities)
        return self._found[key]

    return remembered


class SampledComparison(Comparison):
    """Compares densities of the measured parameters.

    `flat` is the flat-prior posterior: the normal itself if they are the same, None if improper.
    `prior_law` gives the prior of some parameters, for drawing.
    """

    def __init__(
        self,
        posterior: Density,
        normal: NormalReference,
        flat: Density | None,
        measured: Ints,
        size: int,
        rng: np.random.Generator,
        prior_law: Callable[[Ints], Law | None],
        exact_shape: ExactShape | None = None,
    ) -> None:
        self.method = posterior.method
        self._pairs = {
            Gap.TV: (posterior, normal),
            Gap.PRIOR_EFFECT: (posterior, flat),
            Gap.LIKELIHOOD_SHAPE: (flat, normal),
        }
        self._posterior, self._normal = posterior, normal
        self._measured, self._size = measured, size
        self._exact_shape, self._prior_law = exact_shape, prior_law
        # A stream for each figure, so that none depends on which were asked for before it.
        self._seed = int(rng.integers(2**63))
        self._found: dict[Any, Any] = {}

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        if isinstance(self._posterior, DrawsOnly):
            return (NO_DENSITY,)
        tv = self.joint(Gap.TV)
        is_wide, is_slow = bool(tv and tv.error > 0.02), self._posterior.draw_error > 0.02
        return (WIDE,) * is_wide + (SLOW,) * is_slow

    def joint(self, gap: Gap) -> Distance | None:
        if gap is Gap.LIKELIHOOD_SHAPE and self._exact_shape:
            return self._exact_shape.joint(gap)
        return self._joint(*self._pairs[gap])

    def marginal(self, gap: Gap) -> Distances:
        if gap is Gap.LIKELIHOOD_SHAPE and self._exact_shape:
            return self._exact_shape.marginal(gap)
        return self._marginal(*self._pairs[gap])

    def contrast(self, weights: Floats) -> Distance:
        own = weights[self._measured]
        levels = self._normal.cdf_of_sum(own, self._draws(self._posterior) @ own)
        found = marginal_distance(levels).widened(self._posterior.draw_error)
        return found.at_most(self.joint(Gap.TV))

    def cdf(self, weights: Floats, point: float) -> float:
        return float(np.mean(self._draws(self._posterior) @ weights[self._measured] <= point))

    def draws_of(self, parameters: Ints) -> Draws | None:
        posterior = self._posterior
        if np.array_equal(parameters, self._measured):
            return Draws(self._draws(posterior), posterior.draw_error)
        rng, count = self._stream(1), self._draws_per_group
        groups = [posterior.draw_of(parameters, group, count, rng) for group in range(GROUPS)]
        return None if groups[0] is None else Draws(np.array(groups), posterior.draw_error)

    def laws(self, kept: Ints) -> Laws:
        if not np.isin(kept, self._measured).all():
            return Laws(prior=self._prior_law(kept))
        own = np.searchsorted(self._measured, kept)
        mixture = (
            self._posterior.mixture if isinstance(self._posterior, EnumeratedMixture) else None
        )
        # On a grid for two parameters, only a few components are affordable.
        if mixture and (len(own) == 1 or len(mixture.weights) <= 64):
            posterior: Law | None = Normals.of_mixture(mixture, own)
        else:
            posterior = FromDraws.of(self._draws(self._posterior)[..., own].reshape(-1, len(own)))
        return Laws(posterior, self._prior_law(kept), self._normal.law(own))

    @_once
    def _joint(self, p: Density | None, q: Density | None) -> Distance | None:
        if p is None or q is None:
            return None
        return Distance(0.0, 0.0) if p is q else distance_between(p, q, self._stream(0))

    @_once
    @one_blas_thread()
    def _marginal(self, p: Density | None, q: Density | None) -> Distances:
        figures = np.full((self._size, 2), np.nan)
        if p is not None and q is not None:
            joint = self._joint(p, q)
            for coordinate, parameter in enumerate(self._measured):
                found = Distance(0.0, 0.0) if p is q else self._of_coordinate(p, q, coordinate)
                figures[parameter] = found.widened(p.draw_error + q.draw_error).at_most(joint)
        return Distances(*figures.T)

    def _of_coordinate(self, p: Density, q: Density, coordinate: int) -> Distance:
        # Looking up sorted values is several times quicker.
        values = np.sort(self._draws(p)[..., coordinate])
        if isinstance(q, Reference):
            return marginal_distance(q.cdf(coordinate, values))
        own = np.sort(self._draws(q)[..., coordinate])
        ordered = np.sort(own, axis=None)
        return marginal_distance(*(np.searchsorted(ordered, x) / own.size for x in (values, own)))

    @_once
    @one_blas_thread()
    def _draws(self, density: Density) -> Floats:
        rng = self._stream(1)
        return np.stack(
            [
                density.draw_for_marginals(group, self._draws_per_group, rng)
                for group in range(GROUPS)
            ]
        )

    @cached_property
    def _draws_per_group(self) -> int:
        return 2 ** int(np.clip(np.log2(2**17 / len(self._measured)), 9, 13))

    def _stream(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])
