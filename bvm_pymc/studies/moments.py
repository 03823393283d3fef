"""Means and spreads over replicates, gathered piece by piece."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import kernel


class Moments(NamedTuple):
    """Of the finite values along a first axis. Squares are about the mean, so nothing cancels."""

    size: Floats
    centre: Floats
    squares: Floats

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        flat = np.ascontiguousarray(values, dtype=float).reshape(len(values), -1)
        return cls(*_moments(flat).reshape(3, *values.shape[1:]))

    def joined(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.centre - self.centre
        share = other.size / np.maximum(size, 1)
        squares = self.squares + other.squares + gap**2 * self.size * share
        return Moments(size, self.centre + gap * share, squares)

    @property
    def mean(self) -> Floats:
        return np.where(self.size > 0, self.centre, np.nan)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.squares / np.where(self.size > 1, self.size - 1, np.nan))

    @property
    def se(self) -> Floats:
        return self.sd / np.sqrt(np.maximum(self.size, 1))


@kernel
def _moments(values: Floats) -> Floats:
    moments = np.zeros((3, values.shape[1]))
    size, centre, squares = moments[0], moments[1], moments[2]
    for row in values:
        for j in range(len(row)):
            is_finite = abs(row[j]) < np.inf
            size[j] += is_finite
            centre[j] += row[j] if is_finite else 0.0
    for j in range(len(size)):
        centre[j] /= max(size[j], 1.0)
    for row in values:
        for j in range(len(row)):
            squares[j] += (row[j] - centre[j]) ** 2 if abs(row[j]) < np.inf else 0.0
    return moments
