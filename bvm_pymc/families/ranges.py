"""Between a range and the whole line, by a log or a logit."""

import numpy as np
import scipy

from bvm_pymc.families.base import Range
from bvm_pymc.support.arrays import Floats


def unbounded(average: Floats, within: Range) -> Floats:
    lower, upper = within
    if np.isinf(within).all():
        return average
    above = np.log(average - lower) if lower > -np.inf else 0.0
    return above - (np.log(upper - average) if upper < np.inf else 0.0)  # type: ignore[return-value]


def bounded(y: Floats, within: Range) -> Floats:
    lower, upper = within
    if lower == -np.inf:
        return y if upper == np.inf else upper - np.exp(-y)
    return lower + (np.exp(y) if upper == np.inf else (upper - lower) * scipy.special.expit(y))
