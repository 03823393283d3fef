"""What every method of comparison provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from bvm_pymc.posteriors.laws import Laws
from bvm_pymc.support.arrays import Floats, Ints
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
