"""What every method of comparison provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bvm_pymc.families import Scale
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.normal import RepresentativeNormal, local_normal, representative_normal
from bvm_pymc.posterior.laws import Laws, Normals
from bvm_pymc.statistics import Statistics
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.trajectory import Design
from bvm_pymc.tv.distance import Distance


class Gap(Enum):
    """The three pairs among the posterior, the flat-prior posterior and the normal."""

    TV = "tv"
    PRIOR_EFFECT = "prior_effect"
    LIKELIHOOD_SHAPE = "likelihood_shape"


class Distances(NamedTuple):
    """A marginal TV and its error for each parameter; NaN where there is none."""

    value: Floats
    error: Floats


class Draws(NamedTuple):
    #: ``(groups, n, parameters)``. The groups are independent.
    values: Floats
    #: How far all of them may be from the posterior, in TV.
    error: float


@dataclass(frozen=True, eq=False)
class Data:
    """One log at one step, on one scale."""

    design: Design
    statistics: Statistics
    scale: Scale
    #: If given, the normal is Theorem 3's, at the local MLE.
    truth: Floats | None = None

    @cached_property
    def normal(self) -> RepresentativeNormal:
        if self.truth is not None:
            return local_normal(self.design, self.statistics, self.scale, self.truth)
        return representative_normal(self.design, self.statistics, self.scale)

    @cached_property
    def measured(self) -> Ints:
        """The parameters that have a normal."""
        return np.flatnonzero(self.normal.exists)

    @cached_property
    def unbounded_blocks(self) -> Ints:
        """Blocks whose likelihood is infinite somewhere, so that no prior gives a posterior.

        Under 1/σ that is any block fitted perfectly. None of them has a normal.
        """
        if self.design.factors_by_arm:
            return np.flatnonzero(
                ~ArmLikelihoods.of(self.design, self.statistics, self.scale).is_bounded
            )
        return np.flatnonzero((self.normal.sigma == 0) & (self.statistics.count > 0))

    @cached_property
    def with_posterior(self) -> Ints:
        """The parameters outside `unbounded_blocks`."""
        block = np.arange(self.design.size) // self.design.shape[1]
        return np.flatnonzero(~np.isin(block, self.unbounded_blocks))

    def normal_law(self, kept: Ints) -> Normals | None:
        """Return the normal of these parameters, if each of them has one."""
        normal = self.normal
        return (
            Normals.of_blocks(normal.mle, normal.root, kept) if normal.exists[kept].all() else None
        )

    def without_unbounded(self) -> "Data":
        """Return the data less `unbounded_blocks`, so that the others can be measured."""
        if not len(self.unbounded_blocks):
            return self
        arrays = [np.array(array) for array in vars(self.statistics).values()]
        for array in arrays:
            array[self.unbounded_blocks] = 0
        return Data(self.design, Statistics(*arrays), self.scale, self.truth)


class Comparison(ABC):
    """Distances for one log and one prior. Figures are computed when they are asked for."""

    #: How the figures were computed, for the result.
    method: str
    #: Anything that limits them, in sentences.
    notes: tuple[str, ...] = ()
    #: Gives `dependent_contrast`, for a method that integrates dependent columns out.
    of_dependent: Callable[[Floats], Distance] | None = None

    @abstractmethod
    def joint(self, gap: Gap) -> Distance | None:
        """Return the joint TV of the parameters that have a normal, the rest integrated out."""

    @abstractmethod
    def marginal(self, gap: Gap) -> Distances:
        """Return each parameter's marginal TV."""

    @abstractmethod
    def contrast(self, weights: Floats) -> Distance:
        """Return the marginal TV of ``weights @ θ``, which involves only measured parameters."""

    def dependent_contrast(self, weights: Floats) -> Distance:
        """Return the same for a sum that involves dependent columns; 1 if it is not estimable."""
        return self.of_dependent(weights) if self.of_dependent else Distance(1.0, 0.0)

    @abstractmethod
    def cdf(self, weights: Floats, point: float) -> float:
        """Return the posterior probability that ``weights @ θ`` is at most `point`."""

    def quantiles(self, contrasts: Floats, levels: Floats) -> Floats:
        """Return the posterior's ``(levels, parameters + contrasts)``; NaN if draws must serve."""
        return np.full((len(levels), sum(contrasts.shape)), np.nan)

    def draws_of(self, parameters: Ints) -> Draws | None:
        """Return posterior draws of any parameters, measured or not, if they are at hand."""
        return None

    def laws(self, kept: Ints) -> Laws:
        """Return the distributions of one or two parameters, for drawing."""
        return Laws()

    def whole_prior_effect(self) -> Distance | None:
        """Return the prior effect on every parameter, where some have no normal."""
        return None


class NothingMeasured(Comparison):
    """No parameter has a normal, so there is nothing to compute."""

    method = "by definition"

    def __init__(self, size: int) -> None:
        self._size = size

    def joint(self, gap: Gap) -> Distance | None:
        return None

    def marginal(self, gap: Gap) -> Distances:
        return Distances(*np.full((2, self._size), np.nan))

    def contrast(self, weights: Floats) -> Distance:
        return Distance(1.0, 0.0)

    def cdf(self, weights: Floats, point: float) -> float:
        return np.nan
