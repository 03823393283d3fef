"""Total variation of a weighted sum of independent parameters from its normal."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy import fft, special

from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.quadrature import Mesh

_BINS_PER_SD = 2048
#: Two steps can agree by chance. Smooth densities still lose a share of TV of order (step / sd)²,
#: which is 2.4e-7, for each term of the sum. This allows for 40 terms.
_SMOOTH_BINNING = 40 / _BINS_PER_SD**2
_MAX_BINS = 2**19
#: What is left out of each tail. It counts as error.
_TAIL = 1e-10

type _Term = tuple[Callable[[Floats], Floats], tuple[float, float]]


def contrast_distance(
    mesh: Mesh, rows: Ints, weights: Floats, mean: Floats, sd: Floats
) -> Distance:
    """Compare ``weights @ θ`` under the mesh's first density and under independent normals."""
    posterior: list[_Term] = [(partial(mesh.cdf, 0, row), mesh.bulk(0, row, _TAIL)) for row in rows]
    normal: list[_Term] = [
        (partial(_normal_cdf, m, s), (m - 7 * s, m + 7 * s)) for m, s in zip(mean, sd, strict=True)
    ]
    step = float(np.linalg.norm(weights * sd)) / _BINS_PER_SD

    def distance(step: float) -> tuple[float, float]:
        p, p_first = _law_of_sum(posterior, weights, mean, step)
        q, q_first = _law_of_sum(normal, weights, mean, step)
        start, stop = max(p_first, q_first), min(p_first + len(p), q_first + len(q))
        shared = np.minimum(
            p[start - p_first : max(start, stop) - p_first],
            q[start - q_first : max(start, stop) - q_first],
        )
        return 1 - float(shared.sum()), abs(1 - float(p.sum())) + abs(1 - float(q.sum()))

    (fine, lost), (coarse, _) = distance(step), distance(3 * step)
    # An error of order stepᵏ is the figures' difference over 3ᵏ − 1. A smooth density has k = 2,
    # a jump 1 and a pole such as Beta(½, ½)'s ½. Twice the difference covers k down to 0.37.
    binning = 2 * abs(fine - coarse) + _SMOOTH_BINNING * fine
    return Distance(fine, 0.0).widened(lost + binning + mesh.error[0, rows].sum())


def _normal_cdf(mean: float, sd: float, points: Floats) -> Floats:
    return special.ndtr((points - mean) / sd)


def _law_of_sum(
    terms: list[_Term], weights: Floats, origin: Floats, step: float
) -> tuple[Floats, int]:
    """Return the binned law of ``weights @ (θ − origin)``, and the index of its first bin."""
    laws, first_of_sum = [], 0
    for (cdf, bulk), weight, centre in zip(terms, weights, origin, strict=True):
        low, high = np.sort((np.array(bulk) - centre) * weight / step)
        if high - low > _MAX_BINS:
            # Very heavy tails: keep the middle. What is left out counts as error.
            trials = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), 4000))
            middle = trials[np.abs(cdf(centre + trials * step / weight) - 0.5).argmin()]
            low, high = middle - _MAX_BINS / 2, middle + _MAX_BINS / 2
        first = int(np.floor(low))
        edges = first - 0.5 + np.arange(int(np.ceil(high)) - first + 2)
        laws.append(np.abs(np.diff(cdf(centre + edges * step / weight))))
        first_of_sum += first
    points = sum(len(law) - 1 for law in laws) + 1
    size = fft.next_fast_len(points, real=True)
    spectrum = reduce(np.multiply, (fft.rfft(law, size) for law in laws))
    return fft.irfft(spectrum, size)[:points], first_of_sum
