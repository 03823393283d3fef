"""Integrate out a hyperparameter that each parameter has for itself, as in a horseshoe."""

from dataclasses import replace

import numpy as np

from bvm_pymc.families import Range
from bvm_pymc.priors import graphs
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.priors.marginals import Marginals, by_column, landmarks
from bvm_pymc.priors.prior_mesh import LogDensity, place_in_row, prior_mesh
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.quadrature import integrate, interpolant

_STEPS = np.array([2.5, 6, 15, 40, 300])
_TOLERANCE = 1e-7
_POINTS_AT_ONCE = 2048


def integrated_marginals(conditional: Conditional, within: Range) -> Marginals | None:
    """Return each parameter's own prior, if the parameters share no hyperparameter."""
    if not conditional.is_elementwise or (conditional.hyper.size and not conditional.is_local):
        return None
    if conditional.hyper.is_discrete or conditional.draw is None:
        return None
    size = conditional.prior.size
    rows = 1 if conditional.is_exchangeable else size
    draws = conditional.draw(4096, np.random.default_rng(0))
    if conditional.is_local:
        log_density = _integrated(conditional, rows, draws[:, size:])
    else:
        log_density = conditional_rows(conditional, np.empty((1, 0)))
    marks = landmarks(graphs.numbers_in(conditional.prior.vector), rows, within)
    found = prior_mesh(log_density, marks, lambda: draws[:, :rows].T, _TOLERANCE)
    if conditional.is_local and rows == 1:
        # Each point costs an integral, and every arm and every later log asks for hundreds.
        breaks = found.breaks[0, np.isfinite(found.breaks[0])]
        quick = interpolant(
            lambda x: log_density(x[:, None], np.zeros(len(x), int))[:, 0], breaks, 1e-6
        )
        found = replace(found, raw=lambda points, row: quick(points.ravel()).reshape(points.shape))
    return Marginals(found, np.arange(size) % rows)


def conditional_rows(conditional: Conditional, hyper: Floats) -> LogDensity:
    """Return π(θₖ | h), with a row for each h, or for each h and k if parameters differ."""
    size, nodes = conditional.prior.size, len(hyper)

    def of_alike(table: Floats) -> Floats:
        # Any of the p places will do for any point, so the points fill them all.
        padded = np.pad(table.T, [(0, 0), (0, -len(table) % size)], mode="edge")
        logs = conditional.log_each(padded.reshape(nodes, -1, size), hyper)
        return logs.reshape(nodes, -1)[:, : len(table)].T

    def of_distinct(table: Floats) -> Floats:
        logs = conditional.log_each(table.reshape(-1, nodes, size).swapaxes(0, 1), hyper)
        return logs.swapaxes(0, 1).reshape(table.shape)

    if conditional.is_exchangeable:
        return by_column(of_alike, nodes)
    return by_column(of_distinct, nodes * size)


def _integrated(conditional: Conditional, rows: int, local_draws: Floats) -> LogDensity:
    size = conditional.prior.size
    low, centre, high = np.quantile(local_draws.clip(-1e9, 1e9), [0.25, 0.5, 0.75], axis=0)
    breaks = centre[:, None] + (high - low)[:, None] / 2 * np.r_[-_STEPS, 0, _STEPS]

    def log_pairs(theta: Floats, local: Floats, column: Ints) -> Floats:
        if rows == 1:
            column = np.arange(len(theta)) % size
        slot = place_in_row(column)
        tables = np.zeros((2, slot.max() + 1, local.shape[1], size))
        tables[0, slot, :, column], tables[1, slot, :, column] = theta[:, None], local
        logs = conditional.log_each(tables[0].reshape(-1, 1, size), tables[1].reshape(-1, size))
        return logs.reshape(tables.shape[1:])[slot, :, column]

    def of_chunk(theta: Floats, column: Ints) -> Floats:
        def log_densities(local: Floats, point: Ints) -> Floats:
            return log_pairs(theta[point], local, column[point])[None]

        return integrate(log_densities, breaks[column], _TOLERANCE).log_total[0]

    def log_density(points: Floats, row: Ints) -> Floats:
        theta, column = points.ravel(), np.repeat(row, points.shape[1])
        logs = np.full(len(theta), -np.inf)
        known = np.flatnonzero(np.isfinite(theta))
        # Strided, so that every chunk holds all the columns.
        chunks = len(known) // _POINTS_AT_ONCE + 1
        for chunk in (known[first::chunks] for first in range(min(chunks, len(known)))):
            logs[chunk] = of_chunk(theta[chunk], column[chunk])
        return logs.reshape(points.shape)

    return log_density
