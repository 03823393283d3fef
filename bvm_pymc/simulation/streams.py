"""Random streams. Importing this also lets compiled code call `families.randomness`."""

import numpy as np

from bvm_pymc.families import randomness
from bvm_pymc.support.jit import inlined

#: What the streams of one seed are for.
DATA, TRUTHS, ANALYSIS, NOISE = range(4)


def stream(entropy: int, purpose: int, index: int) -> np.random.Generator:
    """Return random numbers that depend on what they are for, and never on who draws them."""
    key = np.random.SeedSequence(entropy, spawn_key=(purpose, index))
    return np.random.Generator(np.random.SFC64(key))


inlined(randomness.candidate)
inlined(randomness.accepted)
inlined(randomness.normal)
# numba's Poisson sampler builds a list.
inlined(randomness.poisson, allocates=True)
