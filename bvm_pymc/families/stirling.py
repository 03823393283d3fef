"""The gamma function with its fast growth divided out, for `Family.log_volume`."""

import numpy as np
import scipy

from bvm_pymc.support.arrays import Floats


def log_gamma_ratio(x: Floats, shift: float) -> Floats:
    """Return log(Γ(x + shift) / (x/e)ˣ). For large x it is Stirling's series, as terms cancel."""
    small, large = np.minimum(x, 1e4), np.maximum(x, 1e4)
    series = (shift - 0.5) * np.log(large) + (shift**2 - shift + 1 / 6) / (2 * large)
    direct = scipy.special.gammaln(small + shift) - scipy.special.xlogy(small, small) + small
    return np.where(x < 1e4, direct, series + np.log(2 * np.pi) / 2)
