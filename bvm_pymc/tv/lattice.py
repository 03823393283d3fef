"""The law of a log density ratio on a lattice, in a form that brackets total variation.

With L = log(p/q), TV = E_p (1 − exp(−L))₊, and for independent rows L is a sum. Each row's L is
put on a common lattice in two ways, and both are convolved:

- *Rounded.* Rounding discards information, so the rounded sum's TV is a lower bound.
- *Spread.* Moving mass outwards to the two nearest lattice points, in the proportions that keep
  both its p and its q mass, adds information, so the spread sum's TV is an upper bound.

Both bounds are off by the square of the step. Tails are cut in ways that keep them bounds.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.jit import kernel, vector_kernel
from bvm_pymc.support.threads import mapped
from bvm_pymc.tv import quadrature

_ROUNDED_P, _ROUNDED_Q, _SPREAD_P = 0, 1, 2
_MAX_CELLS = 1024
_EDGES = np.linspace(0, 1, _MAX_CELLS + 1)
_RULES = quadrature.interpolation(_EDGES), quadrature.integration(_EDGES)
_TINY = 1e-300
#: Up to this many products, a direct convolution is quicker than one by FFT.
_MOST_PRODUCTS = 250_000
_ROWS_AT_ONCE = 128
#: Laws are added one after another, without the interpreter, until the sum has this many points.
_SHORT = 400


class Lattice(NamedTuple):
    """Where a law is stored, and how much of its tails may be cut."""

    step: float
    #: Log ratios beyond ± this are cut.
    reach: float
    #: So is a tail that moves the bounds by less than this.
    tail: float


class LatticeMasses(NamedTuple):
    """Rounded p, rounded q and spread p masses of a log ratio."""

    #: ``(3, points)``, from lattice index `first` upwards.
    masses: Floats
    first: int
    #: ``(3,)``: the mass at +∞. Mass at −∞ adds nothing to TV and is not kept.
    infinite: Floats


def law_of_rows(p: Floats, q: Floats, starts: Ints, rows: Ints, lattice: Lattice) -> LatticeMasses:
    """Return the law of the sum over some rows, given both densities on every row's panels."""

    def short_sums(left: Ints) -> Iterator[LatticeMasses]:
        while len(left):
            taken, masses, first, infinite = _short_sum(p, q, starts, left, *lattice, *_RULES)
            left = left[taken:]
            yield LatticeMasses(masses, first, infinite)

    def of_part(first: int) -> LatticeMasses:
        return _summed(short_sums(rows[first : first + _ROWS_AT_ONCE]), lattice)

    firsts = range(0, len(rows), _ROWS_AT_ONCE)
    return _summed(mapped(of_part, firsts), lattice) if len(firsts) > 1 else of_part(0)


def _summed(laws: Iterable[LatticeMasses], lattice: Lattice) -> LatticeMasses:
    queue = [(law.masses.size, order, law) for order, law in enumerate(laws)]
    heapq.heapify(queue)
    # Shortest first keeps the total work linear in the rows, however unequal they are.
    while len(queue) > 1:
        (_, order, a), (_, _, b) = heapq.heappop(queue), heapq.heappop(queue)
        infinite = _infinite_in_sum(a.masses, a.infinite, b.masses, b.infinite)
        masses = _convolved(a.masses, b.masses)
        law = LatticeMasses(*_trimmed(masses, a.first + b.first, infinite, *lattice), infinite)
        heapq.heappush(queue, (law.masses.size, order, law))
    return queue[0][2]


def _convolved(short: Floats, long: Floats) -> Floats:
    if short.shape[1] * long.shape[1] <= _MOST_PRODUCTS:
        return _convolved_directly(short, long)
    points = short.shape[1] + long.shape[1] - 1
    size = fft.next_fast_len(points, real=True)
    masses = fft.irfft(fft.rfft(short, size) * fft.rfft(long, size), size)
    return np.ascontiguousarray(masses[:, :points])


def bounds(law: LatticeMasses, lattice: Lattice) -> tuple[float, float]:
    """Return a lower and an upper bound on TV."""
    excess = np.maximum(law.masses[_ROUNDED_P] - law.masses[_ROUNDED_Q], 0)
    lower = excess.sum() + law.infinite[_ROUNDED_P] - law.infinite[_ROUNDED_Q]
    log_ratio = (law.first + np.arange(law.masses.shape[1])) * lattice.step
    upper = law.infinite[_SPREAD_P] - law.masses[_SPREAD_P] @ np.expm1(-np.maximum(log_ratio, 0))
    return float(lower), float(upper)


@kernel
def _short_sum(
    p: Floats,
    q: Floats,
    starts: Ints,
    rows: Ints,
    step: float,
    reach: float,
    tail: float,
    at: Floats,
    up_to: Floats,
) -> tuple[int, Floats, int, Floats]:
    """Return how many of the first rows were summed, and the law of that sum."""
    for taken in range(len(rows)):
        start, stop = starts[rows[taken]], starts[rows[taken] + 1]
        cells = _cells(p[start:stop], q[start:stop], step, reach, tail, at, up_to)
        term, term_first, term_infinite = _binned(cells, step, reach, tail)
        term, term_first = _trimmed(term, term_first, term_infinite, step, reach, tail)
        if not taken:
            masses, first, infinite = term, term_first, term_infinite
        else:
            infinite = _infinite_in_sum(masses, infinite, term, term_infinite)
            masses = _convolved_directly(masses, term)
            masses, first = _trimmed(masses, first + term_first, infinite, step, reach, tail)
        if masses.shape[1] > _SHORT:
            break
    return taken + 1, masses, first, infinite


@vector_kernel
def _convolved_directly(short: Floats, long: Floats) -> Floats:
    masses = np.zeros((3, short.shape[1] + long.shape[1] - 1))
    for kind in range(3):
        source = long[kind]
        for shift in range(short.shape[1]):
            mass, target = short[kind, shift], masses[kind, shift:]
            # Products of the masses that stand for 0 would be subnormal, and slow.
            if mass > 1e-100:
                for point in range(len(source)):
                    target[point] += mass * source[point]
    return masses


@vector_kernel
def _infinite_in_sum(a: Floats, infinite_a: Floats, b: Floats, infinite_b: Floats) -> Floats:
    """Return the mass at +∞ of the sum of two independent log ratios."""
    infinite = np.empty(3)
    for kind in range(3):
        finite_a = finite_b = 0.0
        for point in range(a.shape[1]):
            finite_a += a[kind, point]
        for point in range(b.shape[1]):
            finite_b += b[kind, point]
        infinite[kind] = infinite_a[kind] * (finite_b + infinite_b[kind])
        infinite[kind] += infinite_b[kind] * finite_a
    return infinite


@vector_kernel
def _cells(
    p: Floats, q: Floats, step: float, reach: float, tail: float, at: Floats, up_to: Floats
) -> Floats:
    """Cut panels into cells: rows of p mass, q mass, and the log ratio's mean, least and most."""
    counts, cell = np.empty(len(p), np.int64), 0
    for panel in range(len(p)):
        shared, least, most = 0.0, math.inf, 0.0
        for node in range(p.shape[1]):
            shared += up_to[-1, node] * min(p[panel, node], q[panel, node])
            ratio = (p[panel, node] + _TINY) / (q[panel, node] + _TINY)
            least, most = min(least, ratio), max(most, ratio)
        span = min(math.log(most), reach) - max(math.log(least), -reach)
        # A panel's error is its mass times the square of a cell's span: hence the cube root.
        wanted = 4 * span / step * shared ** (1 / 3) if shared > tail / 100 else 1
        counts[panel] = 1
        while counts[panel] < min(wanted, _MAX_CELLS):
            counts[panel] *= 2
        cell += counts[panel]

    cells, cell = np.empty((cell, 5)), 0
    for panel in range(len(p)):
        p_before, q_before = 0.0, 0.0
        left = math.log((p[panel, 0] + _TINY) / (q[panel, 0] + _TINY))
        stride = _MAX_CELLS // counts[panel]
        for edge in range(stride, _MAX_CELLS + 1, stride):
            p_below, q_below, p_here, q_here = 0.0, 0.0, 0.0, 0.0
            for node in range(p.shape[1]):
                p_below += up_to[edge, node] * p[panel, node]
                q_below += up_to[edge, node] * q[panel, node]
                p_here += at[edge, node] * p[panel, node]
                q_here += at[edge, node] * q[panel, node]
            p_mass, q_mass = max(p_below - p_before, _TINY), max(q_below - q_before, _TINY)
            mean = math.log(p_mass / q_mass)
            right = math.log(max(p_here, _TINY) / max(q_here, _TINY))
            cells[cell, 0], cells[cell, 1], cells[cell, 2] = p_mass, q_mass, mean
            cells[cell, 3], cells[cell, 4] = min(left, mean, right), max(left, mean, right)
            cell += 1
            p_before, q_before, left = p_below, q_below, right
    return cells


@kernel
def _binned(cells: Floats, step: float, reach: float, tail: float) -> tuple[Floats, int, Floats]:
    least, most = 0.0, 0.0
    for cell in range(len(cells)):
        if min(cells[cell, 0], cells[cell, 1]) > tail / len(cells):
            least, most = min(least, cells[cell, 3]), max(most, cells[cell, 4])
    first, last = math.floor(max(least, -reach) / step), math.ceil(min(most, reach) / step) + 1
    masses, infinite = np.zeros((3, last - first + 1)), np.zeros(3)
    whole_step = math.expm1(-step)

    for cell in range(len(cells)):
        p_mass, q_mass, mean = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        low, high = cells[cell, 3], cells[cell, 4]
        if mean > last * step:
            infinite[_ROUNDED_P] += p_mass
            infinite[_ROUNDED_Q] += q_mass
        elif mean >= (first - 0.5) * step:
            nearest = max(math.floor(mean / step + 0.5) - first, 0)
            masses[_ROUNDED_P, nearest] += p_mass
            masses[_ROUNDED_Q, nearest] += q_mass

        at_high = p_mass * math.expm1(low - mean) / math.expm1(low - high) if high > low else 0.0
        for log_ratio, mass in ((low, p_mass - at_high), (high, at_high)):
            if log_ratio <= first * step:
                masses[_SPREAD_P, 0] += mass
            elif log_ratio >= last * step:
                beyond = -mass * math.expm1(last * step - log_ratio)
                masses[_SPREAD_P, -1] += mass - beyond
                infinite[_SPREAD_P] += beyond
            else:
                below = min(max(math.floor(log_ratio / step), first), last - 1)
                above = mass * math.expm1(below * step - log_ratio) / whole_step
                masses[_SPREAD_P, below - first] += mass - above
                masses[_SPREAD_P, below - first + 1] += above
    return masses, first, infinite


@kernel
def _trimmed(
    masses: Floats, first: int, infinite: Floats, step: float, reach: float, tail: float
) -> tuple[Floats, int]:
    """Fold each tail inwards, so that repeated convolution does not lengthen the lattice.

    Return what is left, and its first index; `infinite` grows in place. A step costs the bounds at
    most its length times the mass that p and q share in it.
    """
    start, stop, cost = 0, masses.shape[1] - 1, 0.0
    while start < stop:
        cost += step * (masses[_ROUNDED_P, start] + masses[_SPREAD_P, start])
        if cost > tail and (first + start) * step >= -reach:
            break
        for kind in range(3):
            masses[kind, start + 1] += masses[kind, start]
        start += 1
    kept, q_over_p, cost = math.exp(-step), math.exp(-(first + stop) * step), 0.0
    while start < stop:
        cost += step * (masses[_ROUNDED_Q, stop] + masses[_SPREAD_P, stop] * q_over_p)
        if cost > tail and (first + stop) * step <= reach:
            break
        # Spread mass keeps its q, so the p that it loses goes to +∞.
        infinite[_SPREAD_P] += masses[_SPREAD_P, stop] * (1 - kept)
        masses[_SPREAD_P, stop] *= kept
        for kind in range(3):
            masses[kind, stop - 1] += masses[kind, stop]
        stop, q_over_p = stop - 1, q_over_p / kept
    # A loop, as numba takes a second to compile the copy of a slice.
    left = np.empty((3, stop + 1 - start))
    for kind in range(3):
        for point in range(start, stop + 1):
            left[kind, point - start] = masses[kind, point]
    return left, first + start
