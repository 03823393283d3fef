"""Random streams, and the compiled forms of `families.randomness`."""

import ctypes
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, overload, type_callable

from bvm_pymc.families import randomness
from bvm_pymc.support.jit import inlined

#: What the streams of one seed are for.
DATA, TRUTHS, ANALYSIS, NOISE = range(4)


def stream(entropy: int, purpose: int, index: int) -> np.random.Generator:
    """Return random numbers that depend on what they are for, and never on who draws them."""
    key = np.random.SeedSequence(entropy, spawn_key=(purpose, index))
    return np.random.Generator(np.random.SFC64(key))


def _state_is_four_words() -> bool:
    bits = np.random.SFC64(0)
    words = (ctypes.c_uint64 * 4).from_address(bits.ctypes.state_address)
    return list(words) == list(bits.state["state"]["state"])


@intrinsic
def _state_of(context: Any, bits: Any) -> Any:
    pointer = numba.types.CPointer(numba.uint64)

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = cgutils.create_struct_proxy(bits)(target, builder, arguments[0])
        return builder.inttoptr(fields.state_address, target.get_value_type(pointer))

    return pointer(bits), generate


def _sfc64(rng: Any) -> Any:
    """Return what `randomness.digits` would for a `stream`, without the call through a pointer."""
    word = np.uint64
    state = _state_of(rng.bit_generator)
    a, b, c, counter = state[0], state[1], state[2], state[3]
    drawn = a + b + counter
    state[0], state[1] = b ^ (b >> word(11)), c + (c << word(3))
    state[2], state[3] = ((c << word(24)) | (c >> word(40))) + drawn, counter + word(1)
    return np.int64(drawn >> word(11))


# Reading the state in place leans on numba's internals, but saves a sixth of a bandit's step.
_DIGITS = _sfc64 if _state_is_four_words() else randomness.digits


@overload(randomness.digits, strict=False, jit_options={"forceinline": True})
def _digits(rng: Any) -> Callable[..., int]:
    return _DIGITS


@lower_builtin(randomness.rarely, numba.types.Boolean)
def _rarely(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # The fence is no instruction. It keeps the branch, whose weight then passes to the caller's.
    with builder.if_then(arguments[0], likely=False):
        builder.fence("acquire", "singlethread")
    return arguments[0]


type_callable(randomness.rarely)(lambda context: lambda condition: numba.boolean)
inlined(randomness.uniform)
inlined(randomness.candidate)
inlined(randomness.accepted)
inlined(randomness.normal)
# numba's Poisson sampler builds a list.
inlined(randomness.poisson, allocates=True)
