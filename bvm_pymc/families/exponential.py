"""Exponential rewards."""

from dataclasses import dataclass, field

from bvm_pymc.families.gamma import Gamma
from bvm_pymc.support.arrays import Bools, Floats


@dataclass(frozen=True)
class Exponential(Gamma):
    """Waiting times: the gamma family with shape 1."""

    shape: float = field(default=1.0, init=False, repr=False)

    name = "exponential"
    rewards = "numbers from 0"

    def accepts(self, total: Floats, trials: Floats) -> Bools:
        # The density is positive at 0, and short waits are often recorded as 0.
        return total >= 0
