"""Draws from a prior that a transform, such as `ordered` or `Interval`, constrains.

PyMC's own draws ignore transforms. Its density keeps to the values that they can give, and is not
normalised again for each value of a variable's parents. So whole draws are rejected, parents too.
"""

from collections.abc import Callable
from itertools import accumulate, takewhile
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Chain, ordered

from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.custom import is_custom
from bvm_pymc.support.arrays import Floats

type Sampler = Callable[[int, np.random.Generator], Floats]

#: The least share of draws that may be kept. At a few million draws a second, the 8,192 of a
#: check then take seconds. Any order of six alike entries has 1/720.
LEAST_KEPT = 1e-3
#: The pilot knows that share to an eighth of itself.
_PILOT_KEPT = 64
#: An entry that is allowed a third of the time then fails once in 650 draws.
_TRIES = 16
#: A transform that drops an entry, as `simplex` does, restores about this share of draws by
#: chance. That is far below `LEAST_KEPT`, and far above rounding.
_TOLERANCE = 1e-5


def constrained(draw: Any, transform: Any) -> tuple[Any, Any]:
    """Return a variable's value for its children, and the pair that `by_rejection` compares.

    The pair is the draw, and what the transform restores it to. Only allowed values come back.
    """
    op, inputs, proposed = draw.owner.op, draw.owner.inputs, draw
    origin = np.zeros(variables.shape_of(transform.forward(draw, *inputs)))
    allowed = transform.backward(pt.as_tensor(origin), *inputs)
    steps = transform.transform_list if isinstance(transform, Chain) else [transform]
    by_entry = list(takewhile(lambda step: step.ndim_supp == 0, steps))
    has_independent_entries = op.ndim_supp == 0 and not is_custom(op)
    if has_independent_entries and by_entry and variables.sources(draw) == [draw]:
        proposed = _first_allowed(draw, Chain(by_entry))
    is_ordered = len(steps) == len(by_entry) + 1 and isinstance(steps[-1], type(ordered))
    if has_independent_entries and is_ordered and _is_exchangeable(draw, by_entry):
        # Each order has one probability, so sorting gives what rejection would, and wastes nothing.
        rising = pt.sort(proposed, axis=-1)
        proposed = pt.switch(allowed[..., :1] < allowed[..., -1:], rising, rising[..., ::-1])
    restored = transform.backward(transform.forward(proposed, *inputs), *inputs)
    # A draw that will be rejected, such as a negative scale, must not stop its children's.
    value = pt.switch(pt.isnan(restored), allowed, proposed)
    pair = pt.stack([proposed.ravel(), restored.ravel()], axis=-1)
    return pt.specify_shape(value, variables.shape_of(draw)), pair


def by_rejection(propose: Sampler, size: int) -> Sampler | None:
    """Keep the allowed rows, which hold `size` numbers followed by pairs. None if too few are."""

    # The larger batch, with its tries, stays within some tens of megabytes.
    length = 4096 if size <= 64 else 64

    def batch(rng: np.random.Generator) -> Floats:
        rows = propose(length, rng)
        proposed, restored = rows[:, size::2], rows[:, size + 1 :: 2]
        typical = np.median(np.abs(proposed), axis=0)
        is_allowed = np.isclose(restored, proposed, rtol=_TOLERANCE, atol=_TOLERANCE * typical)
        return rows[is_allowed.all(axis=1), :size]

    def draw(count: int, rng: np.random.Generator) -> Floats:
        batches, kept = [np.empty((0, size))], 0
        while kept < count:
            batches.append(batch(rng))
            kept += len(batches[-1])
        return np.vstack(batches)[:count]

    rng = np.random.default_rng(0)
    counts = (len(batch(rng)) for _ in range(round(_PILOT_KEPT / LEAST_KEPT / length)))
    return draw if any(kept >= _PILOT_KEPT for kept in accumulate(counts)) else None


def _first_allowed(draw: Any, transform: Any) -> Any:
    """Try each entry several times, or the share of whole draws kept would fall as a power.

    Only a variable without parents may be drawn so, as theirs would not be reweighted.
    """
    tries = change_dist_size(draw, _TRIES, expand=True)
    is_inside = ~pt.isnan(transform.forward(tries, *draw.owner.inputs))
    is_first = is_inside & pt.eq(is_inside.astype("int8").cumsum(axis=0), 1)
    return pt.switch(is_inside.any(axis=0), pt.switch(is_first, tries, 0).sum(axis=0), tries[0])


def _is_exchangeable(draw: Any, by_entry: list[Any]) -> bool:
    """Whether independent entries have one distribution, and one range, along the last axis."""
    op = draw.owner.op
    if (ranks := getattr(op, "ndims_params", None)) is None or any(ranks):
        return False
    ranges = [step.backward(pt.zeros(()), *draw.owner.inputs) for step in by_entry]
    return all(map(_is_alike, [*op.dist_params(draw.owner), *ranges]))


def _is_alike(parameter: Any) -> bool:
    """Whether it is the same along the last axis."""
    if variables.shape_of(parameter)[-1:] in ((), (1,)):
        return True
    if graphs.has_unknowns([parameter]):
        return False
    [values] = graphs.evaluated([parameter])
    return bool((values == values[..., :1]).all())
