"""Map one-dimensional priors: where their mass lies, and any poles and jumps.

A spike far narrower than the likelihood can hold much of the posterior, and no rule placed by
the likelihood would see it. So each prior is integrated by itself first. Its mass must add up to
1; what is missing is reported, and becomes error in every figure that depends on it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.tv.quadrature import MAX_NEW_PANELS, NARROW, Mesh, integrate

#: Maps points ``(n, any)`` and their rows ``(n,)`` to log densities.
type LogDensity = Callable[[Floats, Ints], Floats]

#: The line is cut off here, and the mass beyond follows from the tail's power law.
FAR = 1e100
_DECADES = np.array([1, 10, 1e2, 1e4, 1e7, 1e12, 1e25, 1e50, FAR])
_BASE_BREAKS = np.r_[-_DECADES, 0, _DECADES]
_TOWARDS_ZERO = np.array([1 / FAR, 1e-50, 1e-25, 1e-12, 1e-6, 1e-3, 0.1])
_NEAREST = 2.0**-36
_TOWARDS_OTHER = _NEAREST * 4.0 ** np.arange(18)
_SEARCHES = 3


class Poles(NamedTuple):
    """Slivers beside poles, too thin to resolve, over which the density is replaced by its mean.

    Each array is ``(rows, most poles in a row)``, padded with NaN.
    """

    at: Floats
    #: Signed: negative for a sliver below the pole.
    width: Floats
    log_mean: Floats
    #: The density grows like distance ** exponent.
    exponent: Floats


@dataclass(frozen=True)
class PriorMesh:
    """A map of each row's prior."""

    raw: LogDensity
    poles: Poles
    #: ``(rows, any)``, sorted and padded with NaN: panels on which the prior is smooth.
    breaks: Floats
    #: ``(rows, any − 1)``: the log of each panel's mass.
    log_mass: Floats
    #: ``(rows, any)``, padded with NaN: where the density is discontinuous.
    jumps: Floats
    #: ``(rows,)``: the log of the mass beyond −`FAR` and beyond `FAR`; ∞ if improper.
    log_tails: tuple[Floats, Floats]
    #: ``(rows,)``: mass that should be there but was not found.
    missing: Floats
    #: ``(rows,)``: the part of that which draws show to lie in the slivers beside poles.
    missing_at_poles: Floats

    def log_density(self, points: Floats, row: Ints) -> Floats:
        return _without_poles(self.raw, self.poles)(points, row)

    @property
    def is_proper(self) -> Bools:
        return (np.maximum(*self.log_tails) < np.inf) & ~(self.poles.exponent <= -1).any(axis=1)

    def share_outside(self, lower: float, upper: float) -> Floats:
        """Return each prior's share of mass outside a range whose finite ends are breaks."""
        outside = (self.breaks[:, 1:] <= lower) | (self.breaks[:, :-1] >= upper)
        log_mass = np.column_stack([self.log_mass, *self.log_tails])
        outside = np.hstack([outside, np.tile(np.isfinite([lower, upper]), (len(outside), 1))])
        with np.errstate(invalid="ignore"):
            mass = np.exp(log_mass - log_mass.max(axis=1, keepdims=True))
            return np.where(self.is_proper, (mass * outside).sum(axis=1) / mass.sum(axis=1), 0.0)


def prior_mesh(
    log_density: LogDensity,
    landmarks: Floats,
    draw: Callable[[], Floats | None] | None = None,
    tolerance: float = 1e-10,
    room: int = MAX_NEW_PANELS,
) -> PriorMesh:
    """Map each row's prior.

    Parameters
    ----------
    landmarks
        ``(rows, any)``: points where something may happen, such as the hyperparameters.
    draw
        Returns ``(rows, any)`` draws, and is called only if the mass does not add up. A density
        that cannot be drawn from need not be normalised, so none of its mass counts as missing.
    """
    rows = np.arange(len(landmarks))
    landmarks = np.hstack([landmarks, np.tile([0.0, 1.0], (len(rows), 1))])
    is_usable = (landmarks == 0) | ((np.abs(landmarks) > FAR**-2) & (np.abs(landmarks) < FAR))
    landmarks = _distinct(np.where(is_usable, landmarks, np.nan))
    breaks = np.tile(_BASE_BREAKS, (len(rows), 1))
    log_tails = _log_tail(log_density, rows, -1), _log_tail(log_density, rows, 1)
    draws = None
    for search in range(_SEARCHES + 1):
        poles, jumps = _singularities(log_density, landmarks)
        graded = np.where(
            poles.at[..., None] == 0,
            np.resize(_TOWARDS_ZERO, len(_TOWARDS_OTHER)),
            np.abs(poles.at[..., None]) * _TOWARDS_OTHER,
        )
        graded = poles.at[..., None] + np.sign(poles.width)[..., None] * graded
        breaks = np.hstack([breaks, landmarks, graded.reshape(len(rows), -1)])
        mesh = _integrate_one(_without_poles(log_density, poles), breaks, tolerance, room)
        breaks, log_mass = _by_row(mesh)
        with np.errstate(over="ignore"):
            missing = 1 - np.exp(mesh.log_total[0]) - np.exp(log_tails).sum(axis=0)
        rounding = 100 * tolerance + np.minimum(10 * mesh.error[0], 1e-6)
        missing = np.where(np.abs(missing) > rounding, missing, 0.0)
        missing[mesh.log_total[0] == -np.inf] = 0
        if not missing.any() or search == _SEARCHES or draw is None:
            break
        if draws is None and (draws := draw()) is None:
            missing[:] = 0
            break
        # A strong pole gathers draws right up to itself.
        ends = np.column_stack([draws.min(axis=1), draws.max(axis=1)])
        landmarks = _distinct(np.hstack([landmarks, ends]))
        breaks = np.hstack([breaks, _densest_draws(log_density, draws, breaks)])
    jumps = _distinct(np.hstack([jumps, _unmarked_jumps(mesh, poles)]))
    if draws is not None:
        # Rounding can inflate a spike. That cancels in a posterior only if there is no slab.
        missing = np.where(_has_spike_and_slab(mesh), np.minimum(np.abs(missing), 1), missing)
    missing = np.maximum(missing, 0)
    at_poles = 0 * missing if draws is None else _missing_at_poles(missing, poles, draws)
    return PriorMesh(log_density, poles, breaks, log_mass, jumps, log_tails, missing, at_poles)


def _missing_at_poles(missing: Floats, poles: Poles, draws: Floats) -> Floats:
    """Return how much of it the slivers explain, as where a heavy-tailed logit rounds to 1."""
    count = draws.shape[1]
    with np.errstate(all="ignore"):
        place = (draws[:, None] - poles.at[..., None]) / poles.width[..., None]
    share = ((place >= 0) & (place < 1)).mean(axis=2).sum(axis=1)
    excess = share - np.nansum(np.exp(poles.log_mean) * np.abs(poles.width), axis=1)
    is_explained = (share > 0) & (missing < excess + 3 * np.sqrt(share / count))
    # A spike elsewhere escapes the search only if no draw falls in it: the rule of three.
    return is_explained * np.maximum(missing - 3 / count, 0)


def _has_spike_and_slab(mesh: Mesh) -> Bools:
    """Return whether each row has mass both in panels narrow enough for rounding, and in others."""
    is_narrow = mesh.upper - mesh.lower < NARROW * np.abs(mesh.lower)
    has_mass = mesh.log_mass[0] > np.log(1e-10)
    return (mesh.per_row(has_mass & is_narrow) > 0) & (mesh.per_row(has_mass & ~is_narrow) > 0)


def _integrate_one(log_density: LogDensity, breaks: Floats, tolerance: float, room: int) -> Mesh:
    return integrate(lambda points, row: log_density(points, row)[None], breaks, tolerance, room)


def _without_poles(log_density: LogDensity, poles: Poles) -> LogDensity:
    def bounded(points: Floats, row: Ints) -> Floats:
        logs = log_density(points, row)
        for at, width, log_mean in zip(poles.at.T, poles.width.T, poles.log_mean.T, strict=True):
            with np.errstate(over="ignore"):
                share = (points - at[row, None]) / width[row, None]
            logs = np.where((share >= 0) & (share < 1), log_mean[row, None], logs)
        return logs

    return bounded


def _singularities(log_density: LogDensity, landmarks: Floats) -> tuple[Poles, Floats]:
    """Probe both sides of every landmark at three shrinking distances."""
    rows, count = landmarks.shape
    at = np.nan_to_num(landmarks)[..., None, None]
    distance = np.where(at == 0, [1 / FAR, 1e-125, 1e-150], np.abs(at) * _NEAREST / [1, 4, 16])
    points = at + distance * np.array([[-1], [1]])
    offset = points - at
    logs = log_density(points.reshape(rows, -1), np.arange(rows)).reshape(points.shape)
    with np.errstate(all="ignore"):
        slopes = np.diff(logs, axis=-1) / np.diff(np.log(np.abs(offset)), axis=-1)
        exponent = slopes.mean(axis=-1)
        is_pole = (exponent < -1e-3) & (np.abs(slopes[..., 0] - exponent) < -0.01 * exponent)
        is_pole &= ~np.isnan(landmarks)[..., None]
        log_mean = logs[..., 0] - np.log(np.maximum(1 + exponent, 1e-4))
        limit = np.where(np.abs(exponent) < 1e-3, logs[..., 2], -np.inf)
        is_jump = (np.abs(limit[..., 0] - limit[..., 1]) > 1e-3) & ~is_pole.any(axis=-1)
    is_pole = is_pole.reshape(rows, 2 * count)
    order = np.argsort(~is_pole, axis=1, kind="stable")[:, : is_pole.sum(axis=1).max()]
    columns = np.repeat(landmarks, 2), offset[..., 0], log_mean, exponent.round(9)
    padded = (np.where(is_pole, x.reshape(is_pole.shape), np.nan) for x in columns)
    poles = Poles(*(np.take_along_axis(x, order, axis=1) for x in padded))
    return poles, np.where(is_jump, landmarks, np.nan)


def _unmarked_jumps(mesh: Mesh, poles: Poles) -> Floats:
    """Return where refinement closed in on a step that no landmark marks."""
    values = mesh.values[0]
    is_jump = (mesh.upper - mesh.lower < 1e-6 * np.abs(mesh.lower)) & (
        np.abs(np.diff(values, axis=1)).max(axis=1) > 0.9 * np.ptp(values, axis=1)
    )
    is_jump &= np.ptp(values, axis=1) > 0.01 * values.max(axis=1)
    is_jump &= ~np.isclose(poles.at[mesh.row], mesh.lower[:, None], rtol=1e-6, atol=0).any(axis=1)
    return _padded(mesh.lower[is_jump], mesh.row[is_jump], len(poles.at))


def _log_tail(log_density: LogDensity, rows: Ints, side: int) -> Floats:
    near, far = log_density(np.tile([side * FAR / 1e10, side * FAR], (len(rows), 1)), rows).T
    with np.errstate(all="ignore"):
        decay = (near - far) / np.log(1e10) - 1
        log_tail = np.where(decay > 1e-9, far + np.log(FAR / decay), np.inf)
    return np.where(np.isfinite(far), log_tail, -np.inf)


def _densest_draws(log_density: LogDensity, draws: Floats, breaks: Floats) -> Floats:
    """Return quantiles, and the draw of highest density in each panel, which a lost spike holds."""
    draws = np.clip(np.sort(draws, axis=1), -FAR, FAR)
    logs = np.nan_to_num(log_density(draws, np.arange(len(draws))), nan=-np.inf)
    quantiles = draws[:, :: max(draws.shape[1] // 64, 1)]
    found = np.full((len(draws), breaks.shape[1] + quantiles.shape[1] + 1), np.nan)
    for row, of_row in enumerate(draws):
        panel = np.searchsorted(np.sort(np.r_[breaks[row], quantiles[row]]), of_row)
        rising = np.argsort(logs[row])
        found[row, panel[rising]] = of_row[rising]
    return np.hstack([quantiles, found])


def _by_row(mesh: Mesh) -> tuple[Floats, Floats]:
    rows = mesh.log_total.shape[1]
    breaks = _padded(mesh.upper, mesh.row, rows)
    log_mass = _padded(mesh.log_mass[0], mesh.row, rows)
    first = mesh.lower[mesh.starts[:-1]]
    return np.column_stack([first, breaks]), np.where(np.isnan(breaks), -np.inf, log_mass)


def place_in_row(row: Ints) -> Ints:
    """Return how many earlier entries have the same row as each entry."""
    order = np.argsort(row, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(row)) - np.searchsorted(row[order], row[order])
    return place


def _padded(values: Floats, row: Ints, rows: int) -> Floats:
    """Lay out values that are sorted by row as a matrix."""
    column = place_in_row(row)
    matrix = np.full((rows, column.max(initial=-1) + 1), np.nan)
    matrix[row, column] = values
    return matrix


def _distinct(points: Floats) -> Floats:
    points = np.sort(points, axis=1)
    points[:, 1:][points[:, 1:] == points[:, :-1]] = np.nan
    points.sort(axis=1)
    return points[:, : (~np.isnan(points)).sum(axis=1).max()]
