"""Single random numbers for `Family.draw`, in forms that simulation compiles well.

Through a Generator, a compiled draw costs more than the rest of a bandit's step.
"""

import math

import numpy as np

from bvm_pymc.support.arrays import Floats

# Marsaglia and Tsang's ziggurat: layers of equal area under exp(−x²/2), and where the tail starts.
_LAYERS, _TAIL = 256, 3.6541528853610088


def _layer_widths() -> Floats:
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _layer_widths()
_HEIGHTS, _STEPS = np.exp(-(_WIDTHS**2) / 2), _WIDTHS / 2**44


def digits(rng: np.random.Generator) -> int:
    """Return the 53 binary digits of a uniform."""
    return int(rng.random() * 2.0**53)


def uniform(rng: np.random.Generator) -> float:
    return digits(rng) * 2.0**-53


def normal(rng: np.random.Generator) -> float:
    while True:
        # The first 8 digits choose a layer, and the others a place across it.
        drawn = digits(rng)
        layer = (drawn >> 45) & (_LAYERS - 1)
        x = ((drawn & (2**45 - 1)) - 2**44) * _STEPS[layer]
        if abs(x) < _WIDTHS[layer + 1]:
            return x
        if layer == 0:
            while True:
                excess = rng.standard_exponential() / _TAIL
                if 2 * rng.standard_exponential() > excess**2:
                    return math.copysign(_TAIL + excess, x)
        low, high = _HEIGHTS[layer], _HEIGHTS[layer + 1]
        if low + uniform(rng) * (high - low) < math.exp(-x * x / 2):
            return x


def poisson(rng: np.random.Generator, mean: float) -> int:
    return rng.poisson(mean)
