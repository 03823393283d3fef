"""Thompson sampling for linear contextual bandits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bvm_pymc.simulation.best_arm import NORMAL
from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.simulation.history import Action, History
from bvm_pymc.simulation.policies.thompson import Sampling, sample
from bvm_pymc.simulation.ridge import predict, ridge_effort, ridge_memory
from bvm_pymc.support.arguments import number
from bvm_pymc.support.arrays import Floats


class _Ridges(NamedTuple):
    noise: Floats
    ridge: Floats
    mode: int


@dataclass(frozen=True)
class LinearThompson(Sampling):
    """Play each arm with its posterior probability of being best in the context on offer.

    The policy knows σ, and its own prior on each coefficient is N(0, `prior_sd`²).
    """

    prior_sd: float = 1.0

    chooses = (Action.ARM_IN_CONTEXT,)

    def __post_init__(self) -> None:
        super().__post_init__()
        number("prior_sd", self.prior_sd, 1e-100, 1e100)

    def settings(self, environment: Environment) -> _Ridges:
        noise = environment.sigma**2
        return _Ridges(noise, noise / self.prior_sd**2, self.mode(environment))

    def memory(self, environment: Environment) -> int:
        return ridge_memory(environment)

    def effort(self, environment: Environment) -> float:
        return super().effort(environment) + ridge_effort(environment)

    @staticmethod
    def choose(history: History, rng: np.random.Generator, settings: tuple, action: Floats) -> int:
        noise, ridge, mode = settings
        a, b = predict(history, ridge)
        for arm in range(len(action)):
            # A context of zeros has no spread, and makes all arms alike.
            b[arm] = 1 / (noise[arm] * b[arm]) if b[arm] else 1.0
            a[arm] *= b[arm]
        return sample(NORMAL, 1, a, b, mode, rng, action)
