"""Thompson sampling for linear contextual bandits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bvm_pymc.arrays import Floats
from bvm_pymc.simulation.arguments import number
from bvm_pymc.simulation.beliefs import NORMAL
from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.simulation.history import Action, History
from bvm_pymc.simulation.matrices import ridge_prediction
from bvm_pymc.simulation.policies.thompson import Sampling, sample


class _Settings(NamedTuple):
    noise: Floats
    prior_variance: float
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

    def settings(self, environment: Environment) -> _Settings:
        return _Settings(environment.sigma**2, float(self.prior_sd) ** 2, self.mode(environment))

    def memory(self, environment: Environment) -> int:
        arms, width = environment.design.shape
        return 2 * arms + width * (width + 1)

    @staticmethod
    def choose(history: History, rng: np.random.Generator, settings: tuple, action: Floats) -> int:
        (noise, prior_variance, mode), arms = settings, len(action)
        a, b = history.memory[:arms], history.memory[arms : 2 * arms]
        for arm in range(arms):
            prediction, spread = ridge_prediction(
                history.gram[arm],
                history.moment[arm],
                noise[arm] / prior_variance,
                history.context,
                history.memory[2 * arms :],
            )
            # A context of zeros has no spread, and makes all arms alike.
            b[arm] = 1 / (noise[arm] * spread) if spread else 1.0
            a[arm] = prediction * b[arm]
        return sample(NORMAL, 1, a, b, mode, rng, action)
