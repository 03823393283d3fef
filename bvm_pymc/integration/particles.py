"""Draws from a density by tempering and Metropolis moves, for all particles at once.

Importance sampling cannot see mass that its proposal misses. These draws can: besides local
moves, they jump to wherever the prior has mass, one coordinate or all at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import optimize

from bvm_pymc.integration.mixture import Mixture, best_mixture, log_sum
from bvm_pymc.integration.points import resample
from bvm_pymc.integration.sweep import swept
from bvm_pymc.support.arrays import Bools, Floats

_MAX_TEMPERATURES = 300
_BINS = 128
#: Up to this many parameters, moves of them all at once are enough.
_FEW = 4
#: A proposal that moves this share of the particles needs little help.
_EASY = 0.5
#: Particles have moved on once no rank correlation with where they were is above this.
_MEMORY = 0.25


@dataclass(frozen=True)
class Target:
    """An unnormalised density and what is known of its shape."""

    log_density: Callable[[Floats], Floats]
    #: A first guess at the density.
    guess: Mixture
    #: Draws ``(n, width)`` from the prior, if it can be drawn from.
    prior_draws: Floats | None = None
    #: The log density of those draws.
    log_prior: Callable[[Floats], Floats] | None = None
    #: Edges ``(width, any)`` of cells that the prior's narrow features fill, if they are known.
    cells: Floats | None = None
    #: The first so many coordinates may be scaled by the exponential of any later one.
    scaled: int = 0
    #: Their log priors ``(n, scaled)``, if they are independent given the later coordinates.
    log_each: Callable[[Floats], Floats] | None = None


class Particles:
    def __init__(
        self, target: Target, start: Mixture, count: int, rng: np.random.Generator
    ) -> None:
        self._target, self._rng, self._count = target, rng, count
        self._base = start.widened()
        self._inverse_temperature = 0.0
        self._cells = target.cells
        if self._cells is None and target.prior_draws is not None:
            self._cells = np.quantile(target.prior_draws, np.linspace(0, 1, _BINS + 1), axis=0).T
        self._scale = self._share = 1.0
        width = len(target.guess.means[0])
        #: Whether a covariance fitted to the particles would be much nearer them than the density.
        self.are_few = width >= 16 and width**2 > count / 4
        self.points = rng.permutation(self._base.draw(count, rng))
        self.logs = target.log_density(self.points)
        for _ in range(30 * self._can_sweep):
            if np.isfinite(self.logs).mean() > (0.05 if self._inverse_temperature == 0 else 0.95):
                break
            # Bounds on many parameters can be met only one at a time.
            self._inverse_temperature = 1.0
            self.points = self._swept()[0]
            self.logs = target.log_density(self.points)
        if np.isfinite(self.logs).mean() < 0.05 and target.prior_draws is not None:
            # The guess lies outside the prior's support, so start from the prior instead.
            draws = target.prior_draws[np.isfinite(target.log_density(target.prior_draws))]
            if len(draws) > 4 * draws.shape[1]:
                self._inverse_temperature = 0.0
                self._base = Mixture.fit(draws, 1, rng).widened()
                self.points = rng.permutation(self._base.draw(count, rng))
                self.logs = target.log_density(self.points)
        #: False if no region of positive density was reached.
        self.arrived = np.isfinite(self.logs).sum() > self.points.shape[1] + 2 and self._temper()

    def fitted(self) -> Mixture:
        """Return a mixture like the density."""
        if not self.are_few:
            return best_mixture(self.points, self._rng)
        first, second = self._halves
        return self._normals(slice(None))[self._better(self._normals(first), second)]

    def settle(self, most: int) -> float:
        """Mix until the particles have twice lost track of where they were, and stopped drifting.

        Returns 0 if `most` sweeps were enough, and else how far off in TV they may still be.
        """
        first = start = self._features()
        noise, is_burnt_in = self._count**-0.5, False
        for _ in range(most):
            self.mix(1)
            now = self._features()
            if _memory(start, now) < _MEMORY + 2 * noise:
                if is_burnt_in and _drift(start, now) < 2.7 * noise:
                    return 0.0
                start, is_burnt_in = now, True
        return max(_MEMORY, _memory(first, now), _drift(first, now))

    def _features(self) -> Floats:
        sizes = np.abs(self.points - np.median(self.points, axis=0))
        return np.vstack([self.points.T, sizes.T, self.logs])

    def mix(self, sweeps: int, given: Mixture | None = None) -> None:
        """Move every particle, leaving the density invariant."""
        proposals = [given] if given else self._crossed() or [self.fitted().widened()]
        whole = Mixture.fit(self.points, 1, self._rng)
        width = self.points.shape[1]
        for _ in range(sweeps):
            self._jump_to_prior()
            is_easy = self._jump_to(proposals) > _EASY
            self._walk(whole)
            self._rescale()
            self._sweep(1 if is_easy else 3)
            self._jump_to(proposals)
            if self._cells is not None:
                for _ in range(3 if self._can_sweep else min(2 * width, 12)):
                    self._jump_in_one(whole)

    def _temper(self) -> bool:
        for _ in range(_MAX_TEMPERATURES):
            gain = self.logs - self._base.log_density(self.points)
            alive = np.isfinite(gain)

            def shortfall(rise: float, gain: Floats = gain[alive]) -> float:
                logs = rise * gain
                return float(np.log(len(gain) / 2) - 2 * log_sum(logs) + log_sum(2 * logs))

            rise = 1 - self._inverse_temperature
            if shortfall(rise) > 0:
                low = np.log(1e-300)
                rise = np.exp(optimize.brentq(lambda x: shortfall(np.exp(x)), low, np.log(rise)))
            self._inverse_temperature = min(self._inverse_temperature + rise, 1.0)
            weights = alive * np.exp(rise * np.where(alive, gain - gain[alive].max(), 0))
            chosen = resample(weights, self._count, self._rng)
            # Left in order, copies of one particle stay in the same half.
            chosen = chosen if self.are_few else self._rng.permutation(chosen)
            self.points, self.logs = self.points[chosen], self.logs[chosen]
            whole = Mixture.fit(self.points, 1, self._rng)
            proposals = self._crossed() or [whole.widened()]
            for _ in range(3):
                is_easy = self._jump_to(proposals) > _EASY
                self._walk(whole)
                self._rescale()
                self._sweep(0 if is_easy else 1)
            if self._inverse_temperature > 1 - 1e-12:
                self._inverse_temperature = 1.0
                return True
        return False

    def _crossed(self) -> list[Mixture]:
        """If particles are few, return a proposal for each half, fitted to the other.

        Under their own fit they would look too likely to stay, and each refit would drift further.
        """
        proposals = []
        for held_out, other in permutations(self._halves) if self.are_few else ():
            normals = self._normals(other)
            proposals.append(normals[self._better(normals, held_out)].widened())
        return proposals

    def _normals(self, part: slice) -> list[Mixture]:
        points, logs = self.points[part], self.logs[part]
        logs = self._inverse_temperature * logs + (
            1 - self._inverse_temperature
        ) * self._base.log_density(points)
        return [Mixture.fit(points, 1, self._rng), self._target.guess.tilted(points, logs)]

    def _better(self, normals: list[Mixture], part: slice) -> int:
        return int(np.argmax([x.log_density(self.points[part]).mean() for x in normals]))

    @property
    def _halves(self) -> tuple[slice, slice]:
        return slice(self._count // 2), slice(self._count // 2, None)

    def _accept(self, proposed: Floats, log_correction: Floats | float) -> float:
        logs = self._target.log_density(proposed)
        with np.errstate(invalid="ignore"):
            log_odds = self._inverse_temperature * (logs - self.logs) + log_correction
            if self._inverse_temperature < 1:
                base = self._base.log_density(proposed) - self._base.log_density(self.points)
                log_odds += (1 - self._inverse_temperature) * base
            moved = log_odds > -self._rng.standard_exponential(self._count)
        self.points[moved], self.logs[moved] = proposed[moved], logs[moved]
        return float(moved.mean())

    def _jump_to(self, proposals: list[Mixture]) -> float:
        """The particles are shared evenly among the proposals."""
        moves, corrections = [], []
        for proposal, old in zip(proposals, np.split(self.points, len(proposals)), strict=True):
            moves.append(self._rng.permutation(proposal.draw(len(old), self._rng)))
            corrections.append(proposal.log_density(old) - proposal.log_density(moves[-1]))
        return self._accept(np.vstack(moves), np.concatenate(corrections))

    def _jump_to_prior(self) -> None:
        draws, log_prior = self._target.prior_draws, self._target.log_prior
        if draws is not None and log_prior is not None:
            proposed = draws[self._rng.integers(len(draws), size=self._count)]
            with np.errstate(invalid="ignore"):
                self._accept(proposed, log_prior(self.points) - log_prior(proposed))

    def _walk(self, whole: Mixture) -> None:
        noise = self._rng.standard_normal(self.points.shape) @ whole.roots[0].T
        size = self._scale * 2 / np.sqrt(self.points.shape[1])
        rate = self._accept(
            self.points + size * self._rng.lognormal(0, 0.7, (self._count, 1)) * noise, 0.0
        )
        self._scale = min(self._scale * np.exp(2 * (rate - 0.3)), 2.0)

    @property
    def _can_sweep(self) -> bool:
        return self._target.log_each is not None and self._target.scaled > _FEW

    def _sweep(self, times: int) -> None:
        """Move each parameter by itself, then what governs them, which whole moves do slowly."""
        scaled, width = self._target.scaled, self.points.shape[1]
        for _ in range(times * self._can_sweep):
            proposed, gain = self._swept()
            rate = self._accept(proposed, -gain)
            # The further the likelihood is from normal, the fewer can move at once.
            self._share = np.clip(self._share * np.exp(2 * (rate - 0.6)), 2 / scaled, 1)
            if scaled < width:
                self._rescale_small()

    def _swept(self) -> tuple[Floats, Floats]:
        log_each, size, inverse_temperature = (
            self._target.log_each,
            self._target.scaled,
            self._inverse_temperature,
        )
        assert log_each is not None
        centre, precision = self._target.guess.means[0, :size], self._precision[:size, :size]
        edges = centre[:, None] + np.diag(precision)[:, None] ** -0.5 * [-8, 8]
        return swept(
            self.points,
            lambda points: inverse_temperature * log_each(points),
            centre,
            np.ascontiguousarray(precision),
            edges if self._cells is None else self._cells[:size],
            self._share,
            self._rng,
        )

    def _rescale_small(self) -> None:
        """Change a later coordinate, and with it those parameters that the data leave near 0."""
        scaled, width, rng = self._target.scaled, self.points.shape[1], self._rng
        axis = rng.integers(scaled, width)
        shift = rng.normal(0, self.points[:, axis].std(), self._count)
        shift *= rng.lognormal(-0.3, 0.7, self._count)
        growth = (shift * rng.choice([1, 1, 0.5, 0]))[:, None]
        unit = np.diag(self._precision)[:scaled] ** -0.5 * rng.lognormal(0, 0.5)
        proposed = self.points.copy()
        proposed[:, axis] += shift
        with np.errstate(all="ignore"):
            # This multiplies exp(square) − 1, which scales small values and leaves large ones.
            square = (self.points[:, :scaled] / unit) ** 2 + 1e-300
            rise = np.log1p(-np.expm1(2 * growth) * np.expm1(-square))
            factor = np.sqrt(1 + rise / square)
            proposed[:, :scaled] *= factor
            log_jacobian = (2 * growth - rise - np.log(factor)).sum(axis=1)
        self._accept(proposed, log_jacobian)

    def _rescale(self) -> None:
        """Change a log scale and the spread that it governs together, to pass through funnels."""
        scaled, width, rng = self._target.scaled, self.points.shape[1], self._rng
        if not 0 < scaled < width:
            return
        shift = rng.normal(0, 1, self._count) * rng.lognormal(-0.7, 0.7, self._count)
        growth = shift * rng.choice([1, 1, 0.5, -0.5], self._count)
        about_mean = rng.random(self._count) < 0.6
        proposed = self.points.copy()
        proposed[np.arange(self._count), rng.integers(scaled, width, self._count)] += shift
        centre = (self.points[:, :scaled].mean(axis=1) * about_mean)[:, None]
        proposed[:, :scaled] = centre + (proposed[:, :scaled] - centre) * np.exp(growth)[:, None]
        self._accept(proposed, growth * (scaled - about_mean))

    def _jump_in_one(self, whole: Mixture) -> None:
        """Redraw one coordinate, from the prior's cells or from the guess along a line.

        In a correlated design the other coordinates must follow along their regression, but for
        any that sit in a spike, which they would fall out of.
        """
        assert self._cells is not None
        rng, everyone, width = self._rng, np.arange(self._count), self.points.shape[1]
        axis = int(rng.integers(width))
        pinned = self._in_spike(self.points) | (rng.random() < 0.25)
        pinned[:, axis] = False
        _, first, pattern = np.unique(pinned @ rng.random(width), True, True)
        free = ~pinned[first]
        system = np.where(free[:, :, None] & free[:, None], self._precision, np.eye(width))
        column = np.linalg.solve(system, np.eye(width)[axis])[pattern]
        direction = column / column[:, axis, None]
        old = self.points[:, axis]
        pull = (self.points - self._target.guess.means[0]) @ self._precision
        means = np.stack(
            [old - (pull * column).sum(axis=1), np.full_like(old, whole.means[0, axis])]
        )
        sds = np.sqrt([column[:, axis], np.full_like(old, (whole.roots[0, axis] ** 2).sum())])
        edges = self._cells[axis]

        def log_proposal(values: Floats) -> Floats:
            in_cells = 1 / ((len(edges) - 1) * self._cell_widths(axis, values))
            near = np.exp(-0.5 * ((values - means) / sds) ** 2) / (sds * np.sqrt(2 * np.pi))
            return np.log(in_cells + near.mean(axis=0) + 1e-300)

        cell, kind = (
            rng.integers(len(edges) - 1, size=self._count),
            rng.integers(4, size=self._count),
        )
        near = rng.normal(means[kind % 2, everyone], sds[kind % 2, everyone])
        new = np.where(kind < 2, near, rng.uniform(edges[cell], edges[cell + 1]))
        proposed = self.points + (new - old)[:, None] * direction
        proposed[:, axis] = new
        # The move back must pin the same coordinates.
        lands_in_spike = self._in_spike(proposed) & ~pinned
        lands_in_spike[:, axis] = False
        correction = log_proposal(old) - log_proposal(new)
        self._accept(proposed, np.where(lands_in_spike.any(axis=1), -np.inf, correction))

    def _cell_widths(self, axis: int, values: Floats) -> Floats:
        assert self._cells is not None
        return self._widths[axis, np.searchsorted(self._cells[axis], values, side="right")]

    @cached_property
    def _widths(self) -> Floats:
        assert self._cells is not None
        widths = np.maximum(np.diff(self._cells), 1e-300)
        return np.pad(widths, [(0, 0), (1, 1)], constant_values=np.inf)

    def _in_spike(self, points: Floats) -> Bools:
        found = np.zeros(points.shape, dtype=bool)
        for axis, narrow in self._spiked_axes:
            found[:, axis] = self._cell_widths(axis, points[:, axis]) < narrow
        return found

    @cached_property
    def _spiked_axes(self) -> list[tuple[int, float]]:
        """The axes with cells far narrower than the guess, and the width that counts as such."""
        assert self._cells is not None
        # Without correlation no coordinate follows another, so none needs to be pinned.
        if not np.tril(self._target.guess.roots[0], -1).any():
            return []
        narrow = 0.02 * np.linalg.norm(self._target.guess.roots[0], axis=1)
        spiked = np.flatnonzero((np.diff(self._cells) < narrow[:, None]).any(axis=1))
        return [(int(axis), float(narrow[axis])) for axis in spiked]

    @cached_property
    def _precision(self) -> Floats:
        inverse = np.linalg.inv(self._target.guess.roots[0])
        return inverse.T @ inverse


def _memory(before: Floats, after: Floats) -> float:
    """Return the largest rank correlation between a row of each."""
    first, second = (x.argsort().argsort() / (x.shape[1] - 1) - 0.5 for x in (before, after))
    return float(12 * (first * second).mean(axis=1).max())


def _drift(before: Floats, after: Floats) -> float:
    """Return the largest share of a row that has crossed its median, on balance."""
    median = np.quantile(before, 0.5, axis=1, method="lower", keepdims=True)
    return float(np.abs((after <= median).mean(axis=1) - (before <= median).mean(axis=1)).max())
