"""A different prior for each arm."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PerArm:
    """Independent priors by label: ``PerArm({"control": "Beta(20, 80)", "new": "Beta(1, 1)"})``.

    In a contextual bandit each prior covers that arm's coefficients. In a linear design the labels
    are the covariates.
    """

    priors: Mapping[Hashable, Any]
