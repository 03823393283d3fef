"""Allocations that are planned ahead, which a forecast compares with the user's policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.simulation.history import IN_ACTION, Action, History
from bvm_pymc.simulation.policies.base import Policy
from bvm_pymc.support.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Planned(Policy):
    """Each arm's share of the pulls, in stretches that end at these steps."""

    ends: Ints
    #: ``(stretches, arms)``
    shares: Floats

    chooses = (Action.ARM, Action.ARM_IN_CONTEXT)

    def __str__(self) -> str:
        return "a planned allocation"

    def settings(self, environment: Environment) -> tuple[Ints, Floats]:
        return self.ends, self.shares

    def memory(self, environment: Environment) -> int:
        return 1

    @staticmethod
    def choose(history: History, rng: np.random.Generator, plan: tuple, action: Floats) -> int:
        ends, shares = plan
        history.memory[0] += history.step >= ends[int(history.memory[0])]
        for arm in range(len(action)):
            action[arm] = shares[int(history.memory[0]), arm]
        return IN_ACTION


def uniform(pulls: Floats, more: Ints) -> Planned:
    """Share the further steps equally."""
    return Planned(int(pulls.sum()) + more, np.full((len(more), len(pulls)), 1 / len(pulls)))


def topped_up(pulls: Floats, more: Ints) -> Planned:
    """Give the further steps to the arms with the fewest pulls, as water fills a vessel."""
    levels = np.r_[np.sort(pulls), pulls.max() + more[-1]]
    volumes = np.r_[0, np.cumsum(np.diff(levels) * np.arange(1, len(levels)))]
    reached: Any = np.interp(np.r_[0, more], volumes, levels)
    added = np.diff(np.maximum(reached[:, None] - pulls, 0), axis=0)
    return Planned(int(pulls.sum()) + more, added / added.sum(axis=1, keepdims=True))
