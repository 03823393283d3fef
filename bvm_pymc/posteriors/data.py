"""The sufficient statistics of one log, as a likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bvm_pymc.families import Scale
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.normal import RepresentativeNormal, local_normal, representative_normal
from bvm_pymc.posteriors.laws import Normals
from bvm_pymc.statistics import Statistics
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.trajectory import Design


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
