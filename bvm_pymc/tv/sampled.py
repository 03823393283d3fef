"""Total variation by sampling, between densities whose normalisers are known.

TV = E_q (1 − p/q)₊. The terms lie between 0 and 1, so no spike of p can hide from this average:
all that a spike does is lower p elsewhere, through the normaliser.
"""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np
from scipy import fft

from bvm_pymc.integration.mixture import best_mixture
from bvm_pymc.integration.points import GROUPS, by_group, sampling_error
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.levels import OnLevels

_FIRST_DRAWS = 256
_BINS = 512
#: Gaussian kernels of these widths in bins, as they scale the terms of a cosine series.
_SMOOTHINGS = np.exp(-0.5 * np.outer([0, 3, 12, 48], np.pi * np.arange(_BINS) / _BINS) ** 2)


class Density(ABC):
    """A normalised density that can be evaluated, perhaps with noise, and drawn from."""

    #: How it was computed, for the result.
    method = ""
    #: The error of the log normaliser.
    error = 0.0
    #: How far all of its draws may be from it, in TV. Their spread does not show that.
    draw_error = 0.0
    #: The share of its mass that lies on ridges and atoms, where `log_density` does not see it.
    without_density = 0.0
    #: The part of that share which does have a density, but one that could not be found.
    unseen = 0.0
    #: The error in TV to aim for.
    target = 6e-4
    #: How many evaluations in each group are affordable.
    most_points = 2**15
    #: If set, evaluation is far cheaper where each coordinate takes only this many values.
    levels: int | None = None
    #: Whether an evaluation depends on those before it, so that they cannot run side by side.
    takes_turns = False

    @abstractmethod
    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Return ``(1, n)`` exact logs, or ``(2, n)`` logs of two separate estimates."""

    @abstractmethod
    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        """Return draws. Those of different groups are independent."""

    def draw_for_marginals(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        """Return draws without the ripples of a grid, which `draw` shares with `log_density`."""
        return self.draw(group, count, rng)

    def draw_of(
        self, parameters: Ints, group: int, count: int, rng: np.random.Generator
    ) -> Floats | None:
        """Return draws of any parameters, even those integrated out, if this density can."""
        return None

    def at_own_draws(
        self, group: int, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return draws, and `log_density` at them."""
        points = self.draw(group, count, rng)
        return points, self.log_density(points, rng)

    def draw_on_levels(
        self, group: int, count: int, levels: int, rng: np.random.Generator
    ) -> OnLevels:
        """Return draws that repeat few values in each coordinate, if this density can."""
        return OnLevels.of(self.draw(group, min(count, levels), rng))

    def log_on_levels(self, draws: OnLevels, rng: np.random.Generator) -> Floats:
        """Return `log_density`, more quickly if this density can."""
        return self.log_density(draws.points, rng)

    def doubt(self, mass: float) -> None:
        """Allow for this much further mass, which its normaliser and its draws may have missed."""
        self.error += mass
        self.draw_error += mass

    def refine(self) -> bool:
        """Make the two estimates more accurate; False if that is not possible."""
        return False


def sampled_distance(p: Density, q: Density, rng: np.random.Generator) -> Distance:
    """Return TV, from draws of q, checked against draws of p."""
    target, most = max(p.target, q.target), min(p.most_points, q.most_points)
    count, width = min(_FIRST_DRAWS, most), q.draw(0, 1, rng).size
    while True:
        numbers = 0 if p.takes_turns or q.takes_turns else count * width
        logs = np.stack(by_group(partial(_at_draws_of_q, p, q, count), rng, numbers), 1)
        ratio, halves = np.exp(np.minimum(_averaged(logs), 30)), np.exp(np.minimum(logs, 30))
        plain, crossed = _shortfall(ratio), np.mean((halves < 1) * (1 - halves[::-1]))
        # Noise in p raises the plain figure. Choosing the event by one estimate and measuring it
        # by the other lowers the crossed figure, by about twice as much.
        gap = max(plain.mean() - crossed, 0.0)
        noise = float(sampling_error(plain)) + 3 / (GROUPS * count)
        if gap > target and (p.refine() | q.refine()):
            continue
        most = min(most, p.most_points, q.most_points)
        if noise <= max(target, gap / 3) or count >= most:
            break
        count = min(most, count * 2 ** int(np.ceil(1.8 * np.log2(noise / target))))
    # The ratio's mean is at most 1. Any more shows that a normaliser is wrong by at least as much.
    capped = np.minimum(ratio, 4).mean(axis=1)
    surplus = float(np.log(np.maximum(capped.mean() - 1.5 * sampling_error(capped), 1)))
    doubt = np.exp(min(max(p.error + q.error, 2 * surplus), 30.0))
    moved = [abs(_shortfall(ratio * x).mean() - plain.mean()) for x in (doubt, 1 / doubt)]
    from_normalisers = float(max(moved)) + noise * min(doubt - 1, 150)
    if surplus > 1 or p.error + q.error > 30:
        # The caps hide how wrong a normaliser may be.
        from_normalisers = 1.0
    error = 2 * gap / 3 + noise + from_normalisers + q.draw_error + p.unseen + q.without_density
    found = Distance(plain.mean() - gap / 3, 0.0).widened(error)

    # P(A) − Q(A) for A = {p > q} is the same TV, and owes nothing to either normaliser.
    checks = min(count, 16 if p.levels or q.levels else 256)
    drawn = (p.at_own_draws(group, checks, rng) for group in range(GROUPS))
    ratios = [_less(logs, q.log_density(points, rng)) for points, logs in drawn]
    witness = np.array([np.mean(_averaged(x) > 0) for x in ratios]) - (ratio > 1).mean(axis=1)
    slack = 1.3 * float(sampling_error(witness)) + 6 / (GROUPS * checks)
    if witness.mean() + slack < found.lower or witness.mean() - slack > found.upper:
        lower, upper = witness.mean() - slack, witness.mean() + slack
        return Distance.between(min(lower, found.lower), max(upper, plain.mean() + found.error))
    # Where the densities barely overlap, it is far sharper than a doubtful normaliser allows.
    least = min(
        witness.mean() - slack - p.draw_error - q.draw_error - p.unseen - q.without_density,
        found.value - noise,
    )
    if least > found.lower + noise:
        return Distance(found.value, max(found.value - least, found.upper - found.value))
    return found


def _at_draws_of_q(
    p: Density, q: Density, count: int, group: int, rng: np.random.Generator
) -> Floats:
    if not p.levels:
        return _log_ratios(p, q, q.draw(group, count, rng), rng)
    draws = q.draw_on_levels(group, count, p.levels, rng)
    return _less(p.log_on_levels(draws, rng), q.log_on_levels(draws, rng))


def _shortfall(ratio: Floats) -> Floats:
    """Return each group's estimate of TV."""
    return np.maximum(1 - ratio, 0).mean(axis=1)


def _log_ratios(p: Density, q: Density, points: Floats, rng: np.random.Generator) -> Floats:
    return _less(p.log_density(points, rng), q.log_density(points, rng))


def _less(logs: Floats, others: Floats) -> Floats:
    return logs - np.maximum(others, -1e300)


def _averaged(logs: Floats) -> Floats:
    return logs[0] if len(logs) == 1 else np.logaddexp(*logs) - np.log(2)


def witnessed_distance(draws: Floats, q: Density, rng: np.random.Generator) -> Distance:
    """Bracket TV given only draws ``(groups, n, width)`` of p: any event gives a lower bound."""
    half = draws.shape[1] // 2
    fitted = best_mixture(draws[:, :half].reshape(-1, draws.shape[2]), rng)

    def share(points: Floats) -> float:
        return float(np.mean(fitted.log_density(points) > _averaged(q.log_density(points, rng))))

    gaps = np.array([share(x[half:]) - share(q.draw(g, 2048, rng)) for g, x in enumerate(draws)])
    return Distance.between(gaps.mean() - 2 * sampling_error(gaps) - 3 / (half * len(draws)), 1)


def marginal_distance(levels: Floats, of_q: Floats | None = None) -> Distance:
    """Return a one-dimensional TV, given q's CDF at draws ``(groups, n)`` of p.

    A histogram's own TV is inflated by its noise. So one half of the groups chooses the event on
    which p exceeds q, and the other half measures it. Where q's CDF itself comes from draws,
    `of_q` holds its value at those draws.
    """

    def histograms(groups: Floats) -> Floats:
        bins = np.minimum((groups * _BINS).astype(int), _BINS - 1)
        bins += _BINS * np.arange(len(bins))[:, None]
        counts = np.bincount(bins.ravel(), minlength=_BINS * len(bins))
        return counts.reshape(-1, _BINS) / bins.shape[1]

    excess = histograms(levels) - (1 / _BINS if of_q is None else histograms(of_q))
    halves = np.array_split(excess, 2)
    means = np.stack([x.mean(axis=0) for x in halves])
    candidates = []
    for events in fft.idct(fft.dct(means) * _SMOOTHINGS[:, None]) > 0:
        candidates.append(np.concatenate([halves[0] @ events[1], halves[1] @ events[0]]))
    # Sobol points leave a fine ripple in a histogram, which the halves can share by chance.
    best = max(candidates, key=lambda x: x.mean() - sampling_error(x))
    in_sample = np.maximum(excess.mean(axis=0).reshape(32, -1).sum(axis=1), 0).sum()
    # A spike or a jump shares its bin with mass of the other sign.
    steep = np.abs(np.diff(excess.mean(axis=0))).max() > 0.5 / _BINS
    error = sampling_error(best) + abs(in_sample - best.mean()) / 2 + (2 / _BINS if steep else 0)
    passed_over = np.mean(candidates, axis=1).max() - best.mean()
    return Distance(best.mean(), 0.0).widened(error + passed_over + 1e-4)
