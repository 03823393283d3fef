"""Conjugate beliefs, as numbers that a compiled policy can use."""

from enum import IntEnum
from typing import Any, NamedTuple


class BeliefKind(IntEnum):
    """A distribution with two parameters (a, b) that grow linearly with the data."""

    #: a is precision × mean and b is precision.
    NORMAL = 0
    BETA = 1
    #: a is the shape and b the rate.
    GAMMA = 2


class Conjugate(NamedTuple):
    """A belief with (a, b) = prior + pulls · `per_pull` + total reward · `per_reward`."""

    kind: BeliefKind
    per_pull: tuple[Any, Any]
    per_reward: tuple[Any, Any]
    #: −1 where the mean falls as the variable rises, as for a rate.
    sign: int = 1
