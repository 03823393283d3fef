"""Algorithm 1: the policy chooses the covariates."""

from typing import Any

import numpy as np

from bvm_pymc.families import Gaussian
from bvm_pymc.simulation.environments.base import Environment, numbered
from bvm_pymc.simulation.history import Action, Fault, State, respond_linearly
from bvm_pymc.support.arguments import array
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import inlined


class LinearModel(Environment):
    """The policy chooses any covariates x from the history, and the reward is N(xᵀβ, σ²)."""

    asks_for = Action.COVARIATES

    def __init__(self, beta: Any, *, sigma: float = 1.0, known_sigma: bool = True) -> None:
        beta = array("beta", beta, 1, "a list of coefficients")
        super().__init__(Gaussian(), (), numbered("x", len(beta)), beta, sigma, known_sigma)

    @property
    def action_size(self) -> int:
        return self.design.size

    @staticmethod
    @inlined
    def respond(
        state: State, lane: int, rng: Any, world: Any, arm: int, action: Floats, pulls: int
    ) -> Fault:
        beta, sigma = world
        for column in range(len(action)):
            state.row[column] = action[column]
        return respond_linearly(state, lane, rng, 0, beta[lane, 0], sigma[0], np.nan)
