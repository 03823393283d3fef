"""Each arm's ridge regression, kept up to date in a policy's memory at width² a step."""

import numpy as np

from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.simulation.history import History
from bvm_pymc.simulation.matrices import rotate_in
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import inlined


def ridge_memory(environment: Environment) -> int:
    """Return the memory that `predict` needs. It must be called at every step after its first."""
    arms, width = environment.design.shape
    return 1 + 2 * arms + 2 * (width + 1) + arms * (width + 1) ** 2


def ridge_effort(environment: Environment) -> float:
    return 50 + 1.5 * ridge_memory(environment)


@inlined
def predict(history: History, ridge: Floats) -> tuple[Floats, Floats]:
    """Return each arm's xᵀA⁻¹Xᵀy and xᵀA⁻¹x in the context on offer, for A = XᵀX + ridge · I."""
    arms, width, memory = len(ridge), len(history.context), history.memory
    prediction, spread, rest = memory[:arms], memory[arms : 2 * arms], memory[2 * arms :]
    row, solved = rest[: width + 1], rest[width + 1 : 2 * (width + 1)]
    # For each arm, R of [X y] with the ridge's rows beneath.
    factors = rest[2 * (width + 1) : -1].reshape((arms, width + 1, width + 1))
    if memory[-1]:
        row[width] = history.last_reward
        rotate_in(factors[history.last_arm], row)
    else:
        memory[-1] = 1
        for arm in range(arms):
            _factorise(history.gram[arm], history.moment[arm], ridge[arm], factors[arm])
    for column in range(width):
        row[column] = history.context[column]
    row[width] = 0
    for arm in range(arms):
        for column in range(width + 1):
            solved[column] = row[column]
        total = 0.0
        for i in range(width):
            entry = solved[i] / factors[arm, i, i]
            total += entry * entry
            later, weights = solved[i + 1 :], factors[arm, i, i + 1 :]
            for j in range(len(later)):
                later[j] -= entry * weights[j]
        prediction[arm], spread[arm] = -solved[width], total
    return prediction, spread


@inlined
def _factorise(gram: Floats, moment: Floats, ridge: float, factor: Floats) -> None:
    """Take the Cholesky factor of [A Xᵀy]. No pivot is below the ridge, but for rounding."""
    width = len(moment)
    for i in range(width):
        for j in range(i, width + 1):
            entry = gram[i, j] if j < width else moment[i]
            for k in range(i):
                entry -= factor[k, i] * factor[k, j]
            factor[i, j] = np.sqrt(max(entry, 0.0) + ridge) if i == j else entry / factor[i, i]
