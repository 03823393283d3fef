"""Each arm's probability of being best, in time linear in the arms.

It is ∫ (fᵢ / Fᵢ) G, with G the product of all CDFs Fⱼ. On the scale of the variable, its logit or
its log, every density is log-concave. So its *drop* d(x) = log f(mode) − log f(x) bounds its
tails by exp(−d), which shows where the integrals can start and stop. One sweep upwards from there
carries every Fⱼ along, and takes some tens of steps however many arms there are.
"""

import math
from typing import Any

import numpy as np

from bvm_pymc.families.conjugate import BeliefKind
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import inlined, vector_kernel

NORMAL, BETA, GAMMA = map(int, BeliefKind)
#: The rows of a table of arms. The drop is LEVEL + A · u(x) + B · v(x), or a parabola.
_A, _B, _MODE, _LEVEL, _PEAK, _DROP, _SLOPE, _DENSITY, _CDF, _CHANCE, _ARM = range(_ROWS := 11)
#: In logs: how far below the runner-up's chance the sweep reaches, and where floats end.
_MARGIN, _DEEPEST = 23.0, 660.0
#: Beliefs sharper than this are widened, as rounding would swamp their drop.
_LARGEST_SHAPE = 1e12


@vector_kernel
def chances_of_being_best(kind: int, sign: int, a: Floats, b: Floats, chances: Floats) -> None:
    """Set each arm's probability of being best: exactly for two normals, else to about 0.1%.

    That error is relative, down to a millionth of the runner-up's chance. Smaller ones are rough.
    """
    arms = len(chances)
    if arms == 1:
        chances[0] = 1.0
        return
    if arms == 2 and kind == NORMAL:
        z = sign * (a[0] / b[0] - a[1] / b[1]) / math.sqrt(2 / b[0] + 2 / b[1])
        chances[0], chances[1] = math.erfc(-z) / 2, math.erfc(z) / 2
        return
    table = np.empty((_ROWS, arms))
    _describe(kind, sign, a, b, table)
    sign = sign if kind == GAMMA else 1
    x, depth = _start(kind, sign, table)
    # As a literal 0 it would have the sweep compiled twice.
    contenders: Any = np.int64(0)
    for arm in range(arms):
        if table[_MODE, arm] < x and table[_DROP, arm] > depth:
            chances[arm] = math.exp(-table[_DROP, arm] - depth)
            continue
        for row in range(_ROWS):
            table[row, contenders] = table[row, arm]
        _enter(kind, sign, x, table, contenders)
        contenders += 1
    _sweep(kind, sign, x, math.exp(-depth), table, contenders)
    total = 0.0
    for place in range(contenders):
        total += table[_CHANCE, place]
    for place in range(contenders):
        chances[int(table[_ARM, place])] = table[_CHANCE, place] / total


@inlined
def _describe(kind: int, sign: int, a: Floats, b: Floats, table: Floats) -> None:
    """Fill in each arm's shapes, mode and level, on a line along which higher is better."""
    highest = -np.inf
    for arm in range(len(a)):
        first, second, level = a[arm], b[arm], 0.0
        if kind == NORMAL:
            mode = sign * first / second
            highest = max(highest, mode)
        else:
            shrink = min(_LARGEST_SHAPE / (first if kind == GAMMA else min(first, second)), 1.0)
            first, second = first * shrink, second * shrink
            if kind == BETA and sign < 0:
                first, second = second, first
            mode = math.log(first / second)
            u, v, _, _ = _terms(kind, mode)
            mode, level = mode * (sign if kind == GAMMA else 1), -first * u - second * v
        table[_A, arm], table[_B, arm], table[_MODE, arm] = first, second, mode
        table[_LEVEL, arm], table[_CHANCE, arm], table[_ARM, arm] = level, 0.0, arm
    for arm in range(len(a) if kind == NORMAL else 0):
        table[_MODE, arm] -= highest
        table[_B, arm] = min(table[_B, arm], 1e20 / table[_MODE, arm] ** 2)


@inlined
def _terms(kind: int, t: float) -> tuple[float, float, float, float]:
    """Return u, v and their slopes. All arms share them, so no arm needs a logarithm."""
    if kind == NORMAL:
        return 0.0, 0.0, 0.0, 0.0
    if kind == GAMMA:
        return -t, math.exp(t), -1.0, math.exp(t)
    odds = math.exp(-abs(t))
    soft, low, high = math.log1p(odds), odds / (1 + odds), 1 / (1 + odds)
    return (soft, soft + t, -low, high) if t > 0 else (soft - t, soft, -high, low)


@inlined
def _drop(kind: int, sign: int, x: float, terms: tuple, table: Floats, arm: int) -> tuple:
    """Return an arm's drop at x, and the slope of its log density."""
    a, b, (u, v, du, dv) = table[_A, arm], table[_B, arm], terms
    if kind == NORMAL:
        slope = b * (table[_MODE, arm] - x)
        return slope * (table[_MODE, arm] - x) / 2, slope
    return table[_LEVEL, arm] + a * u + b * v, -sign * (a * du + b * dv)


@vector_kernel
def _measure(kind: int, sign: int, x: float, table: Floats) -> float:
    """Set every drop and slope at x, and return a lower bound on −log G."""
    terms, total = _terms(kind, sign * x), 0.0
    for arm in range(table.shape[1]):
        table[_DROP, arm], table[_SLOPE, arm] = _drop(kind, sign, x, terms, table, arm)
        total += table[_DROP, arm] if table[_MODE, arm] > x else 0.0
    return total


@inlined
def _start(kind: int, sign: int, table: Floats) -> tuple[float, float]:
    """Return a point below which G is negligible beside the runner-up's chance, and −log G."""
    modes, leader, second = table[_MODE], 0, -np.inf
    for arm in range(1, len(modes)):
        second = max(second, min(modes[arm], modes[leader]))
        leader = arm if modes[arm] > modes[leader] else leader
    # An upset needs no more than the leader to fall to the next mode, or another to rise to its.
    upset = min(_measure(kind, sign, second, table), _DEEPEST)
    _measure(kind, sign, modes[leader], table)
    for arm in range(len(modes)):
        upset = upset if arm == leader else min(upset, table[_DROP, arm])
    depth, near, far = max(upset, 0.0) + _MARGIN, 0.0, np.inf
    distance = math.sqrt(2.2 * depth / (table[_B, leader] if kind == NORMAL else table[_A, leader]))
    for _ in range(2000):
        x = modes[leader] - distance
        found = _measure(kind, sign, x, table)
        if depth <= found <= depth + 10:
            break
        near, far = (distance, far) if found < depth else (near, distance)
        distance = min(2 * distance, (near + far) / 2)
    return x, depth


@inlined
def _enter(kind: int, sign: int, x: float, table: Floats, arm: int) -> None:
    """Set an arm's density at its mode and at x, and its CDF at x."""
    a, b, offset = table[_A, arm], table[_B, arm], x - table[_MODE, arm]
    height = math.exp(-table[_DROP, arm])
    if kind == NORMAL:
        peak, below = math.sqrt(b / (2 * np.pi)), math.erfc(-offset * math.sqrt(b / 2)) / 2
    else:
        b = np.inf if kind == GAMMA else b
        peak = math.exp(_stirling(a + b) - _stirling(a) - _stirling(b))
        peak /= math.sqrt(2 * np.pi * (1 / a + 1 / b))
        # A gamma is the limit of a beta, which is as good as reached at this ratio of shapes.
        a, b = min(a, 1e7 * (b + 1)), min(b, 1e7 * (a + 1))
        odds, is_lower = a / b * math.exp(sign * offset), sign > 0
        if odds > (a + 1) / (b + 1):
            a, b, odds, is_lower = b, a, 1 / odds, not is_lower
        tail = peak * height / a * _continued_fraction(a, b, odds / (1 + odds))
        below = tail if is_lower else 1 - tail
    table[_PEAK, arm], table[_DENSITY, arm] = peak, peak * height
    table[_CDF, arm] = max(below, 1e-305)


@inlined
def _stirling(a: float) -> float:
    """Return log Γ(a) less Stirling's formula."""
    if a > 3:
        return (1 - 1 / (30 * a * a)) / (12 * a)
    return math.lgamma(a) - (a - 0.5) * math.log(a) + a - math.log(2 * np.pi) / 2


@inlined
def _continued_fraction(a: float, b: float, x: float) -> float:
    """Return that of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    upper, lower = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = lower
    for m in range(1, 10**6):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        upper, lower = 1 + even / upper, 1 / (1 + even * lower)
        value *= upper * lower
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        upper, lower = 1 + odd / upper, 1 / (1 + odd * lower)
        value *= upper * lower
        if not abs(upper * lower - 1) > 1e-6:
            break
    return value


@vector_kernel
def _sweep(kind: int, sign: int, x: float, negligible: float, table: Floats, arms: int) -> None:
    """Add up the chances of the first few arms from x, by the corrected trapezoid rule."""
    # The best of many arms varies less than any one of them.
    fineness, last = 0.75 / math.sqrt(math.log(arms) + 0.5), 0.0
    terms, all_below, hazard = _terms(kind, sign * x), 0.0, 0.0
    for _ in range(10_000):
        sharpest = 0.0
        for arm in range(arms):
            least = max(1e-7 * table[_CHANCE, arm], negligible) * table[_PEAK, arm]
            is_open = (x < table[_MODE, arm]) | (table[_DENSITY, arm] > least)
            sharpest = max(sharpest, is_open * (table[_B, arm] + (kind == BETA) * table[_A, arm]))
        if not sharpest:
            break
        step = fineness / math.sqrt(sharpest)
        if kind != NORMAL:
            # Curvature grows up to e-fold in a unit step, but far out it is nothing.
            log_bend = math.log(sharpest) - terms[0] - (kind == BETA) * terms[1]
            reach = 0.45 + 0.12 * max(-log_bend - math.log(arms), 0.0)
            step = min(fineness * math.exp(-log_bend / 2), reach)
        step = min(step, 1.4 * last) if last else step
        weight, tilt = (step + last) / 2, (step + last) / 12 * (step - last)
        for arm in range(arms):
            arm_hazard = table[_DENSITY, arm] / table[_CDF, arm]
            corrected = weight + tilt * (table[_SLOPE, arm] + hazard - arm_hazard)
            table[_CHANCE, arm] += arm_hazard * min(max(corrected, 0.0), 2 * weight) * all_below
        x, last = x + step, step
        terms, all_below, hazard = _terms(kind, sign * x), 1.0, 0.0
        for arm in range(arms):
            drop, slope = _drop(kind, sign, x, terms, table, arm)
            density = table[_PEAK, arm] * _decay(drop)
            rise, bend = table[_DROP, arm] - drop, min((table[_SLOPE, arm] - slope) * step, 1.0)
            below = table[_CDF, arm] + step * _average(table[_DENSITY, arm], density, rise, bend)
            table[_DROP, arm], table[_SLOPE, arm] = drop, slope
            table[_DENSITY, arm], table[_CDF, arm] = density, below
            all_below, hazard = all_below * below, hazard + density / below


@inlined
def _average(before: float, after: float, rise: float, bend: float) -> float:
    """Return a density's mean over a step in which its log rises, and its slope falls, so much.

    The rule is exact for exponentials, so that steep tails keep their relative accuracy.
    """
    bend *= 1 + bend / 20
    inverse, middle = 1 / rise, (before + after) / 2
    linear = (after - before) * inverse
    steep = linear + bend * (middle - linear) * inverse * inverse
    return steep if abs(rise) > 0.02 else middle * (1 + (bend - rise * rise) / 12)


@inlined
def _decay(drop: float) -> float:
    """Return exp(−drop) by arithmetic alone, which runs in vector lanes as a call would not."""
    y = min(drop, 700.0) / -1024
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y / 720)))))
    value += (y * y) * (y * y) * (y * y) * y * (1 / 5040 + y * (1 / 40320 + y / 362880))
    for _ in range(10):
        value *= value
    return value if drop < 700 else 0.0
