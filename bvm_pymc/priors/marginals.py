"""Priors under which the parameters are independent."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from cachetools import LRUCache, cached

from bvm_pymc.errors import PriorError
from bvm_pymc.families import Range
from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.custom import custom_code_key
from bvm_pymc.priors.forms import Part, Prior
from bvm_pymc.priors.prior_mesh import LogDensity, PriorMesh, place_in_row, prior_mesh
from bvm_pymc.support.arrays import Floats, Ints

_DRAWS = 2_000_000
_MAX_SHARED_LANDMARKS = 64


@dataclass(frozen=True)
class Marginals:
    """Each parameter's prior. Parameters with the same prior may share a row of the mesh."""

    prior_mesh: PriorMesh
    #: ``(parameters,)``: each parameter's row.
    row: Ints


def marginals_of(prior: Prior, within: Range) -> Marginals | None:
    """Return each parameter's own prior, or None if the parameters are not independent."""
    parts = prior.parts
    if parts is None or not all(variables.has_independent_entries(p.variable) for p in parts):
        return None
    row = np.empty(prior.design.size, dtype=np.intp)
    first = 0
    for part in parts:
        row[part.indices] = first + np.arange(_rows(part))
        first += _rows(part)
    return Marginals(_prior_mesh_of(parts, within), row)


def _rows(part: Part) -> int:
    return len(part.indices) if part.variable.ndim else 1


def _key(parts: list[Part], within: Range) -> Any:
    draws = [part.variable for part in parts]
    return graphs.fingerprint(draws), custom_code_key(draws), tuple(map(_rows, parts)), within


@cached(LRUCache(32), key=_key, lock=threading.Lock())
def _prior_mesh_of(parts: list[Part], within: Range) -> PriorMesh:
    densities = [_log_density(part) for part in parts]
    starts = np.cumsum([0, *map(_rows, parts)])

    def log_density(points: Floats, row: Ints) -> Floats:
        if len(parts) == 1:
            return densities[0](points, row)
        logs = np.empty_like(points)
        owner = np.searchsorted(starts, row, side="right") - 1
        for number in np.unique(owner):
            is_chosen = owner == number
            logs[is_chosen] = densities[number](points[is_chosen], row[is_chosen] - starts[number])
        return logs

    def draw() -> Floats | None:
        count = int(np.clip(_DRAWS // starts[-1], 200, 100_000))
        samplers = [variables.sampler([part.variable], count) for part in parts]
        if None in samplers:
            return None
        rng = np.random.default_rng(0)
        return np.vstack([draw(rng)[0].reshape(count, -1).T for draw in samplers if draw])

    marks = [landmarks(graphs.numbers_in(part.variable), _rows(part), within) for part in parts]
    width = max(x.shape[1] for x in marks)
    padded = [np.pad(x, [(0, 0), (0, width - x.shape[1])], constant_values=np.nan) for x in marks]
    try:
        found = prior_mesh(log_density, np.vstack(padded), draw)
    except RuntimeError as error:
        raise PriorError(
            f"PyMC cannot evaluate this prior: {str(error).splitlines()[0]}"
        ) from error
    empty = np.flatnonzero(found.log_mass.max(axis=1) == -np.inf)
    if len(empty):
        variable = parts[np.searchsorted(starts, empty[0], side="right") - 1].variable
        raise invalid_hyperparameters(variables.density(variable, variable.type()))
    return found


def invalid_hyperparameters(log_density: Any) -> PriorError:
    needs = " and ".join(graphs.conditions(log_density)) or "finite numbers"
    return PriorError(
        f"The prior has no density anywhere, so a hyperparameter is invalid. PyMC needs {needs}."
    )


def landmarks(numbers: list[Floats], rows: int, within: Range) -> Floats:
    """Return a prior's numbers by row: its kinks, bounds, spikes and poles tend to lie at them."""
    columns = [np.tile(within, (rows, 1))]
    for array in numbers:
        if rows > 1 and array.ndim and len(array) == rows:
            columns.append(array.reshape(rows, -1))
        distinct = np.unique(array)
        if rows == 1 or len(distinct) <= min(_MAX_SHARED_LANDMARKS, 16 + 1000 // rows):
            columns.append(np.tile(distinct, (rows, 1)))
    return np.hstack(columns)


def _log_density(part: Part) -> LogDensity:
    rows = _rows(part)
    value = pt.tensor(shape=(None, rows) if part.variable.ndim else (None,))
    log_density = variables.density(part.variable, value)
    if log_density is None:
        raise PriorError("PyMC has no density for this prior. Give it a logp, or choose another.")
    function = graphs.numeric([value], [log_density])
    if part.variable.ndim == 0:
        return lambda points, row: _filled(function(points.ravel())[0], points)
    return by_column(lambda table: np.broadcast_to(function(table)[0], table.shape), rows)


def _filled(logs: Floats, points: Floats) -> Floats:
    return np.broadcast_to(logs, (points.size,)).reshape(points.shape)


def by_column(function: Callable[[Floats], Floats], columns: int) -> LogDensity:
    """Adapt a function of ``(any, columns)`` tables to ragged points, by padding the table."""

    def log_density(points: Floats, row: Ints) -> Floats:
        slot = place_in_row(row)
        table = np.full((slot.max() + 1, points.shape[1], columns), 0.5)
        table[slot, :, row] = points
        return function(table.reshape(-1, columns)).reshape(table.shape)[slot, :, row]

    return log_density
