"""What every method of comparison provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.families import Scale
from bvm_pymc.normal import RepresentativeNormal, representative_normal
from bvm_pymc.statistics import Statistics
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


@dataclass(frozen=True, eq=False)
class Data:
    """One log at one step, on one scale."""

    design: Design
    statistics: Statistics
    scale: Scale

    @cached_property
    def normal(self) -> RepresentativeNormal:
        return representative_normal(self.design, self.statistics, self.scale)

    @cached_property
    def measured(self) -> Ints:
        """The parameters that have a normal."""
        return np.flatnonzero(self.normal.exists)


class Comparison(ABC):
    """Distances for one log and one prior. Figures are computed when they are asked for."""

    #: How the figures were computed, for the result.
    method: str
    #: Anything that limits them, in sentences.
    notes: tuple[str, ...] = ()

    @abstractmethod
    def joint(self, gap: Gap) -> Distance | None:
        """Return the joint TV of the parameters that have a normal, the rest integrated out."""

    @abstractmethod
    def marginal(self, gap: Gap) -> Distances:
        """Return each parameter's marginal TV."""

    @abstractmethod
    def contrast(self, weights: Floats) -> Distance:
        """Return the marginal TV of ``weights @ θ``, which involves only measured parameters."""

    def whole_prior_effect(self) -> Distance | None:
        """Return the prior effect on every parameter, where some have no normal."""
        return None
