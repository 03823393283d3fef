"""Multi-armed bandits: Theorems 2, 3 and 5."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from bvm_pymc.errors import InputError
from bvm_pymc.families import Family, as_family
from bvm_pymc.simulation.compiler import as_it_stands
from bvm_pymc.simulation.environments.base import Environment, by_arm
from bvm_pymc.simulation.history import LARGEST_SIGNAL, STATISTIC, Action, Fault, State, record
from bvm_pymc.simulation.weights import settle
from bvm_pymc.support.arguments import array
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import inlined, position


class Bandit(Environment):
    """Arms whose rewards come from one exponential family.

    Parameters
    ----------
    means
        Each arm's expected reward: a list, or a dict by label, whose order is that of the arms.
    family
        As in `read_log`.
    sigma
        For Gaussian rewards: one noise level (default 1), or one for each arm (Algorithm 2).
    known_sigma
        Whether the analysis is told σ. If not, each arm has its own unknown one.
    """

    asks_for = Action.ARM

    def __init__(
        self,
        means: Any,
        family: str | Family = "gaussian",
        *,
        sigma: Any = None,
        known_sigma: bool = True,
    ) -> None:
        labels, means = by_arm(means)
        means, family = array("means", means, 1, "a number for each arm"), as_family(family)
        lower, upper = family.mean_range
        if (outside := (means <= lower) | (means >= upper)).any():
            raise InputError(
                f"The mean {means[outside][0]:g} is outside ({lower:g}, {upper:g}), the range of "
                f"a {family.name} mean. Choose means strictly inside it, or another family."
            )
        super().__init__(family, labels or range(len(means)), (), means, sigma, known_sigma)
        if family.has_sigma and (np.abs(means) > LARGEST_SIGNAL * self.sigma).any():
            raise InputError("Rounding would replace noise this small. Subtract a common mean.")
        _require_sampler(family, self.world(means[None])[0][0])

    def world(self, truths: Floats) -> tuple[Any, ...]:
        """Return a row of constants for each arm, and how many rows lie between replicates."""
        # Some families' constants are costly, and most studies repeat one truth.
        is_shared = (truths == truths[:1]).all()
        constants = self.design.family.constants(truths[:1] if is_shared else truths, self.sigma)
        rows = np.ascontiguousarray(constants, float).reshape(-1, constants.shape[-1])
        return rows, 0 if is_shared else self.action_size

    @property
    def respond(self) -> Callable[..., Fault]:
        return _one_pull(self._pull)

    @property
    def _pull(self) -> Callable[..., Fault]:
        family = self.design.family
        return _puller(as_it_stands(family.draw), as_it_stands(family.drawn_statistic))


def has_separate_statistic(statistic_of: Callable[..., float]) -> bool:
    return statistic_of is not Family.drawn_statistic


@cache
def _puller(draw: Callable[..., float], statistic_of: Callable[..., float]) -> Callable[..., Fault]:
    draw, statistic_of, is_separate = (
        inlined(draw),
        inlined(statistic_of),
        has_separate_statistic(statistic_of),
    )

    @inlined
    def pull(
        state: State, lane: int, rng: Any, world: Any, arm: int, trials: int, chance: float
    ) -> Fault:
        constants = world[0][position(lane * world[1] + arm)]
        reward = draw(rng, constants, trials)
        statistic = statistic_of(reward, constants)
        record(state, lane, arm, reward, trials, chance)
        if is_separate:
            state.tally[lane, STATISTIC, arm] += statistic
        return Fault.NONE if abs(statistic) < np.inf else Fault.LOST_REWARD

    return pull


@cache
def _one_pull(pull: Callable[..., Fault]) -> Callable[..., Fault]:
    @inlined
    def respond(
        state: State, lane: int, rng: Any, world: Any, arm: int, action: Floats, pulls: int
    ) -> Fault:
        arm, chance = settle(arm, action, rng)
        if arm < 0:
            return Fault.BAD_ACTION
        return pull(state, lane, rng, world, arm, 1, chance)

    return respond


def _require_sampler(family: Family, constants: Floats) -> None:
    try:
        reward = np.float64(family.draw(np.random.default_rng(0), constants, 1))
    except NotImplementedError:
        raise InputError(
            f"The {family.name} family cannot be simulated. Give it a static method "
            "draw(rng, constants, trials), where constants[0] is the mean."
        ) from None
    with np.errstate(all="ignore"):
        if not np.isclose(family.drawn_statistic(reward, constants), family.statistic(reward)):  # type: ignore[arg-type]
            raise InputError(
                f"The {family.name} family's drawn_statistic differs from its statistic. "
                "Override both."
            )
