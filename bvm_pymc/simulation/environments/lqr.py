"""The linear quadratic regulator."""

from typing import Any

import numpy as np

from bvm_pymc.errors import InputError
from bvm_pymc.families import Gaussian
from bvm_pymc.simulation.environments.base import Environment, numbered
from bvm_pymc.simulation.history import Action, Fault, State, respond_linearly
from bvm_pymc.support.arguments import array
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import inlined
from bvm_pymc.trajectory import Trajectory


class LQR(Environment):
    """A system x ← Ax + Bu + ε from x = 0, with ε ~ N(0, σ²I). The policy chooses u.

    The parameters are [A B] by rows. A step is one tick, which adds a row to the trajectory for
    each coordinate of the state: its block is that coordinate, and its covariates are (x, u).
    """

    asks_for = Action.CONTROL

    def __init__(self, A: Any, B: Any, *, sigma: Any = 1.0, known_sigma: bool = True) -> None:
        A, B = array("A", A, 2, "a square matrix"), array("B", B, 2, "a matrix")
        if not A.shape[0] == A.shape[1] == B.shape[0]:
            raise InputError(
                f"A must be square and B must have as many rows, but they are {A.shape} and "
                f"{B.shape}. Write a single control as a column, such as [[1], [0]]."
            )
        self.context_size = self.rows_per_round = len(A)
        covariates = numbered("x", len(A)) + numbered("u", B.shape[1])
        truth = np.hstack([A, B])
        super().__init__(Gaussian(), range(len(A)), covariates, truth, sigma, known_sigma)

    @property
    def action_size(self) -> int:
        return self.design.shape[1] - self.context_size

    def steps_in(self, log: Trajectory) -> int:
        ticks = super().steps_in(log) // self.context_size
        if not np.array_equal(log.block, np.tile(np.arange(self.context_size), ticks)):
            raise InputError("start must hold every coordinate of the state, in order, each tick.")
        return ticks

    def open(self, contexts: Floats, rng: np.random.Generator, start: Trajectory | None) -> None:
        contexts[:] = 0 if start is None else start.reward[-self.context_size :]

    @staticmethod
    @inlined
    def respond(
        state: State, lane: int, rng: Any, world: Any, arm: int, action: Floats, pulls: int
    ) -> Fault:
        (theta, sigma), x = world, state.context[lane]
        for column in range(theta.shape[2]):
            state.row[column] = x[column] if column < len(x) else action[column - len(x)]
        for block in range(len(x)):
            fault = respond_linearly(
                state, lane, rng, block, theta[lane, block], sigma[block], np.nan
            )
            if fault != Fault.NONE:
                return fault
            x[block] = state.row[-1]
        return Fault.NONE
