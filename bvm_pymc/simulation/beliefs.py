"""Draw from conjugate beliefs, and find each arm's probability of being best."""

import math

import numpy as np

from bvm_pymc.arrays import Floats
from bvm_pymc.families.conjugate import Law
from bvm_pymc.families.randomness import normal
from bvm_pymc.jit import inlined, kernel

NORMAL, BETA, GAMMA = map(int, Law)
# In standard deviations. Tails are exponential after the change of variable, so they reach far.
_NODES = 1.5 * np.sinh(np.linspace(-3.6, 3.6, 57))


@inlined
def draw_belief(law: int, a: float, b: float, rng: np.random.Generator) -> float:
    if law == NORMAL:
        return (a + np.sqrt(b) * normal(rng)) / b
    first = rng.standard_gamma(a)
    return first / (b if law == GAMMA else first + rng.standard_gamma(b))


@inlined
def _bulk(law: int, a: float, b: float) -> tuple[float, float]:
    """Return the mode and the width, on the scale of the variable, its logit or its log."""
    if law == NORMAL:
        return a / b, 1 / math.sqrt(b)
    return math.log(a / b), math.sqrt(1 / a + (1 / b if law == BETA else 0.0))


@inlined
def _bend(law: int, x: float) -> float:
    """Return the costly part of the log density at x, which all arms share."""
    if law == NORMAL:
        return 0.0
    return math.exp(x) if law == GAMMA else max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@inlined
def _log_density(law: int, a: float, b: float, x: float, bend: float) -> float:
    if law == NORMAL:
        return -b / 2 * (x - a / b) ** 2
    return a * x - (b if law == GAMMA else a + b) * bend


@kernel
def chances_of_being_best(law: int, sign: int, a: Floats, b: Floats, chances: Floats) -> None:
    """Set each arm's probability of being best: exactly for two normals, else to about 1e-3."""
    arms = len(chances)
    if arms == 2 and law == NORMAL:
        z = sign * (a[0] / b[0] - a[1] / b[1]) / math.sqrt(2 / b[0] + 2 / b[1])
        chances[0], chances[1] = math.erfc(-z) / 2, math.erfc(z) / 2
        return
    edges = _edges(law, sign, a, b)
    cells = len(edges) - 1
    mass, all_below, bends = np.empty((arms, cells)), np.ones(cells), np.empty(cells)
    for cell in range(cells):
        bends[cell] = _bend(law, sign * (edges[cell] + edges[cell + 1]) / 2)
    for arm in range(arms):
        mode = _bulk(law, a[arm], b[arm])[0]
        peak = _log_density(law, a[arm], b[arm], mode, _bend(law, mode))
        total = 0.0
        for cell in range(cells):
            middle, width = (edges[cell] + edges[cell + 1]) / 2, edges[cell + 1] - edges[cell]
            height = math.exp(_log_density(law, a[arm], b[arm], sign * middle, bends[cell]) - peak)
            mass[arm, cell] = width * height
            total += width * height
        below = 1e-300
        for cell in range(cells):
            share = mass[arm, cell] / total
            all_below[cell] *= below + share / 2
            # The hazard: multiplying by all arms' CDFs then leaves this arm's own out.
            mass[arm, cell] = share / (below + share / 2)
            below += share
    total = 0.0
    for arm in range(arms):
        chances[arm] = 0.0
        for cell in range(cells):
            chances[arm] += mass[arm, cell] * all_below[cell]
        total += chances[arm]
    for arm in range(arms):
        chances[arm] /= total


@kernel
def _edges(law: int, sign: int, a: Floats, b: Floats) -> Floats:
    """Merge every arm's nodes, dropping those that crowd their neighbour."""
    centre, width = np.empty(len(a)), np.empty(len(a))
    for arm in range(len(a)):
        mode, width[arm] = _bulk(law, a[arm], b[arm])
        centre[arm] = sign * mode
    upcoming, waiting = centre + width * _NODES[0], np.zeros(len(a), np.int64)
    edges, found = np.empty(len(a) * len(_NODES)), 0
    while upcoming.min() < np.inf:
        edges[found] = edge = upcoming.min()
        found += 1
        for arm in range(len(a)):
            while upcoming[arm] - edge <= 0.05 * width[arm]:
                waiting[arm] += 1
                is_left = waiting[arm] < len(_NODES)
                upcoming[arm] = (
                    centre[arm] + width[arm] * _NODES[waiting[arm]] if is_left else np.inf
                )
    return edges[:found]
