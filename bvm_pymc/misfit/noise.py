"""Whether two groups of rows differ in their noise."""

import numpy as np
from scipy import special

from bvm_pymc.support.arrays import Floats

#: Variances within this ratio of each other leave each sd within about a tenth of the pooled one.
_LEAST_RATIO = 1.5
_ALPHA = 1e-4


def most_unequal(squares: Floats, fourths: Floats, freedom: Floats) -> int | None:
    """Return the pair whose variances differ most clearly, if any clearly do.

    Each array is ``(2, pairs)``: sums of residuals' squares and fourth powers, and their degrees of
    freedom. It is an F test with fewer degrees for heavy tails, as a sample variance has a relative
    variance of (kurtosis − 1) / n.
    """
    with np.errstate(all="ignore"):
        variance = squares / freedom
        by_group = np.where(squares > 0, fourths / variance**2, 0)
        kurtosis = by_group.sum(axis=0) / (freedom * (squares > 0)).sum(axis=0)
        degrees = freedom * 2 / (np.fmax(kurtosis, 3) - 1)
        # A few rounded rewards can be equal by chance, so a variance of 0 counts as one in n.
        floored = np.maximum(variance, variance[::-1] / freedom)
        ratio = floored[0] / floored[1]
        p_value = 2 * np.minimum(special.fdtr(*degrees, ratio), special.fdtrc(*degrees, ratio))
        is_large = np.abs(np.log(ratio)) > np.log(_LEAST_RATIO)
    is_clear = is_large & (p_value * len(p_value) < _ALPHA) & (freedom >= 1).all(axis=0)
    return int(np.where(is_clear, p_value, np.inf).argmin()) if is_clear.any() else None


def split_sums(residual: Floats, is_high: np.ndarray) -> list[Floats]:
    """Return `most_unequal`'s arguments for ``(rows, pairs)`` ways to split the rows in two."""
    powers = np.stack([residual**2, residual**4, np.ones(len(residual))])
    high = powers @ is_high
    low = np.maximum(powers.sum(axis=1)[:, None] - high, 0)
    return list(np.stack([high, low], axis=1))
