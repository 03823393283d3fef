"""Points at which nutpie can start its chains.

It must be given some. If it finds none, it fails on its own threads, and can end the process.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import optimize

from bvm_pymc.errors import PriorError
from bvm_pymc.internals.nutpie import can_start, initial_point, starting_at, value_at
from bvm_pymc.priors.forms import THETA
from bvm_pymc.support.arrays import Floats

#: Starts that are tried, and how many are sought where each needs a search.
_TRIED, _SOUGHT = 200, 8
#: How far from the prior's centre a search begins, as a hyperparameter's bounds can lie anywhere.
_REACHES = (1, 0.1, 3, 0.01, 10, 0.001, 100)
#: Scaled by the Jacobian, a search hardly moves a hyperparameter, which acts on every arm at once.
_SEARCH = {"method": "dogbox", "tr_solver": "lsmr", "x_scale": "jac", "max_nfev": 100}


def with_starts(
    compiled: Any, draw_theta: Callable[[int], Floats], rng: np.random.Generator
) -> Any:
    """Return a compiled model whose chains start where the density and its gradient are finite.

    PyMC's choice, the prior's centre ± 1, is kept unless it meets a region of no density. Then it
    may lie on the wrong side of that region, so the chains start at posterior draws instead.
    """
    centre = np.nan_to_num(initial_point(compiled), posinf=0, neginf=0)
    jitters = rng.uniform(-1, 1, (_TRIED, len(centre)))
    starts = [point for point in centre + jitters if can_start(compiled, point)]
    if len(starts) < _TRIED:
        origins = centre + np.resize(_REACHES, (_TRIED, 1)) * jitters
        found = _moved_to(rng.permutation(draw_theta(_TRIED)), origins, compiled)
        starts = list(islice(found, _SOUGHT)) or [x for x in origins if can_start(compiled, x)]
    if not starts:
        raise PriorError(
            "NUTS has no point to start from: the prior's density or its gradient is not finite at "
            "any that were tried. Give its variables an initval= that its bounds and Potentials "
            "allow. bvm.washout takes the prior as it is."
        )
    return starting_at(compiled, starts)


def _moved_to(draws: Floats, origins: Floats, compiled: Any) -> Iterator[Floats]:
    """Move each origin until its θ is one of the draws, and yield those that can be starts."""
    spread = np.maximum(draws.std(axis=0), np.spacing(np.abs(draws).max(axis=0)))

    def residuals(point: Floats, draw: Floats) -> Floats:
        # The arcsinh keeps a far or overflowing θ from swamping the others.
        return np.arcsinh(np.nan_to_num((value_at(compiled, THETA, point) - draw) / spread))

    for draw, origin in zip(draws, origins, strict=True):
        with np.errstate(all="ignore"):
            point = optimize.least_squares(residuals, origin, args=(draw,), **_SEARCH).x
        if can_start(compiled, point):
            yield point
