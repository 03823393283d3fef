"""Upper confidence bounds."""

from dataclasses import dataclass

import numpy as np

from bvm_pymc.arrays import Floats
from bvm_pymc.simulation.arguments import number
from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.simulation.history import History
from bvm_pymc.simulation.policies.base import Policy
from bvm_pymc.simulation.weights import best_of


@dataclass(frozen=True)
class UCB(Policy):
    """Pull each arm once, then the one with the highest mean + bonus · √(2 ln t / pulls).

    t counts from 1 and ties are broken at random.
    """

    bonus: float = 1.0

    def __post_init__(self) -> None:
        number("bonus", self.bonus, above=True)

    def settings(self, environment: Environment) -> float:
        return float(self.bonus)

    @staticmethod
    def choose(history: History, rng: np.random.Generator, bonus: float, action: Floats) -> int:
        # Never 0, so that an arm with no pulls gets an infinite index.
        reach = bonus**2 * 2 * np.log(max(history.step + 1.0, 2.0))
        for arm in range(len(action)):
            action[arm] = history.mean[arm] + np.sqrt(reach / history.count[arm])
        return best_of(action, rng)
