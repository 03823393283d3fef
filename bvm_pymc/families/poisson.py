"""Poisson rewards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bvm_pymc.arrays import Bools, Floats
from bvm_pymc.families.base import Family


@dataclass(frozen=True)
class Poisson(Family):
    """Counts of events."""

    name = "poisson"
    rewards = "whole numbers from 0"
    natural_name = "the log of the rate"
    mean_range = (0.0, np.inf)

    def accepts(self, total: Floats, trials: Floats) -> Bools:
        return (total >= 0) & (total == np.floor(total))

    def to_natural(self, mean: Floats) -> Floats:
        return np.log(mean)

    def to_mean(self, natural: Any) -> Any:
        return np.exp(natural)

    def log_partition(self, natural: Floats) -> Floats:
        return np.exp(natural)

    def curvature(self, natural: Floats) -> Floats:
        return np.exp(natural)

    def distribution(self, mean: Any, trials: Any) -> Any:
        import pymc as pm

        return pm.Poisson.dist(trials * mean)
